"""NumPy's interface on lazy arrays: ops are recorded, fused into GPU kernels, and have gradients.

import frontend as fnp
"""

# fmt: off
# ruff: noqa: I001, RUF022
from typing import Any as _Any

from numpy import (
    bool, bool_, dtype, e, float16, float32, float64, floating, iinfo, inf, int8, int16, int32, int64,
    integer, intp, issubdtype, nan, newaxis, pi, uint8, uint16, uint32, uint64,
)

from frontend import nn, random
from frontend.array.handle import Array
from frontend.namespace.arithmetic import (
    abs, absolute, add, around, bitwise_and, bitwise_count, bitwise_invert, bitwise_left_shift, bitwise_not,
    bitwise_or, bitwise_right_shift, bitwise_xor, cbrt, ceil, conj, conjugate, copysign, divide, divmod,
    fabs, float_power, floor, floor_divide, fmax, fmin, fmod, gcd, heaviside, hypot, invert, lcm,
    left_shift, maximum, minimum, mod, modf, multiply, negative, positive, pow, power, reciprocal,
    remainder, right_shift, rint, round, sign, sqrt, square, subtract, true_divide, trunc,
)
from frontend.namespace.creation import (
    arange, array, asarray, ascontiguousarray, astype, copy, empty, empty_like, eye, full, full_like,
    identity, linspace, ones, ones_like, zeros, zeros_like,
)
from frontend.namespace.dtypes import result_type
from frontend.namespace.logic import (
    allclose, array_equal, clip, equal, greater, greater_equal, isclose, isfinite, isinf, isnan, less,
    less_equal, logical_and, logical_not, logical_or, logical_xor, nonzero, not_equal, signbit, where,
)
from frontend.namespace.products import dot, matmul, outer
from frontend.namespace.reductions import (
    all, amax, amin, any, argmax, argmin, count_nonzero, max, mean, min, prod, ptp, std, sum, var,
)
from frontend.namespace.scans import cumprod, cumsum, cumulative_prod, cumulative_sum
from frontend.namespace.shaping import (
    broadcast_to, concat, concatenate, expand_dims, flip, matrix_transpose, moveaxis, ndim, permute_dims,
    ravel, reshape, shape, size, squeeze, stack, swapaxes, transpose,
)
from frontend.namespace.transcendental import (
    acos, acosh, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, asin, asinh, atan, atan2,
    atanh, cos, cosh, deg2rad, degrees, exp, exp2, expm1, log, log10, log1p, log2, logaddexp, logaddexp2,
    rad2deg, radians, sin, sinh, tan, tanh,
)
from frontend.plugins import dense as _dense, scaled_sums as _sums, sparse_updates as _sparse  # noqa: F401
from frontend.plugins.primitives import ArraySpec, primitive
from frontend.plugins.rewrites import Expression, rewrite
from frontend.transforms.associative import associative_scan
from frontend.transforms.checking import check_grads
from frontend.transforms.config import config
from frontend.transforms.gradients import grad, value_and_grad, vjp
from frontend.transforms.replaying.api import jit
from frontend.transforms.running import compute, explain, stats, synchronize
from frontend.transforms.scan import scan, until
from frontend.transforms.tape import Tape, stop_gradient

ndarray = Array

__all__ = [
    "Array", "ArraySpec", "Expression", "Tape", "abs", "absolute", "acos", "acosh", "add", "all",
    "allclose", "amax", "amin", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "around", "array", "array_equal", "asarray",
    "ascontiguousarray", "asin", "asinh", "associative_scan", "astype", "atan", "atan2", "atanh",
    "bfloat16", "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool", "bool_", "broadcast_to", "cbrt", "ceil",
    "check_grads", "clip", "compute", "concat", "concatenate", "config", "conj", "conjugate", "copy",
    "copysign", "cos", "cosh", "count_nonzero", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum",
    "deg2rad", "degrees", "divide", "divmod", "dot", "dtype", "e", "empty", "empty_like", "equal", "exp",
    "exp2", "expand_dims", "explain", "expm1", "eye", "fabs", "finfo", "flip", "float16", "float32",
    "float64", "float_power", "floating", "floor", "floor_divide", "fmax", "fmin", "fmod", "full",
    "full_like", "gcd", "grad", "greater", "greater_equal", "heaviside", "hypot", "identity", "iinfo",
    "inf", "int16", "int32", "int64", "int8", "integer", "intp", "invert", "isclose", "isfinite", "isinf",
    "isnan", "issubdtype", "jit", "lcm", "left_shift", "less", "less_equal", "linspace", "log", "log10",
    "log1p", "log2", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor",
    "matmul", "matrix_transpose", "max", "maximum", "mean", "min", "minimum", "mod", "modf", "moveaxis",
    "multiply", "nan", "ndarray", "ndim", "negative", "newaxis", "nn", "nonzero", "not_equal", "ones",
    "ones_like", "outer", "permute_dims", "pi", "positive", "pow", "power", "primitive", "prod", "ptp",
    "rad2deg", "radians", "random", "ravel", "reciprocal", "remainder", "reshape", "result_type",
    "rewrite", "right_shift", "rint", "round", "scan", "shape", "sign", "signbit", "sin", "sinh", "size",
    "sqrt", "square", "squeeze", "stack", "stats", "std", "stop_gradient", "subtract", "sum", "swapaxes",
    "synchronize", "tan", "tanh", "transpose", "true_divide", "trunc", "uint16", "uint32", "uint64",
    "uint8", "until", "value_and_grad", "var", "vjp", "where", "zeros", "zeros_like",
]
# fmt: on


def _bind_array() -> None:
    """Array sits below the namespace, so its operators and methods are attached here."""
    from frontend.array import indexing, reading
    from frontend.namespace import creation, dispatch, methods, shortcuts

    attributes: dict[str, _Any] = {}
    arithmetic = {
        "add": add, "sub": subtract, "mul": multiply, "truediv": divide, "floordiv": floor_divide,
        "mod": remainder, "pow": power, "matmul": matmul, "and": bitwise_and, "or": bitwise_or,
        "xor": bitwise_xor, "lshift": left_shift, "rshift": right_shift,
    }  # fmt: skip
    for name, function in arithmetic.items():
        attributes[f"__{name}__"] = methods.binary(function)
        attributes[f"__r{name}__"] = methods.reflected(function)
        attributes[f"__i{name}__"] = methods.in_place(function)
    attributes["__mul__"] = methods.repeating(methods.binary(multiply))
    attributes["__rmul__"] = methods.repeating(methods.reflected(multiply))
    comparisons = {"lt": less, "le": less_equal, "gt": greater, "ge": greater_equal}
    attributes |= {f"__{name}__": methods.binary(function) for name, function in comparisons.items()}
    attributes |= {"__eq__": methods.equality(equal, False), "__ne__": methods.equality(not_equal, True)}
    for name in [*comparisons, "eq", "ne"]:
        attributes[f"__{name}__"] = shortcuts.operator(attributes[f"__{name}__"])
    for name in arithmetic.keys() - {"pow", "matmul"}:
        general = attributes[f"__{name}__"]
        attributes[f"__{name}__"] = shortcuts.operator(general)
        attributes[f"__r{name}__"] = shortcuts.operator(attributes[f"__r{name}__"])
        attributes[f"__i{name}__"] = shortcuts.operator(general, attributes[f"__i{name}__"])
    attributes["__pow__"] = shortcuts.power(attributes["__pow__"])
    attributes["__radd__"] = methods.summing(attributes["__radd__"])

    dispatcher = dispatch.Dispatcher({name: value for name, value in globals().items() if name in __all__})
    special = {
        "neg": negative, "pos": positive, "abs": absolute, "invert": invert,
        "divmod": methods.binary(divmod), "rdivmod": methods.reflected(divmod),
        "getitem": indexing.getitem, "setitem": indexing.setitem, "contains": methods.contains,
        "bool": reading.to_bool, "int": reading.to_int, "float": reading.to_float, "index": reading.to_index,
        "hash": reading.to_hash, "round": methods.builtin_round,
        "repr": reading.to_repr, "str": reading.to_str, "format": reading.to_format,
        "copy": methods.standard_copy, "deepcopy": methods.standard_copy, "reduce": methods.reduce_for_pickle,
        "array": reading.to_numpy,
        "array_ufunc": lambda self, *args, **kwargs: dispatcher.ufunc(*args, **kwargs),
        "array_function": lambda self, func, types, args, kwargs: dispatcher.function(func, args, kwargs),
    }  # fmt: skip
    attributes |= {f"__{name}__": function for name, function in special.items()}

    as_functions = (
        "all any argmax argmin astype clip conj conjugate cumprod cumsum dot max mean min nonzero prod "
        "ravel round squeeze std sum swapaxes var"
    )
    attributes |= {name: globals()[name] for name in as_functions.split()}
    attributes |= {
        name: getattr(methods, name) for name in ("copy", "fill", "flatten", "reshape", "transpose")
    }
    attributes |= {"item": reading.item, "tolist": reading.tolist, "to_device": creation.to_device}
    attributes |= {"T": property(transpose), "mT": property(matrix_transpose)}
    for name, attribute in attributes.items():
        setattr(Array, name, attribute)


_bind_array()


def __getattr__(name: str) -> object:
    import importlib  # these are slow to import

    if name == "testing":
        return importlib.import_module("frontend.testing")
    if name in ("bfloat16", "finfo"):
        return getattr(importlib.import_module("ml_dtypes"), name)
    raise AttributeError(f"module 'frontend' has no attribute {name!r}")
