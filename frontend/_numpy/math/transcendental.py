"""Exponential, trigonometric and hyperbolic ufuncs."""

import math

from frontend._core.dtypes import working_dtype
from frontend._core.node import Node
from frontend._ir import elementwise as ops
from frontend._ir import transcendental
from frontend._numpy.calls.ufuncs import ufunc

exp = ufunc("exp", ops.exp)
exp2 = ufunc("exp2", transcendental.exp2)
expm1 = ufunc("expm1", transcendental.expm1)
log = ufunc("log", ops.log)
log2 = ufunc("log2", transcendental.log2)
log10 = ufunc("log10", transcendental.log10)
log1p = ufunc("log1p", transcendental.log1p)
logaddexp = ufunc("logaddexp", transcendental.logaddexp)
logaddexp2 = ufunc("logaddexp2", transcendental.logaddexp2)

sin = ufunc("sin", transcendental.sin)
cos = ufunc("cos", transcendental.cos)
tan = ufunc("tan", transcendental.tan)
arcsin = asin = ufunc("arcsin", transcendental.arcsin)
arccos = acos = ufunc("arccos", transcendental.arccos)
arctan = atan = ufunc("arctan", transcendental.arctan)
arctan2 = atan2 = ufunc("arctan2", transcendental.arctan2)
sinh = ufunc("sinh", transcendental.sinh)
cosh = ufunc("cosh", transcendental.cosh)
tanh = ufunc("tanh", transcendental.tanh)
arcsinh = asinh = ufunc("arcsinh", transcendental.arcsinh)
arccosh = acosh = ufunc("arccosh", transcendental.arccosh)
arctanh = atanh = ufunc("arctanh", transcendental.arctanh)


def _scaled(x: Node, factor: float) -> Node:
    return ops.cast(ops.cast(x, working_dtype(x.dtype)) * factor, x.dtype)


deg2rad = radians = ufunc("deg2rad", lambda x: _scaled(x, math.pi / 180))
rad2deg = degrees = ufunc("rad2deg", lambda x: _scaled(x, 180 / math.pi))
