"""The derivative of each loss with respect to the network's output, as a pure function of one sample per lane."""

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Mask, Reals, where
from fastcart.learners.neural.functions import clip, compute_exp


@inline_function
def compute_td_gradient(q_value: Reals, target: Reals, uses_huber: bool) -> Reals:
    """Return the derivative of the squared TD error, or of its Huber loss with threshold 1 (Mnih et al., 2015)."""
    error = q_value - target
    return clip(error, -1.0, 1.0) if uses_huber else 2.0 * error


@inline_function
def compute_probabilities(log_odds: Reals) -> tuple[Reals, Reals]:
    """Return the softmax of two logits, (left, right), from `log_odds`: the right logit minus the left one."""
    odds = compute_exp(-abs(log_odds))
    larger, smaller = 1.0 / (1.0 + odds), odds / (1.0 + odds)
    return where(log_odds > 0.0, smaller, larger), where(log_odds > 0.0, larger, smaller)


@inline_function
def compute_policy_gradient(
    log_odds: Reals, pushed_right: Mask, old_probability: Reals, advantage: Reals, clip_range: float, ent_coef: float
) -> Reals:
    """Return the derivative by `log_odds` of PPO's clipped surrogate loss minus `ent_coef` times the entropy.

    The surrogate is that of Schulman et al. (2017). Before the first update on a sample its probability ratio is
    exactly 1, and this is the REINFORCE gradient (Williams, 1992).
    """
    left, right = compute_probabilities(log_odds)
    ratio = where(pushed_right, right, left) / old_probability
    is_clipped = where(advantage > 0.0, ratio > 1.0 + clip_range, ratio < 1.0 - clip_range)
    score = where(pushed_right, left, -right)  # the derivative of the action's log-probability
    return where(is_clipped, 0.0, -advantage * ratio * score) + ent_coef * log_odds * left * right


@inline_function
def compute_value_gradient(value: Reals, old_value: Reals, target: Reals, clip_range_vf: float) -> Reals:
    """Return the derivative of the larger squared error: of `value`, or of `value` clipped near `old_value`."""
    change = value - old_value
    clipped_value = old_value + clip(change, -clip_range_vf, clip_range_vf)
    is_clipped = (abs(change) > clip_range_vf) & (abs(clipped_value - target) > abs(value - target))
    return where(is_clipped, 0.0, 2.0 * (value - target))
