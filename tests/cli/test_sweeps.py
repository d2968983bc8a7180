import itertools
import signal
import sys
import time
from pathlib import Path

import pytest

import fastcart as fc
from fastcart.sweeps.collector import ResultCollector
from tests.sweeps.support import (
    SHORT,
    assert_rows_equal_train,
    list_batch_files,
    requires_posix,
    start_command,
    start_python,
    take_snapshot,
    wait_for_exit,
    wait_until,
)

SWEEP = "sweep classic-q --max-episodes 30 --eval-episodes 3"

# An axis as a flag, in TOML, and in Python.
AXES = {
    "bins": (
        "[1,1,6,12],[1,1,[-0.1,0.1],3]",
        "[[1,1,6,12], [1,1,[-0.1,0.1],3]]",
        [(1, 1, 6, 12), (1, 1, [-0.1, 0.1], 3)],
    ),
    "epsilon": ("0.1,linear(1,0,over=9)", '[0.1, "linear(1, 0, over=9)"]', [0.1, fc.Linear(1, 0, 9)]),
    "algorithm": ("q-learning,double-q", '["q-learning", "double-q"]', ["q-learning", "double-q"]),
    "gravity": ("-1,1.62", "[-1, 1.62]", [-1, 1.62]),
    "start-range": ("0.01,[0,0.1]", "[0.01, [0, 0.1]]", [0.01, (0, 0.1)]),
    "epsilon.decay": ("0.9,0.99", "[0.9, 0.99]", [0.9, 0.99]),
    "mirror": ("true,false", "[true, false]", [True, False]),
    "trace-decay": ("none,0.5", '["none", 0.5]', [None, 0.5]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", AXES)
def test_axis_is_the_same_as_a_flag_and_in_a_file(shell, name):
    flag, toml, values = AXES[name]
    Path("grid.toml").write_text(f"[grid]\n{name} = {toml}\ngamma = [0.5, 1]")
    shell.get_json(f"{SWEEP} --seeds 2 --out flags --grid {name}={flag} --grid gamma=0.5,1")
    shell.get_json(f"{SWEEP} --seeds 2 --out file --config grid.toml")
    points = itertools.product(values, (0.5, 1))
    configs = [SHORT.replace(**{name.replace("-", "_"): value}, gamma=gamma) for value, gamma in points]
    assert_rows_equal_train(fc.load_sweep("flags"), configs, range(2))
    assert fc.load_sweep("file").runs == fc.load_sweep("flags").runs


@pytest.mark.slow
def test_list_in_a_file_is_crossed_with_a_grid(shell):
    Path("list.toml").write_text('[grid]\ngamma = [0, 1]\n[[configs]]\nalpha = 1\n[[configs]]\nalgorithm = "sarsa"')
    shell.get_json(f"{SWEEP} --seeds 2 --out a --config list.toml")
    listed = SHORT.replace(alpha=1), SHORT.replace(algorithm="sarsa")
    assert_rows_equal_train(fc.load_sweep("a"), [c.replace(gamma=gamma) for c in listed for gamma in (0, 1)], range(2))


@pytest.mark.parametrize("rest", ["", "[[configs]]\nalpha = 1"])
@pytest.mark.parametrize("conflict", ["gamma = 0.5", "[[configs]]\ngamma = 0.5"])
def test_axis_that_conflicts_with_a_value_in_the_same_file_is_refused(shell, conflict, rest):
    Path("conflict.toml").write_text(f"{conflict}\n{rest}\n[grid]\ngamma = [0, 1]")
    assert "gamma is both set and a grid axis" in shell.get_error(f"{SWEEP} --config conflict.toml")


def test_directory_is_resumed_and_extended_and_refuses_other_configs(shell):
    first = shell.get_output(f"{SWEEP} --seeds 16 --workers 2 --out a")
    list_batch_files("a")[0].unlink()
    assert shell.get_output(f"{SWEEP} --seeds 16 --out a") == first
    assert shell.get_json(f"{SWEEP} --seeds 20 --out a")["runs"] == 20
    before = take_snapshot("a")
    assert "alpha: stored 0.5, requested 0.3" in shell.get_error(f"{SWEEP} --out a --alpha 0.3")
    assert take_snapshot("a") == before
    assert_rows_equal_train(fc.load_sweep("a"), [SHORT], range(20))


@pytest.mark.slow
def test_several_presets_and_a_function_share_a_sweep(shell, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("swept_learner.py").write_text("def train(seed, scale=1, offset=0):\n    return [scale + offset], None\n")
    flags = "--seeds 2 --total-timesteps 300 --set offset=5 --grid scale=1,2 --workers 1 --out a"
    assert shell.get_json(f"sweep stable dqn swept_learner:train {flags}")["runs"] == 8
    result = fc.load_sweep("a")
    assert [parts.name for parts in result.design.label_parts] == ["stable", "dqn", "train", "train"]
    assert result.runs["steps"].to_pylist()[4:] == [6, 6, 7, 7]


def test_each_shard_reports_its_own_runs_even_if_it_has_none(shell):
    reports = [shell.get_json(f"{SWEEP} --seeds 16 --out a --shard {shard}/3") for shard in (1, 2, 3)]
    assert [(report["runs"], report["missing"]) for report in reports] == [(8, 8), (0, 16), (8, 8)]
    status, _, stderr = shell.run(f"{SWEEP} --seeds 16 --out a --shard 2/3")
    assert (status, stderr) == (0, "Shard 2/3 is done. The runs reported as missing belong to the other shards.\n")
    assert_rows_equal_train(fc.load_sweep("a"), [SHORT], range(16))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seeds 0", "seeds must be an integer from 1"),
        ("--seeds 9:3", "at least one seed"),
        ("--seeds 3,3", "3 is repeated"),
        ("--seeds 1,-2", "but is -2"),
        ("--seeds 1.5", "but is 1.5"),
        ("--seeds many", "but is 'many'"),
        ("--seeds 10,000", "without commas"),
        ("--seeds 0:99999999999999999999", "the limit of 20,000,000 runs"),
        ("--grid alpha", "a name and its value"),
        ("--grid alpha=", "grid axis alpha must be a list of values"),
        ("--grid alpha=0.1,,0.2", "is not a list of values"),
        ("--grid fall_reward=-1,000", "000 with a leading zero"),
        ("--grid alpha=0,05", "05 with a leading zero"),
        ("--seeds 1,000,2", "000 with a leading zero"),
        ("--grid alpha=0.1 --grid alpha=0.2", "names alpha twice"),
        ("--grid alpha=0.1,0.2 --alpha 0.3", "both set and a grid axis"),
        ("--grid seed=1,2", "not an option of a config"),
        ("--shard 1/2", "shard needs out"),
        ("--shard 3/2 --out a", "shard must be i/n"),
        ("--out notes.txt", "notes.txt is a file"),
        ("--out notes.txt/a", "Not a directory"),
    ],
)
def test_invalid_flag_changes_no_file(shell, flags, message):
    Path("notes.txt").write_text("user data")
    before = take_snapshot(".")
    assert message in shell.get_error(f"{SWEEP} {flags}")
    assert take_snapshot(".") == before


@pytest.mark.parametrize(
    ("error", "expected"), [(KeyboardInterrupt(), (130, "interrupted")), (MemoryError("full"), (2, "error: full"))]
)
def test_early_end_without_a_directory_prints_the_finished_runs(shell, monkeypatch, error, expected):
    add = ResultCollector.add_batch

    def add_and_raise(*arguments):
        add(*arguments)
        raise error

    monkeypatch.setattr(ResultCollector, "add_batch", add_and_raise)
    status, stdout, stderr = shell.run(
        f"{SWEEP} --seeds 5 --grid eval_task.length=1 --grid check_every=10,20 --workers 1 --json"
    )
    assert (status, stderr.splitlines()[-1]) == expected
    assert '"runs": 5,\n  "missing": 5' in stdout


@requires_posix
@pytest.mark.slow
@pytest.mark.parametrize(("signal_number", "message"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "terminated")])
def test_signal_reports_where_the_runs_are(tmp_path, signal_number, message):
    # Without a force or a start offset the pole never falls, so the second config's evaluation takes hours.
    flags = "--force-mag 0 --start-range 0 --max-episodes 1 --max-episode-steps 100000 --grid eval-episodes=0,1000000"
    with start_command("sweep", "--seeds", 3, "--workers", 2, "--out", tmp_path, *flags.split()) as process:
        wait_until(lambda: process.poll() is not None or list_batch_files(tmp_path))
        time.sleep(0.3)
        process.send_signal(signal_number)
        expected_stderr = f"3 runs are in {tmp_path}; the same command resumes\n{message}\n"
        assert wait_for_exit(process) == (128 + signal_number, "", expected_stderr)
    assert fc.load_sweep(tmp_path, partial=True).runs["eval_episodes"].to_pylist() == [0] * 3


@requires_posix
@pytest.mark.slow
def test_write_error_is_one_line_and_the_command_resumes(shell):
    code = """
import resource
from fastcart.cli import main
sys.dont_write_bytecode = True  # Python would leave a truncated .pyc file.
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))  # The plan fits, but a batch file does not.
sys.exit(main())
"""
    arguments = f"{SWEEP} --seeds 16 --workers 2 --out a"
    with start_python(code, *arguments.split()) as process:
        status, stdout, stderr = wait_for_exit(process)
    assert (status, stdout) == (2, "")
    assert stderr.startswith("error: ")
    assert stderr.endswith(".parquet: File too large\n")
    assert [path.name for path in take_snapshot("a")] == ["plan.json"]
    shell.get_json(arguments)
    assert_rows_equal_train(fc.load_sweep("a"), [SHORT], range(16))
