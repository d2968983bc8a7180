"""Reward expressions. An expression is data: it is parsed into instructions, and never evaluated as Python."""

import ast
import dataclasses
import functools
import itertools
import math
import re
import warnings
from typing import Any, NamedTuple

from fastcart.config import notation
from fastcart.kernels import opcodes
from fastcart.utils import validation

MAX_CHARACTERS = 1000
MAX_OPERATIONS = 64
VARIABLES = {
    "x": opcodes.X,
    "x_dot": opcodes.X_DOT,
    "theta": opcodes.THETA,
    "theta_dot": opcodes.THETA_DOT,
    "action": opcodes.ACTION,
    "step": opcodes.STEP,
}
ARITHMETIC = {ast.Add: opcodes.ADD, ast.Sub: opcodes.SUBTRACT, ast.Mult: opcodes.MULTIPLY, ast.Div: opcodes.DIVIDE}
# Each comparison's opcode, and whether its operands are swapped.
COMPARISONS = {
    ast.Lt: (opcodes.LESS, False),
    ast.LtE: (opcodes.LESS_EQUAL, False),
    ast.Gt: (opcodes.LESS, True),
    ast.GtE: (opcodes.LESS_EQUAL, True),
    ast.Eq: (opcodes.EQUAL, False),
    ast.NotEq: (opcodes.NOT_EQUAL, False),
}
SYNTAX = f"use {', '.join(VARIABLES)}, numbers, + - * / **, comparisons, and, or, if-else, abs, min and max"

type Instruction = tuple[int, int, int, int, int]
type Reward = float | Expression


@dataclasses.dataclass(frozen=True, repr=False)
class Expression:
    """A validated reward expression, in normalized spelling."""

    source: str

    def __str__(self) -> str:
        return self.source

    def __repr__(self) -> str:
        return repr(self.source)


class RewardProgram(NamedTuple):
    """Computes the three rewards of a config. Configs that differ only in constants have equal `instructions`."""

    instructions: tuple[Instruction, ...]
    registers: tuple[float, ...]  # their initial values, which include the constants and each numeric reward


class _ExpressionError(Exception):
    def __init__(self, problem: str, column: int) -> None:
        self.problem, self.column = problem, column


class _Compiler:
    """Emits instructions that write each register once."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.registers = [0.0] * opcodes.FIXED_REGISTER_COUNT
        self._operation_count = self._column = 0

    def compile_reward(self, reward: Reward, target: int) -> None:
        if not isinstance(reward, Expression):
            self.registers[target] = reward
            return
        self._operation_count = 0
        result = self._compile_node(ast.parse(reward.source, mode="eval").body)
        if not self.instructions or self.instructions[-1][1] != result:  # A variable or a number alone.
            self._emit(opcodes.MULTIPLY, result, self._add_register(1.0))
        opcode, _, a, b, c = self.instructions.pop()
        self.instructions.append((opcode, target, a, b, c))

    def _add_register(self, value: float) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def _emit(self, opcode: int, a: int, b: int | None = None, c: int | None = None) -> int:
        self._operation_count += 1
        if self._operation_count > MAX_OPERATIONS:
            raise _ExpressionError(f"it exceeds the limit of {MAX_OPERATIONS} operations", self._column)
        self.instructions.append((opcode, self._add_register(0.0), a, a if b is None else b, a if c is None else c))
        return len(self.registers) - 1

    def _compile_node(self, node: ast.expr, depth: int = 0) -> int:
        """Emit the instructions of a node, and return the register of its value."""
        self._column = node.col_offset
        if depth > MAX_OPERATIONS:
            raise _ExpressionError(f"it exceeds the limit of {MAX_OPERATIONS} operations", node.col_offset)
        compile_child = functools.partial(self._compile_node, depth=depth + 1)
        match node:
            case ast.Constant(number) if validation.is_number(number):
                return self._add_register(_convert_number(node))
            case ast.UnaryOp(ast.USub(), ast.Constant(number) as constant) if validation.is_number(number):
                return self._add_register(-_convert_number(constant))
            case ast.Name(name) if name in VARIABLES:
                return VARIABLES[name]
            case ast.UnaryOp(ast.UAdd(), operand):
                return compile_child(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return self._emit(opcodes.NEGATE, compile_child(operand))
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))) if 2 <= exponent <= 4:
                factors = [compile_child(base)] * exponent
                return functools.reduce(functools.partial(self._emit, opcodes.MULTIPLY), factors)
            case ast.BinOp(_, ast.Pow(), power):
                raise _ExpressionError("the exponent must be a literal 2, 3 or 4", power.col_offset)
            case ast.BinOp(left, operator, right) if type(operator) in ARITHMETIC:
                return self._emit(ARITHMETIC[type(operator)], compile_child(left), compile_child(right))
            case ast.Compare(first, operators, others) if all(type(operator) in COMPARISONS for operator in operators):
                pairs = itertools.pairwise(map(compile_child, [first, *others]))
                results = [self._emit_comparison(op, *pair) for op, pair in zip(operators, pairs, strict=True)]
                return functools.reduce(functools.partial(self._emit, opcodes.MULTIPLY), results)
            case ast.BoolOp(ast.And(), operands):
                return functools.reduce(lambda a, b: self._emit(opcodes.SELECT, a, b, a), map(compile_child, operands))
            case ast.BoolOp(ast.Or(), operands):
                return functools.reduce(lambda a, b: self._emit(opcodes.SELECT, a, a, b), map(compile_child, operands))
            case ast.IfExp(condition, if_true, if_false):
                return self._emit(opcodes.SELECT, *map(compile_child, (condition, if_true, if_false)))
            case ast.Call(ast.Name("abs"), [operand], []):
                return self._emit(opcodes.ABSOLUTE, compile_child(operand))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as operands, []):
                comparison = ast.Lt() if name == "min" else ast.Gt()
                return functools.reduce(
                    lambda a, b: self._emit(opcodes.SELECT, self._emit_comparison(comparison, b, a), b, a),
                    map(compile_child, operands),
                )
        raise _describe_unsupported(node)

    def _emit_comparison(self, operator: ast.cmpop, a: int, b: int) -> int:
        opcode, is_swapped = COMPARISONS[type(operator)]
        return self._emit(opcode, b, a) if is_swapped else self._emit(opcode, a, b)


def _convert_number(node: Any) -> float:
    number = float(node.value) if abs(node.value) < 2**1023 else math.inf
    if number == math.inf:
        raise _ExpressionError("this number is too large", node.col_offset)
    return number


def _describe_unsupported(node: ast.expr) -> _ExpressionError:
    match node:
        case ast.Call(ast.Name("abs" | "min" | "max" as name)):
            expected = "one argument" if name == "abs" else "two or more arguments"
            return _ExpressionError(f"{name} takes {expected}", node.col_offset)
        case ast.Name(name) | ast.Call(ast.Name(name)):
            return _ExpressionError(f"{name!r} is not supported; {SYNTAX}", node.col_offset)
        case ast.BinOp(left) | ast.Compare(left):
            return _ExpressionError(f"this operator is not supported; {SYNTAX}", left.end_col_offset or 0)
    return _ExpressionError(f"{ast.unparse(node)!r} is not supported; {SYNTAX}", node.col_offset)


def _parse_expression(name: str, source: str) -> Expression:
    try:
        if len(source) > MAX_CHARACTERS:
            raise _ExpressionError(f"it exceeds the limit of {MAX_CHARACTERS:,} characters", MAX_CHARACTERS)
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                tree = ast.parse(source, mode="eval")
        except SyntaxError as error:
            raise _ExpressionError(error.msg, (error.offset or len(source) + 1) - 1) from None
        except RecursionError, MemoryError:
            raise _ExpressionError("it is nested too deeply", 0) from None
        _Compiler().compile_reward(Expression(source), opcodes.STEP_REWARD)
    except _ExpressionError as error:
        column = len(source) - len(source[error.column :].lstrip(" )"))
        start = max(0, column - 50)
        excerpt = f"  {source[start : start + 76]}\n  {' ' * (column - start)}^"
        raise ValueError(f"{name} is not a valid expression: {error.problem}\n{excerpt}") from None
    return Expression(ast.unparse(tree))


def validate_reward(name: str, value: Any) -> Reward | None:
    """Return a number or an `Expression`. Only `limit_reward` may be None."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, str):
        source = " ".join(value.split())
        try:
            value = source if re.search(r"\w\s*\(", source) else notation.parse_value(source)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if isinstance(value, list):
            raise validation.make_value_error(
                name, "be one value with no commas (a sweep's grid takes several)", source
            )
        if isinstance(value, str):
            return _parse_expression(name, source)
    if value is None and name == "limit_reward":
        return None
    if not validation.is_number(value):
        raise validation.make_value_error(
            name, 'be a number, or an expression as text, such as "1 - abs(theta)"', value
        )
    return validation.validate_float(name, value)


@functools.lru_cache(maxsize=4096)
def compile_rewards(step_reward: Reward, fall_reward: Reward, limit_reward: Reward | None) -> RewardProgram:
    compiler = _Compiler()
    compiler.compile_reward(step_reward, opcodes.STEP_REWARD)
    compiler.compile_reward(fall_reward, opcodes.FALL_REWARD)
    if limit_reward is None and isinstance(step_reward, Expression):
        compiler.registers.append(1.0)
        one = len(compiler.registers) - 1
        compiler.instructions.append((opcodes.MULTIPLY, opcodes.LIMIT_REWARD, opcodes.STEP_REWARD, one, one))
    else:
        compiler.compile_reward(step_reward if limit_reward is None else limit_reward, opcodes.LIMIT_REWARD)
    return RewardProgram(tuple(compiler.instructions), tuple(compiler.registers))
