"""Elementwise primitives. Operands broadcast, and all have one dtype unless an entry says otherwise.

In a Triton expression, {0} and {1} are the operands, `fx` and `cx` are modules of `_backends.triton.kernels`,
16-bit floats arrive as float32, and complex numbers as pairs. Derivatives are the partial ones, by operand;
see `per_operand`. The gradient for z = x + iy is dL/dx + i dL/dy.
"""

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._core.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    UINT64,
    complex_dtype,
    is_bfloat16,
    is_half,
    kind,
    part_dtype,
    working_dtype,
)
from frontend._core.location import warning_level
from frontend._core.node import Node, apply, operators, scalar
from frontend._core.primitive import OUTPUT, Call, Kind, Primitive, Reverse, per_operand
from frontend._core.types import Type, array_type, broadcast_shapes

Operand = Node | float


class Elementwise:
    """Records one primitive. A Python number among the operands takes the dtype of the last node."""

    def __init__(
        self,
        name: str,
        triton: Any,
        reverse: Reverse | None,
        numpy: Any = None,
        result: Callable[[np.dtype], np.dtype] = lambda dtype: dtype,
        poles: Reverse | None = None,
    ) -> None:
        def type_rule(params: tuple[()], *types: Type) -> Type:
            shape = broadcast_shapes(name, *(type.shape for type in types))
            return array_type(shape, result(types[-1].dtype), types[0].device)

        numpy = numpy or getattr(np, name)
        self.primitive = Primitive(
            name, Kind.ELEMENTWISE, type_rule, numpy, triton, reverse=reverse, poles=poles
        )
        operators[name] = self

    def __call__(self, *operands: Any) -> Node:
        for operand in operands:
            if type(operand) is not Node:
                like = next(node.type for node in reversed(operands) if type(node) is Node)
                operands = tuple(
                    x if type(x) is Node else scalar(x, like.dtype, like.device) for x in operands
                )
                break
        return apply(self.primitive, operands)


def _times(g: Node, partial: Operand, call: Call) -> Node:
    if isinstance(partial, Node):
        return (call.times or chain)(g, conj(partial))
    return g if partial == 1 else -g if partial == -1 else g * partial


def _in_working_dtype(rule: Reverse) -> Reverse:
    """In float16 a partial such as 1 / x overflows long before its product with g does."""

    def gradients(g: Node, call: Call, wanted: Sequence[bool]) -> Sequence[Node | None]:
        if not is_half(g.dtype) or not (call.out or any(call.args)):
            return rule.gradients(g, call, wanted)
        wide_g, out, *args = (x and cast(x, FLOAT32) for x in (g, call.out, *call.args))
        return [
            x and cast(x, g.dtype) for x in rule.gradients(wide_g, call._replace(args=args, out=out), wanted)
        ]

    return Reverse(rule.saves, gradients)


def partials(*rules: Callable[..., Operand] | None) -> Reverse:
    """A reverse rule from each operand's partial derivative, or None where that is zero."""
    return _in_working_dtype(per_operand(*rules, then=_times))


def _op(
    name: str,
    triton: Any,
    *rules: Callable[..., Operand] | None,
    numpy: Any = None,
    poles: Reverse | None = None,
) -> Elementwise:
    return Elementwise(name, triton, partials(*rules), numpy, poles=poles)


# Common values of `poles`: the derivative is not finite where the operand, the result or the divisor is zero.
AT_ZERO, _AT_ZERO_RESULT = per_operand(lambda x: x), per_operand(lambda out: out)
_AT_ZERO_DIVISOR = per_operand(None, lambda y: y)


def _predicate(name: str, triton: Any) -> Elementwise:
    return Elementwise(name, triton, None, result=lambda dtype: BOOL)


def _libdevice(
    name: str, partial: Callable[..., Operand] | None, poles: Reverse | None = None
) -> Elementwise:
    return _op(name, f"libdevice.{name}({{0}})", partial, poles=poles)


def holomorphic(
    name: str, partial: Callable[..., Operand], triton: str | None = None, poles: Reverse | None = None
) -> Elementwise:
    triton = triton or f"libdevice.{name.replace('arc', 'a')}({{0}})"
    return _op(name, {"f": triton, "c": f"cx.{name}({{0}})"}, partial, poles=poles)


def constant(value: float, like: Node) -> Node:
    return scalar(value, like.dtype, like.type.device)


def _numpy_chain(params: tuple[()], g: np.ndarray, partial: np.ndarray) -> np.ndarray:
    product = np.asarray(g * partial)
    if np.isnan(product.min(initial=0)):
        np.copyto(product, 0, where=(g == 0) & np.isnan(product))
    return product


def _numpy_masked(params: tuple[()], g: np.ndarray, factor: np.ndarray) -> np.ndarray:
    product = np.asarray(g * factor)
    if np.isnan(product.min(initial=0)):
        np.copyto(product, 0, where=((g == 0) | (factor == 0)) & np.isnan(product))
    return product


def _numpy_overflowed(params: tuple[()], g: np.ndarray, partial: np.ndarray) -> np.ndarray:
    return _numpy_chain(params, g, partial if partial.all() else np.where(partial == 0, np.nan, partial))


def _numpy_at_pole(params: tuple[()], g: np.ndarray, distance: np.ndarray) -> np.ndarray:
    is_plain = g.shape == distance.shape and distance.all()
    return g.copy() if is_plain else np.where((g == 0) & (distance == 0), np.nan, g)


def _product(name: str, triton: Any, numpy: Any) -> Elementwise:
    """A variant of multiplication whose own derivatives multiply by the same variant."""

    def gradients(g: Node, call: Call, wanted: Sequence[bool]) -> Sequence[Node | None]:
        return rule.gradients(g, call._replace(times=call.times or product), wanted)

    rule = partials(lambda y: y, lambda x: x)
    product = Elementwise(name, triton, Reverse(lambda wanted: (0, 1), gradients), numpy)
    return product


# The products of a gradient and a partial. Each is zero wherever the gradient is, so that an unselected or
# masked entry gives no NaN. A `where` would hide the partial from second derivatives at g = 0.
_CHAIN = {"f": "fx.chain({0}, {1})", "c": "cx.chain({0}, {1})"}
chain: Elementwise = _product("chain", _CHAIN, _numpy_chain)
# `chain` under another name, by which `autodiff` knows that the partial is infinite only where the result is
# infinite in a whole neighbourhood, as in (x - inf) / t.
scaled = _product("chain_scaled", _CHAIN, _numpy_chain)
# For a constant factor, such as a mask: where it is zero, so is the product, even if the gradient is NaN.
_MASKED = {
    "f": "tl.where(({0} == 0) | ({1} == 0), 0.0, {0} * {1})",
    "c": "cx.where(({1}[0] == 0) & ({1}[1] == 0), {1}, cx.chain({0}, {1}))",
}
masked = _product("chain_masked", _MASKED, _numpy_masked)
# As `masked`, for a partial that vanishes faster than a tangent grows, as that of exp does at -inf.
flattened = _product("chain_flattened", _MASKED, _numpy_masked)
# For a real partial that is zero only after an overflow, as in log(exp(1000)). Such a zero gives NaN.
overflowed = _product(
    "chain_overflowed",
    'tl.where({0} == 0, 0.0, tl.where({1} == 0, float("nan"), {0} * {1}))',
    _numpy_overflowed,
)
CHAINS = frozenset(one.primitive.name for one in (chain, scaled, masked, flattened, overflowed))
# True where `chain(g, partial)` gives zero in place of NaN.
absorbs = Elementwise(
    "absorbs",
    {
        "f": "({0} == 0) & ({1} - {1} != 0)",
        "c": "({0}[0] == 0) & ({0}[1] == 0) & ({1}[0] - {1}[0] + ({1}[1] - {1}[1]) != 0)",
    },
    None,
    lambda params, g, partial: (g == 0) & ~np.isfinite(partial),
    lambda dtype: BOOL,
)
_at_pole = Elementwise(
    "at_pole",
    'tl.where(({0} == 0) & ({1} == 0), float("nan"), {0})',
    Reverse(lambda wanted: (OUTPUT,), lambda g, call, wanted: (g, None)),
    _numpy_at_pole,
    poles=per_operand(lambda y: y, None),
)
_at_pole.primitive.forward = lambda given, call: [
    given[0] and where(equal(call.out, call.out), given[0], math.nan)
]


def at_pole(g: Node, distance: Node) -> Node:
    """g, but NaN where it is zero at a pole, which is where `distance` is zero. `chain` would hide that."""
    if not is_complex(g):
        return _at_pole(g, distance)
    distance = where(equal(distance, 0) & equal(g, 0), 0, constant(1, real(g)))
    return from_parts(_at_pole(real(g), distance), imag(g))


add = _op("add", {"b": "{0} | {1}", "iuf": "{0} + {1}", "c": "cx.add({0}, {1})"}, lambda: 1, lambda: 1)
subtract = _op("subtract", {"iuf": "{0} - {1}", "c": "cx.subtract({0}, {1})"}, lambda: 1, lambda: -1)
_PRODUCT = {"b": "{0} & {1}", "iuf": "{0} * {1}", "c": "cx.multiply({0}, {1})"}
multiply = _op("multiply", _PRODUCT, lambda y: y, lambda x: x)
# A column times a row. It fuses like any product, and has its own name so that rewrites can find it.
outer = _op("outer", _PRODUCT, lambda y: y, lambda x: x, numpy=np.multiply)
divide = _op(
    "divide",
    {"f": "fx.divide({0}, {1})", "c": "cx.divide({0}, {1})"},
    lambda y: 1 / y,
    lambda y, out: -out / y,
    poles=_AT_ZERO_DIVISOR,
)
# x / y for a Euclidean norm y, as in that norm's derivative. It is 0 by convention where y is 0, and has no
# derivative there. It is NaN where y has overflowed.
slope: Elementwise = _op(
    "slope",
    'tl.where({1} == 0, 0.0, tl.where({1} == float("inf"), float("nan"), fx.divide({0}, {1})))',
    lambda y: 1 / y,
    lambda y, out: -out / y,
    numpy=lambda params, x, y: np.where(y == 0, 0, x / np.where(y == np.inf, np.nan, y)),
    poles=_AT_ZERO_DIVISOR,
)
# Triton's minus is 0 - x, which loses the sign of a zero.
negative = _op("negative", {"f": "{0} * -1.0", "iu": "0 - {0}", "c": "cx.negative({0})"}, lambda: -1)
absolute = _op("absolute", {"bu": "{0}", "if": "tl.abs({0})"}, lambda x: kink(x))
sign: Elementwise = _op("sign", "fx.sign({0})", None)
# `sign` as the derivative of `absolute`. Its own derivative is NaN at 0: with a zero there, cos(abs(x)) would
# get a second derivative of 0.
kink: Elementwise = _op(
    "kink",
    "fx.sign({0})",
    lambda x: where(equal(x, 0), math.nan, constant(0, x)),
    numpy=np.sign,
    poles=AT_ZERO,
)
copysign: Elementwise = _op(
    "copysign", "libdevice.copysign({0}, {1})", lambda x, y: kink(x) * copysign(1, y), None
)
floor_divide: Elementwise = _op(
    "floor_divide", {"f": "fx.float_divmod({0}, {1})[0]", "iu": "fx.integer_divmod({0}, {1})[0]"}, None, None
)
remainder = _op(
    "remainder",
    {"f": "fx.float_divmod({0}, {1})[1]", "iu": "fx.integer_divmod({0}, {1})[1]"},
    lambda: 1,
    lambda x, y: -floor_divide(x, y),
)
fmod = _op(
    "fmod",
    {"f": "libdevice.fmod({0}, {1})", "iu": "fx.integer_fmod({0}, {1})"},
    lambda: 1,
    lambda x, y, out: rint((out - x) / y),
)
gcd = _op("gcd", "fx.gcd({0}, {1})")
lcm = _op("lcm", "fx.lcm({0}, {1})")


def _power_partial_for_base(x: Node, y: Node) -> Node:
    partial = y * power(x, where(equal(x, 0) & equal(y, 0), 1, y - 1))
    if is_complex(x):
        return partial
    # A huge y is even, but so is y - 1 after rounding, which gives the wrong sign for a negative x.
    return where(less(x, 0) & not_equal(y - (y - 1), 1), -partial, partial)


def _power_partial_for_exponent(x: Node, y: Node, out: Node) -> Node:
    """x**y log(x), but 0 at x = 0 for y > 0. At y = 1, `kink` marks that x log(x) has no derivative at 0."""
    partial = out * log(where(equal(x, 0) & less(0, real(y)), 1, x))
    return partial if is_complex(x) else partial + where(equal(x, 0) & equal(y, 1), kink(x), 0)


power: Elementwise = _op(
    "power",
    {"f": "libdevice.pow({0}, {1})", "iu": "fx.integer_power({0}, {1})", "c": "cx.power({0}, {1})"},
    _power_partial_for_base,
    _power_partial_for_exponent,
    poles=per_operand(lambda x, y: where(less(real(y), 1) & not_equal(y, 0), x, 1), None),
)
sqrt = holomorphic("sqrt", lambda out: 0.5 / out, "fx.sqrt({0})", _AT_ZERO_RESULT)
# `sqrt` for a sum of squares, as in a norm. Its derivative at 0 is 0, as that of `absolute` is.
length = _op("length", "fx.sqrt({0})", lambda out: slope(0.5, out), numpy=np.sqrt)
cbrt = _libdevice("cbrt", lambda out: (1 / 3) / (out * out), _AT_ZERO_RESULT)
hypot: Elementwise = _op(
    "hypot",
    "fx.hypot({0}, {1})",
    lambda x, y, out: _cosine(x, y, out),
    lambda x, y, out: _cosine(y, x, out),
)


def _numpy_cosine(params: tuple[()], x: np.ndarray, y: np.ndarray, radius: np.ndarray) -> np.ndarray:
    if radius.all() and radius.max(initial=0) < np.inf:
        return x / radius
    return np.where(np.isinf(radius) & ~np.isinf(y), np.nan, np.where(radius == 0, 0, x / radius))


# x / z for z = hypot(x, y), and 0 at the origin. The quotient rule would lose its digits where y is small.
_cosine: Elementwise = _op(
    "cosine",
    "fx.cosine({0}, {1}, {2})",
    lambda x, y, z: (sine := _cosine(y, x, z)) / z * sine,
    lambda x, y, z, out: -out / z * _cosine(y, x, z),
    None,
    numpy=_numpy_cosine,
    poles=per_operand(lambda z: z, lambda z: z, None),
)

exp: Elementwise = holomorphic("exp", lambda out: out)
log: Elementwise = holomorphic("log", lambda x: log_slope(x), poles=AT_ZERO)


def _numpy_log_slope(params: tuple[()], x: np.ndarray) -> np.ndarray:
    return 1 / x if x.min(initial=1) > 0 else np.where(x < 0, np.nan, 1 / abs(x))


_log_slope = _op("log_slope", "fx.log_slope({0})", lambda out: -out * out, numpy=_numpy_log_slope)


def log_slope(x: Node) -> Node:
    """The derivative of log: 1 / x, but NaN for a negative real x."""
    return 1 / x if is_complex(x) else _log_slope(x)


floor = _op("floor", {"f": "tl.floor({0})", "biu": "{0}"}, None)
ceil = _op("ceil", {"f": "tl.ceil({0})", "biu": "{0}"}, None)
trunc = _op("trunc", {"f": "libdevice.trunc({0})", "biu": "{0}"}, None)
rint: Elementwise = _libdevice("rint", None)

equal: Elementwise = _predicate("equal", {"biuf": "{0} == {1}", "c": "cx.equal({0}, {1})"})
not_equal: Elementwise = _predicate("not_equal", {"biuf": "{0} != {1}", "c": "~cx.equal({0}, {1})"})
less: Elementwise = _predicate("less", {"b": "~{0} & {1}", "iuf": "{0} < {1}"})
less_equal = _predicate("less_equal", {"b": "~{0} | {1}", "iuf": "{0} <= {1}"})
signbit = _predicate("signbit", "fx.signbit({0})")

bitwise_and = _op("bitwise_and", "{0} & {1}")
bitwise_or = _op("bitwise_or", "{0} | {1}")
bitwise_xor = _op("bitwise_xor", "{0} ^ {1}")
invert = _op("invert", {"b": "~{0}", "iu": "0 - {0} - 1"})
left_shift = _op("left_shift", "fx.left_shift({0}, {1})")
right_shift = _op("right_shift", "fx.right_shift({0}, {1})")


def is_result(x: Node, out: Node) -> Node:
    """Where x is the value that a maximum or minimum chose, a NaN included."""
    return equal(x, out) | (not_equal(x, x) & not_equal(out, out))


def _extremum(name: str, logical: str, comparison: str, nan: str) -> Elementwise:
    def share(g: Node, x: Node, y: Node, out: Node) -> Node:
        return where(is_result(x, out), where(is_result(y, out), g * 0.5, g), 0)

    call = f"tl.{comparison}({{0}}, {{1}}"
    triton = {"b": f"{{0}} {logical} {{1}}", "iu": f"{call})", "f": f"{call}, tl.PropagateNan.{nan})"}
    return Elementwise(name, triton, per_operand(share, lambda g, x, y, out: share(g, y, x, out)))


maximum = _extremum("maximum", "|", "maximum", "ALL")
minimum = _extremum("minimum", "&", "minimum", "ALL")
fmax = _extremum("fmax", "|", "maximum", "NONE")
fmin = _extremum("fmin", "&", "minimum", "NONE")

# The first operand is boolean.
where: Elementwise = Elementwise(
    "where",
    {"biuf": "tl.where({0}, {1}, {2})", "c": "cx.where({0}, {1}, {2})"},
    per_operand(None, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g)),
    lambda params, condition, x, y: np.where(condition, x, y),
)


def is_complex(x: Node) -> bool:
    return x.type.dtype.kind == "c"


from_parts: Elementwise = Elementwise(
    "complex",
    "({0}, {1})",
    per_operand(lambda g: real(g), lambda g: imag(g)),
    lambda params, x, y: _numpy_from_parts(x, y),
    complex_dtype,
)
_real = Elementwise(
    "real", "{0}[0]", per_operand(lambda g: from_parts(g, 0)), lambda params, z: z.real.copy(), part_dtype
)
_imag = Elementwise(
    "imag", "{0}[1]", per_operand(lambda g: from_parts(0, g)), lambda params, z: z.imag.copy(), part_dtype
)
_conjugate = Elementwise("conjugate", "({0}[0], {0}[1] * -1.0)", per_operand(lambda g: conj(g)))
_modulus = Elementwise(
    "modulus",
    "cx.modulus({0})",
    per_operand(lambda g, x: from_parts(*(chain(g, part(direction(x))) for part in (real, imag)))),
    np.absolute,
    part_dtype,
)


def _numpy_from_parts(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    z = np.empty(np.broadcast_shapes(x.shape, y.shape), complex_dtype(x.dtype))
    z.real, z.imag = x, y
    return z


def _part(z: Node, place: int) -> Node:
    """Reuses the operand of a pending `from_parts`, so that the other part is not kept alive."""
    args = z.args
    if z.op is from_parts.primitive and args and args[place].shape == z.shape:
        return args[place]
    return (_real, _imag)[place](z)


def real(x: Node) -> Node:
    return _part(x, 0) if is_complex(x) else x


def imag(z: Node) -> Node:
    return _part(z, 1)


def conj(x: Node) -> Node:
    return _conjugate(x) if is_complex(x) else x


def magnitude(x: Node) -> Node:
    return _modulus(x) if is_complex(x) else absolute(x)


def direction(z: Node) -> Node:
    """z / abs(z), and 0 at 0."""
    x, y, size = real(z), imag(z), _modulus(z)
    return from_parts(_cosine(x, y, size), _cosine(y, x, size))


def _triton_cast(target: np.dtype, source: np.dtype) -> str:
    if target.kind == "c":
        function = "converted" if source.kind == "c" else "from_real"
        return f"cx.{function}({{0}}, tl.{part_dtype(target).name})"
    if target == BOOL:
        return "{0}.to(tl.int8) != 0" if source == BOOL else "{0} != 0"
    if kind(source) == "f" and kind(target) in "iu":
        # A GPU's conversion saturates. Going through int64 wraps negative numbers as NumPy does.
        wrapped = f"{{0}}.to(tl.int64).to(tl.{target.name})"
        return f"tl.where({{0}} < 0, {wrapped}, {{0}}.to(tl.uint64))" if target == UINT64 else wrapped
    if source == FLOAT64 and target == np.float16:
        return "{0}.to(tl.float16).to(tl.float32)"  # by way of float32 it would round twice
    return f"{{0}}.to(tl.{working_dtype(target).name})"


def _numpy_cast(target: np.dtype, x: np.ndarray) -> np.ndarray:
    return (x.astype(FLOAT32) if is_bfloat16(target) or is_bfloat16(x.dtype) else x).astype(target)


CAST = Primitive(
    "astype",
    Kind.ELEMENTWISE,
    lambda target, x: x.with_dtype(target),
    _numpy_cast,
    _triton_cast,
    reverse=per_operand(lambda g, call: as_gradient(g, call.types[0].dtype)),
)


def cast(x: Node, dtype: np.dtype) -> Node:
    source = x.type.dtype
    if source == dtype:
        return x
    if source.kind != "c" or dtype.kind == "c":
        return apply(CAST, (x,), dtype)
    if dtype == BOOL:
        return not_equal(x, 0)
    message = "Casting complex values to real discards the imaginary part"
    warnings.warn(message, np.exceptions.ComplexWarning, warning_level())
    return cast(real(x), dtype)


def as_gradient(g: Node, dtype: np.dtype) -> Node:
    """`g`, as the gradient for a value of `dtype`."""
    return cast(g if dtype.kind == "c" else real(g), dtype)


def _triton_bitcast(dtypes: tuple[np.dtype, np.dtype], source: np.dtype) -> str:
    return f"{{0}}.to(tl.{source.name}).to(tl.{dtypes[1].name}, bitcast=True)"


# The parameter is the source and target dtypes, which are real and equally wide.
BITCAST = Primitive(
    "bitcast",
    Kind.ELEMENTWISE,
    lambda dtypes, x: x.with_dtype(dtypes[1]),
    lambda dtypes, x: x.astype(dtypes[0]).view(dtypes[1]),
    _triton_bitcast,
)


def bitcast(x: Node, dtype: np.dtype) -> Node:
    return x if x.dtype == dtype else apply(BITCAST, (x,), (x.dtype, dtype))


# The first operand is the exponent, an int32.
_ldexp = Elementwise(
    "ldexp",
    "libdevice.ldexp({1}, {0})",
    per_operand(None, lambda g, x: ldexp(g, x)),
    lambda params, exponent, x: np.ldexp(x, exponent),
)


def ldexp(x: Node, exponent: Node) -> Node:
    return _ldexp(cast(exponent, INT32), x)


def _triton_fixed_power(exponent: float, dtype: np.dtype) -> str:
    whole = int(abs(exponent))
    factors = ["{0}"] * whole if whole < 4 else ["({0} * {0})"] * 2
    product = " * ".join(factors) or "tl.zeros_like({0}) + 1"
    if exponent != int(exponent):
        product = f"fx.times_root({product}, {{0}})"
    return product if exponent >= 0 else f"fx.divide(tl.zeros_like({{0}}) + 1, {product})"


LARGEST_FIXED_EXPONENT = 4
LARGEST_WHOLE_COMPLEX_POWER = 99  # up to which NumPy uses repeated multiplication
# A small integer or half-integer exponent is compiled in: products and a root cost a fraction of pow.
FIXED_POWER = Primitive(
    "fixed_power",
    Kind.ELEMENTWISE,
    lambda exponent, x: x,
    lambda exponent, x: x * x if exponent == 2 else np.power(x, x.dtype.type(exponent)),
    _triton_fixed_power,
    reverse=_in_working_dtype(
        per_operand(
            lambda x, call: call.params * fixed_power(x, call.params - 1) if call.params else constant(0, x),
            then=_times,
        )
    ),
    poles=AT_ZERO,  # of exponents below 1
)


def fixed_power(x: Node, exponent: float) -> Node:
    if exponent == 1:
        return x
    if exponent == 0.5:
        return sqrt(x)
    if is_complex(x):
        return _whole_power(x, int(exponent)) if exponent == int(exponent) != 0 else power(x, exponent)
    if abs(exponent) > LARGEST_FIXED_EXPONENT:
        return power(x, exponent)
    return apply(FIXED_POWER, (x,), float(exponent))


def _whole_power(x: Node, exponent: int) -> Node:
    if exponent < 0:
        return 1 / _whole_power(x, -exponent)
    if exponent == 1:
        return x
    even = _whole_power(x * x, exponent // 2)
    return even * x if exponent % 2 else even


def _float_chain(g: float, partial: float) -> float:
    return 0.0 if g == 0 and not math.isfinite(partial) else g * partial


def _float_masked(g: float, factor: float) -> float:
    product = g * factor
    return 0.0 if product != product and (g == 0 or factor == 0) else product


# Forms on Python floats, which spare float64 scalars on the host a call of NumPy.
for _elementwise, _form in (
    (add, operator.add), (subtract, operator.sub), (multiply, operator.mul), (divide, operator.truediv),
    (negative, operator.neg), (chain, _float_chain), (scaled, _float_chain), (masked, _float_masked),
):  # fmt: skip
    _elementwise.primitive.on_floats = _form
