"""The instruction set and the registers of a reward program. This module imports no Numba, so configs can use it."""

# An instruction is (opcode, target, a, b, c), of which the last four are register indices.
ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE, ABSOLUTE, LESS, LESS_EQUAL, EQUAL, NOT_EQUAL, SELECT = range(11)

# The inputs, then the results. Constants and temporaries follow, from `FIXED_REGISTER_COUNT`.
X, X_DOT, THETA, THETA_DOT, ACTION, STEP, STEP_REWARD, FALL_REWARD, LIMIT_REWARD, FIXED_REGISTER_COUNT = range(10)
# As operand `a`, the result of the previous instruction. As a target, a result that no later instruction loads.
ACCUMULATOR = -1
COMMUTATIVE_OPERATIONS = (ADD, MULTIPLY, EQUAL, NOT_EQUAL)
OPERAND_COUNTS = {NEGATE: 1, ABSOLUTE: 1, SELECT: 3}  # All other operations have 2.
