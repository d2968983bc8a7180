"""Each config and function in docs/moving-over.md does what its script does. The scripts are restated here."""

import collections
import itertools
import math
import re
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import fastcart as fc
from tests import reference
from tests.compare import make_schedule_function

PAGE = (Path(__file__).parents[1] / "docs" / "moving-over.md").read_text()
BLOCKS = dict(re.findall(r"^### ([^\n]+)\n[^#]*?```toml\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))


def digitize_uniform(x, n, b):
    return np.digitize(x, np.linspace(-b, b, n + 1)[1:-1])


def digitize_by_rounding(x, n, b):
    return np.clip(np.round((n - 1) * (x + b) / (2 * b)), 0, n - 1)


def digitize_by_points(x, n, b):
    return np.digitize(x, np.linspace(-b, b, n))


def digitize_by_points_minus_one(x, n, b):
    return np.maximum(digitize_by_points(x, n, b) - 1, 0)


def make_log_schedule(low, high):
    return lambda e: max(low, min(high, 1 - math.log10((e + 1) / 25)))


BUCKETS = (2.4, 0.5, 0.419, math.radians(50))
SIX_EACH = (digitize_uniform, (6, 6, 6, 6), (2.4, 3, 0.5, 2))
COMMON = {"max_episode_steps": 200, "on_fall": "bootstrap", "gamma": 0.99}
HARMONIC = COMMON | {"alpha": 0.5, "epsilon": lambda e: 0.5 / (e + 1)}
MONTE_CARLO_BINS = (digitize_uniform, (6, 12, 12, 12), (4.8, 3.5, 0.42, 3.5))
MONTE_CARLO = {"algorithm": "monte-carlo", "gamma": 0.99, "epsilon": lambda e: max(0.1, 1 - 0.9 * e / 500)}

# The binning formula with its counts and bounds, the stop rule, and the reference trainer's options.
SCRIPTS = {
    "The Q-learning tutorial": (
        (digitize_uniform, (4, 2, 8, 4), (2.4, 2, 0.5, 2)),
        fc.RollingMean(50, 450 / 500),
        {"alpha": 0.5, "gamma": 0.99, "epsilon": lambda e: max(0.01, 0.995**e), "on_fall": "bootstrap"},
    ),
    "The Monte Carlo tutorial": (MONTE_CARLO_BINS, None, MONTE_CARLO | {"alpha": 0.1, "visits": "last"}),
    "Textbook Monte Carlo": (MONTE_CARLO_BINS, None, MONTE_CARLO | {"alpha": "1/visits"}),
    'The "buckets" script': (
        (digitize_by_rounding, (1, 1, 6, 3), BUCKETS),
        fc.Streak(120),
        COMMON | {"alpha": make_log_schedule(0.1, 0.5), "epsilon": make_log_schedule(0.01, 1)},
    ),
    "sanjitjain2/q-learning-for-cartpole": (
        (digitize_by_rounding, (1, 1, 6, 12), BUCKETS),
        None,
        COMMON | {"alpha": make_log_schedule(0.1, 1), "gamma": 1, "epsilon": make_log_schedule(0.1, 1)},
    ),
    "Aleksandar Haber's tutorial": (
        (digitize_by_points_minus_one, (30, 30, 30, 30), (4.8, 3, 0.419, 10)),
        None,
        {
            "max_episode_steps": 10_000,
            "alpha": 0.1,
            "gamma": 1,
            "epsilon": lambda e: 1 if e < 500 else 0.2,
            "initial_q": (0, 1),
            "ties": "random",
        },
    ),
    "The Japanese SARSA tutorial": (
        SIX_EACH,
        None,
        HARMONIC | {"algorithm": "sarsa", "initial_q": (-1, 1), "fall_reward": -200},
    ),
    "Ogawa's deep RL book": (
        SIX_EACH,
        fc.Streak(10),
        HARMONIC | {"initial_q": (0, 1), "step_reward": 0, "fall_reward": -1, "limit_reward": 1},
    ),
    "philtabor/Youtube-Code-Repository": (
        (digitize_by_points, (10, 10, 10, 10), (2.4, 4, 0.2095, 4)),
        None,
        COMMON
        | {"algorithm": "double-q", "alpha": 0.1, "gamma": 0.9, "epsilon": lambda e: max(0, 1 - 2 * e / 100_000)},
    ),
}


@pytest.fixture
def config(name, tmp_path):
    (tmp_path / "config.toml").write_text(BLOCKS[name])
    return fc.load_config(tmp_path / "config.toml")


def test_every_config_in_the_page_is_tested():
    assert list(BLOCKS) == list(SCRIPTS)
    assert PAGE.count("```toml") == len(SCRIPTS)


@pytest.mark.parametrize("name", SCRIPTS)
def test_bins_follow_the_scripts_formula(name, config):
    formula, counts, bounds = SCRIPTS[name][0]
    for edges, n, bound in zip(config.edges, counts, bounds, strict=True):
        x = np.concatenate([edges - 1e-8, edges + 1e-8, np.random.default_rng(0).uniform(-2, 2, 1000) * bound])
        np.testing.assert_array_equal(np.digitize(x, edges), formula(x, n, bound))


@pytest.mark.parametrize("name", SCRIPTS)
def test_schedules_rewards_limit_and_stop_are_the_scripts(name, config):
    _, stop, options = SCRIPTS[name]
    expected_options = reference.DEFAULTS | {"max_episode_steps": 500} | options
    assert config.stop == stop
    for option in ("gamma", "step_reward", "fall_reward", "limit_reward", "on_fall", "ties", "max_episode_steps"):
        assert getattr(config, option) == expected_options[option], option
    for option in ("alpha", "epsilon"):
        if callable(expected_options[option]):
            episodes = [*range(0, config.max_episodes, 1 + config.max_episodes // 600), 499, 500]
            schedule = make_schedule_function(getattr(config, option))
            assert list(map(schedule, episodes)) == pytest.approx(
                list(map(expected_options[option], episodes)), abs=1e-12
            )


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.slow
def test_a_run_equals_the_reference_run_of_the_script(name, config):
    short_budget = {"max_episodes": 130, "eval_episodes": 2}
    run = fc.train(config, seed=0, arithmetic="exact", **short_budget)
    expected = reference.train(0, bins=config.edges, **SCRIPTS[name][2], **short_budget)
    assert (run.lengths.tolist(), run.score) == (expected.lengths, expected.score)
    np.testing.assert_allclose(run.agent.q, expected.q, rtol=1e-12)  # A logarithmic alpha may differ in its last bit.


def compute_shaped_reward(x, x_dot, theta, theta_dot, action, step):
    return 1 - abs(theta) / 0.21 - 0.1 * x * x


def compute_early_fall_penalty(x, x_dot, theta, theta_dot, action, step):
    return -200 if step < 195 else 1


# Rules of public scripts that an option covers: the start of the page's table row, and the reference's options.
OPTION_RULES = {
    "`if done: break`": {"on_fall": "skip", "on_limit": "skip"},
    "`reward = 1 - abs(theta)": {"step_reward": compute_shaped_reward},
    "`if terminated and step < 195": {"fall_reward": compute_early_fall_penalty},
    "`target = reward` on any": {"on_limit": "zero"},
    "`alpha = 1 / visit_count": {"alpha": "1/visits"},
    "`softmax(": {"temperature": 0.5},
}


@pytest.mark.slow
@pytest.mark.parametrize("row_start", OPTION_RULES)
def test_the_option_for_a_rule_equals_the_reference(row_start):
    (row,) = [line for line in PAGE.splitlines() if line.startswith(f"| {row_start}")]
    options = tomllib.loads("\n".join(re.findall(r"`(\w+ = .*?)`", row.split("|")[2])))
    common = {"max_episodes": 150, "eval_episodes": 2, "max_episode_steps": 40 if "on_limit" in options else 500}
    common |= {} if "temperature" in options else {"epsilon": 0.2}
    run = fc.train("classic-q", seed=0, arithmetic="exact", stop=None, **common, **options)
    expected = reference.train(0, **common, **OPTION_RULES[row_start])
    assert (run.lengths.tolist(), run.score) == (expected.lengths, expected.score)
    np.testing.assert_array_equal(run.agent.q, expected.q)
    without_rule = {"fall_reward": -200} if "fall_reward" in options else {}
    assert not np.array_equal(run.agent.q, reference.train(0, **common, **without_rule).q)


EDGES = reference.compute_edges((1, 1, 6, 6), (2.4, 2, 0.2, 1.5))


def load_example(function_name):
    """Return a function that the page defines. The calls that follow its definition are not run."""
    namespace = {"__name__": "manual", "fc": fc, "np": np, "gym": gym, "EDGES": tuple(map(np.array, EDGES))}
    (source,) = [block for block in PAGE.split("```") if f"def {function_name}(" in block]
    exec(source.removeprefix("python").partition("\nprint(")[0], namespace)
    return namespace[function_name]


def score_on_gymnasium(policy, seed, episode_count):
    env = reference.Environment(reference.make_seed_sequence(seed, reference.EVALUATION_KEY))
    return np.mean(env.run_episodes(policy, episode_count)[0])


def assert_function_run_equals(function, lengths, q, **keywords):
    run = fc.train(function, seed=3, arithmetic="exact", eval_episodes=5, **keywords)
    assert run.lengths.tolist() == lengths
    np.testing.assert_allclose(run.agent.q, q, rtol=1e-12)
    assert run.score == score_on_gymnasium(reference.make_greedy_policy(q, EDGES), 3, 5)


@pytest.mark.slow
def test_the_n_step_sarsa_example_equals_the_textbook_algorithm():
    """The pseudocode of Sutton and Barto (2018, section 7.2), which also bootstraps at the time limit here."""
    n, env, rng, q, lengths = (
        3,
        reference.Environment(3),
        np.random.default_rng([3, 1]),
        np.full((1, 1, 6, 6, 2), 100.0),
        [],
    )

    def select_pair(observation):
        state = reference.discretize(observation, EDGES)
        return (*state, rng.integers(2) if rng.random() < 0.1 else q[state].argmax())

    for _ in range(40):
        pairs, end, terminated = [select_pair(env.reset())], math.inf, False
        for t in itertools.count():
            if t < end:
                observation, terminated, truncated = env.step(pairs[t][-1])
                pairs.append(select_pair(observation))
                end = t + 1 if terminated or truncated else end
            if (tau := t - n + 1) >= 0:
                horizon = min(tau + n, end)
                target = sum(0.99 ** (i - tau - 1) for i in range(tau + 1, horizon + 1))
                if horizon < end or not terminated:
                    target += 0.99 ** (horizon - tau) * q[pairs[horizon]]
                q[pairs[tau]] += 0.1 * (target - q[pairs[tau]])
            if tau == end - 1:
                break
        lengths.append(end)
    assert_function_run_equals(load_example("train_n_step_sarsa"), lengths, q, n=n, episodes=40)


@pytest.mark.slow
def test_the_dyna_q_example_equals_a_loop_over_gymnasium():
    env, rng = reference.Environment(3), np.random.RandomState(3)  # Numba's `np.random` has this stream.
    q, lengths, transitions = np.full((1, 1, 6, 6, 2), 100.0), [], []
    env.seed, env.env.unwrapped.np_random = None, rng
    for _ in range(20):
        state, done, first_index = reference.discretize(env.reset(), EDGES), False, len(transitions)
        while not done:
            action = rng.randint(2) if rng.random() < 0.1 else q[state].argmax()
            observation, terminated, truncated = env.step(action)
            pair, state, done = (*state, action), reference.discretize(observation, EDGES), terminated or truncated
            transitions.append((pair, state, 0 if terminated else 0.99))
            for index in [-1, rng.randint(len(transitions)), rng.randint(len(transitions))]:
                pair, next_state, discount = transitions[index]
                q[pair] += 0.1 * (1 + discount * q[next_state].max() - q[pair])
        lengths.append(len(transitions) - first_index)
    assert_function_run_equals(load_example("train_dyna_q"), lengths, q, planning_steps=2, episodes=20)


def train_script(seed, rule="dictionary"):
    """Q-learning as public scripts write it: on Gymnasium, with a dictionary as the table, and one further rule."""
    env, rng, lengths = reference.Environment(seed), np.random.default_rng([seed, 1]), []
    q, visit_counts = collections.defaultdict(lambda: np.zeros(2)), collections.Counter()
    for episode in range(25):
        state, done, length = reference.discretize(env.reset(), EDGES), False, 0
        while not done:
            visit_counts[state] += 1
            epsilon = 1 / visit_counts[state] if rule == "epsilon by visit count" else 0.2
            noise = rng.normal(size=2) / (episode + 1) if rule == "noise on the values" else 0
            action = rng.integers(2) if rng.random() < epsilon else (q[state] + noise).argmax()
            observation, terminated, truncated = env.step(action)
            next_state, done, length = reference.discretize(observation, EDGES), terminated or truncated, length + 1
            td_error = (-10 if terminated else 1 + 0.99 * q[next_state].max()) - q[state][action]
            q[state][action] += (min(1, abs(td_error) / 10) if rule == "alpha by TD error" else 0.3) * td_error
            state = next_state
        lengths.append(length)
    return lengths, lambda observations: [q[reference.discretize(row, EDGES)].argmax() for row in observations]


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["noise on the values", "alpha by TD error", "epsilon by visit count", "dictionary"])
def test_a_script_with_its_own_rule_runs_in_a_sweep(rule):
    result = fc.sweep(train_script, seeds=2, rule=rule, arithmetic="exact", eval_episodes=3, workers=1)
    for seed, row in enumerate(result.runs.to_pylist()):
        lengths, policy = train_script(seed, rule)
        assert (row["seed"], result.lengths[seed].as_py()) == (seed, lengths)
        assert row["score"] == score_on_gymnasium(lambda observation, policy=policy: policy([observation])[0], seed, 3)
