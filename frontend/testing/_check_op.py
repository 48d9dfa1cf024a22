"""Sweep an op over dtypes, sizes and strides, against NumPy in float64."""

import contextlib
import inspect
import itertools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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

_Sample = Callable[[np.random.Generator, Shape], np.ndarray]


class _Tolerance(NamedTuple):
    rtol: float
    atol: float


def check_op(
    op: Callable[..., Any],
    numpy_fn: Callable[..., Any],
    *,
    shapes: Sequence[Sequence[Shape]] | Callable[[int], Sequence[Shape]] | None = None,
    dtypes: Sequence[Any] = ("float32", "float64"),
    layouts: Sequence[str] = _LAYOUTS,
    sample: _Sample | Sequence[_Sample | None] | None = None,
    gradients: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    device: str | None = None,
    seed: int = 0,
) -> None:
    """Raise AssertionError, with a reproducer, unless `op` on arrays agrees with `numpy_fn`.

    shapes: the operands' shapes for each case, or a function that gives them for a size. By default
        every operand is `(n,)`, then `(3, n)`, for empty, odd and block-crossing n.
    dtypes: the operands' dtype for each case, or a tuple with one for each operand.
    layouts: any of contiguous, offset, stepped, reversed and transposed. Operands lie amid NaN.
    sample: draws an operand, by default from the normal distribution. A list has such a function, or None,
        for each operand. Integers and booleans from those keep their dtype, unless a tuple names another.
    gradients: also compare each float operand's gradient with finite differences of `numpy_fn`.
    rtol: with `atol`, allows floats and gradients an error of `atol + rtol * abs(expected)`. With neither,
        they are allowed the rounding of their dtype. Integers must be exact.
    atol: see `rtol`. The one that is not given is 0.
    device: by default the one that `config` or `FRONTEND_DEVICE` names. If none does, both implementations
        are checked: `cpu`, and then `cuda` or else `interpret`. It warns if the kernels cannot run.
    """
    unknown = set(layouts) - set(_LAYOUTS)
    if unknown:
        raise ValueError(f"check_op: unknown layouts {sorted(unknown)}; there are {', '.join(_LAYOUTS)}")
    tolerance = None if rtol is None and atol is None else _Tolerance(rtol or 0, atol or 0)
    if tolerance and not all(0 <= bound < math.inf for bound in tolerance):
        raise ValueError(f"check_op: rtol and atol must be finite and not negative, got {rtol} and {atol}")
    cases = list(itertools.product(_shape_cases(shapes, numpy_fn), dtypes, layouts))
    if not cases:
        raise ValueError("check_op: there is nothing to check, as shapes, dtypes or layouts is empty")
    for place, (case, dtype, layout) in itertools.product(_devices(device), cases):
        rng = np.random.default_rng(seed)
        values = _drawn(rng, case, dtype, sample)
        try:
            guard = contextlib.nullcontext() if place == "cpu" else guarded_memory()
            with config(device=place, host_limit=0), guard:  # or the reference would stand in for the kernel
                _check_case(op, numpy_fn, values, layout, gradients, tolerance, rng)
        except Exception as error:
            names = tuple(x.dtype.name for x in values) if _is_listed(dtype) else as_dtype(dtype).name
            options = f", sample={_spelt(sample)}" * bool(sample) + ", gradients=False" * (not gradients)
            options += f", rtol={rtol}, atol={atol}" * bool(tolerance)
            raise AssertionError(
                f"{type(error).__name__}: {error}\nTo reproduce:\n"
                f"    check_op({_spelt(op)}, {_spelt(numpy_fn)}, shapes=[{list(case)}], dtypes=[{names!r}], "
                f"layouts=[{layout!r}]{options}, device={place!r}, seed={seed})"
            ) from error


def _is_listed(option: Any) -> bool:
    return isinstance(option, list | tuple)


def _spelt(function: Any) -> str:
    if _is_listed(function):
        return f"[{', '.join(map(_spelt, function))}]"
    return "None" if function is None else getattr(function, "__name__", "...")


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


def _drawn(rng: np.random.Generator, shapes: Sequence[Shape], dtype: Any, sample: Any) -> list[np.ndarray]:
    def for_each(name: str, option: Any) -> Sequence[Any]:
        if _is_listed(option) and len(option) != len(shapes):
            raise ValueError(f"check_op: {name} has {len(option)} entries for {len(shapes)} operands")
        return option if _is_listed(option) else [option] * len(shapes)

    values = []
    dtypes = map(as_dtype, for_each("a tuple in dtypes", dtype))
    for shape, wanted, draw in zip(shapes, dtypes, for_each("sample", sample)):
        drawn = np.asarray(draw(rng, shape) if draw else _normal(rng, shape, wanted))
        is_kept = _is_listed(sample) and not _is_listed(dtype) and drawn.dtype.kind in "biu"
        values.append(drawn if is_kept else drawn.astype(wanted))
    return values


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
    tolerance: _Tolerance | None,
    rng: np.random.Generator,
) -> None:
    def reference(operands: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(result) for result in leaves(numpy_fn(*(x.copy() for x in operands)))]

    exact = [x.astype(FLOAT64) if kind(x.dtype) == "f" else x for x in values]
    expected = reference(exact)
    operands = [_laid_out(x, layout) for x in values]
    floats = [number for number, x in enumerate(values) if kind(x.dtype) == "f"]
    watched = [operands[number] for number in floats if gradients]
    with Tape() as tape:
        tape.watch(watched)
        results = leaves(op(*operands))
        if len(results) != len(expected):
            raise AssertionError(f"the op has {len(results)} results, and numpy_fn {len(expected)}")
        weights = [rng.standard_normal(x.shape) * (kind(x.dtype) == "f") for x in results]
        weighted = [x * weight for x, weight in zip(results, weights)]

    # Errors add up like a random walk along the longest axis, in units of the largest value.
    length = max((size for x in values for size in x.shape), default=1)
    terms = [exact[number] for number in floats] or exact  # a large index excuses no error
    for result, wanted in zip(results, expected):
        if tolerance and kind(result.dtype) in "fc":
            wide = complex if kind(result.dtype) == "c" else FLOAT64
            np.testing.assert_allclose(
                read(result).astype(wide), wanted.astype(wide), *tolerance, strict=True
            )
        else:
            largest = max(np.abs(x[np.isfinite(x)], dtype=FLOAT64).max(initial=0) for x in (wanted, *terms))
            assert_close(result, wanted, magnitude=largest * math.sqrt(length) * _coarseness(result.dtype))
    if not watched:
        return
    for number, gradient in zip(floats, tape.gradient(weighted, watched)):
        direction = rng.standard_normal(gradient.shape)
        above, below = (
            reference([x + sign * _STEP * direction if i == number else x for i, x in enumerate(exact)])
            for sign in (1, -1)
        )
        estimate = sum(
            np.sum(w * np.subtract(a, b, dtype=FLOAT64)) for w, a, b in zip(weights, above, below)
        ) / (2 * _STEP)
        _check_slope(number, read(gradient), direction, estimate, tolerance)


def _check_slope(
    number: int, gradient: np.ndarray, direction: np.ndarray, estimate: float, tolerance: _Tolerance | None
) -> None:
    terms = gradient.astype(FLOAT64) * direction
    precision = 16 * float(ml_dtypes.finfo(gradient.dtype).eps) + 100 * _STEP
    allowed = precision * (np.linalg.norm(terms) + 0.01)
    if tolerance:  # four standard deviations of a sum of such errors
        allowed += 4 * np.linalg.norm(tolerance.rtol * abs(terms) + tolerance.atol * abs(direction))
    if not abs(terms.sum() - estimate) <= allowed:
        raise AssertionError(
            f"the gradient for operand {number} is {terms.sum()} along a random direction, "
            f"but finite differences give {estimate}"
        )


def _coarseness(dtype: np.dtype) -> float:
    """An op of several steps rounds each to its dtype, which for 16 bits is coarser than the sums."""
    if kind(dtype) != "f" or dtype == working_dtype(dtype):
        return 1.0
    return float(ml_dtypes.finfo(dtype).eps) / float(np.finfo(np.float32).eps) / 16
