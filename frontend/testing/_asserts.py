"""NumPy's asserts for our arrays and for tensors, and one whose tolerance follows from the dtype."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from frontend._array.reading import read
from frontend._core.array import Array
from frontend._core.dtypes import FLOAT32, FLOAT64, is_bfloat16, kind, working_dtype
from frontend._core.trees import tree_map


def on_host(value: Any) -> Any:
    if isinstance(value, Array):
        return read(value)
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        from frontend._backends.triton.tensors import as_numpy

        return as_numpy(value.cpu())
    return value


def _comparable(value: Any) -> Any:
    value = on_host(value)
    return value.astype(FLOAT32) if isinstance(value, np.ndarray) and is_bfloat16(value.dtype) else value


def accepting_arrays(check: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(check)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return check(*tree_map(_comparable, args), **tree_map(_comparable, kwargs))

    return wrapped


assert_allclose = accepting_arrays(np.testing.assert_allclose)
assert_almost_equal = accepting_arrays(np.testing.assert_almost_equal)
assert_array_almost_equal = accepting_arrays(np.testing.assert_array_almost_equal)
assert_array_equal = accepting_arrays(np.testing.assert_array_equal)
assert_array_less = accepting_arrays(np.testing.assert_array_less)
assert_array_max_ulp = accepting_arrays(np.testing.assert_array_max_ulp)
assert_equal = accepting_arrays(np.testing.assert_equal)


def assert_close(
    actual: Any, expected: Any, *, magnitude: Any = 0.0, ulps: float = 4, err_msg: str = ""
) -> None:
    """Compare with a float64 reference, allowing only for the rounding of `actual`'s dtype.

    A float may be off by `ulps` roundings of its own size, plus as many of `magnitude` in the dtype
    that sums are kept in. For a sum, pass the sum of its terms' absolute values as `magnitude`.
    A 16-bit result is allowed one rounding, as it is computed in float32. Shapes, NaNs, infinities
    and integers must match exactly.
    """
    __tracebackhide__ = True
    actual, expected = np.asarray(on_host(actual)), np.asarray(on_host(expected))
    if actual.shape != expected.shape:
        raise AssertionError(f"shape {actual.shape} is not the expected {expected.shape}. {err_msg}")
    if actual.dtype.kind == "c":  # each part is allowed the rounding of the whole
        size = np.nan_to_num(abs(expected), posinf=0) + np.asarray(on_host(magnitude), FLOAT64)
        for part in (np.real, np.imag):
            assert_close(part(actual), part(expected), magnitude=size, ulps=ulps, err_msg=err_msg)
        return
    if kind(actual.dtype) != "f":
        np.testing.assert_array_equal(actual, expected, err_msg)
        return
    own, working = ml_dtypes.finfo(actual.dtype), np.finfo(working_dtype(actual.dtype))
    with np.errstate(all="ignore"):
        got, wanted = actual.astype(FLOAT64), expected.astype(FLOAT64)
        allowed = max(ulps * float(working.eps), float(own.eps)) * np.maximum(
            abs(wanted), float(own.smallest_normal)
        )
        allowed = allowed + ulps * float(working.eps) * np.asarray(on_host(magnitude), FLOAT64)
        right = np.isfinite(wanted) & (abs(got - wanted) <= allowed)
        right |= (got == wanted.astype(actual.dtype).astype(FLOAT64)) | (np.isnan(got) & np.isnan(wanted))
    if not right.all():
        first = tuple(int(i) for i in np.argwhere(~right)[0])
        raise AssertionError(
            f"{(~right).sum()} of {right.size} {actual.dtype} elements are wrong. "
            f"At {first}: got {got[first]!r}, "
            f"expected {wanted[first]!r} within {np.broadcast_to(allowed, got.shape)[first]:.3g}. {err_msg}"
        )
