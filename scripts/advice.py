"""Test the classic tutorials' advice on many seeds, and print the tables of docs/advice.md.

python scripts/advice.py --workers 1
"""

import argparse
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import fastcart as fc

Q_LEARNING, MONTE_CARLO = fc.PRESETS["classic-q"], fc.PRESETS["classic-mc"]
NONUNIFORM_EDGES = [-0.2, -0.12, -0.07, -0.04, -0.015, 0, 0.015, 0.04, 0.07, 0.12, 0.2]
METRIC_LIMITS = {"score": 500, "final mean": 500, "drawdown": 100, "stopped": 100, "coverage": 100, "episodes": 5000}
HIGHER, LOWER = 1, -1
FIRST_SEED = 1_000_000  # The comparisons and their sample sizes were designed on lower seeds.
WINDOW_EPISODES = 50


class Claim(NamedTuple):
    """The advice holds if `treatment` differs from `baseline` in `direction`, or falls short by less than `margin`."""

    advice: str
    comparison: str
    metric: str
    treatment: Any  # a value per seed
    baseline: Any  # a value per seed, or one number
    direction: int
    margin: float = 0


class Experiment:
    """Trains each config once. All configs of one algorithm have the same seeds."""

    def __init__(self, q_seeds: int, mc_seeds: int, workers: int | None) -> None:
        counts, self.workers = {"q-learning": q_seeds, "monte-carlo": mc_seeds}, workers
        self.seeds = {algorithm: range(FIRST_SEED, FIRST_SEED + count) for algorithm, count in counts.items()}
        self.compute_metrics = functools.cache(self._compute_metrics)

    def _compute_metrics(self, config: fc.Config, seeds: range | None = None) -> dict[str, Any]:
        result = fc.sweep(config, seeds or self.seeds[config.algorithm], workers=self.workers)
        curves = [lengths.values.to_numpy() for lengths in result.lengths]
        return {
            "score": result.runs["score"].to_numpy(),
            "episodes": result.runs["episodes"].to_numpy(),
            "stopped": 100.0 * result.runs["stopped"].to_numpy(),
            "final mean": np.array([curve[-WINDOW_EPISODES:].mean() for curve in curves]),
            "drawdown": np.array([compute_max_drawdown(curve) for curve in curves]),
        }

    def compare_configs(
        self,
        advice: str,
        comparison: str,
        treatment: fc.Config,
        baseline: fc.Config,
        direction: int,
        metric: str = "score",
    ) -> Claim:
        values = (self.compute_metrics(config)[metric] for config in (treatment, baseline))
        return Claim(advice, comparison, metric, *values, direction)

    def select_best(self, candidates: dict[Any, fc.Config]) -> Any:
        """Return the key of the config with the highest score on separate seeds, which avoids selection bias."""
        seeds = self.seeds[next(iter(candidates.values())).algorithm]
        pilot_seeds = range(seeds.stop, seeds.stop + math.ceil(len(seeds) / 5))
        return max(candidates, key=lambda key: self.compute_metrics(candidates[key], pilot_seeds)["score"].mean())

    def compare_alphas(self, advice: str, base: fc.Config, advised: list[float], others: list[float]) -> Claim:
        best_advised, best_other = (
            self.select_best({alpha: base.replace(alpha=alpha) for alpha in alphas}) for alphas in (advised, others)
        )
        comparison = (
            f"{best_advised}, the best of {format_list(advised)}, "
            f"against {best_other}, the best of {format_list(others)}"
        )
        treatment, baseline = base.replace(alpha=best_advised), base.replace(alpha=best_other)
        return self.compare_configs(advice, comparison, treatment, baseline, HIGHER)


def format_list(values: Any) -> str:
    return ", ".join(map(str, values))


def compute_max_drawdown(lengths: Any) -> float:
    """Return the largest decline of a block's mean length from the best block before it, in percent."""
    blocks = lengths[: len(lengths) // WINDOW_EPISODES * WINDOW_EPISODES].reshape(-1, WINDOW_EPISODES).mean(axis=1)
    return float(100 * (1 - blocks / np.maximum.accumulate(blocks)).max())


def make_decay_config(decay: float, floor: float = 0.01, max_episodes: int = 600) -> fc.Config:
    return Q_LEARNING.replace(epsilon=fc.Exponential(1, decay, floor), max_episodes=max_episodes)


def iter_q_learning_claims(experiment: Experiment) -> Iterator[Claim]:
    base, compare = Q_LEARNING, experiment.compare_configs
    stopped = experiment.compute_metrics(base)["stopped"]
    yield Claim("Most runs pass 450", "the preset against 50%", "stopped", stopped, 50, HIGHER)
    yield experiment.compare_alphas("Alpha 0.3 to 0.6 is best", base, [0.3, 0.45, 0.6], [0.05, 0.1, 0.2, 0.8])
    yield compare("A decay of 0.98 stalls", "0.98 against 0.995", make_decay_config(0.98), base, LOWER)
    advice, slow_decay = "A decay of 0.9999 needs over 2,000 episodes", make_decay_config(0.9999, max_episodes=2000)
    yield compare(advice, "0.9999 for 2,000 against 0.995 for 600", slow_decay, base, LOWER)
    alternatives = {decay: make_decay_config(decay, max_episodes=1000) for decay in (0.99, 0.995, 0.999)}
    best_decay, advised = experiment.select_best(alternatives), make_decay_config(0.997, max_episodes=1000)
    comparison = f"0.997 against {best_decay}, the best of {format_list(alternatives)}"
    yield compare("0.997 suits 1,000 episodes", comparison, advised, alternatives[best_decay], HIGHER)
    per_step = base.replace(epsilon_per="step")
    yield compare("Decay per episode, not per step", "0.995 an episode against 0.995 a step", base, per_step, HIGHER)
    fine, coarse = base.replace(bins=(4, 2, 16, 6)), base.replace(bins=(4, 2, 4, 4))
    yield compare("Bins 4, 2, 16, 6 are more stable", "those against 4, 2, 8, 4", fine, base, LOWER, "drawdown")
    yield compare("4 angle bins are unstable", "4 against 8", coarse, base, HIGHER, "drawdown")
    # Within the preset's 600 episodes, epsilon reaches neither floor.
    low_floor, default_floor = (make_decay_config(0.995, floor, 2000) for floor in (0.001, 0.01))
    yield compare("An epsilon floor of 0.001 helps", "0.001 against 0.01, over 2,000", low_floor, default_floor, HIGHER)
    comparison = "the best of an evaluation every 20 episodes against the last"
    yield compare("The best table beats the last", comparison, base.replace(check_every=20), base, HIGHER)
    no_velocity = base.replace(bins=(4, 1, 8, 4))
    claim = compare("Cart velocity can be dropped", "1 bin against 2; may lose 10 steps", no_velocity, base, HIGHER)
    yield claim._replace(margin=10)


def iter_monte_carlo_claims(experiment: Experiment) -> Iterator[Claim]:
    base, compare = MONTE_CARLO, experiment.compare_configs
    final_means = experiment.compute_metrics(base)["final mean"]
    yield Claim("The average passes 150", "the preset against 150", "final mean", final_means, 150, HIGHER)
    variants = {
        "gamma 1": base.replace(gamma=1),
        "3 bins": base.replace(bins=3),
        "20 bins": base.replace(bins=20),
        "an angular-velocity bound of 2": base.replace(bounds=(4.8, 3.5, 0.42, 2)),
        "an angle bound of 0.209": base.replace(bounds=(4.8, 3.5, 0.209, 3.5)),
        "a floor of 0.05": base.replace(epsilon=fc.Linear(1, 0.05, over=500)),
    }
    undiscounted, coarse, fine, narrow_velocity, narrow_angle, low_floor = variants.values()
    yield compare("Gamma 0.99 beats 1", "0.99 against 1", base, undiscounted, HIGHER)
    advice, small_alpha = "Gamma 1 does better with alpha under 0.05", undiscounted.replace(alpha=0.02)
    yield compare(advice, "0.02 against 0.1, at gamma 1", small_alpha, undiscounted, HIGHER)
    advised_alphas, other_alphas = [0.1, 0.2], [0.02, 0.05, 0.4]
    yield experiment.compare_alphas("Alpha 0.1 to 0.2 is best", base, advised_alphas, other_alphas)
    yield compare("3 bins a dimension are too few", "3 against 6, 12, 12, 12", coarse, base, LOWER)
    yield compare("20 are too many", "20 against 6, 12, 12, 12", fine, base, LOWER)
    yield compare("An angular-velocity bound of 2 hurts", "2 against 3.5", narrow_velocity, base, LOWER)
    yield compare("An angle bound of 0.209 hurts", "0.209 against 0.42", narrow_angle, base, LOWER)
    nonuniform = base.replace(bins=(6, 12, NONUNIFORM_EDGES, 12))
    yield compare("Nonuniform angle bins help", "12 nonuniform against 12 uniform", nonuniform, base, HIGHER)
    variants |= {f"alpha {alpha}": base.replace(alpha=alpha) for alpha in [*advised_alphas, *other_alphas]}
    best_variant = experiment.select_best(variants)
    comparison = f"nonuniform against the best other change, {best_variant}"
    yield compare("They help most", comparison, nonuniform, variants[best_variant], HIGHER)
    yield compare("A floor of 0.05 is more stable", "0.05 against 0.1", low_floor, base, LOWER, "drawdown")

    seeds = experiment.seeds["monte-carlo"][::25]  # A subset, because only `train` returns a table.
    tables = (fc.train(base, seed=seed, max_episodes=20_000, eval_episodes=0).agent.q for seed in seeds)
    coverage = np.array([100 * np.count_nonzero(q) / q.size for q in tables])
    advice = "Coverage under 50% means too little sampling"
    yield Claim(advice, "four times the episodes against 50%", "coverage", coverage, 50, HIGHER)

    options = {"bins": base.bins, "bounds": base.bounds, "stop": fc.RollingMean(50, 150 / 500), "max_episodes": 5000}
    q_learning_episodes, monte_carlo_episodes = (
        experiment.compute_metrics(preset.replace(**options), range(len(final_means)))["episodes"]
        for preset in (Q_LEARNING, MONTE_CARLO)
    )
    advice = "On the same bins Q-learning reaches 150 ten times sooner"
    comparison = "Q-learning against a tenth of Monte Carlo"
    yield Claim(advice, comparison, "episodes", q_learning_episodes, monte_carlo_episodes / 10, LOWER)


def estimate_difference(claim: Claim, margin: float = 0) -> fc.stats.Difference:
    treatment, baseline = claim.treatment, np.broadcast_to(claim.baseline, claim.treatment.shape)
    samples = (treatment + margin, baseline) if claim.direction == HIGHER else (treatment, baseline + margin)
    return fc.stats.difference(*samples, METRIC_LIMITS[claim.metric] + margin, paired=True)


def compute_verdicts(claims: list[Claim]) -> list[str]:
    """Apply Holm's correction, so that the probability of any wrong verdict is at most 5%."""
    estimates = [estimate_difference(claim, claim.margin) for claim in claims]
    p_values = fc.stats.holm([estimate.p_value for estimate in estimates])
    return [
        "inconclusive" if p_value > 0.05 else "holds" if estimate.difference * claim.direction > 0 else "does not"
        for claim, estimate, p_value in zip(claims, estimates, p_values, strict=True)
    ]


def print_tables(sections: dict[str, list[Claim]]) -> None:
    verdicts = iter(compute_verdicts([claim for claims in sections.values() for claim in claims]))
    for title, claims in sections.items():
        print(f"## {title}\n\n| advice | verdict | comparison | metric | means | effect (95% interval) | seeds |")
        print("|---" * 7 + "|")
        for claim in claims:
            estimate, seed_count = estimate_difference(claim), len(claim.treatment)
            means = f"{np.mean(claim.treatment):,.1f}, {np.mean(claim.baseline):,.1f}"
            effect = (
                f"{estimate.difference:+,.1f} ({estimate.difference_low:+,.1f} to {estimate.difference_high:+,.1f})"
            )
            cells = [claim.advice, next(verdicts), claim.comparison, claim.metric, means, effect, f"{seed_count:,}"]
            print(f"| {' | '.join(cells)} |")
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--q-seeds", type=int, default=20_000)
    parser.add_argument("--mc-seeds", type=int, default=2000)
    parser.add_argument("--workers", type=int)
    experiment = Experiment(**vars(parser.parse_args()))
    sections = {"Q-learning": iter_q_learning_claims, "Monte Carlo": iter_monte_carlo_claims}
    print_tables({title: list(iter_claims(experiment)) for title, iter_claims in sections.items()})


if __name__ == "__main__":
    main()
