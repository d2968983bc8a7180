"""Reward expressions compute what Python does, and refuse everything else."""

import random

import numpy as np
import pytest

import fastcart as fc
from fastcart.kernels import opcodes
from fastcart.kernels.rl.rewards import run_reward_program

VARIABLES = ["x", "x_dot", "theta", "theta_dot", "action", "step"]
TEMPLATES = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / 0.7)", "-{}", "+{}", "abs({})", "min({}, {})", "max({}, {}, {})"),
    *("({} < {})", "({} >= {})", "({} == {})", "({} != {})", "({} <= {} > {})", "({} and {})", "({} or {} or {})"),
    "({} if {} else {})",
]


def generate_expression(rng, depth):
    if depth == 0:
        return rng.choice([*VARIABLES, "0", "1", "-2.5", "0.21"])
    template = rng.choice(TEMPLATES)
    return template.format(*(generate_expression(rng, depth - 1) for _ in range(template.count("{}"))))


def compute_rewards(config, state, action, step):
    program = config.reward_program
    registers = np.array(program.registers)[:, None]
    with np.errstate(all="ignore"):
        run_reward_program(np.array(program.instructions).reshape(-1, 5), registers, 0, state, action, step)
    return registers[opcodes.STEP_REWARD : opcodes.FIXED_REGISTER_COUNT, 0].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_generated_expressions_equal_python(seed):
    rng = random.Random(seed)
    for _ in range(30):
        step_reward, fall_reward = (generate_expression(rng, rng.randint(0, 2)) for _ in range(2))
        state, action, step = [rng.gauss() for _ in range(4)], rng.random() < 0.5, rng.randint(1, 500)
        values = dict(zip(VARIABLES, [*np.float32(state).tolist(), int(action), step], strict=True))
        expected = [eval(source, values) for source in (step_reward, fall_reward, step_reward)]
        config = fc.Config(step_reward=step_reward, fall_reward=fall_reward)
        assert compute_rewards(config, state, action, step) == expected, config


def test_powers_multiply_and_division_follows_ieee():
    config, x = fc.Config(step_reward="x ** 3", fall_reward="1 / (x - x)", limit_reward="x**4"), float(np.float32(0.3))
    assert compute_rewards(config, [0.3, 0, 0, 0], False, 1) == [x * x * x, np.inf, x * x * x * x]


def test_spelling_does_not_change_the_config():
    assert fc.Config(step_reward=" 1-abs( theta )\n/ .21").id == fc.Config(step_reward="(1) - abs(theta) / 0.21").id
    assert fc.Config(fall_reward="(-200)") == fc.Config(fall_reward="-200") == fc.Config(fall_reward=-200)


@pytest.mark.parametrize(
    ("source", "token", "problem"),
    [
        ("1 - sin(theta)", "sin", "'sin' is not supported"),
        ("1 - angle", "angle", "'angle' is not supported"),
        ("(x + 1) % 2", "% 2", "this operator"),
        ("x ^ 2", "^ 2", "this operator"),
        ("x ** 0.5", "0.5", "literal 2, 3 or 4"),
        ("2 * x.real", "x.real", "not supported"),
        ("1 + abs(x, x)", "abs", "one argument"),
        ("1 + min(x)", "min", "two or more"),
        ("x + 1e999", "1e999", "too large"),
        ("1 + * 2", "* 2", "invalid syntax"),
        ("x + __import__('os')", "__import__", "not supported"),
        ("x" + " + x" * 70, "x", "limit of 64 operations"),
        ("x" + " + 0.12345678901234567890123456789" * 40, "", "limit of 1,000 characters"),
    ],
)
def test_an_error_points_at_the_token(source, token, problem):
    with pytest.raises(ValueError, match=f"step_reward is not a valid expression: .*{problem}") as raised:
        fc.Config(step_reward=source)
    _, excerpt, pointer = str(raised.value).splitlines()
    assert excerpt[pointer.index("^") :].startswith(token)
