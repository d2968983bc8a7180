"""An option as the axis of a plot."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes

from fastcart.analysis.names import format_distinct_values
from fastcart.config.core import Config, get_option
from fastcart.plots.canvas import format_plot_text
from fastcart.stats.moments import Floats, Ints
from fastcart.utils import validation

MAX_TICKS = 12


class OptionAxis(NamedTuple):
    """The values of an option, a dotted field or a function's keyword among some configs."""

    option: str
    levels: list[Any]  # the distinct values, sorted if they are numbers
    level_indices: Ints  # of each config
    is_numeric: bool

    @classmethod
    def from_configs(cls, configs: Sequence[Config], option: str) -> Self:
        values = [get_option(config, option) for config in configs]
        is_numeric = all(map(validation.is_number, values))
        levels = sorted(set(values)) if is_numeric else list(dict.fromkeys(values))
        indices = {level: index for index, level in enumerate(levels)}
        return cls(option, levels, np.array([indices[value] for value in values]), is_numeric)

    @property
    def coordinates(self) -> Floats:
        """The coordinate of each level: its value if numeric, and otherwise its index."""
        return np.array(self.levels if self.is_numeric else range(len(self.levels)), np.float64)

    def label_axis(self, ax: Axes, side: str, uses_coordinates: bool) -> None:
        """Label the side `x` or `y`. Unless it `uses_coordinates`, each level is drawn at its index."""
        ax.set(**{f"{side}label": self.option})
        if uses_coordinates and self.is_numeric:
            # Linearly spaced values can also start near 0, so most values must be small.
            if self.levels[-1] >= 50 * self.levels[0] > 0 and np.median(self.levels) < self.levels[-1] / 4:
                ax.set(**{f"{side}scale": "log"})
            return
        step = -(-len(self.levels) // MAX_TICKS)
        texts = [format_plot_text(text, 30) for text in format_distinct_values(self.levels[::step])]
        is_crowded = side == "x" and len(texts) * max(map(len, texts)) > 60
        rotation: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axis = ax.xaxis if side == "x" else ax.yaxis
        axis.set_ticks(range(0, len(self.levels), step), texts, fontsize="small", **rotation)
