"""The attributes and iterators of `Sweep`."""

import numpy as np
import pyarrow as pa
import pytest

import fastcart as fc
from tests.sweeps.support import SHORT, assert_rows_equal_train, start_python, wait_for_exit

GRID = {"alpha": [0.1, 0.9], "eval_task.length": [0.5, 2]}


@pytest.mark.parametrize("is_stored", [False, True])
def test_batches_hold_the_selected_rows_in_config_order(is_stored, tmp_path):
    options = {"grid": GRID, "check_every": 10, "workers": 3, "out": tmp_path if is_stored else None}
    fc.sweep(SHORT, 20, **options)
    result = fc.sweep(SHORT, [17, 2, 9], **options)
    expected = result.runs.append_column("lengths", result.lengths).append_column("checks", result.checks)
    columns = ["checks", "seed", "config", "score", "lengths"]
    config_indices, tables = zip(*result.iter_batches(columns), strict=True)
    assert all((np.diff(indices) >= 0).all() for indices in config_indices)
    actual = pa.concat_tables(tables)
    assert actual["config"].to_pylist() == [result.design.ids[index] for index in np.concatenate(config_indices)]
    assert sorted(map(str, actual.to_pylist())) == sorted(map(str, expected.select(columns).to_pylist()))
    for name, batches in {"lengths": result.iter_lengths(), "checks": result.iter_checks()}.items():
        assert pa.chunked_array([column for _, column in batches]) == actual[name]


@pytest.mark.parametrize(
    ("source", "overrides"),
    [("classic-q", {"max_episodes": 20, "check_every": 7}), (SHORT, {}), (SHORT, {"epsilon.decay": 0.9})],
)
def test_run_as_sweep_equals_a_sweep_of_its_seed(source, overrides):
    run = fc.train(source, seed=3, **overrides)
    result, expected = fc.Sweep.from_run(run), fc.sweep(source, [3], **overrides)
    assert (result.runs, result.design, result.missing) == (expected.runs, expected.design, 0)
    assert_rows_equal_train(result, [run.config], [3])


@pytest.mark.slow
def test_sweep_imports_no_pandas_and_reading_imports_no_numba(tmp_path):
    write = "import fastcart as fc; fc.sweep(seeds=2, grid={'gamma': [0.5, 1]}, max_episodes=5, out=sys.argv[1])\n"
    read = "import fastcart as fc; print(len(fc.load_sweep(sys.argv[1]).lengths), sys.argv[2] in sys.modules)"
    for code, module in ((write + read, "pandas"), (read, "numba")):
        with start_python(code, tmp_path, module) as process:
            assert wait_for_exit(process) == (0, "4 False\n", "")
