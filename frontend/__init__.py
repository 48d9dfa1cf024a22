"""NumPy's interface on lazy arrays: ops are recorded, fused into GPU kernels, and have gradients.

import frontend as np
"""

# fmt: off
# ruff: noqa: F401, F403, I001
import importlib as _importlib
from typing import Any as _Any

import numpy as _np

# These do not depend on where an array lives, so they are NumPy's own.
from numpy import (
    False_, True_, base_repr, binary_repr, bool, bool_, broadcast_shapes, byte, cdouble, complex64,
    complex128, complexfloating, csingle, double, dtype, dtypes, e, emath, euler_gamma, exceptions, float16,
    float32, float64, floating, format_float_positional, format_float_scientific, generic, get_printoptions,
    geterr, half, index_exp, inexact, inf, int8, int16, int32, int64, int_, intc, integer, intp, iterable,
    little_endian, long, longlong, mintypecode, nan, ndindex, newaxis, number, pi, printoptions, s_,
    sctypeDict, ScalarType, set_printoptions, short, signedinteger, single, typecodes, typename, ubyte,
    uint, uint8, uint16, uint32, uint64, uintc, uintp, ulong, ulonglong, unsignedinteger, ushort,
)

from frontend import _binding, _deferring, distributed, fft, lib, linalg, nn, random, special, typing
from frontend._polynomials import *
from frontend._to_torch import to_torch
from frontend._core.array import Array
from frontend._numpy.math.bits import *
from frontend._numpy.math.calculus import *
from frontend._numpy.products.contractions import *
from frontend._numpy.math.correlation import *
from frontend._numpy.products.einsum import *
from frontend._numpy.math.elementary import *
from frontend._numpy.creation.grids import *
from frontend._numpy.statistics.histograms import *
from frontend._numpy.indexing.iteration import *
from frontend._numpy.manipulation.joining import *
from frontend._numpy.creation.matrices import *
from frontend._numpy.math.nans import *
from frontend._numpy.sorting.ordering import *
from frontend._numpy.manipulation.padding import *
from frontend._numpy.statistics.quantiles import *
from frontend._numpy.manipulation.rearranging import *
from frontend._numpy.indexing.selection import *
from frontend._numpy.sorting.sets import *
from frontend._numpy.statistics.averages import *
from frontend._numpy.manipulation.strided import *
from frontend._numpy.io.text import *
from frontend._numpy.calls.ufunc_methods import *
from frontend._numpy.creation.windows import *
from frontend._numpy.creation.requirements import *
from frontend._numpy.basic import *
from frontend._numpy.interop.dispatch import vectorize
from frontend._numpy.interop.standard import API_VERSIONS as _API_VERSIONS, __array_namespace_info__
from frontend._families import dense as _dense
from frontend._families import scaled_sums as _sums
from frontend._families import sparse_updates as _sparse
from frontend._plugins import installed as _installed
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._plugins.rewrites import Expression, rewrite
from frontend._numpy.io.dumps import *
from frontend._numpy.io.files import *
from frontend._numpy.interop.memory import *
from frontend._numpy.interop.overlaps import *
from frontend._numpy.ndarray.shared import *
from frontend._transforms.checking import check_grads
from frontend._transforms.checkpoint import checkpoint
from frontend._transforms.config import config
from frontend._transforms.control.associative import associative_scan
from frontend._transforms.control.branches import cond
from frontend._transforms.control.loops import fori_loop, while_loop
from frontend._transforms.control.scan import scan, until
from frontend._transforms.custom import custom_vjp
from frontend._transforms.explaining import explain
from frontend._transforms.gradients import grad, jvp, value_and_grad, vjp
from frontend._transforms.jacobians import hessian, jacobian
from frontend._transforms.mapping import vmap
from frontend._transforms.jit.api import jit
from frontend._transforms.running import compute, stats, synchronize
from frontend._transforms.tape import Tape, stop_gradient
# fmt: on

__version__ = "0.1.0"
ndarray = Array
__array_api_version__ = _API_VERSIONS[-1]

_HIDDEN = {"storage"}
__all__ = sorted({name for name in dir() if not name.startswith("_")} - _HIDDEN | {"bfloat16"})

_deferring.apply_to(globals())
_binding.bind_array({name: value for name, value in globals().items() if name in __all__})

_SLOW_TO_IMPORT = {
    "benchmark": "frontend.benchmark",
    "testing": "frontend.testing",
    **{name: f"numpy.{name}" for name in "char core ctypeslib f2py ma polynomial rec strings".split()},
}
# The rest of NumPy's namespace (strings, dates, records, masks and the like) is forwarded to NumPy.
_NUMPYS = {name for name in _np.__all__ if not name.startswith("_")} - {*__all__, *_SLOW_TO_IMPORT}
__all__ = sorted({*__all__, *_NUMPYS})


def __getattr__(name: str) -> _Any:
    if name in _SLOW_TO_IMPORT:
        return _importlib.import_module(_SLOW_TO_IMPORT[name])
    if name in _NUMPYS:
        return getattr(_np, name)
    if name == "bfloat16":
        return _importlib.import_module("ml_dtypes").bfloat16
    raise AttributeError(f"module 'frontend' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SLOW_TO_IMPORT, *(name for name in globals() if name.startswith("__"))]
