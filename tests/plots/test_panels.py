import pytest
from matplotlib.figure import Figure

import fastcart as fc
from fastcart import plots
from tests.analysis.support import train_fixed_lengths

Y_LABELS = ["episode length", "greedy score", "table coverage"]


def get_y_labels(result):
    return [ax.get_ylabel() for ax in plots.training_curves(result, Figure()).axes]


@pytest.mark.slow
def test_the_panels_of_a_run_show_its_lengths_scores_and_coverage():
    run = fc.train("classic-q", seed=0, max_episodes=40, check_every=10)
    figure = plots.training_curves(run, Figure())
    lengths, scores, coverage = (ax.lines[0].get_xydata() for ax in figure.axes)
    assert [ax.get_ylabel() for ax in figure.axes] == Y_LABELS
    assert lengths[:, 1].tolist() == run.lengths.tolist()
    assert dict(scores.tolist()) == run.checks
    assert coverage[:, 1].tolist() == [check["coverage"] for check in fc.Sweep.from_run(run).checks[0].as_py()]


def test_a_run_without_periodic_evaluations_is_replayed_with_them():
    run = fc.train("classic-q", seed=0, max_episodes=100)
    length_ax, score_ax, _ = plots.training_curves(run, Figure()).axes
    assert length_ax.lines[0].get_ydata().tolist() == run.lengths.tolist()
    assert dict(score_ax.lines[0].get_xydata().tolist()) == fc.train(run.config, seed=0, check_every=2).checks
    assert score_ax.get_legend().get_texts()[0].get_text() == "classic-q max_episodes=100"


@pytest.mark.slow
def test_a_sweep_has_the_panels_for_which_it_has_data():
    assert get_y_labels(fc.sweep("classic-q", 2, max_episodes=4)) == Y_LABELS[:1]
    assert get_y_labels(fc.sweep("classic-q", 2, max_episodes=4, check_every=2)) == Y_LABELS
    assert get_y_labels(fc.train(train_fixed_lengths, seed=0)) == Y_LABELS[:1]


@pytest.mark.slow
def test_a_network_has_no_coverage():
    assert get_y_labels(fc.train("ppo", seed=0, total_timesteps=512)) == Y_LABELS[:2]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "header"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")])
def test_an_image_replaces_only_its_own_kind(tmp_path, name, header):
    run, path = fc.train(train_fixed_lengths, seed=0), tmp_path / name
    Figure().savefig(path)
    unrelated = path.read_bytes()
    with pytest.raises(ValueError, match="overwrite=True"):
        plots.save_training_curves(run, path)
    assert path.read_bytes() == unrelated
    plots.save_training_curves(run, path, overwrite=True)
    plots.save_training_curves(run, path)
    assert path.read_bytes().startswith(header)
    assert path.read_bytes() != unrelated


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"must end in one of \.png"):
        plots.save_training_curves(fc.train(train_fixed_lengths, seed=0), tmp_path / "a.txt")
    assert not list(tmp_path.iterdir())
