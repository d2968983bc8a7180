"""Hand the finished runs to the caller when a sweep ends early: by Ctrl-C, by SIGTERM or by an error."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from fastcart.sweeps.result import Sweep


class Interrupted(KeyboardInterrupt):
    """Raised by Ctrl-C or SIGTERM during a sweep.

    Attributes:
        result: A `Sweep` of the finished runs.
        signal_number: `signal.SIGINT` or `signal.SIGTERM`.
    """

    def __init__(self, result: Sweep, signal_number: int = signal.SIGINT) -> None:
        super().__init__(_describe_finished_runs(result))
        self.result, self.signal_number = result, signal_number


class _Termination(KeyboardInterrupt):
    """SIGTERM, as an exception that `except Exception` in a user's function does not catch."""


def _raise_termination(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A repeat must not interrupt the collection of the finished runs.
    raise _Termination


def _describe_finished_runs(result: Sweep) -> str:
    count = f"{len(result.runs):,} finished runs"
    if result.is_saved:
        return f"{count} are in {result.directory}; the same call resumes"
    return f"{count} are in this exception's `result` (at a prompt: `sys.last_value.result`)"


@contextlib.contextmanager
def attach_finished_runs(make_result: Callable[[], Sweep]) -> Iterator[None]:
    """Give any exception that leaves the block the attribute `result`. SIGTERM, unless handled, acts like Ctrl-C."""
    handles_sigterm = (
        threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    )
    try:
        if handles_sigterm:
            signal.signal(signal.SIGTERM, _raise_termination)
        yield
    except KeyboardInterrupt as interrupt:
        signal_number = signal.SIGTERM if isinstance(interrupt, _Termination) else signal.SIGINT
        raise Interrupted(make_result(), signal_number) from None
    except BaseException as error:
        result = vars(error)["result"] = make_result()
        if len(result.runs):
            error.add_note(_describe_finished_runs(result))
        raise
    finally:
        if handles_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
