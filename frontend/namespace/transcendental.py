"""Exponential, trigonometric and hyperbolic ufuncs."""

import math

from frontend.graph import elementwise as ops
from frontend.graph.dtypes import working_dtype
from frontend.graph.node import Node
from frontend.namespace.mapping import ufunc

exp = ufunc("exp", ops.exp)
exp2 = ufunc("exp2", ops.exp2)
expm1 = ufunc("expm1", ops.expm1)
log = ufunc("log", ops.log)
log2 = ufunc("log2", ops.log2)
log10 = ufunc("log10", ops.log10)
log1p = ufunc("log1p", ops.log1p)
logaddexp = ufunc("logaddexp", ops.logaddexp)
logaddexp2 = ufunc("logaddexp2", ops.logaddexp2)

sin = ufunc("sin", ops.sin)
cos = ufunc("cos", ops.cos)
tan = ufunc("tan", ops.tan)
arcsin = asin = ufunc("arcsin", ops.arcsin)
arccos = acos = ufunc("arccos", ops.arccos)
arctan = atan = ufunc("arctan", ops.arctan)
arctan2 = atan2 = ufunc("arctan2", ops.arctan2)
sinh = ufunc("sinh", ops.sinh)
cosh = ufunc("cosh", ops.cosh)
tanh = ufunc("tanh", ops.tanh)
arcsinh = asinh = ufunc("arcsinh", ops.arcsinh)
arccosh = acosh = ufunc("arccosh", ops.arccosh)
arctanh = atanh = ufunc("arctanh", ops.arctanh)


def _scaled(x: Node, factor: float) -> Node:
    return ops.cast(ops.cast(x, working_dtype(x.dtype)) * factor, x.dtype)


deg2rad = radians = ufunc("deg2rad", lambda x: _scaled(x, math.pi / 180))
rad2deg = degrees = ufunc("rad2deg", lambda x: _scaled(x, 180 / math.pi))
