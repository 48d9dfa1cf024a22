"""Compare the results of different libraries, by a sample of their elements.

This package is copied into older commits to measure them, so it uses as little of `frontend` as it can.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from frontend._core.array import Array
from frontend._core.trees import leaves
from frontend._transforms.running import compute, stats

_SAMPLE_SIZE = 2**14
# Half of a dtype's digits must agree. 16-bit floats get a few ulps, and any other dtype must be exact.
_TOLERANCES = {
    "float64": 1e-8, "complex128": 1e-8, "float32": 3e-4, "complex64": 3e-4,
    "float16": 4e-3, "bfloat16": 3e-2,
}  # fmt: skip


class Sample(NamedTuple):
    """Elements of one array, from places that depend only on its shape."""

    shape: tuple[int, ...]
    dtype: str
    values: np.ndarray


Samples = list[Sample | None]  # None for an array that is not to be compared


def samples_of(result: Any) -> Samples:
    return [None if leaf is NotImplemented else _sample(leaf) for leaf in leaves(result)]


def _sample(array: Any) -> Sample:
    """Indexing and `tolist` are what NumPy, torch, JAX and CuPy have in common."""
    array = array if hasattr(array, "shape") else np.asarray(array)
    shape, dtype = tuple(array.shape), str(array.dtype).removeprefix("torch.")
    size = math.prod(shape)
    if size > _SAMPLE_SIZE:
        places = np.random.default_rng(0).integers(size, size=_SAMPLE_SIZE)
        places[:2] = 0, size - 1
        array = array[tuple(np.ascontiguousarray(axis) for axis in np.unravel_index(places, shape))]
    return Sample(shape, dtype, np.ravel(array.tolist()))


def has_lazy_arrays(result: Any) -> bool:
    return any(isinstance(leaf, Array) for leaf in leaves(result))


def was_pending(result: Any) -> bool:
    before = stats()["launches"]
    compute(result)
    return stats()["launches"] > before


def difference(got: Samples, expected: Samples, tolerance: float | None) -> str | None:
    """What is wrong with `got`, if anything. `tolerance` bounds each array's relative error in the 2-norm."""
    if len(got) != len(expected):
        return f"it gives {len(got)} arrays, not {len(expected)}"
    for number, (actual, wanted) in enumerate(zip(got, expected)):
        if actual is None or wanted is None:
            continue
        if actual.shape != wanted.shape:
            return f"array {number} has shape {actual.shape}, not {wanted.shape}"
        by_dtype = max(_TOLERANCES.get(sample.dtype, 0) for sample in (actual, wanted))
        allowed = by_dtype if tolerance is None else tolerance
        error = _relative_error(actual.values, wanted.values)
        if not error <= allowed:
            return f"array {number} has a relative error of {error:.2g}, where {allowed:.2g} is allowed"
    return None


def _relative_error(got: np.ndarray, expected: np.ndarray) -> float:
    """Infinite unless NaNs and infinities agree."""
    differs = (got != expected) & ~(np.isnan(got) & np.isnan(expected))
    if not differs.any():
        return 0.0
    if "b" in (got.dtype.kind, expected.dtype.kind):
        got, expected = got * 1, expected * 1
    finite = expected[np.isfinite(expected)]
    with np.errstate(all="ignore"):
        # hypot neither overflows nor underflows, as a sum of squares would.
        error = np.hypot.reduce(abs(got - expected)[differs], dtype=float)
        error /= np.hypot.reduce(abs(finite), dtype=float)
    return math.inf if np.isnan(error) else float(error)
