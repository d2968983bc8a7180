"""The rules of reinforcement learning as pure functions of values, shared by all learners."""
