"""Dask: connecting to a scheduler, and recognising its lost workers and cancelled tasks."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor

from fastcart.utils import validation

CONNECT_TIMEOUT_SECONDS = 10.0


@contextlib.contextmanager
def connect_to_scheduler(address: str) -> Iterator[Executor]:
    """Yield the executor of the Dask scheduler at `address`.

    Raises:
        ValueError: If Dask is not installed, or `address` is malformed.
        ConnectionError: If the scheduler does not respond, or the cluster fails.
    """
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler requires Dask; install fastcart with the extra "dask"') from None
    try:
        client = Client(_validate_address(address), timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise ConnectionError(
            f"no Dask scheduler responded at {address} within {CONNECT_TIMEOUT_SECONDS:g} s"
        ) from error
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs a traceback for a lost scheduler.
    with client:
        try:
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        except CancelledError as error:
            raise ConnectionError(f"the scheduler at {address} disconnected or cancelled the sweep") from error
        except Exception as error:  # A worker can return any exception.
            if isinstance(error, ValueError | MemoryError) or getattr(error, "filename", None):
                raise
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise ConnectionError(f"the cluster at {address} failed with {cause}") from error


def _validate_address(address: str) -> str:
    from distributed.comm.addressing import get_address_host_port

    with contextlib.suppress(ValueError):
        if all(get_address_host_port(address)):
            return address
    raise validation.make_value_error("scheduler", "be an address such as tcp://host:8786", address)


def is_worker_loss(error: BaseException | None) -> bool:
    """Return whether Dask abandoned a task with `error` because too many workers died while they held it."""
    distributed = sys.modules.get("distributed")
    return distributed is not None and isinstance(error, distributed.KilledWorker)


def is_current_task_cancelled() -> bool:
    """Return whether this thread is running a Dask task that its client has cancelled."""
    distributed = sys.modules.get("distributed")
    try:
        worker = distributed and distributed.get_worker()
        return bool(worker and worker.state.tasks[worker.get_current_task()].state == "cancelled")
    except ValueError, KeyError, AttributeError:  # The thread is not running a Dask task.
        return False
