"""The command that searches for the best options."""

from typing import Annotated, Any

from cyclopts import Parameter

import fastcart as fc
from fastcart.cli.flags import (
    INTEGER,
    ConfigFile,
    Json,
    Options,
    Preset,
    Settings,
    merge_request,
    parse_grid,
    parse_seeds,
    split_assignment,
)
from fastcart.cli.output import print_fields, print_json, print_text
from fastcart.config import notation
from fastcart.utils import validation

SPACE_HELP = "An option to tune: alpha=0.1..0.9, alpha=0.01..1:log, bins.2=2..12 or ties=left,random. Repeat for more."
METRIC_HELP = "score, solved, reached_limit, auc, episodes or steps. [default: score]"


def tune(
    preset: Preset = None,
    /,
    *,
    space: Annotated[list[str] | None, Parameter(metavar="NAME=VALUES", help=SPACE_HELP)] = None,
    trials: Annotated[int, INTEGER, Parameter(help="The number of configs to sample. [default: 100]")] = 100,
    seeds: Annotated[str, Parameter(help="Of each trial: a count from 10**9 up, or a range. [default: 16]")] = "16",
    metric: Annotated[str, Parameter(help=METRIC_HELP)] = "score",
    test_seeds: Annotated[str, Parameter(help="Of the winner: a count, a range or a list. [default: 100]")] = "100",
    seed: Annotated[int, INTEGER, Parameter(help="The seed of the sampler. [default: 0]")] = 0,
    settings: Settings = None,
    config: ConfigFile = None,
    out: Annotated[str | None, Parameter(help="Store the search in this directory, or resume or extend it.")] = None,
    workers: Annotated[int | None, INTEGER, Parameter(help="Batches at once. [default: one per CPU]")] = None,
    json: Json = False,
    options: Options = None,
) -> None:
    """Search for the best values of some options, and report the winner on new seeds."""
    if not space:
        raise ValueError(
            "tune needs --space for each option to tune, as in --space alpha=0.1..0.9 --space bins.2=2..12"
        )
    request, dimensions = merge_request([preset] if preset else [], config, options, settings), _parse_space(space)
    for name in dimensions.keys() & merge_request([], None, options, settings).options.keys():
        raise ValueError(f"{name} is both set and tuned; keep one of the two")
    tuned = fc.tune(
        request,
        dimensions,
        trials=trials,
        seeds=parse_seeds(seeds),
        metric=metric,
        test_seeds=parse_seeds(test_seeds),
        seed=seed,
        out=out,
        workers=workers,
    )
    if json:
        fields = {name: getattr(tuned, name) for name in ("metric", "search_value", "test_value")}
        winner = {"config": tuned.config.id, "options": notation.serialize_value(tuned.options)}
        print_json(winner | fields | {"trials": tuned.trials.to_pylist()})
    else:
        _print_tuning(tuned)


def _print_tuning(tuned: fc.Tuning) -> None:
    errors = tuned.trials["error"].drop_null()
    print_text(
        f"{tuned.metric} {tuned.test_value:,.6g} on {len(tuned.result.seeds):,} new seeds "
        f"({tuned.search_value:,.6g} in the search), the best of {len(tuned.trials):,} trials:\n"
    )
    print_fields((f"{name} ", notation.format_value(value)) for name, value in tuned.options.items())
    if len(errors):
        print_text(f"\n{len(errors):,} of the trials failed. The first error was: {errors[0]}")
    if tuned.result.directory:
        print_text(f"\nThe winner's sweep is in {tuned.result.directory}")


def _parse_space(texts: list[str]) -> dict[str, Any]:
    space: dict[str, Any] = {}
    for text in texts:
        name, values = split_assignment("--space", text, "alpha=0.1..0.9")
        if name in space:
            raise ValueError(f"--space names {name} twice; give its values once")
        space[name] = _parse_interval(name, values) if ".." in values or ":" in values else parse_grid([text])[name]
    return space


def _parse_interval(name: str, text: str) -> tuple[Any, ...]:
    ends = tuple(map(notation.parse_value, text.removesuffix(":log").split("..")))
    if len(ends) != 2 or not all(map(validation.is_number, ends)):
        raise validation.make_value_error(f"--space {name}", "be low..high, low..high:log or a list with commas", text)
    return (*ends, "log") if text.endswith(":log") else ends
