"""Matplotlib plots. Each draws on the axes `ax`, or on a new figure, and returns the axes."""

from fastcart.plots.curves import learning_curves
from fastcart.plots.distributions import scores
from fastcart.plots.grids import heatmap, sensitivity
from fastcart.plots.panels import save_training_curves, training_curves
from fastcart.plots.policies import policy

__all__ = ["heatmap", "learning_curves", "policy", "save_training_curves", "scores", "sensitivity", "training_curves"]
