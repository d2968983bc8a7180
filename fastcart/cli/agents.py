"""The commands for one agent."""

import dataclasses
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fastcart as fc
from fastcart.cli import flags
from fastcart.cli.flags import INTEGER, ConfigFile, Force, Json, Options, Preset, Settings, TaskOptions
from fastcart.cli.output import print_fields, print_json, print_text
from fastcart.config import notation, presets, scores
from fastcart.config.toml import describes_one_config, format_preset_as_toml
lazy from fastcart.analysis.text.cells import format_count
lazy from fastcart.learners.agent_file import check_agent_path
lazy from fastcart.plots.panels import check_image_path, save_training_curves

AgentFile = Annotated[Path, Parameter(help="A file from `fastcart train --out`.")]


def train(
    preset: Preset = None,
    /,
    *,
    seed: Annotated[int | None, INTEGER, Parameter(help="An integer. If omitted, one is drawn and shown.")] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    out: Annotated[Path | None, Parameter(alias="--save", help="Save the agent to this .npz file.")] = None,
    plot: Annotated[Path | None, Parameter(help="Draw the training curves to this .png, .svg or .pdf file.")] = None,
    force: Force = False,
    diagnose: Annotated[bool, Parameter(help="Explain why the run did or did not learn.")] = False,
    json: Json = False,
    options: Options = None,
) -> None:
    """Train one agent."""
    request = flags.merge_request([preset] if preset else [], config, options, settings)
    if not describes_one_config(request):
        raise ValueError(f"{config} describes several configs; run it with `fastcart sweep`")
    if out:  # Both paths are checked before the training, which may be long.
        check_agent_path(out, force)
    if plot:
        check_image_path(plot, force)
    run = fc.train(request.bases[0].source, seed=seed, **request.options)
    try:
        (_print_run_as_json if json else _print_run)(run, diagnose)
    finally:  # A closed pipe, or Ctrl-C during the diagnosis, must not lose the agent.
        if out and not run.diverged:
            run.agent.save(out, overwrite=force)
    if plot:
        save_training_curves(run, plot, overwrite=force)
    if out and run.diverged:
        raise ValueError(f"training diverged to NaN or infinity (seed={run.seed}); {out} was not written")
    if (out or plot) and not json:
        print_text(f"\nWrote {' and '.join(str(path) for path in (out, plot) if path)}")


def _print_run(run: fc.Run, diagnose: bool) -> None:
    totals = ", ".join(format_count(getattr(run, f"{noun}s"), noun) for noun in ("episode", "step", "fall"))
    if not (run.diverged or run.config.function):
        totals += "; met its stop rule" if run.stopped else "; used its budget"
    fields = [
        ("result", run.verdict),
        ("seed", str(run.seed)),
        ("training", totals),
    ]
    if run.checks:
        fields.append(("evaluations", f"{len(run.checks):,} periodic, with {run.check_steps:,} steps in all"))
        position = run.kept_checkpoint or max(run.checks)
        kind, unit = "best" if run.kept_checkpoint else "last", "step" if run.config.check_every_steps else "episode"
        fields.append(
            ("checkpoint", f"the {kind}, from {unit} {position:,}, where it scored {run.checks[position]:,.1f}")
        )
    print_fields(fields)
    print_text(f"\n{run.describe_config()}")
    if diagnose:
        print_text(f"\n{run.diagnose()}")


def _print_run_as_json(run: fc.Run, diagnose: bool) -> None:
    fields = {name: value for name, value in vars(run).items() if not name.startswith("_")}
    options = run.config.options
    if run.config.keywords:
        options["keywords"] = dict(run.config.keywords)  # as an object, where a plan stores text
    fields |= {"config": notation.serialize_value(options), "lengths": run.lengths.tolist()}
    fields["kept_checkpoint"] = run.kept_checkpoint
    print_json(fields | ({"diagnosis": dataclasses.asdict(run.diagnose())} if diagnose else {}))


def evaluate(
    agent: AgentFile,
    /,
    *,
    episodes: Annotated[int | None, INTEGER, Parameter(help="By default, as many as scored the run.")] = None,
    seed: Annotated[int | None, INTEGER, Parameter(help="If omitted, replay the episodes that scored the run.")] = None,
    json: Json = False,
    task: TaskOptions = None,
) -> None:
    """Score a saved agent, on its own task or with some task options overridden."""
    loaded, overrides = fc.Agent.load(agent), flags.get_flag_values(task)
    lengths = loaded.evaluate(episodes, seed, **overrides)
    limit = fc.Config(max_episode_steps=(loaded.world | overrides)["max_episode_steps"]).max_episode_steps
    score, reached_limit = float(lengths.mean()), float((lengths == limit).mean())
    if json:
        fields = {"episodes": len(lengths), "seed": seed, "score": score, "reached_limit": reached_limit}
        print_json(fields | {"solved": scores.is_solved(score, limit), "lengths": lengths.tolist()})
        return
    extremes = f"lasting {lengths.min():,} to {lengths.max():,} steps"
    episode_text = f"{len(lengths):,}, {extremes}; {reached_limit:.0%} reach the limit"
    print_fields([("result", scores.format_verdict(score, limit)), ("episodes", episode_text)])


def preset(name: Annotated[str, Parameter(help=", ".join(presets.PRESETS))] = presets.DEFAULT, /) -> None:
    """Print a preset as a TOML file for --config."""
    print(format_preset_as_toml(name), end="")
