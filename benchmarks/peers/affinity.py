"""Hold a peer that starts its own threads to one core."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Pin this thread for a while (Linux only). XLA's threads start on JAX's first use and stay pinned."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
