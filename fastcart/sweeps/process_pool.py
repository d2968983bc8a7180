"""Worker processes for learners that hold the GIL.

loky starts them without importing `__main__`, so they work from a notebook or from a script without a main guard.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Hashable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from types import ModuleType
from typing import Any

lazy from joblib.externals import loky

from fastcart.sweeps.resources import count_cpus

IDLE_TIMEOUT_SECONDS = 60
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# At most one pool, kept because its workers take a second to import Numba. loky's own reusable pool is joblib's too.
_idle_pools: dict[Hashable, Executor] = {}


@contextlib.contextmanager
def acquire_process_pool(worker_count: int) -> Iterator[Executor]:
    """Yield a pool of `worker_count` processes. An exception kills them; otherwise the next sweep may reuse them."""
    # Without a limit, BLAS or PyTorch would start a thread per CPU in every worker.
    thread_count = str(max(1, count_cpus() // worker_count))
    environment = frozendict(dict.fromkeys(THREAD_COUNT_VARIABLES, thread_count) | dict(os.environ))
    key = (worker_count, environment, os.getpid(), Path.cwd(), tuple(sys.path), _get_newest_module_mtime())
    pool: Any = _idle_pools.pop(key, None) or loky.ProcessPoolExecutor(
        worker_count,
        timeout=IDLE_TIMEOUT_SECONDS,
        initializer=signal.signal,  # A terminal sends Ctrl-C to the workers too, but only the parent handles it.
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env=dict(environment),
    )
    _idle_pools.clear()  # loky shuts a pool down when it is garbage-collected.
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    _idle_pools[key] = pool


def _get_newest_module_mtime() -> int:
    """Return the latest modification time of any imported module. After an edit, old workers would run stale code."""
    newest = 0
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and isinstance(path := vars(module).get("__file__"), str):
            with contextlib.suppress(OSError):
                newest = max(newest, Path(path).stat().st_mtime_ns)
    return newest
