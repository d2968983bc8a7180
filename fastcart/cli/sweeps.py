"""The command that runs sweeps."""

import contextlib
import signal
import sys
from typing import Annotated

from cyclopts import Parameter

import fastcart as fc
from fastcart.cli.flags import INTEGER, PRESET_HELP, ConfigFile, Json, Options, Settings, merge_request, parse_seeds
from fastcart.cli.summaries import TableFormat, print_summary, resolve_format
lazy from fastcart.sweeps.cluster import connect_to_scheduler


def sweep(
    *presets: Annotated[str, Parameter(help=f"One or more of {PRESET_HELP}")],
    seeds: Annotated[str, Parameter(help="A count, a range 500:600, or a list 3,7. [default: 100]")] = "100",
    grid: Annotated[list[str] | None, Parameter(help="An axis, such as alpha=0.1,0.5. Repeat for more.")] = None,
    settings: Settings = None,
    config: ConfigFile = None,
    out: Annotated[str | None, Parameter(help="Stream results to this directory, or resume or extend it.")] = None,
    workers: Annotated[int | None, INTEGER, Parameter(help="Batches at once. [default: one per CPU]")] = None,
    scheduler: Annotated[str | None, Parameter(help="Run on the Dask cluster at this address.")] = None,
    shard: Annotated[str | None, Parameter(help="i/n: train one of n shards of the work in --out.")] = None,
    table_format: TableFormat = None,
    json: Json = False,
    options: Options = None,
) -> None:
    """Train many seeds of one or more configs, and print a summary."""
    output_format = resolve_format(table_format, json)
    request, parsed_seeds = merge_request(presets, config, options, settings, grid or ()), parse_seeds(seeds)
    with connect_to_scheduler(scheduler) if scheduler is not None else contextlib.nullcontext() as executor:
        try:
            result = fc.sweep(request, parsed_seeds, workers=workers, out=out, executor=executor, shard=shard)
        except BaseException as error:
            if isinstance(finished := getattr(error, "result", None), fc.Sweep) and len(finished.runs):
                if finished.is_saved:
                    print(f"{len(finished.runs):,} runs are in {out}; the same command resumes", file=sys.stderr)
                elif not out:
                    print_summary(finished, output_format)
            if isinstance(error, fc.Interrupted) and error.signal_number == signal.SIGTERM:
                print("terminated", file=sys.stderr)
                raise SystemExit(128 + signal.SIGTERM) from None
            raise
    if shard and result.missing:
        print(f"Shard {shard} is done. The runs reported as missing belong to the other shards.", file=sys.stderr)
    print_summary(result, output_format)
