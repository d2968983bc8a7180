"""Compiled building blocks that the environments and the learners share. They are private and validate no input."""

# The range of the fast sine and cosine, in radians. It is defined here so that `config` can read it without Numba.
FAST_ANGLE = 0.42
