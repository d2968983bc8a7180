"""Methods that learn from every step. Each stage updates the last selected entry, and selects the next action."""

from collections.abc import Callable

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.rewards import read_reward, select_by_outcome
from fastcart.kernels.rl.targets import apply_update, compute_double_q_bootstrap, compute_td_target
from fastcart.kernels.simd import Ints, LaneSlice, Reals, load_pair, where, widen_integers
from fastcart.learners.runs import SKIP
from fastcart.learners.tabular.dynamics import is_terminated, is_truncated
from fastcart.learners.tabular.layout import SARSA, SCRATCH_INDEX, Lanes
from fastcart.learners.tabular.policy import get_table_shift, make_action_selector, make_bootstrap
from fastcart.learners.tabular.slots import (
    Pair,
    Values,
    count_update,
    get_mirror_index,
    refresh_pair,
    update_mirror_image,
)


@inline_function
def skip_updates(lanes: Lanes, i: LaneSlice) -> None:
    """Redirect the updates that `on_fall` or `on_limit` skips to the scratch entry."""
    terminated, truncated = is_terminated(lanes, i), is_truncated(lanes, i)
    is_skipped = select_by_outcome(terminated, truncated, lanes.on_fall[i], lanes.on_limit[i], 0) == SKIP
    lanes.q_index[i] = where(is_skipped, SCRATCH_INDEX, lanes.q_index[i])


@inline_function
def set_inverse_visit_alphas(lanes: Lanes, i: LaneSlice, update_counts: Values) -> None:
    q_index, shift = lanes.q_index[i], get_table_shift(lanes, i)
    mirror_index = get_mirror_index(q_index, lanes.middle_slot[i])
    lanes.alpha[i] = count_update(update_counts, q_index + shift, mirror_index + shift, lanes.mirror)


def _make_transition_update(extended: bool) -> Callable[..., Pair]:
    """Unless the loop is extended, all lanes have equal rewards."""

    @inline_function
    def learn_transition(
        lanes: Lanes,
        i: LaneSlice,
        q: Values,
        registers: Values,
        shift: Ints,
        value: Reals,
        bootstrap: Reals,
        pair: Pair,
    ) -> Pair:
        """Update the last selected entry, which holds `value`, in the table at `shift`. Return `pair` as updated."""
        terminated, gamma, alpha = is_terminated(lanes, i), lanes.gamma[i], lanes.alpha[i]
        source = i if extended else 0
        if lanes.has_limit_rule:
            truncated = is_truncated(lanes, i)
            reward = read_reward(registers, source, terminated, truncated)
            discount = select_by_outcome(terminated, truncated, lanes.fall_discount[i], lanes.limit_discount[i], gamma)
        else:
            reward = read_reward(registers, source, terminated, False)
            discount = where(terminated, lanes.fall_discount[i], gamma)
        target = compute_td_target(reward, discount, bootstrap)
        q[lanes.q_index[i] + shift] = value = apply_update(value, target, alpha)
        # `q_index` is loaded anew, so that the store above reads its addresses as scalars instead of extracting them.
        q_index, left_index = lanes.q_index[i], lanes.left_index[i]
        pair = refresh_pair(pair, q_index, left_index, value)
        if lanes.mirror:
            mirror_index = get_mirror_index(q_index, lanes.middle_slot[i])
            pair = update_mirror_image(q, mirror_index + shift, target, alpha, left_index + shift, pair)
        return pair

    return learn_transition


def make_one_table_stage(extended: bool) -> Callable[..., None]:
    """Return the stage of Q-learning, SARSA and Expected SARSA. Only SARSA selects its action before the update."""
    select_action, compute_bootstrap = make_action_selector(extended), make_bootstrap(extended)
    learn_transition = _make_transition_update(extended)

    @inline_function
    def learn_and_act(lanes: Lanes, i: LaneSlice, q: Values, registers: Values) -> None:
        pair = load_pair(q, lanes.left_index[i])
        is_sarsa = lanes.algorithm == SARSA
        action = select_action(lanes, i, pair[0], pair[1]) if is_sarsa else lanes.left_index[i] & 0
        bootstrap = compute_bootstrap(lanes, pair, action > 0, lanes.epsilon[i], lanes.temperature[i])
        q_left, q_right = learn_transition(lanes, i, q, registers, 0, lanes.q_value[i], bootstrap, pair)
        if not is_sarsa:
            action = select_action(lanes, i, q_left, q_right)
        lanes.q_index[i] = lanes.left_index[i] + action
        lanes.q_value[i] = where(widen_integers(action) > 0, q_right, q_left)

    return learn_and_act


def make_double_q_stage(extended: bool) -> Callable[..., None]:
    """Return the stage of Double Q-learning, which updates a random one of two tables and acts on their mean."""
    select_action, learn_transition = make_action_selector(extended), _make_transition_update(extended)

    @inline_function
    def learn_and_act(lanes: Lanes, i: LaneSlice, q: Values, registers: Values) -> None:
        left_index, shift = lanes.left_index[i], get_table_shift(lanes, i)
        pair = load_pair(q, left_index + shift)
        other_left, other_right = load_pair(q, left_index + (lanes.second_table_offset - shift))
        bootstrap = compute_double_q_bootstrap(pair[0], pair[1], other_left, other_right)
        q_left, q_right = learn_transition(lanes, i, q, registers, shift, q[lanes.q_index[i] + shift], bootstrap, pair)
        lanes.q_index[i] = left_index + select_action(
            lanes, i, 0.5 * (q_left + other_left), 0.5 * (q_right + other_right)
        )

    return learn_and_act
