"""What a tape knows of a value without computing it, as bits.

Care at a pole costs work. The signs show that the usual roots, logarithms and quotients, such as those of
softmax and layer norm, have none, and so spare them that.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._core.dtypes import is_half
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import Type
from frontend._core.views import IDENTITY, STOPS_GRADIENT
from frontend._ir.elementwise import CHAINS

WATCHED = 1
NOT_NEGATIVE = 2
POSITIVE = 4  # or else zero and flat, as exp(-inf) is
FINITE, NOT_ZERO, ONE_OR_MORE, TWO_OR_MORE = 8, 16, 32, 64  # of a literal
EXPOSED = 128  # its own op may be at a pole
SECOND_ORDER = 256  # its own op is part of a gradient, or gives the vectors that one needs
# These pass to all that is computed from a value.
STEEP = 512  # an op in its history is exposed
LOGARITHMIC = 1024  # exp may undo an infinity in its history
EXPONENTIAL = 2048  # it may have overflowed
JUMPS = 4096  # it may, with the slope of an absolute value
HISTORY = STEEP | LOGARITHMIC | EXPONENTIAL | JUMPS
# A count. For a root or an absolute value it is 1, and it rises with each op that `squares` can go through.
_ROOT_UNIT = 8192
ROOT = 15 * _ROOT_UNIT
_FIRST_PART_IS_ROOT = 16 * _ROOT_UNIT  # and so on, for an op that runs a program

ROOTS = frozenset(("sqrt", "length", "absolute", "modulus", "hypot"))
_SIGN = NOT_NEGATIVE | POSITIVE
_SMALLEST, _LARGEST = 1e-37, 1e38  # literals are rounded later
_QUOTIENTS = ("divide", "slope", "squared quotient")
_POLES_AT_ZERO = frozenset(
    (*_QUOTIENTS, "kink", "sqrt", "cbrt", "power", "fixed_power", "log", "log2", "log10")
)
_KEEPING_SIGNS = frozenset(
    ("sqrt", "length", "cbrt", "astype", "multiply", "outer", "divide", "minimum", "sum", "max", "min")
)
_EXPONENTIALS = frozenset(
    ("exp", "exp2", "expm1", "sinh", "cosh", "gamma", "i0", "i1", "erfcx", "weighted_exp")
)
_LOGARITHMS = frozenset(("log", "log2", "log10", "log1p", "arcsinh"))
_BY_NAME = (
    dict.fromkeys(_EXPONENTIALS, EXPONENTIAL)
    | dict.fromkeys(CHAINS, SECOND_ORDER)
    | dict.fromkeys(("kink", "slope", "cosine"), JUMPS)
)
_ALWAYS_POSITIVE = frozenset(("exp", "exp2", "cosh", "expit", "erfc", "erfcx", "ndtr", "i0"))
_SCALINGS = frozenset(("multiply", "divide"))
_MOVING = frozenset(("where", "astype", "negative", "write", "concatenate", "gather"))


def of_literal(value: Any) -> int:
    if not issubclass(type(value), int | float | np.generic) or isinstance(value, np.complexfloating):
        return 0  # as for a number that `jit` is given at each call
    number = float(value)
    if not -_LARGEST < number < _LARGEST:
        return 0
    if abs(number) < _SMALLEST:
        return FINITE | NOT_NEGATIVE * (number >= 0)
    return (
        FINITE | NOT_ZERO | _SIGN * (number > 0) | ONE_OR_MORE * (number >= 1) | TWO_OR_MORE * (number >= 2)
    )


def of_result(op: Primitive, params: Any, type: Type, operands: Sequence[int], is_square: bool) -> int:
    """`is_square` says that there are two operands, which are one value."""
    traits = WATCHED
    for operand in operands:
        traits |= operand & HISTORY
    if op.body is not None:
        return traits | _of_body(op, params, *op.body(params, operands))
    if op.foreign or op.kind in (Kind.OVERRIDE, Kind.SCAN):
        return traits | LOGARITHMIC | (EXPOSED | STEEP | SECOND_ORDER) * (op.undefined is not None)
    if op.kind is Kind.PART:
        return traits | _ROOT_UNIT * bool(operands[0] & _FIRST_PART_IS_ROOT << params)
    if type.parts:
        return traits
    is_real = type.dtype.kind != "c"
    if _is_exposed(op, params, operands, is_real):
        traits |= EXPOSED | STEEP | LOGARITHMIC * (op.name != "divide")
    if op.name in _LOGARITHMS and traits & (STEEP | EXPONENTIAL) == STEEP:
        traits |= LOGARITHMIC
    traits |= _BY_NAME.get(op.name, 0)
    return traits | is_real * _sign(op, params, operands, is_square) | _root_count(op, type, operands)


def passes_gradients(op: Primitive, params: Any, type: Type) -> bool:
    return type.is_float and not (op is IDENTITY and params == STOPS_GRADIENT)


def _of_body(whole: Primitive, settings: Any, program: Any, inputs: Sequence[int]) -> int:
    values, traits = [x & ~ROOT for x in inputs], 0
    for op, params, type, places, _ in program.operations:
        operands = [values[place] for place in places]
        is_watched = passes_gradients(op, params, type) and any(operand & WATCHED for operand in operands)
        is_square = len(places) == 2 and places[0] == places[1]
        values.append(of_result(op, params, type, operands, is_square) if is_watched else 0)
        traits |= values[-1] & (HISTORY | EXPOSED | SECOND_ORDER)
    for place, output in enumerate(program.outputs):
        if values[output] & ROOT and whole.squaring and whole.squaring(settings, place):
            traits |= _FIRST_PART_IS_ROOT << place
    return traits


def _is_exposed(op: Primitive, params: Any, operands: Sequence[int], is_real: bool) -> bool:
    name = op.name
    if op.poles is None or (is_real and name in ("arctan", "arcsinh")):
        return False
    if name in _POLES_AT_ZERO:
        operand = operands[name in _QUOTIENTS]
        if (name == "fixed_power" and (params >= 1 or params == 0)) or (
            name == "power" and operands[1] & ONE_OR_MORE
        ):
            return False
        return operand & (WATCHED | POSITIVE) == WATCHED
    return not (name == "log1p" and operands[0] & NOT_NEGATIVE)


def _sign(op: Primitive, params: Any, operands: Sequence[int], is_square: bool) -> int:
    name, first, last = op.name, operands[0] & _SIGN, operands[-1] & _SIGN
    if name in _ALWAYS_POSITIVE or (name in ("logaddexp", "logaddexp2") and first | last):
        return _SIGN
    if op.kind in (Kind.VIEW, Kind.GATHER) or name in ("power", "log1p"):
        return first
    if name == "fixed_power":
        return first | NOT_NEGATIVE * (params % 2 == 0)
    if name in ROOTS or (name == "multiply" and is_square):
        return first | last | NOT_NEGATIVE
    if name == "maximum" or (name == "add" and first and last):
        return first | last
    if name == "where":
        return operands[1] & last
    return first & last if name in _KEEPING_SIGNS else 0


def _root_count(op: Primitive, type: Type, operands: Sequence[int]) -> int:
    if op.name in ROOTS:
        return _ROOT_UNIT
    if op.name in _SCALINGS:  # a squared scale would leave the range of 16 bits
        count = (
            0 if is_half(type.dtype) else operands[0] & ROOT or (op.name == "multiply") * operands[1] & ROOT
        )
    elif op.kind is Kind.VIEW or op.name in _MOVING:
        counts = [operand & ROOT for operand in operands if operand & WATCHED]
        count = max(counts) if counts and all(counts) else 0
    else:
        return 0
    return count + _ROOT_UNIT if 0 < count < ROOT else 0
