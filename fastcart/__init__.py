"""Gymnasium's CartPole-v1 and the reinforcement learning that people train on it, compiled with Numba.

The public names are imported lazily, so that `import fastcart` does not wait for Numba.
"""

from fastcart import envs
from fastcart.version import __version__ as __version__
lazy from fastcart import jit, plots, stats
lazy from fastcart.analysis.comparison import compare
lazy from fastcart.analysis.playback import play
lazy from fastcart.analysis.tuning.search import Tuning, tune
lazy from fastcart.config.bins import Uniform
lazy from fastcart.config.core import Config
lazy from fastcart.config.presets import PRESETS
lazy from fastcart.config.schedules import Exponential, Harmonic, Linear, Logarithmic, Step
lazy from fastcart.config.stopping import CheckScore, RollingMean, Streak
lazy from fastcart.config.toml import load_config
lazy from fastcart.learners.agent import Agent
lazy from fastcart.learners.evaluation import evaluate
lazy from fastcart.report import write_report
lazy from fastcart.sweeps.interruption import Interrupted
lazy from fastcart.sweeps.result import Sweep, load_sweep
lazy from fastcart.sweeps.running import sweep
lazy from fastcart.training.run import Run, train

__all__ = [
    "PRESETS",
    "Agent",
    "CheckScore",
    "Config",
    "Exponential",
    "Harmonic",
    "Interrupted",
    "Linear",
    "Logarithmic",
    "RollingMean",
    "Run",
    "Step",
    "Streak",
    "Sweep",
    "Tuning",
    "Uniform",
    "compare",
    "evaluate",
    "jit",
    "load_config",
    "load_sweep",
    "play",
    "plots",
    "stats",
    "sweep",
    "train",
    "tune",
    "write_report",
]

envs.register()
