"""The rules that turn a run's config and measurements into findings."""

import math
import statistics
from collections.abc import Iterator

from fastcart.analysis.diagnosis.experiments import LARGE_GAIN, choose_check_interval
from fastcart.analysis.diagnosis.result import BinHistogram, CriticalCell, Diagnosis
from fastcart.config.bins import DIMENSIONS
from fastcart.config.core import Config, uses_option
from fastcart.config.schedules import tabulate_schedule
from fastcart.config.scores import is_solved
from fastcart.training.run import Run
from fastcart.utils.validation import is_number

MIN_STEPS_PER_ENTRY = 20
POLE_DIMENSIONS = DIMENSIONS[2:]


def iter_findings(run: Run, diagnosis: Diagnosis, training_task_score: float | None) -> Iterator[str]:
    """Yield the findings, with the most specific causes first."""
    config, score = run.config, training_task_score
    if run.diverged:
        remedy = "a lower learning_rate" if uses_option(config, "learning_rate") else "smaller rewards or initial_q"
        yield f"Training diverged to NaN or infinity, so the run has no score. Use {remedy}."
        if config.reward_program.instructions:
            yield "A reward expression that is not finite, as after a division by zero, has the same effect."
    elif score is None or diagnosis.score is None:
        yield "The function returned no policy, so the run has no score."
    elif is_solved(diagnosis.score, config.eval_config.max_episode_steps):
        yield "The agent balances the pole."
    elif is_solved(score, config.max_episode_steps):
        yield f"The agent solves its training task, with {score:.0f}, but does not transfer to eval_task."
    else:
        if diagnosis.score < 1.1 * diagnosis.random_score:
            yield "The agent does no better than random pushes."
        yield from _iter_option_findings(run)
        yield from _iter_checkpoint_findings(run, diagnosis.checkpoint_scores, score)
        yield from _iter_policy_findings(config, diagnosis, score)
        if diagnosis.coverage and run.steps < MIN_STEPS_PER_ENTRY * math.prod(config.shape) * diagnosis.coverage:
            yield f"Training had under {MIN_STEPS_PER_ENTRY} steps per visited entry. Train longer, or use fewer bins."
        for histogram in diagnosis.spreads:
            yield from _iter_bin_findings(config, histogram)


def _iter_option_findings(run: Run) -> Iterator[str]:
    config = run.config
    if config.family == "custom":
        return
    if config.on_fall == "bootstrap":
        yield 'With on_fall="bootstrap" a terminal state is valued like any other. Use on_fall="zero".'
    fall_reward, step_reward = config.fall_reward, config.step_reward
    if isinstance(fall_reward, float) and isinstance(step_reward, float) and fall_reward > step_reward:
        yield "fall_reward exceeds step_reward, so a fall is rewarded. Check the sign of fall_reward."
    if uses_option(config, "alpha") and config.alpha == 0:
        yield "With alpha 0 the values never change."
    if uses_option(config, "learning_starts") and run.steps <= config.learning_starts:
        yield f"Training ended before learning_starts={config.learning_starts:,}, so the network never changed."
    if config.gamma < 0.8:
        yield f"With gamma {config.gamma:g} the horizon is under 5 steps, and a fall takes longer. Raise gamma."
    if uses_option(config, "epsilon") and config.epsilon_per == "episode" and run.episodes:
        final_epsilon = tabulate_schedule(config.epsilon, run.episodes)[-1]
        if final_epsilon > 0.3:
            yield f"Epsilon was still {final_epsilon:.2g} at the end, so training episodes were short. Decay it sooner."


def _iter_checkpoint_findings(run: Run, checkpoint_scores: list[float], score: float) -> Iterator[str]:
    if not checkpoint_scores or run.kept_checkpoint is not None:
        return
    config, best_score, median_score = run.config, max(checkpoint_scores), statistics.median(checkpoint_scores)
    if best_score >= LARGE_GAIN * score:
        remedy = "keep_best=True" if config.has_checks else "{}={}".format(*choose_check_interval(run))
        alternative = ", or let alpha decay" if uses_option(config, "alpha") and is_number(config.alpha) else ""
        yield (
            f"The greedy policy had not converged: late checkpoints scored up to {best_score:.0f}, and the last one "
            f"{score:.0f}. Keep the best with {remedy}{alternative}."
        )
    elif score >= LARGE_GAIN * median_score:
        yield (
            f"The last checkpoint scores {score:.0f}, but the median late one only {median_score:.0f}: training was "
            "still improving, or ended on a good one by chance. Train longer, and compare several seeds."
        )


def _iter_policy_findings(config: Config, diagnosis: Diagnosis, score: float) -> Iterator[str]:
    if diagnosis.critical_cell:
        yield _describe_critical_cell(config, diagnosis.critical_cell, score)
    if diagnosis.off_track is not None and diagnosis.off_track > 0.5:
        is_position_dropped = uses_option(config, "bins") and config.shape[0] == 1
        hint = " The agent cannot observe the cart's position, which has one bin." if is_position_dropped else ""
        yield f"{diagnosis.off_track:.0%} of greedy episodes end with the cart off the track and the pole up.{hint}"
    elif diagnosis.wrong_way is not None and diagnosis.wrong_way > 0.5:
        yield f"Near the angle limit, {diagnosis.wrong_way:.0%} of greedy pushes go away from the lean, not toward it."


def _describe_critical_cell(config: Config, cell: CriticalCell, score: float) -> str:
    intervals = []
    for dimension, edges, index in zip(DIMENSIONS, config.edges, cell.bin_indices, strict=True):
        if 0 < index < len(edges):
            intervals.append(f"{dimension} {edges[index - 1]:.3g} to {edges[index]:.3g}")
        elif len(edges):
            intervals.append(f"{dimension} from {edges[-1]:.3g}" if index else f"{dimension} below {edges[0]:.3g}")
    q_left, q_right = cell.values
    return (
        f"Pushing {'left' if q_right > q_left else 'right'} in one cell would raise the score from {score:.0f} to "
        f"{cell.score:.0f}: {', '.join(intervals) or 'the only one'}. Its values are {q_left:.3g} for left and "
        f"{q_right:.3g} for right."
    )


def _iter_bin_findings(config: Config, histogram: BinHistogram) -> Iterator[str]:
    counts, dimension = histogram.counts, histogram.dimension
    if len(counts) <= 2:
        return
    if histogram.outside is not None and histogram.outside > 0.1:
        yield f"{histogram.outside:.0%} of observations lie outside the bounds for {dimension}. Widen them."
    # The cart stays near the centre in good and bad runs alike, and offset tilings subdivide a bin.
    elif config.family == "tabular" and dimension in POLE_DIMENSIONS and sum(sorted(counts)[-2:]) > 0.97 * sum(counts):
        yield f"Two bins for {dimension} hold over 97% of observations. Narrow its bounds."
