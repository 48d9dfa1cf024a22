"""The basic NumPy functions, which need no transform. Composite functions import this module as `xp`."""

# fmt: off
# ruff: noqa: I001
from frontend._numpy.math.arithmetic import (
    abs, absolute, add, around, bitwise_and, bitwise_count, bitwise_invert, bitwise_left_shift, bitwise_not,
    bitwise_or, bitwise_right_shift, bitwise_xor, cbrt, ceil, conj, conjugate, copysign, divide, divmod,
    fabs, float_power, floor, floor_divide, fmax, fmin, fmod, gcd, heaviside, hypot, invert, lcm,
    left_shift, maximum, minimum, mod, multiply, negative, positive, pow, power, reciprocal,
    remainder, right_shift, rint, round, sign, sqrt, square, subtract, true_divide, trunc,
)
from frontend._numpy.creation.arrays import (
    arange, array, asanyarray, asarray, ascontiguousarray, asfortranarray, astype, copy, empty, empty_like,
    eye, full, full_like, identity, linspace, ones, ones_like, zeros, zeros_like,
)
from frontend._numpy.dtypes import (
    can_cast, common_type, finfo, iinfo, iscomplexobj, isdtype, isfortran, isrealobj, isscalar, issubdtype,
    min_scalar_type, promote_types, result_type,
)
from frontend._numpy.float_errors import errstate, seterr
from frontend._numpy.math.floats import frexp, ldexp, modf, nextafter, spacing
from frontend._numpy.logic import (
    allclose, array_equal, clip, equal, greater, greater_equal, isclose, isfinite, isinf, isnan, less,
    less_equal, logical_and, logical_not, logical_or, logical_xor, nonzero, not_equal, signbit, where,
)
from frontend._numpy.statistics.moments import mean, std, var
from frontend._numpy.ndarray.parts import imag, real
from frontend._numpy.products.matmul import dot, matmul, outer
from frontend._numpy.math.reductions import (
    all, amax, amin, any, argmax, argmin, count_nonzero, max, min, prod, ptp, sum,
)
from frontend._numpy.math.scans import cumprod, cumsum, cumulative_prod, cumulative_sum
from frontend._numpy.manipulation.shaping import (
    broadcast_to, concat, concatenate, expand_dims, flip, matrix_transpose, moveaxis, ndim, permute_dims,
    ravel, reshape, shape, size, squeeze, stack, swapaxes, transpose,
)
from frontend._numpy.math.transcendental import (
    acos, acosh, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, asin, asinh, atan, atan2,
    atanh, cos, cosh, deg2rad, degrees, exp, exp2, expm1, log, log10, log1p, log2, logaddexp, logaddexp2,
    rad2deg, radians, sin, sinh, tan, tanh,
)

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "all", "allclose", "amax", "amin", "any", "arange", "arccos",
    "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin", "around", "array",
    "array_equal", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "asin", "asinh", "astype",
    "atan", "atan2", "atanh", "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "broadcast_to", "can_cast", "cbrt",
    "ceil", "clip", "common_type", "concat", "concatenate", "conj", "conjugate", "copy", "copysign", "cos",
    "cosh", "count_nonzero", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "deg2rad", "degrees",
    "divide", "divmod", "dot", "empty", "empty_like", "equal", "errstate", "exp", "exp2", "expand_dims",
    "expm1", "eye", "fabs", "finfo", "flip", "float_power", "floor", "floor_divide", "fmax", "fmin", "fmod",
    "frexp", "full", "full_like", "gcd", "greater", "greater_equal", "heaviside", "hypot", "identity",
    "iinfo", "imag", "invert", "isclose", "iscomplexobj", "isdtype", "isfinite", "isfortran", "isinf",
    "isnan", "isrealobj", "isscalar", "issubdtype", "lcm", "ldexp", "left_shift", "less", "less_equal",
    "linspace", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2", "logical_and", "logical_not",
    "logical_or", "logical_xor", "matmul", "matrix_transpose", "max", "maximum", "mean", "min",
    "min_scalar_type", "minimum", "mod", "modf", "moveaxis", "multiply", "ndim", "negative", "nextafter",
    "nonzero", "not_equal", "ones", "ones_like", "outer", "permute_dims", "positive", "pow", "power", "prod",
    "promote_types", "ptp", "rad2deg", "radians", "ravel", "real", "reciprocal", "remainder", "reshape",
    "result_type", "right_shift", "rint", "round", "seterr", "shape", "sign", "signbit", "sin", "sinh",
    "size", "spacing", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "tan",
    "tanh", "transpose", "true_divide", "trunc", "var", "where", "zeros", "zeros_like",
]
# fmt: on
