"""Linear action values over tile-coded observations. docs/tile-coding.md defines a run."""

from fastcart.learners.tile_coding.batch import TileCodingLearner

LEARNER = TileCodingLearner()
