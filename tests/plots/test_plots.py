import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import fastcart as fc
from fastcart import plots, stats
from fastcart.plots.policies import COLORS
from tests.analysis.support import balance_by_angular_velocity, replace_columns, train_fixed_lengths

ALPHAS, GAMMAS = [0.5, 0.1, 0.3], [0.9, 0.99]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def one_config():
    return fc.sweep("quick", 100, eval_episodes=5)


@pytest.fixture(scope="module")
def grid():
    return fc.sweep("classic-q", 8, grid={"alpha": ALPHAS, "gamma": GAMMAS}, max_episodes=60, eval_episodes=5)


@pytest.fixture(scope="module")
def large_grid():
    """Two seeds of 30 configs, each of which scores its index."""
    result = fc.sweep("classic-q", 2, grid={"alpha": ALPHAS, "gamma": np.arange(10) / 10}, max_episodes=3)
    return replace_columns(result, score=np.repeat(np.arange(30.0), 2))


def get_scores(grid):
    """Return the scores indexed by alpha, gamma and seed."""
    return grid.runs["score"].to_numpy().reshape(3, 2, 8)


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_band_range(collection, x):
    points = collection.get_paths()[0].vertices
    heights = points[points[:, 0] == x, 1]
    return heights.min(), heights.max()


@pytest.mark.slow
@pytest.mark.parametrize(
    "plot",
    [
        plots.learning_curves,
        plots.scores,
        lambda result, **ax: plots.sensitivity(result, "alpha", **ax),
        lambda result, **ax: plots.heatmap(result, "alpha", "gamma", **ax),
        lambda _, **ax: plots.policy(fc.train(seed=0).agent, **ax),
    ],
)
def test_a_plot_draws_on_the_axes_given_or_on_new_ones(plot, grid):
    matplotlib.use("agg")
    left, right = Figure().subplots(1, 2)
    assert plot(grid, ax=right) is right
    assert (left.has_data(), right.has_data(), pyplot.get_fignums()) == (False, True, [])
    new_ax = plot(grid)
    new_ax.figure.canvas.draw()
    pyplot.close(new_ax.figure)
    assert new_ax.has_data()
    assert new_ax.get_xlabel() == right.get_xlabel() != ""


def test_a_learning_curve_has_its_bands_and_the_fraction_still_training(one_config, ax):
    plots.learning_curves(one_config, ax, every=1, until=30)
    table, (solid, dashed, training) = one_config.curves(1, until=30).to_pydict(), ax.lines
    last_measured = int(np.sort(one_config.runs["episodes"])[10])  # 90 of the 100 runs reach this episode.
    assert solid.get_xydata().T.tolist() == [table["episode"][:last_measured], table["mean"][:last_measured]]
    assert dashed.get_ydata().tolist() == table["mean"][last_measured - 1 :]
    assert training.get_ydata() == pytest.approx(500 * np.array(table["training"]))
    fifth_lengths = [lengths[4] for lengths in one_config.lengths.to_pylist()]
    assert get_band_range(ax.collections[0], 5) == pytest.approx(stats.mean_interval(fifth_lengths, 500))
    assert get_band_range(ax.collections[1], 5) == pytest.approx(np.percentile(fifth_lengths, [10, 90]))
    assert get_legend_texts(ax)[1:] == [
        "over 10% of runs carried forward",
        "95% interval of the mean",
        "middle 80% of runs",
        "runs still training",
    ]


def test_a_large_grid_is_limited_to_its_best_configs(large_grid, ax):
    plots.learning_curves(large_grid, ax)
    assert get_legend_texts(ax) == [f"alpha=0.3 gamma=0.{digit}" for digit in range(9, 1, -1)]
    assert not ax.collections


def test_selected_configs_are_drawn_in_order(grid, ax):
    plots.learning_curves(grid, ax, configs=[grid.design.labels[3], grid.design.ids[0]], every=60)
    steps = grid.runs["steps"].to_numpy().reshape(6, 8).mean(axis=1)
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx(steps[[3, 0]] / 60)
    assert len(ax.collections) == 2


def test_one_configs_scores_are_a_histogram(one_config, ax):
    plots.scores(replace_columns(one_config, score=[None, 100.0, 100.0, *[500.0] * 97]), ax)
    counts, edges, _ = ax.patches[0].get_data()
    assert dict(zip(edges[:-1][counts > 0], counts[counts > 0], strict=True)) == {0: 1, 100: 2, 487.5: 97}
    assert ax.lines[0].get_xdata()[0] == 475


def test_several_configs_show_the_fraction_that_reaches_each_score(grid, ax):
    plots.scores(grid, ax)
    for line, scores in zip(ax.lines[:-1], get_scores(grid).reshape(6, 8), strict=True):
        assert line.get_ydata() == pytest.approx((scores >= line.get_xdata()[:, None]).mean(axis=1))


def test_a_legend_fits_under_narrow_axes(grid):
    ax = plots.scores(grid, Figure((11, 4)).subplots(1, 2)[0])
    assert ax.get_legend().get_window_extent().width <= 1.05 * ax.bbox.width


def test_single_runs_are_pooled(ax):
    plots.scores(fc.sweep("classic-q", 1, grid={"alpha": np.arange(1, 21) / 20}, max_episodes=3), ax)
    assert ax.patches[0].get_data().values.sum() == 20


def test_sensitivity_has_a_line_with_intervals_for_each_other_setting(grid, ax):
    plots.sensitivity(grid, "alpha", ax)
    assert get_legend_texts(ax) == ["gamma=0.9", "gamma=0.99"]
    for index, (line, _, (bars,)) in enumerate(ax.containers):
        scores = get_scores(grid)[np.argsort(ALPHAS), index]
        assert line.get_xydata() == pytest.approx(np.c_[sorted(ALPHAS), scores.mean(axis=1)])
        assert pytest.approx(np.array(stats.mean_interval(scores, 500))) == np.array(bars.get_segments())[..., 1].T


def test_sensitivity_with_many_other_settings_shows_dots_and_their_mean(large_grid, ax):
    dots, mean = plots.sensitivity(large_grid, "alpha", ax).lines
    assert dots.get_ydata().tolist() == list(range(30))
    assert mean.get_xydata().tolist() == [[0.1, 14.5], [0.3, 24.5], [0.5, 4.5]]


@pytest.mark.parametrize(("spacing", "scale"), [(np.geomspace, "log"), (np.linspace, "linear")])
def test_an_axis_is_spaced_as_its_values_are(ax, spacing, scale):
    result = fc.sweep("classic-q", 1, grid={"alpha": spacing(0.001, 1, 7)}, max_episodes=3)
    assert plots.sensitivity(result, "alpha", ax).get_xscale() == scale


def test_values_that_are_not_numbers_become_ticks(ax):
    result = fc.sweep("classic-q", 2, grid={"epsilon": [0.1, fc.Linear(1, 0, 9)]}, max_episodes=3)
    plots.sensitivity(result, "epsilon", ax, metric="solved")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.1", "linear(1, 0, 9)"]
    assert ax.get_ylabel() == "fraction solved"


def test_a_heat_map_has_each_mean_in_its_cell(grid, ax):
    plots.heatmap(grid, "alpha", "gamma", ax)
    expected = get_scores(grid)[np.argsort(ALPHAS)].mean(axis=2).T
    assert np.asarray(ax.images[0].get_array()) == pytest.approx(expected)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.1", "0.3", "0.5"]
    assert {text.get_position(): text.get_text() for text in ax.texts}[2, 1] == f"{expected[1, 2]:.1f}"


def test_a_random_search_is_drawn_as_dots(ax):
    points, base = np.random.default_rng(0).random((12, 2)), fc.Config(max_episodes=3)
    result = fc.sweep([base.replace(alpha=alpha, gamma=gamma) for alpha, gamma in points], 1)
    (dots,) = plots.heatmap(result, "alpha", "gamma", ax).collections
    assert dots.get_offsets().tolist() == points.tolist()
    assert dots.get_array().tolist() == result.runs["score"].to_pylist()


def test_the_policy_plot_has_a_tables_action_in_each_bin(ax):
    edges = [[0.0], [-1.0, 1.0], [-0.1, 0, 0.05], [-1.0, 0.5]]
    q = np.random.default_rng(0).integers(3, size=(2, 3, 4, 3, 2))
    agent = fc.Agent(q, edges)
    (mesh,) = plots.policy(agent, ax, position=0.5, velocity=-2).collections
    corners = np.asarray(mesh.get_coordinates())
    centers = (corners[:-1, :-1] + corners[1:, 1:]) / 2
    actions = agent.act(np.dstack([np.broadcast_to([0.5, -2], centers.shape), centers]))
    categories = np.array(list(COLORS))[mesh.get_array()]
    assert ((categories == "push right") == actions).all()
    assert ((categories == "equal values, so left") == (q[1, 0, ..., 0] == q[1, 0, ..., 1]).T).all()


def test_the_policy_plot_takes_a_function(ax):
    (mesh,) = plots.policy(balance_by_angular_velocity, ax).collections
    assert ((mesh.get_array() == 2) == (np.asarray(mesh.get_coordinates())[:-1, :-1, 1] >= 0)).all()
    assert get_legend_texts(ax) == ["push left", "push right"]


def test_with_few_runs_the_band_is_their_spread(ax):
    result = fc.sweep("classic-q", 10, max_episodes=30, eval_episodes=0)
    (band,) = plots.learning_curves(result, ax, every=10).collections
    means = np.array(result.lengths.to_pylist())[:, :10].mean(axis=1)
    assert get_band_range(band, 10) == pytest.approx(np.percentile(means, [10, 90]))
    assert get_legend_texts(ax)[1:] == ["middle 80% of runs"]
    (band,) = plots.learning_curves(result, Figure().subplots(), every=10, band="interval").collections
    assert get_band_range(band, 10) == pytest.approx(stats.mean_interval(means, 500))
    assert not plots.learning_curves(result, Figure().subplots(), band="none").collections


def test_a_budget_in_steps_gives_a_curve_by_step(ax):
    result = fc.sweep("classic-q", 3, total_timesteps=2000, eval_episodes=0)
    solid, dashed = (line.get_xydata() for line in plots.learning_curves(result, ax).lines)
    table = result.curves(20, x="steps").to_pydict()
    assert np.r_[solid, dashed[1:]].T.tolist() == [table["step"], table["mean"]]
    assert ax.get_xlabel() == "training step"


@pytest.mark.parametrize(
    ("x", "options"), [("episodes", {"stop": "streak(1, 0.1)"}), ("steps", {"total_timesteps": 100})]
)
def test_a_run_is_dashed_after_its_last_finished_episode(ax, x, options):
    run = fc.train("classic-q", seed=0, eval_episodes=0, **options)
    last_measured = run.lengths.sum() if x == "steps" else run.episodes
    solid, dashed = plots.learning_curves(run, ax, x=x, every=1, until=100).lines
    assert (solid.get_linestyle(), solid.get_xdata()[-1]) == ("-", last_measured)
    assert (dashed.get_linestyle(), dashed.get_xdata()[0]) == ("--", last_measured)
    assert dashed.get_ydata() == pytest.approx(run.lengths[-1])
    assert get_legend_texts(ax)[1:] == ["carried forward, not measured"]


def test_configs_that_differ_only_in_eval_task_share_a_curve(ax):
    """The 10 best of these 20 configs are 5 trainings, which must not displace the others."""
    grid = {"max_episodes": range(1, 11), "eval_task.length": [0.25, 1]}
    result = replace_columns(fc.sweep("classic-q", 1, grid=grid, eval_episodes=1), score=np.arange(20.0))
    plots.learning_curves(result, ax)
    assert get_legend_texts(ax) == [f"max_episodes={count}" for count in range(10, 2, -1)]
    assert [line.get_ydata().tolist() for line in ax.lines] == result.lengths.to_pylist()[:3:-2]


def test_a_shared_curve_has_each_custom_label_and_requires_equal_seeds():
    base = fc.Config(max_episodes=3, eval_episodes=1)
    configs = {"short": base.replace(eval_task={"length": 0.25}), "long": base.replace(eval_task={"length": 1})}
    ax = plots.learning_curves(fc.sweep(configs, 1), Figure().subplots())
    assert (len(ax.lines), get_legend_texts(ax)) == (1, ["short / long"])
    sweeps = [fc.sweep({label: configs[label]}, [seed]) for seed, label in enumerate(configs)]
    assert get_legend_texts(plots.learning_curves(sweeps, Figure().subplots())) == ["short", "long"]


def test_a_curve_by_step_ends_where_runs_start_to_exhaust_their_episodes(ax):
    result = fc.sweep("classic-q", 20, grid={"max_episodes": [20, 60]}, eval_episodes=0)
    plots.learning_curves(result, ax, x="steps", every=1)
    expected = np.sort(result.runs["steps"].to_numpy().reshape(2, 20))[:, 1]
    assert [line.get_xdata()[-1] for line in ax.lines] == expected.tolist()


def test_configs_without_periodic_evaluations_do_not_determine_their_axis(ax):
    result = fc.sweep("classic-q", 2, grid={"check_every_steps": [None, 20]}, max_episodes=9)
    (line,) = plots.learning_curves(result, ax, y="check_score").lines
    assert (ax.get_xlabel(), line.get_xdata()[:2].tolist(), line.get_color()) == ("training step", [20, 40], "C1")


def test_several_sweeps_and_runs_share_a_plot(grid, ax):
    runs = [fc.train("classic-q", seed=seed, max_episodes=9) for seed in (4, 5)]
    plots.learning_curves(runs, ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [run.lengths.tolist() for run in runs]
    assert get_legend_texts(ax) == [f"seed {seed}: classic-q max_episodes=9" for seed in (4, 5)]
    assert len(plots.scores([grid, runs[0]], Figure().subplots()).lines) == 6 + 1 + 1


def test_sweeps_with_one_value_each_form_one_line(ax):
    sweeps = [fc.sweep("classic-q", 2, alpha=alpha, max_episodes=3) for alpha in ALPHAS]
    ((line, _, _),) = plots.sensitivity(sweeps, "alpha", ax).containers
    assert line.get_xdata().tolist() == sorted(ALPHAS)


@pytest.mark.parametrize(
    "grid",
    [
        {"epsilon.decay": [0.9, 0.5], "epsilon.start": [1, 0.8]},
        {"epsilon": [fc.Exponential(start, decay) for decay in (0.9, 0.5) for start in (1, 0.8)]},
    ],
    ids=["dotted", "schedules"],
)
def test_a_dotted_field_is_a_numeric_axis(grid, ax):
    result = fc.sweep("classic-q", 2, grid=grid, total_timesteps=200, eval_episodes=0)
    plots.sensitivity(result, "epsilon.decay", ax, metric="auc")
    means = result.runs["auc"].to_numpy().reshape(2, 2, 2).mean(axis=2)
    assert get_legend_texts(ax) == ["epsilon.start=1", "epsilon.start=0.8"]
    for (line, _, _), expected in zip(ax.containers, means.T, strict=True):
        assert line.get_xydata() == pytest.approx(np.c_[[0.5, 0.9], expected[::-1]])


def test_a_functions_keyword_is_an_axis(ax):
    result = fc.sweep(train_fixed_lengths, 1, grid={"scale": [2, 1]}, eval_episodes=0, workers=1)
    ((line, _, _),) = plots.sensitivity(result, "scale", ax, metric="steps").containers
    assert (line.get_xydata().tolist(), ax.get_ylabel()) == ([[1, 145], [2, 290]], "mean training steps")


def test_labels_are_not_parsed_as_mathtext():
    labels = [r"$\nonsense{$", "_private", "$1 or $2"]
    result = fc.sweep({label: fc.Config(max_episodes=2 + index) for index, label in enumerate(labels)}, 2)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plots.scores(result, Figure().subplots()).figure.savefig(svg, format="svg", bbox_inches="tight")
    assert all(f">{label}</text>" in svg.getvalue() for label in labels)


def test_invalid_arguments_raise_value_error(grid, one_config):
    unscored = fc.sweep("quick", 2, grid={"alpha": ALPHAS}, eval_episodes=0)
    for plot, message in [
        (lambda: plots.sensitivity(grid, "epsilon"), r"be one that varies \(alpha, gamma\)"),
        (lambda: plots.sensitivity(one_config, "alpha"), r"be one that varies \(none\)"),
        (lambda: plots.sensitivity(grid, "alpha", metric="speed"), "unknown metric"),
        (lambda: plots.sensitivity(grid, "alpha", metric="auc"), "requires total_timesteps"),
        (lambda: plots.sensitivity(unscored, "alpha"), "requires scores"),
        (lambda: plots.heatmap(grid, "alpha", "alpha"), "requires two options"),
        (lambda: plots.scores(unscored), "eval_episodes is 0"),
        (lambda: plots.learning_curves(grid, configs=[]), "no runs to plot"),
        (lambda: plots.learning_curves(grid, until=0), "until must be an integer"),
        (lambda: plots.learning_curves(grid, band="sd"), "unknown band"),
        (lambda: plots.learning_curves(grid, y="coverage"), "requires periodic evaluations"),
        (lambda: plots.learning_curves(grid.runs), "must be a sweep, a run"),
        (lambda: plots.policy(grid), "policy must be an Agent"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot()
