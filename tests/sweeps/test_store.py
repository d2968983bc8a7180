"""The files of a directory: corrupt, foreign, moved, and read by other tools."""

import json
import os
import shutil

import duckdb
import pandas as pd
import polars as pl
import pytest

import fastcart as fc
from fastcart.sweeps import batch_file
from fastcart.sweeps.store import SweepStore
from tests.sweeps.support import SHORT, assert_rows_equal_train, list_batch_files, take_snapshot


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a", "a is a file"),
        ("a/plan", "plan is a file"),
        ("a/runs", "runs is a file"),
        ("a/runs/000-00000000.parquet", "000-00000000.parquet is not in the plan"),
        ("a/plan/0/notes.txt", "plan.json is missing"),
        ("a/plan/0/plan.json", "plan.json is corrupt"),
    ],
)
def test_conflicting_file_is_named_and_unchanged(tmp_path, trained_runs, name, message):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("user data")
    before = take_snapshot(tmp_path)
    with pytest.raises(ValueError, match=message):
        fc.sweep(SHORT, 2, out=tmp_path / "a")
    assert (trained_runs, take_snapshot(tmp_path)) == ([], before)


def test_directory_may_hold_other_files(tmp_path):
    for name in ("job.log", ".draft-of-my-paper", "plan/2nd-try.txt", "runs/.DS_Store", "runs/._0.parquet"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("user data")
    before = take_snapshot(tmp_path)
    with pytest.raises(ValueError, match="holds no sweep"):
        fc.load_sweep(tmp_path)
    fc.sweep(SHORT, 2, out=tmp_path)
    assert take_snapshot(tmp_path).items() > before.items()
    assert_rows_equal_train(fc.load_sweep(tmp_path), [SHORT], range(2))


def test_tilde_is_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    assert fc.sweep(SHORT, 1, out="~/a").directory == fc.load_sweep("~/a").directory == tmp_path / "home" / "a"


def test_write_succeeds_if_another_process_removes_the_temp_file(tmp_path, monkeypatch):
    fc.sweep(SHORT, 5, shard="1/2", out=tmp_path)  # writes only the plan

    def finish_sweep_in_other_process(_):
        monkeypatch.undo()
        fc.sweep(SHORT, 5, out=tmp_path)

    monkeypatch.setattr(os, "fsync", finish_sweep_in_other_process)
    assert_rows_equal_train(fc.sweep(SHORT, 5, out=tmp_path), [SHORT], range(5))


@pytest.mark.parametrize("is_replaced", [False, True])
@pytest.mark.parametrize("moment", ["between batches", "during a write", "after the last batch"])
def test_moved_or_replaced_directory_ends_the_sweep_and_stays_intact(tmp_path, monkeypatch, moment, is_replaced):
    out, moved, other = (tmp_path / name for name in ("out", "moved", "other"))
    grid, configs = {"eval_episodes": [1, 2]}, [SHORT.replace(eval_episodes=count) for count in (1, 2)]
    fc.sweep(SHORT, 2, gamma=0.5, out=other)
    expected_files = {path.relative_to(other): state for path, state in take_snapshot(other).items()}
    owner, name = (os, "fsync") if moment == "during a write" else (SweepStore, "write_batch")
    original = getattr(owner, name)

    def call_and_move(*arguments):
        original(*arguments)
        if len(list_batch_files(out)) == (2 if moment == "after the last batch" else 1):
            out.rename(moved)
            if is_replaced:
                other.rename(out)

    with monkeypatch.context() as patch, pytest.raises(ValueError, match="was moved, deleted or replaced") as caught:
        patch.setattr(owner, name, call_and_move)
        fc.sweep(SHORT, 2, grid=grid, workers=1, out=out)
    assert "4 finished runs are in this exception's `result`" in caught.value.__notes__[0]
    assert out.exists() == is_replaced
    if is_replaced:
        assert {path.relative_to(out): state for path, state in take_snapshot(out).items()} == expected_files
    resumed = fc.sweep(SHORT, 2, grid=grid, out=moved)
    assert_rows_equal_train(resumed, configs, range(2))
    assert resumed.runs == caught.value.result.runs


def test_result_of_a_moved_directory_names_the_cause(out):
    result = fc.load_sweep(out)
    out.rename(out.with_name("moved"))
    with pytest.raises(ValueError, match="was moved, deleted or replaced"):
        list(result.iter_lengths())


def test_batch_file_removed_during_a_sweep_is_reported(tmp_path, monkeypatch):
    write_batch = SweepStore.write_batch
    monkeypatch.setattr(SweepStore, "write_batch", lambda *a: (write_batch(*a), shutil.rmtree(tmp_path / "runs")))
    with pytest.raises(ValueError, match=r"000-00000000\.parquet was removed during the sweep"):
        fc.sweep(SHORT, 2, out=tmp_path)


def read_file_of_other_sweep(file):
    other = fc.sweep(SHORT, 32, gamma=0.5, workers=4, out=file.parents[2] / "other")
    return (other.directory / "runs" / file.name).read_bytes()


CORRUPTIONS = {
    "empty": lambda file: b"",
    "truncated": lambda file: file.read_bytes()[:-1],
    "zeroed": lambda file: bytes(file.stat().st_size),
    "swapped": lambda file: list_batch_files(file.parents[1])[0].read_bytes(),
    "foreign": read_file_of_other_sweep,
}


@pytest.mark.parametrize("corrupt_content", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_corrupt_batch_file_is_named_and_can_be_retrained(out, corrupt_content):
    opened, file = fc.load_sweep(out), list_batch_files(out)[2]
    file.write_bytes(corrupt_content(file))
    before = take_snapshot(out)
    for read in (lambda: fc.load_sweep(out, partial=True), lambda: fc.sweep(SHORT, 32, out=out), opened.curves):
        with pytest.raises(ValueError, match=f"{file.name} is corrupt; delete it"):
            read()
    assert take_snapshot(out) == before
    file.unlink()
    assert_rows_equal_train(fc.sweep(SHORT, 32, out=out), [SHORT], range(32))


def test_flipped_bit_is_detected_in_every_byte_of_a_batch_file(out):
    content = list_batch_files(out)[0].read_bytes()
    assert batch_file.decode_table(content, ["seed"])["seed"].to_pylist() == list(range(8))
    for index, byte in enumerate(content):
        corrupt = content[:index] + bytes([byte ^ 1 << index % 8]) + content[index + 1 :]
        assert batch_file.decode_table(corrupt, ["seed"]) is None


PLAN_EDITS = {
    "truncated": lambda text: text[:-9],
    "edited": lambda text: text.replace("30", "31"),
    "a list": lambda _: "[]",
    "deeply nested": lambda _: "[" * 1_000_000,
}


@pytest.mark.parametrize("edit", PLAN_EDITS.values(), ids=PLAN_EDITS)
def test_corrupt_plan_is_named(out, edit):
    file = out / "plan/0/plan.json"
    file.write_text(edit(file.read_text()))
    with pytest.raises(ValueError, match=r"plan\.json is corrupt or was edited"):
        fc.load_sweep(out)


@pytest.mark.parametrize(
    ("index", "message"), [(0, r"plan\.json is missing"), (1, r"001-0+\.parquet is not in the plan")]
)
def test_lost_plan_segment_is_detected(out, index, message):
    fc.sweep(SHORT, 33, out=out)
    shutil.rmtree(out / "plan" / str(index))
    with pytest.raises(ValueError, match=message):
        fc.load_sweep(out)


def test_newer_format_is_refused(out):
    (out / "plan/0/plan.json").write_text(json.dumps({"format": 3}))
    for read in (lambda: fc.load_sweep(out), lambda: fc.sweep(SHORT, 32, out=out)):
        with pytest.raises(ValueError, match="has sweep format 3, and this release reads up to 2; upgrade fastcart"):
            read()


READERS = {
    "pandas": lambda: json.loads(pd.read_parquet("a/runs").to_json(orient="records")),
    "polars": lambda: pl.read_parquet("a/runs/*.parquet").to_dicts(),
    "duckdb": lambda: duckdb.sql("select * from 'a/runs/*.parquet'").pl().to_dicts(),
}


@pytest.mark.slow
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_other_tools_read_all_columns(tmp_path, monkeypatch, read):
    monkeypatch.chdir(tmp_path)
    grid = {"eval_episodes": [0, 4], "stop": [None, fc.Streak(2, 0.03)], "check_every": [None, 20], "bins.2": [4]}
    for seeds in (3, 5):
        result = fc.sweep(SHORT, seeds, grid=grid, out="a")
    expected = result.runs.append_column("lengths", result.lengths).append_column("checks", result.checks).to_pylist()
    actual, expected = (sorted(rows, key=lambda row: (row["config"], row["seed"])) for rows in (read(), expected))
    assert actual == expected
