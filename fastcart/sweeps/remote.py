"""Call a function in another process, which may have a different release of fastcart or none.

This module imports nothing else from the package, and keeps its name, so that any two releases can refuse each other.
"""

import contextlib
import pickle
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from typing import Any

lazy import cloudpickle

from fastcart.version import __version__


def submit_call[T](executor: Executor, function: Callable[[], T], module_names: Iterable[str] = ()) -> Future[T]:
    """Submit `function` as bytes and a standard-library call. A worker that fails to unpickle a task exits silently.

    What it uses of `module_names` is sent as it is in memory. A worker's own import would read the file instead.
    """
    names = {*module_names} & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value()
    try:
        with contextlib.ExitStack() as stack:
            for name in names:
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            payload = cloudpickle.dumps(function)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(
            f"the function cannot be sent to a worker process: {error}; create that object inside the function, or "
            "train in this process with workers=1 and no executor"
        ) from error
    return executor.submit(pickle.loads, pickle.dumps(_RemoteCall(payload)))


class _RemoteCall:
    """Unpickling this object calls `receive`, and evaluates to the result."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    def __reduce__(self) -> tuple[Any, ...]:
        return receive, (__version__, self.payload)


def receive(version: str, job: bytes) -> Any:
    """Unpickle and call `job`, if the sender's `version` is this release. Every release keeps this signature."""
    if version != __version__:
        raise ValueError(
            f"a worker has fastcart {__version__} and the client has {version}; install the same release on both"
        )
    return pickle.loads(job)()
