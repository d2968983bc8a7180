"""Tabular learners: a Q-table over discretized observations, trained in SIMD lanes."""

from fastcart.learners.tabular.agent import TabularAgent as TabularAgent
from fastcart.learners.tabular.learner import TabularLearner

LEARNER = TabularLearner()
