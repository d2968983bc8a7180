"""The probability that each config ranks first, by a bootstrap over seeds."""

import numpy as np
lazy from scipy import sparse  # Not imported by `fastcart sweep`, which prints no comparison.

from fastcart.stats.moments import Floats, Ints

RESAMPLE_COUNT = 1000
MAX_SEED_GROUPS = 2000  # More seeds are resampled in groups, which leaves the variance of a mean unchanged.


def bootstrap_best_probability(values: Floats, seeds: Ints, run_counts: Ints) -> Floats:
    """Return, per config, the fraction of resamples in which it has the highest mean. Ties are split evenly.

    A seed is resampled together with its runs in all configs, so that its common effect cancels.

    Args:
        values: One value per run, ordered by config.
        seeds: The seed of each run.
        run_counts: The number of runs of each config.
    """
    config_count = len(run_counts)
    group_indices = np.unique(seeds, return_inverse=True)[1] % MAX_SEED_GROUPS
    group_count = int(group_indices.max()) + 1
    coordinates = np.repeat(np.arange(config_count), run_counts), group_indices
    group_sums, group_sizes = (sparse.csr_array((data, coordinates)) for data in (values, np.ones(len(values))))
    weights = np.random.default_rng(0).multinomial(group_count, np.full(group_count, 1 / group_count), RESAMPLE_COUNT)
    win_counts = np.zeros(config_count)
    for chunk in np.array_split(weights, min(RESAMPLE_COUNT, config_count // 2000 + 1)):
        sizes = group_sizes @ chunk.T
        means = np.divide(group_sums @ chunk.T, sizes, out=np.full(sizes.shape, -np.inf), where=sizes > 0)
        is_best = np.isclose(means, means.max(axis=0), rtol=1e-12, atol=0)
        win_counts += (is_best / is_best.sum(axis=0)).sum(axis=1)
    return win_counts / RESAMPLE_COUNT
