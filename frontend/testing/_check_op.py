"""Sweep an op over dtypes, sizes and strides, against NumPy in float64."""

import contextlib
import inspect
import itertools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from frontend._array.conversion import convert
from frontend._array.reading import read
from frontend._backends.devices import resolve
from frontend._core import settings
from frontend._core.array import Array
from frontend._core.dtypes import FLOAT64, as_dtype, kind, working_dtype
from frontend._core.trees import leaves
from frontend._core.types import Shape
from frontend._transforms.config import config
from frontend._transforms.tape import Tape
from frontend.testing._asserts import assert_close
from frontend.testing._memory import guarded_memory

_LAYOUTS = ("contiguous", "offset", "stepped", "reversed", "transposed")
_SIZES = (0, 1, 7, 64, 1031)
_MARGIN = 4096  # elements of poison after each operand
_STEP = 1e-6


def check_op(
    op: Callable[..., Any],
    numpy_fn: Callable[..., Any],
    *,
    shapes: Sequence[Sequence[Shape]] | Callable[[int], Sequence[Shape]] | None = None,
    dtypes: Sequence[Any] = ("float32", "float64"),
    layouts: Sequence[str] = _LAYOUTS,
    sample: Callable[[np.random.Generator, Shape], np.ndarray] | None = None,
    gradients: bool = True,
    device: str | None = None,
    seed: int = 0,
) -> None:
    """Raise AssertionError, with a reproducer, unless `op` on arrays agrees with `numpy_fn`.

    shapes: the operands' shapes for each case, or a function that gives them for a size. By default
        every operand is `(n,)`, then `(3, n)`, for empty, odd and block-crossing n.
    layouts: any of contiguous, offset, stepped, reversed and transposed. Operands lie amid NaN.
    sample: draws an operand, by default from the normal distribution.
    gradients: also compare each operand's gradient with finite differences of `numpy_fn`.
    device: by default the one that `config` or `FRONTEND_DEVICE` names. If none does, both implementations
        are checked: `cpu`, and then `cuda` or else `interpret`. It warns if the kernels cannot run.
    """
    unknown = set(layouts) - set(_LAYOUTS)
    if unknown:
        raise ValueError(f"check_op: unknown layouts {sorted(unknown)}; there are {', '.join(_LAYOUTS)}")
    cases = list(itertools.product(_shape_cases(shapes, numpy_fn), map(as_dtype, dtypes), layouts))
    if not cases:
        raise ValueError("check_op: there is nothing to check, as shapes, dtypes or layouts is empty")
    for place, (case, dtype, layout) in itertools.product(_devices(device), cases):
        rng = np.random.default_rng(seed)
        values = [
            np.asarray(sample(rng, shape) if sample else _normal(rng, shape, dtype), dtype) for shape in case
        ]
        try:
            guard = contextlib.nullcontext() if place == "cpu" else guarded_memory()
            with config(device=place, host_limit=0), guard:  # or the reference would stand in for the kernel
                _check_case(op, numpy_fn, values, layout, gradients and kind(dtype) == "f", rng)
        except Exception as error:
            names = [getattr(function, "__name__", "...") for function in (op, numpy_fn)]
            options = f", sample={getattr(sample, '__name__', '...')}" * bool(
                sample
            ) + ", gradients=False" * (not gradients)
            raise AssertionError(
                f"{type(error).__name__}: {error}\nTo reproduce:\n"
                f"    check_op({', '.join(names)}, shapes=[{list(case)}], dtypes=[{dtype.name!r}], "
                f"layouts=[{layout!r}]{options}, device={place!r}, seed={seed})"
            ) from error


def _devices(chosen: str | None) -> list[str]:
    if chosen or settings.current().device or os.environ.get("FRONTEND_DEVICE"):
        return [resolve(chosen)]
    try:
        return ["cpu", kernel_device()]
    except RuntimeError as error:
        warnings.warn(f"check_op: only the reference is checked, not the kernels: {error}", stacklevel=3)
        return ["cpu"]


def kernel_device() -> str:
    """The GPU, or else the interpreter. It raises RuntimeError, with the cause, if neither can run."""
    try:
        return resolve("cuda")
    except RuntimeError:
        return resolve("interpret")


def _shape_cases(shapes: Any, numpy_fn: Callable[..., Any]) -> list[Sequence[Shape]]:
    if callable(shapes):
        return [shapes(size) for size in _SIZES]
    if shapes is not None:
        return list(shapes)
    if isinstance(numpy_fn, np.ufunc):
        arity = numpy_fn.nin
    else:
        parameters = inspect.signature(numpy_fn).parameters.values()
        arity = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) or 1
    return [[(size,)] * arity for size in _SIZES] + [[(3, size)] * arity for size in (7, 64)]


def _normal(rng: np.random.Generator, shape: Shape, dtype: np.dtype) -> np.ndarray:
    values = rng.standard_normal(shape)
    return {"f": values, "b": values > 0, "i": 5 * values, "u": 5 * abs(values)}[kind(dtype)]


def _laid_out(values: np.ndarray, layout: str) -> Array:
    """`values` as a view of a larger array, so that a stray read meets poison."""
    if layout == "transposed":
        return _laid_out(values.T, "contiguous").T
    start, step = {"contiguous": (0, 1), "offset": (3, 1), "stepped": (2, 2), "reversed": (1, -1)}[layout]
    outer = tuple(start + size * abs(step) for size in values.shape)
    memory = np.full(math.prod(outer) + _MARGIN, np.nan if kind(values.dtype) == "f" else 111, values.dtype)

    def part(flat: Any) -> Any:
        block = flat[: math.prod(outer)].reshape(outer)[(*[slice(start, None)] * values.ndim, ...)]
        return block[(*[slice(None, None, step)] * values.ndim, ...)]

    part(memory)[...] = values
    return part(convert(memory))


def _check_case(
    op: Callable[..., Any],
    numpy_fn: Callable[..., Any],
    values: list[np.ndarray],
    layout: str,
    gradients: bool,
    rng: np.random.Generator,
) -> None:
    def reference(operands: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(result) for result in leaves(numpy_fn(*(x.copy() for x in operands)))]

    exact = [x.astype(FLOAT64) if kind(x.dtype) == "f" else x for x in values]
    expected = reference(exact)
    operands = [_laid_out(x, layout) for x in values]
    with Tape() as tape:
        tape.watch(operands if gradients else None)
        results = leaves(op(*operands))
        if len(results) != len(expected):
            raise AssertionError(f"the op has {len(results)} results, and numpy_fn {len(expected)}")
        weights = [rng.standard_normal(x.shape) * (kind(x.dtype) == "f") for x in results]
        weighted = [x * weight for x, weight in zip(results, weights)]

    # Errors add up like a random walk along the longest axis, in units of the largest value.
    length = max((size for x in values for size in x.shape), default=1)
    for result, wanted in zip(results, expected):
        largest = max(np.abs(x[np.isfinite(x)], dtype=FLOAT64).max(initial=0) for x in (wanted, *exact))
        assert_close(result, wanted, magnitude=largest * math.sqrt(length) * _coarseness(result.dtype))
    if not gradients:
        return
    for number, gradient in enumerate(tape.gradient(weighted, operands)):
        direction = rng.standard_normal(gradient.shape)
        above, below = (
            reference([x + sign * _STEP * direction if i == number else x for i, x in enumerate(exact)])
            for sign in (1, -1)
        )
        estimate = sum(
            np.sum(w * np.subtract(a, b, dtype=FLOAT64)) for w, a, b in zip(weights, above, below)
        ) / (2 * _STEP)
        terms = read(gradient).astype(FLOAT64) * direction
        precision = 16 * float(ml_dtypes.finfo(gradient.dtype).eps) + 100 * _STEP
        if not abs(terms.sum() - estimate) <= precision * (np.sqrt(np.sum(terms**2)) + 0.01):
            raise AssertionError(
                f"the gradient for operand {number} is {terms.sum()} along a random direction, "
                f"but finite differences give {estimate}"
            )


def _coarseness(dtype: np.dtype) -> float:
    """An op of several steps rounds each to its dtype, which for 16 bits is coarser than the sums."""
    if kind(dtype) != "f" or dtype == working_dtype(dtype):
        return 1.0
    return float(ml_dtypes.finfo(dtype).eps) / float(np.finfo(np.float32).eps) / 16
