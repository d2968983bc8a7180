"""Bootstrap values, targets and the update rule.

Section numbers are those of Sutton and Barto, *Reinforcement Learning: An Introduction*, second edition. The three
one-table bootstraps have one signature, so a loop takes any of them as a parameter.
"""

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.exploration import select_greedy_action
from fastcart.kernels.simd import Mask, Reals, where


@inline_function
def apply_update(value: Reals, target: Reals, alpha: Reals) -> Reals:
    """Return the value after a step of size `alpha` toward its target."""
    return value + alpha * (target - value)


@inline_function
def compute_td_target(reward: Reals, discount: Reals, bootstrap_value: Reals) -> Reals:
    """Return the one-step target. `discount` is 0 for a transition without a bootstrap."""
    return reward + discount * bootstrap_value


@inline_function
def compute_q_learning_bootstrap(q_left: Reals, q_right: Reals, next_action: Mask, epsilon: Reals) -> Reals:
    """Q-learning (6.5): the value of the greedy action."""
    return where(select_greedy_action(q_left, q_right), q_right, q_left)


@inline_function
def compute_sarsa_bootstrap(q_left: Reals, q_right: Reals, next_action: Mask, epsilon: Reals) -> Reals:
    """SARSA (6.4): the value of the next action."""
    return where(next_action, q_right, q_left)


@inline_function
def compute_expected_sarsa_bootstrap(q_left: Reals, q_right: Reals, next_action: Mask, epsilon: Reals) -> Reals:
    """Expected SARSA (6.6): the expected value under the epsilon-greedy policy."""
    greedy_value = compute_q_learning_bootstrap(q_left, q_right, next_action, epsilon)
    return (1.0 - epsilon) * greedy_value + epsilon * (0.5 * (q_left + q_right))


@inline_function
def compute_expected_value(q_left: Reals, q_right: Reals, right_probability: Reals) -> Reals:
    """Expected SARSA (6.6) under any policy, such as softmax."""
    return (1.0 - right_probability) * q_left + right_probability * q_right


@inline_function
def compute_double_q_bootstrap(q_left: Reals, q_right: Reals, other_left: Reals, other_right: Reals) -> Reals:
    """Double Q-learning (6.7): one estimate selects the action, and the other evaluates it."""
    return where(select_greedy_action(q_left, q_right), other_right, other_left)


@inline_function
def compute_lambda_bootstrap(bootstrap_value: Reals, next_return: Reals, trace_decay: Reals) -> Reals:
    """The lambda-return (12.1) in recursive form: a blend of the one-step bootstrap and the next step's return."""
    return (1.0 - trace_decay) * bootstrap_value + trace_decay * next_return
