"""DQN, REINFORCE and PPO on float32 multilayer perceptrons that give the same bits on every CPU."""

from fastcart.learners.neural.learner import NeuralLearner

LEARNER = NeuralLearner()
