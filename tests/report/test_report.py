import base64
import io
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import fastcart as fc
from fastcart.report import reproduction
from tests.analysis.support import train_fixed_lengths

SHORT = {"max_episodes": 8, "eval_episodes": 3}
CONFIG = fc.PRESETS["classic-q"].replace(**SHORT)
BY_EPISODE, BY_STEP = "Episode length, by episode.", "Episode length, by step."
CHECK_CAPTIONS = ["Greedy score at periodic evaluations.", "Table coverage."]


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.code_blocks = [], [], {}
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)
        if self.tags and self.tags[-1][0] == "pre":
            self.code_blocks.setdefault(self.tags[-1][1]["class"], data)

    @property
    def captions(self):
        return [attributes["alt"] for tag, attributes in self.tags if tag == "img"]


@pytest.fixture
def no_rasterization(monkeypatch):
    """The plots are still built."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


def write_and_parse(result):
    return ParsedPage(fc.write_report(result, "a.html"))


@pytest.mark.slow
def test_the_page_of_a_grid_is_complete_and_self_contained():
    result = fc.sweep("classic-q", 6, grid={"alpha": [0.1, 0.5], "gamma": [0.9, 1]}, **SHORT)
    path = fc.write_report(result, "new/a.html")
    report = ParsedPage(path)
    assert list(Path("new").resolve().iterdir()) == [path]
    assert not {"script", "link", "iframe", "object", "a"} & {tag for tag, _ in report.tags}
    assert not any("url(" in text or "@import" in text for text in report.texts)
    for source in (attributes["src"] for _, attributes in report.tags if "src" in attributes):
        media_type, content = source.split(",")
        assert media_type == "data:image/png;base64"
        assert np.asarray(Image.open(io.BytesIO(base64.b64decode(content)))).std() > 0
    assert report.captions[:-1] == [
        *(BY_EPISODE, BY_STEP, "Final scores."),
        *("Mean score by alpha.", "Mean score by gamma.", "Mean score by alpha and gamma."),
    ]
    assert report.captions[-1].startswith("The policy of seed")
    means = [f"{mean:.1f}" for mean in result.runs["score"].to_numpy().reshape(4, 6).mean(axis=1)]
    assert {*means, *CONFIG.options, "alpha=0.1 gamma=1", "Compared on mean score"} <= set(report.texts)
    assert report.code_blocks["command"].startswith("fastcart sweep classic-q --max-episodes 8")


@pytest.mark.slow
def test_the_page_is_deterministic():
    first, second = (fc.write_report(fc.sweep("quick", 5), name) for name in ("a.html", "b.html"))
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "seeds", "options", "image_count"),
    [
        ("quick", 1, {"max_episodes": 1}, 3),
        ("quick", 2, {"total_timesteps": 1}, 3),
        ("quick", 2, {"eval_episodes": 0, "grid": {"alpha": [0.1, 0.2]}}, 4),
        ("quick", 2, {"grid": {"eval_episodes": [0, 2]}, "stop": None, "max_episodes": 3}, 4),
        (["classic-q", "classic-mc"], 2, SHORT, 4),
        (CONFIG, 2, {"grid": {"algorithm": ["sarsa", "monte-carlo"], "visits": ["first", "last"]}}, 6),
        (CONFIG, 2, {"step_reward": "1 / (step - 1)", "check_every": 2}, 3),
        (train_fixed_lengths, 2, {"has_policy": False, "workers": 1}, 2),
    ],
)
def test_a_page_has_the_plots_for_which_there_are_data(config, seeds, options, image_count, no_rasterization):
    assert len(write_and_parse(fc.sweep(config, seeds, **options)).captions) == image_count


@pytest.mark.slow
def test_the_page_of_a_run_has_its_three_curves_and_its_policy(no_rasterization):
    run = fc.train("classic-q", seed=3, **SHORT)
    report = write_and_parse(run)
    assert report.captions == [BY_EPISODE, BY_STEP, *CHECK_CAPTIONS, "The policy."]
    assert {"classic-q, seed 3", f"{run.score:.1f}"} <= set(report.texts)
    assert report.code_blocks["command"].endswith("--seeds 3:4")


@pytest.mark.slow
def test_the_page_of_a_mix_of_all_families(no_rasterization):
    learners = {"PPO": "ppo", "Q": "stable", "tiles": "tile-coding", "function": train_fixed_lengths}
    result = fc.sweep(learners, 2, total_timesteps=512, check_every_steps=256, stop=None, eval_episodes=2, workers=1)
    report = write_and_parse(result)
    assert report.captions[:4] == [BY_STEP, *CHECK_CAPTIONS, "Final scores."]
    assert {*learners, "auc", "Compared on mean score", "Compared on area under the curve"} <= set(report.texts)


@pytest.mark.slow
def test_a_report_neither_imports_nor_runs_a_stored_function(monkeypatch):
    source = "open('imports', 'a').write('x')\n\ndef train(seed):\n    return [9], lambda states: states[:, 2] > 0\n"
    Path("report_learner.py").write_text(source)
    monkeypatch.syspath_prepend(Path.cwd())
    fc.sweep(__import__("report_learner").train, 2, out="a", workers=1)
    del sys.modules["report_learner"]
    subprocess.run([sys.executable, "-m", "fastcart", "report", "a"], check=True, capture_output=True)
    assert Path("imports").read_text() == "x"
    assert ParsedPage("a/report.html").code_blocks == {"command": "fastcart sweep report_learner:train --seeds 2"}


@pytest.mark.slow
def test_the_options_of_each_sweep_are_plotted_separately(no_rasterization):
    grid = fc.sweep(CONFIG, 2, grid={"alpha": [0.1, 0.2]})
    captions = write_and_parse([grid, fc.sweep(CONFIG, 2, gamma=0.5)]).captions
    assert [caption for caption in captions if "score by" in caption] == ["sweep 1: Mean score by alpha."]


def test_several_sweeps_share_a_page(no_images):
    sweeps = [fc.sweep("quick", 3, out=name, gamma=gamma) for name, gamma in [("a", 0.9), ("b", 1)]]
    texts = write_and_parse(sweeps).texts
    assert {"a: gamma=0.9", "b: gamma=1", "Compared on mean score", "Compared on mean steps to stop"} <= set(texts)
    assert [text for text in texts if text.startswith("fastcart sweep")] == [
        f"fastcart sweep quick --gamma {gamma} --seeds 3" for gamma in (0.9, 1)
    ]


def test_labels_and_paths_stay_text(no_images, monkeypatch):
    monkeypatch.setattr(reproduction, "MAX_SOURCE_LENGTH", 0)  # The page then has the whole path.
    name, label = '<b class="x">&amp; {{ 1 + 1 }}', "<b>Q (tuned)"
    result = fc.sweep({label: CONFIG, "other": CONFIG.replace(alpha=np.full(8, 0.1))}, 2, out=name)
    report = ParsedPage(fc.write_report(result))
    assert "b" not in {tag for tag, _ in report.tags}
    assert {name, label} <= set(report.texts)
    assert repr(str(result.directory)) in report.code_blocks["python"]
    assert any(text.startswith("<8 values") for text in report.texts)


@pytest.mark.parametrize("name", [None, "index.html"])
def test_only_an_earlier_report_is_replaced(no_images, name):
    path = fc.write_report(fc.sweep(CONFIG, 2, out="a"), name)
    assert fc.write_report(fc.sweep(CONFIG, 3, out="a"), name) == path == Path(name or "a/report.html").resolve()
    assert ParsedPage(path).code_blocks["command"].endswith("--seeds 3")
    path.write_text("<h1>My notes</h1>")
    with pytest.raises(ValueError, match=r"\.html exists and is not a fastcart output"):
        fc.write_report("a", name)
    assert path.read_text() == "<h1>My notes</h1>"
    assert ParsedPage(fc.write_report("a", name, overwrite=True)).code_blocks


def test_the_home_directory_is_expanded(no_images, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert fc.write_report(fc.sweep(CONFIG, 2), "~/a.html") == tmp_path / "home" / "a.html"
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_invalid_arguments_raise_value_error():
    result = fc.sweep(CONFIG, 2)
    for arguments, message in [
        ([result], "has a default path"),
        ([result, "plan.json"], r"must end in \.html"),
        ([result.runs, "a.html"], "must be a sweep"),
    ]:
        with pytest.raises(ValueError, match=message):
            fc.write_report(*arguments)
    assert not list(Path().iterdir())
