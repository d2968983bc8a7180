"""The command line: arguments in, text out.

What a command needs is imported lazily, so that `--help` is quick.
"""

import logging
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter, UnknownOptionError, UnusedCliTokensError

from fastcart.cli import agents, analysis, sweeps, tuning
from fastcart.cli.flags import format_flag
from fastcart.config.core import OPTIONS, list_option_names
from fastcart.config.hints import make_unknown_option_error
from fastcart.config.presets import DEFAULT, PRESETS
from fastcart.config.toml import FUNCTION_NAME
from fastcart.version import __version__

app = App(
    name="fastcart",
    help="Train, sweep and score reinforcement learning agents on CartPole.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
COMMANDS: list[Callable[..., None]] = [
    agents.train,
    sweeps.sweep,
    tuning.tune,
    agents.evaluate,
    analysis.play,
    analysis.report,
    analysis.compare,
    agents.preset,
]
for _index, _command in enumerate(COMMANDS):
    app.command(_command, sort_key=_index)


class _DeduplicatingHandler(logging.Handler):
    """Prints each distinct log message once."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() not in self._printed:
            self._printed.add(record.getMessage())
            print(record.getMessage(), file=sys.stderr)


def _describe_unknown_flag(flag: str, known_flags: list[str], arguments: Sequence[str]) -> object:
    """Suggest only a flag that the command's presets accept."""
    if "--set" in known_flags and ("." in flag or any(map(FUNCTION_NAME.fullmatch, arguments))):
        name = flag.lstrip("-").replace("-", "_")
        return f"unknown option {flag!r}; write a dotted field or a function's keyword as --set {name}=VALUE"
    configs = [PRESETS[argument] for argument in arguments if argument in PRESETS] or [PRESETS[DEFAULT]]
    unused = {format_flag(name) for name in OPTIONS.keys() - set().union(*map(list_option_names, configs))}
    return make_unknown_option_error("option", flag, [known for known in known_flags if known not in unused])


def _describe_error(error: Exception, arguments: Sequence[str]) -> object:
    match error:
        case OSError(filename=filename) if filename:
            return f"{filename}: {error.strerror}"
        case UnusedCliTokensError(unused_tokens=[*tokens]):
            return (
                f"{' '.join(tokens)} belongs to no flag; join a list with commas, and name a file to write with --out"
            )
        case UnknownOptionError(token=token):
            flags = [name for argument in error.argument_collection for name in argument.names if name[:2] == "--"]
            return _describe_unknown_flag(token.keyword or token.value, flags, arguments)
    return error


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    logger, handler = logging.getLogger("fastcart"), _DeduplicatingHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        command(*bound.args, **bound.kwargs)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        return 1
    except (CycloptsError, ValueError, OSError, MemoryError) as error:
        print(f"error: {_describe_error(error, arguments or sys.argv[1:])}", file=sys.stderr)
        return 2
    finally:
        logger.removeHandler(handler)
    return 0
