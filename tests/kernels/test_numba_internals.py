"""The compiler pipeline's effect on the process."""

import contextlib
import gc

import numba
import pytest
from numba.extending import overload

from fastcart.kernels.numba_internals import KernelCompiler


@pytest.mark.slow
@pytest.mark.parametrize("is_valid", [False, True])
@pytest.mark.parametrize("was_enabled", [False, True])
def test_garbage_collection_is_suspended_only_during_compilation(request, was_enabled, is_valid):
    states = []

    def record_state():
        pass

    @overload(record_state)
    def type_record_state():
        states.append(gc.isenabled())
        return (lambda: None) if is_valid else None

    request.addfinalizer(gc.enable)
    (gc.enable if was_enabled else gc.disable)()
    with contextlib.nullcontext() if is_valid else pytest.raises(numba.TypingError):
        numba.njit(pipeline_class=KernelCompiler)(lambda: record_state())()
    assert set(states) == {False}
    assert gc.isenabled() == was_enabled
