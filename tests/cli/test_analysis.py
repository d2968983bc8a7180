from pathlib import Path

import pytest

import fastcart as fc
from fastcart.report import page

SHORT = {"max_episodes": 5, "eval_episodes": 3}


@pytest.fixture(autouse=True)
def saved_results(shell, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(page, "render_images", lambda *_: [])  # Rendering is slow, and the report's tests cover it.
    fc.sweep("classic-q", 30, out="bad", **SHORT)
    fc.sweep("quick", 30, out="good", eval_episodes=3)
    fc.sweep("classic-q", 40, grid={"alpha": [0.1, 0.5]}, out="half", shard="0/2", workers=2, **SHORT)
    fc.train("classic-q", seed=0, **SHORT).agent.save("agent.npz")


def test_report_prints_the_summary_and_writes_the_page(shell):
    path = Path("good/report.html").resolve()
    assert shell.get_output("report good") == f"{fc.load_sweep('good').summary()}\n\nWrote {path}\n"
    assert shell.get_output("report good --out pages/a.html").endswith("Wrote pages/a.html\n")
    assert Path("pages/a.html").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("report good", "good/report.html"),
        ("report good --out index.html", "index.html"),
        ("play agent.npz --steps 2 --out a.gif", "a.gif"),
    ],
)
def test_an_unrelated_file_is_replaced_only_with_force(shell, command, name):
    Path(name).write_text("unrelated")
    assert "--force" in shell.get_error(command)
    assert Path(name).read_text() == "unrelated"
    shell.get_output(command, "--force")
    assert Path(name).read_bytes() != b"unrelated"
    shell.get_output(command)


def test_report_takes_several_directories(shell):
    assert "bad: classic-q" in shell.get_output("report bad good --out both.html")
    assert "Compared on mean score" in Path("both.html").read_text()
    assert [row["source"] for row in shell.get_json("report bad good --out both.html")["configs"]] == ["bad", "good"]


@pytest.mark.parametrize("table_format", ["csv", "markdown", "latex"])
def test_format_prints_only_the_export(shell, table_format):
    summary, comparison = fc.load_sweep("good").summary(), fc.compare("bad", "good")
    for command, result in [
        ("report good", summary),
        ("sweep quick --seeds 30 --eval-episodes 3", summary),
        ("compare bad good", comparison),
    ]:
        assert shell.get_output(command, "--format", table_format) == getattr(result, f"to_{table_format}")()


def test_report_as_json_has_null_for_never(shell):
    (row,) = shell.get_json("report bad")["configs"]
    assert row["mean"] == pytest.approx(fc.load_sweep("bad").runs["score"].to_numpy().mean())
    assert (row["stopped"], row["episodes_to_stop"]) == (0, None)


def test_missing_runs_require_partial(shell):
    for command in ("report half", "compare half"):
        assert "--partial" in shell.get_error(command)
        assert "Missing: 40" in shell.get_output(command, "--partial")
    assert "Missing: 40 of 80 runs" in Path("half/report.html").read_text()


def test_compare_prints_the_comparison(shell):
    assert shell.get_output("compare bad good") == f"{fc.compare('bad', 'good')}\n"
    output = shell.get_json("compare bad good --metric reached-limit --confidence 0.9")
    expected = fc.compare("bad", "good", metric="reached_limit", confidence=0.9)
    assert output["configs"] == expected.table.to_pylist()
    assert [row["verdict"] for row in output["configs"]] == ["baseline", "better"]


@pytest.mark.parametrize("name", ["good", "good/", "./good"])
def test_a_baseline_directory_may_have_any_spelling(shell, name):
    output = shell.get_json(f"compare bad {name} --baseline {name}")
    assert [row["verdict"] for row in output["configs"]] == ["worse", "baseline"]


@pytest.mark.parametrize("out", ["", "--out a.gif", "--gif a.gif"])
def test_play_prints_each_episodes_length(shell, out):
    pytest.importorskip("pygame")
    lines = shell.get_output(f"play agent.npz --episodes 2 --seed 4 {out}").splitlines()[-2:]
    assert [int(line.split()[2]) for line in lines] == fc.Agent.load("agent.npz").evaluate(2, 4).tolist()
    assert Path("a.gif").exists() == bool(out)


def test_invalid_input_gives_a_one_line_error(shell):
    Path("directory.html").mkdir()
    for command, message in [
        ("report nowhere", "holds no sweep"),
        ("report agent.npz", "agent.npz"),
        ("report good --out a.txt", "must end in .html"),
        ("report good --out directory.html", "it is a directory"),
        ("report good --out agent.npz/a.html", "agent.npz"),
        ("compare", "no results were given"),
        ("report", "no results were given"),
        ("report good bad", "pass one (--out)"),
        ("report good --json --format csv", "--json conflicts with --format csv"),
        ("report good --format xml", "xml"),
        ("compare good", "requires runs of two configs"),
        ("compare good nowhere", "nowhere holds no sweep"),
        ("compare good bad --metric sore", "did you mean 'score'"),
        ("compare good bad --baseline other", "unknown baseline 'other'"),
        ("compare good bad --confidence 95", "confidence must be a fraction"),
        ("compare good bad --confidence nan", "confidence must be a fraction"),
        ("play nothing.npz", "nothing.npz: No such file"),
        ("play good", "good"),
        ("play agent.npz --out agent.npz", ".gif"),
        ("play agent.npz --episodes 1.5", "episodes must be an integer from 1 to 1,000,000, but is 1.5"),
        ("play agent.npz --seed 1.5", "seed must be an integer"),
        ("play agent.npz --steps 1.5", "steps must be an integer"),
    ]:
        assert message in shell.get_error(command), command
