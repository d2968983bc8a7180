"""Compare fastcart's runs with those of the reference implementation."""

import ast
import functools
import math
import operator

import numpy as np

import fastcart as fc
from fastcart.config.expressions import Expression
from fastcart.learners.base import RunSet
from fastcart.training.driver import BatchTrainer
from tests import reference

RESULT_FIELDS = (
    *("steps", "falls", "stopped", "diverged", "check_steps", "check_falls"),
    *("score", "reached_limit", "solved"),
)
METHODS = {
    **{name: {"algorithm": name} for name in ("q-learning", "sarsa", "expected-sarsa", "double-q", "monte-carlo")},
    **{f"{name}-traced": {"algorithm": name, "trace_decay": 0.6} for name in ("q-learning", "sarsa", "expected-sarsa")},
}


def make_schedule_function(schedule):
    """Return a schedule as the function of the episode that docs/exactness.md defines."""
    match schedule:
        case fc.Exponential(start, decay, floor):
            return lambda e: functools.reduce(lambda value, _: max(floor, value * decay), range(e), start)
        case fc.Linear(start, end, over):
            return lambda e: start + (end - start) * e / over if e < over else end
        case fc.Step(start, end, after):
            return lambda e: start if e < after else end
        case fc.Harmonic(start, floor):
            return lambda e: max(floor, start / (e + 1))
        case fc.Logarithmic(start, floor, scale):
            return lambda e: max(floor, min(start, 1 - math.log10((e + 1) / scale)))
        case float() | str() | None:
            return schedule
    return np.asarray(schedule).__getitem__


class Float64Arithmetic(ast.NodeTransformer):
    """Makes Python evaluate a test's expression in IEEE 754 arithmetic, with powers as repeated products."""

    def visit_Constant(self, node):
        return ast.Call(ast.Name("float64"), [node])

    def visit_Compare(self, node):
        return ast.Call(ast.Name("float64"), [self.generic_visit(node)])

    def visit_BinOp(self, node):
        if isinstance(node.op, ast.Pow):
            return ast.Call(ast.Name("power"), [self.visit(node.left), node.right])
        return self.generic_visit(node)


def make_reward_function(reward):
    """Return an expression as a function that Python itself evaluates, independently of fastcart's compiler."""
    if not isinstance(reward, Expression):
        return reward
    source = ast.unparse(Float64Arithmetic().visit(ast.parse(reward.source)))
    names = {"float64": np.float64, "power": lambda base, exponent: functools.reduce(operator.mul, [base] * exponent)}
    function = eval(f"lambda x, x_dot, theta, theta_dot, action, step: {source}", names)
    return lambda *variables: function(*map(np.float64, variables))


def make_reference_options(config):
    """Return the keywords of `reference.train` for a tabular config."""
    options = {name: value for name, value in config.options.items() if name not in ("arithmetic", "tilings")}
    for name in {"alpha", "epsilon", "temperature"} & set(options):
        options[name] = make_schedule_function(options[name])
    for name in ("step_reward", "fall_reward", "limit_reward"):
        options[name] = make_reward_function(options[name])
    match options.pop("epsilon_per", None), config.epsilon:
        case "step", fc.Exponential(_, decay, floor):
            options["epsilon_after_step"] = lambda epsilon: max(floor, epsilon * decay)
        case "step", fc.Linear(start, end, over):
            options["epsilon_after_step"] = lambda epsilon: max(end, epsilon - (start - end) / over)
    match config.stop:
        case fc.Streak(episodes, share):
            options["stop"] = reference.make_streak_rule(episodes, share)
        case fc.RollingMean(episodes, share):
            options["stop"] = reference.make_rolling_mean_rule(episodes, share)
        case fc.CheckScore(share):
            options |= {"stop": None, "passing_share": share}
    match config.initial_q:
        case fc.Uniform(low, high):
            options["initial_q"] = low, high
        case float():
            pass
        case table:
            options["initial_q"] = np.reshape(np.asarray(table), config.shape)
    return options


def train_reference(config, seed):
    return reference.train(seed, **make_reference_options(config))


def get_result_fields(run):
    return {name: getattr(run, name) for name in RESULT_FIELDS}


def assert_run_equals(run, expected):
    assert run.lengths.tolist() == expected.lengths
    assert run.episodes == len(expected.lengths)
    assert get_result_fields(run) == get_result_fields(expected)
    if not expected.diverged:
        np.testing.assert_array_equal(run.agent.q, expected.q, strict=True)
        assert run.checks == expected.checks


def assert_train_equals_reference(config, seed):
    run = fc.train(config, seed=seed)
    assert_run_equals(run, train_reference(config, seed))
    return run


def assert_batch_equals_reference(configs, seeds, keep_agents=True):
    """Train `configs[i]` with `seeds[i]` in one batch. Check the checks and, with `keep_agents`, every table."""
    trainer = BatchTrainer(RunSet(configs, np.arange(len(configs)), np.array(seeds)), keep_agents)
    result = trainer.train()
    lengths = np.split(result.lengths, np.cumsum(result.episodes)[:-1])
    checks = np.split(result.checks, np.cumsum(result.check_counts)[:-1])
    for index, (config, seed) in enumerate(zip(configs, seeds, strict=True)):
        expected = train_reference(config, seed)
        assert lengths[index].tolist() == expected.lengths, (config, seed)
        assert (result.steps[index], result.diverged[index]) == (expected.steps, expected.diverged), (config, seed)
        if not expected.diverged:
            assert [dict(zip(row.dtype.names, row.item(), strict=True)) for row in checks[index]] == expected.check_rows
            assert expected.score in (None, result.score[index]), (config, seed)
            if keep_agents:
                np.testing.assert_array_equal(trainer.batch.get_agent(index).q, expected.q, strict=True)
    return result


def assert_sweep_equals_reference(configs, seeds, **options):
    """Sweep on one worker, so that the runs share lanes, and check every row."""
    result = fc.sweep(configs, seeds, workers=1, **options)
    configs_by_id = result.configs
    for row, lengths in zip(result.runs.to_pylist(), result.lengths.to_pylist(), strict=True):
        config = configs_by_id[row["config"]]
        expected = train_reference(config, row["seed"])
        assert (lengths, row["episodes"]) == (expected.lengths, len(lengths)), (config, row["seed"])
        assert {name: row[name] for name in RESULT_FIELDS} == get_result_fields(expected), config
    return result
