import dataclasses
import json

import numpy as np
import pytest

import fastcart as fc
from tests import reference
from tests.compare import make_reference_options

pytestmark = pytest.mark.slow

NARROW_CONFIG = fc.Config(arithmetic="exact", bins=(1, [0.2], 6, 5), bounds=(1, 1, 0.1, (-0.5, 1)), max_episodes=150)
BALANCING_OPTIONS = {"bins": (1, 1, [-0.02, 0.02], [0]), "initial_q": np.eye(2)[[0, 0, 0, 1, 1, 1]], "alpha": 0}


def get_findings(**options):
    return " ".join(fc.train("classic-q", seed=0, **options).diagnose().findings)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "monte-carlo", "check_every": 40, "check_episodes": 2},
        {"max_episodes": 12_000, "max_episode_steps": 2, "start_range": 0.2, "epsilon": 0.5},  # several chunks
    ],
)
def test_every_figure_equals_a_count_over_the_reference_observations(options):
    config = NARROW_CONFIG.replace(eval_episodes=10, **options)
    diagnosis, expected = fc.train(config, seed=1).diagnose(), reference.train(1, **make_reference_options(config))
    observations, edges = expected.observations, reference.compute_edges(config.bins, config.bounds)
    cells = np.array([reference.discretize(observation, edges) for observation in observations])

    assert (diagnosis.finite, diagnosis.score, diagnosis.nonzero) == (True, expected.score, np.mean(expected.q != 0))
    assert diagnosis.coverage == len(np.unique(cells, axis=0)) / 60
    counts = [np.bincount(column, minlength=n).tolist() for column, n in zip(cells.T, (1, 2, 6, 5), strict=True)]
    assert [spread.counts for spread in diagnosis.spreads] == counts
    _, _, angle, angular_velocity = observations.astype(float).T
    outside = [None, None, np.mean(np.abs(angle) > 0.1), np.mean((angular_velocity < -0.5) | (angular_velocity > 1))]
    assert [spread.outside for spread in diagnosis.spreads] == outside

    relative_angle = np.abs(angle) / np.radians(12)
    falling = observations[(relative_angle > 0.75) & (relative_angle <= 1) & (angle * angular_velocity > 0)]
    select_action = reference.make_greedy_policy(expected.q, edges)
    assert diagnosis.wrong_way == np.mean(
        [select_action(observation) != (observation[2] > 0) for observation in falling]
    )


def test_the_random_baseline_uses_the_runs_task():
    assert fc.train("classic-q", seed=0).diagnose().random_score == pytest.approx(22.2, abs=1.5)
    assert fc.train("classic-q", seed=0, max_episode_steps=5).diagnose().random_score == 5


def test_the_correct_push_is_toward_the_angle():
    toward, away = (
        BALANCING_OPTIONS | {"initial_q": sign * BALANCING_OPTIONS["initial_q"], "epsilon": 1} for sign in (1, -1)
    )
    assert fc.train("classic-q", seed=0, **toward).diagnose().wrong_way == 0
    assert "100% of greedy pushes go away from the lean" in get_findings(**away)


@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ({"on_fall": "bootstrap"}, "no better than random"),
        ({"on_fall": "bootstrap"}, 'Use on_fall="zero"'),
        ({"fall_reward": 200}, "sign of fall_reward"),
        ({"alpha": 0}, "never change"),
        ({"gamma": 0}, "horizon is under 5 steps"),
        ({"epsilon": fc.Exponential(1, 0.9999)}, "Epsilon was still 0.94"),
        ({"bins": 30}, "under 20 steps per visited entry"),
        ({"bounds": (2.4, 2, 0.02, 2)}, "outside the bounds for pole angle"),
        ({"bounds": (2.4, 2, 0.5, 50)}, "Two bins for angular velocity hold over 97%"),
        ({"step_reward": 1e308}, "diverged to NaN"),
        ({"max_episode_steps": 5}, "balances the pole"),
    ],
)
def test_each_finding_has_its_cause(options, finding):
    assert finding in get_findings(**options)
    assert finding not in get_findings()


def test_a_diverged_table_gets_no_score():
    diagnosis = fc.train("classic-q", seed=0, step_reward=1e308, eval_episodes=0).diagnose()
    assert (diagnosis.finite, diagnosis.score, diagnosis.wrong_way) == (False, None, None)


def test_a_run_without_an_evaluation_gets_one():
    assert fc.train("classic-q", seed=0, eval_episodes=0).diagnose().score == fc.train("classic-q", seed=0).score


def test_the_report_is_short_for_any_bins():
    run = fc.train("classic-q", seed=0, bins=(1, 2, 1000, 4))
    lines = repr(run.diagnose()).splitlines()
    assert lines[0].split()[:2] == ["score", f"{run.score:.1f},"]
    assert lines[3].split() == ["cart", "position", "dropped"]
    assert "of 1,000 bins used" in lines[5]
    assert max(map(len, lines[: lines.index("")])) <= 120


def test_the_poor_score_of_classic_q_seed_0_is_explained_and_the_remedies_work():
    run = fc.train("classic-q", seed=0)
    diagnosis = run.diagnose()
    checkpoint_finding, cell_finding = diagnosis.findings
    assert "had not converged" in checkpoint_finding
    assert "check_every=15, or let alpha decay" in checkpoint_finding
    assert "Pushing right in one cell would raise the score from 35 to 363" in cell_finding
    assert "cart position -1.2 to 0, cart velocity below 0, pole angle 0 to 0.125" in cell_finding

    checked_run = fc.train("classic-q", seed=0, check_every=15)
    assert diagnosis.checkpoint_scores == [score for episode, score in checked_run.checks.items() if episode > 300]
    assert min(checked_run.score, fc.train("classic-q", seed=0, alpha=fc.Linear(0.5, 0.01, 600)).score) > 5 * run.score
    q, cell = run.agent.q.copy(), tuple(diagnosis.critical_cell.bin_indices)
    assert diagnosis.critical_cell.values == q[cell].tolist()
    q[cell] = q[cell][::-1]
    assert diagnosis.critical_cell.score == fc.Agent(q, run.config.edges, seed=0).evaluate().mean()


def test_a_high_score_of_the_same_config_gets_other_findings():
    run = fc.train("classic-q", seed=33)
    (finding,) = run.diagnose().findings
    assert run.score > 400
    assert "ended on a good one by chance" in finding


def test_json_keeps_the_keys_of_0_1_0():
    fields = json.loads(json.dumps(dataclasses.asdict(fc.train("classic-q", seed=0).diagnose())))
    assert {"finite", "score", "random_score", "coverage", "nonzero", "spreads", "wrong_way", "findings"} < set(fields)
    assert set(fields["spreads"][0]) == {"dimension", "counts", "outside"}


def test_a_task_that_differs_from_the_training_task_is_named():
    run = fc.train("classic-q", seed=0, max_episode_steps=5, eval_task={"max_episode_steps": 500})
    diagnosis = run.diagnose()
    assert diagnosis.score == run.score
    assert diagnosis.findings == ["The agent solves its training task, with 5, but does not transfer to eval_task."]


@pytest.mark.parametrize(
    ("preset", "options", "histogram_count"),
    [("tile-coding", {"max_episodes": 4}, 4), ("ppo", {"total_timesteps": 128}, 0)],
)
def test_other_families_get_what_applies_to_them(preset, options, histogram_count):
    run = fc.train(preset, seed=0, gamma=0.5, **options)
    diagnosis = run.diagnose()
    assert (diagnosis.score, diagnosis.coverage, diagnosis.nonzero) == (run.score, None, None)
    assert (len(diagnosis.spreads), diagnosis.critical_cell) == (histogram_count, None)
    assert diagnosis.checkpoint_scores
    assert "Raise gamma" in repr(diagnosis)


def select_drifting_actions(observations):
    return observations[:, 2] + 0.3 * observations[:, 3] > 0.05


def return_policy(seed, kind="drifting"):
    rng = np.random.default_rng(seed)
    policies = {"drifting": select_drifting_actions, "random": lambda batch: rng.random(len(batch)) < 0.5}
    return [10], policies.get(kind)


def test_off_track_equals_a_count_over_gymnasiums_episodes():
    env, final_positions = reference.Environment(reference.make_seed_sequence(0, 3), x_threshold=2.4), []
    for _ in range(20):
        env.run_episodes(lambda observation: int(select_drifting_actions(observation[None])[0]), 1)
        final_positions.append(env.env.unwrapped.state[0])
    diagnosis = fc.train(return_policy, seed=0, arithmetic="exact", eval_episodes=20).diagnose()
    assert diagnosis.off_track == np.mean(np.abs(final_positions) > 2.4) > 0.5
    assert "cart off the track" in diagnosis.findings[0]


def test_a_function_with_a_random_policy_or_none():
    assert fc.train(return_policy, seed=0, kind="random").diagnose().off_track is None
    diagnosis = fc.train(return_policy, seed=0, kind="none").diagnose()
    assert (diagnosis.score, diagnosis.findings) == (
        None,
        ["The function returned no policy, so the run has no score."],
    )


@pytest.mark.slow
def test_a_budget_before_learning_starts_and_an_infinite_reward_are_named():
    assert "before learning_starts=" in str(fc.train("dqn", seed=0, total_timesteps=50).diagnose())
    assert "division by zero" in str(fc.train("classic-q", seed=0, step_reward="1 / (step - 12)").diagnose())
