"""Every use of Optuna."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fastcart.analysis.tuning.space import Choices, Interval, Space

try:
    # Optuna would import cmaes only after the first batch has trained.
    import cmaes  # type: ignore[import-untyped]  # noqa: F401
    import optuna
except ModuleNotFoundError as error:
    raise ValueError(f'tune needs {error.name}; install fastcart with the extra "tune"') from error

POPULATION_SIZE = 12

type Samples = Mapping[str, float]  # by option: a number in its interval, or the index of its choice


def _make_distribution(dimension: Interval | Choices) -> optuna.distributions.BaseDistribution:
    if isinstance(dimension, Choices):
        return optuna.distributions.CategoricalDistribution(range(len(dimension.values)))
    if dimension.step:
        return optuna.distributions.IntDistribution(dimension.low, dimension.high, dimension.is_log, dimension.step)
    return optuna.distributions.FloatDistribution(dimension.low, dimension.high, dimension.is_log)


@contextlib.contextmanager
def _suppress_info_logs() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class Sampler:
    """Proposes trials that maximize an objective. The proposals are a function of `seed` and of the objectives told.

    The first batch is uniform. Then CMA-ES samples the numbers, and a Parzen estimator the choices. CMA-ES takes less
    than half the estimator's time per trial, which matters when a trial trains in milliseconds.
    """

    def __init__(self, space: Space, seed: int) -> None:
        self._distributions = {name: _make_distribution(dimension) for name, dimension in space.items()}
        cma_seed, parzen_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
        sampler = optuna.samplers.CmaEsSampler(
            seed=cma_seed,
            popsize=POPULATION_SIZE,
            n_startup_trials=POPULATION_SIZE,
            independent_sampler=optuna.samplers.TPESampler(seed=parzen_seed, n_startup_trials=POPULATION_SIZE),
            warn_independent_sampling=False,
        )
        self._pending: list[optuna.Trial] = []
        with _suppress_info_logs():
            self._study = optuna.create_study(direction="maximize", sampler=sampler)

    def ask(self, count: int) -> list[Samples]:
        """Return the samples of the next `count` trials."""
        self._pending = [self._study.ask(self._distributions) for _ in range(count)]
        return [trial.params for trial in self._pending]

    def tell(self, objectives: Sequence[float]) -> None:
        """Record the result of each trial of the latest `ask`."""
        with _suppress_info_logs():
            for trial, objective in zip(self._pending, objectives, strict=True):
                self._study.tell(trial, objective)
