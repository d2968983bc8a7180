"""The measurements of a diagnosis, and their text form. The field names are keys of `--json`."""

import dataclasses

import numpy as np

BAR_CHARACTERS = "·▁▂▃▄▅▆▇█"
MAX_BAR_COUNT = 30


@dataclasses.dataclass(frozen=True)
class BinHistogram:
    """The distribution of observations over the bins of one dimension.

    Attributes:
        dimension: The dimension's name.
        counts: The number of observations in each bin.
        outside: The fraction beyond the bounds, or None if the edges are listed or the dimension is dropped.
    """

    dimension: str
    counts: list[int]
    outside: float | None

    def __str__(self) -> str:
        if len(self.counts) == 1:
            return "dropped"
        groups = np.array_split(self.counts, min(len(self.counts), MAX_BAR_COUNT))
        totals = np.array([group.sum() for group in groups])
        bars = "".join(BAR_CHARACTERS[level] for level in np.ceil(8 * totals / totals.max()).astype(int))
        outside = "" if self.outside is None else f", {self.outside:.1%} outside the bounds"
        return f"{bars}  {np.count_nonzero(self.counts):,} of {len(self.counts):,} bins used{outside}"


@dataclasses.dataclass(frozen=True)
class CriticalCell:
    """A cell of a Q-table in which reversing the greedy action at least doubles the score.

    Attributes:
        bin_indices: The cell's bin in each dimension.
        values: Its Q-values for a push to the left and to the right.
        score: The score with the greedy action reversed in this cell only.
    """

    bin_indices: list[int]
    values: list[float]
    score: float


@dataclasses.dataclass(frozen=True, repr=False)
class Diagnosis:
    """The result of `Run.diagnose`, which prints as a short report. What does not apply is None or empty.

    The observations are those of training for a tabular run, and those of greedy episodes for any other.

    Attributes:
        finite: Whether the learned values are finite.
        score: The mean length of greedy episodes.
        random_score: The mean length of 1,000 episodes of random actions.
        coverage: The fraction of the table's cells that training visited.
        nonzero: The fraction of the table's entries that are not 0.
        spreads: A histogram of the observations for each binned dimension.
        wrong_way: Of the observations with the pole falling near its limit, the fraction in which the greedy
            action pushes away from the pole's angle.
        off_track: The fraction of an unsolved run's greedy episodes that end with the cart leaving the track.
        checkpoint_scores: The scores of periodic evaluations in the second half of an unsolved run's training.
        critical_cell: The cell whose reversal raises an unsolved tabular run's score the most.
        findings: The conclusions, with remedies.
    """

    finite: bool
    score: float | None
    random_score: float
    coverage: float | None
    nonzero: float | None
    spreads: list[BinHistogram]
    wrong_way: float | None
    off_track: float | None
    checkpoint_scores: list[float]
    critical_cell: CriticalCell | None
    findings: list[str]

    def __repr__(self) -> str:
        score = "none" if self.score is None else f"{self.score:.1f}"
        rows = [("score", f"{score}, where random pushes score {self.random_score:.1f}")]
        if scores := self.checkpoint_scores:
            extremes = f"{min(scores):.0f} to {max(scores):.0f}, median {np.median(scores):.0f}"
            rows.append(("checkpoints", f"{extremes}, in the second half of training"))
        if self.coverage is not None:
            rows.append(("coverage", f"{self.coverage:.1%} of cells visited, {self.nonzero:.1%} of entries not 0"))
        rows += [(histogram.dimension, str(histogram)) for histogram in self.spreads]
        if self.wrong_way is not None:
            rows.append(("wrong-way pushes", f"{self.wrong_way:.0%} of those near the angle limit"))
        if self.off_track is not None:
            rows.append(("off the track", f"{self.off_track:.0%} of greedy episodes"))
        return "\n".join([*(f"{name:<18}{text}" for name, text in rows), "", *(f"- {text}" for text in self.findings)])
