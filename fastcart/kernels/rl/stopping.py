"""The stop rules on training episodes. Both are a threshold on a sum over a sliding window of episodes."""

from fastcart.kernels.compiler import inline_function


@inline_function
def compute_window_term(length: int, streak_length: int) -> int:
    """Return what an episode adds to the window's sum: its length or, for a streak, 1 if it is long enough."""
    return int(length >= streak_length) if streak_length else length


@inline_function
def meets_stop_rule(episode_count: int, window_sum: int, window_size: int, required_sum: int) -> bool:
    return (episode_count >= window_size) & (window_sum >= required_sum)
