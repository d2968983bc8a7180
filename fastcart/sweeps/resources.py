"""How many workers this machine, or an executor, can run at once."""

import contextlib
import logging
from concurrent.futures import Executor
from pathlib import Path

lazy import joblib
lazy import psutil

CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
# By the controller field of a membership line, which is empty for cgroup v2.
MEMORY_LIMIT_FILES = frozendict({"": "memory.max", "memory": "memory.limit_in_bytes"})
WORKER_MEMORY_FRACTION = 0.75  # The rest is for the interpreter and the results.

logger = logging.getLogger("fastcart")


def count_cpus() -> int:
    """Return the number of CPUs that this process may use, within its affinity mask and its cgroup's quota."""
    return int(joblib.cpu_count())


def get_available_memory() -> int:
    """Return the machine's available bytes, or the smallest memory limit of this process's cgroups if that is less."""
    limits = [psutil.virtual_memory().available]
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else []:
        _, controller, cgroup = line.split(":", 2)
        if controller in MEMORY_LIMIT_FILES:
            path = Path(cgroup.lstrip("/"))
            for ancestor in (path, *path.parents):
                with contextlib.suppress(OSError, ValueError):  # Without a limit, the file is absent or holds "max".
                    limits.append(
                        int((CGROUP_ROOT / controller / ancestor / MEMORY_LIMIT_FILES[controller]).read_text())
                    )
    return int(min(limits))


def limit_workers_by_memory(worker_count: int, bytes_per_worker: int) -> int:
    """Return `worker_count`, or fewer if that many workers would not fit in memory."""
    if worker_count == 1:
        return 1
    capacity = max(1, int(WORKER_MEMORY_FRACTION * get_available_memory()) // max(1, bytes_per_worker))
    if capacity < worker_count:
        logger.info(
            f"Using {capacity} of {worker_count} CPUs: each worker needs {bytes_per_worker / 1e9:.1f} GB of memory."
        )
    return min(worker_count, capacity)


def count_executor_workers(executor: Executor) -> int:
    """Return the number of jobs that `executor` can run at once, at least 1."""
    if dask_client := getattr(executor, "_client", None):
        if not (thread_count := sum(dask_client.nthreads().values())):
            logger.info("The cluster has no workers; waiting for one.")
        return max(1, thread_count)
    return getattr(executor, "_max_workers", None) or count_cpus()
