"""The CartPole task: physics, binning, and the steps of the environments."""
