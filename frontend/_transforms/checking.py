"""Check gradients against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert
from frontend._array.reading import read
from frontend._core.array import Array
from frontend._core.dtypes import FLOAT64, kind
from frontend._core.trees import leaves, with_leaves
from frontend._ir.promotion import promote
from frontend._numpy.calls.foreign import as_argument
from frontend._transforms.gradients import vjp


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 2,
    *,
    eps: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-7,
    seed: int = 0,
) -> None:
    """Raise AssertionError unless the derivatives of `f` at `args`, up to `order`, match central differences.

    The check runs in float64, along one random direction for each floating-point array.
    """
    if order < 1:
        raise ValueError(f"check_grads: order must be at least 1, got {order}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"check_grads: args must be a tuple or list of arguments, not {type(args).__name__}")
    given, rng = leaves(args), np.random.default_rng(seed)
    device = common_device(given)
    arrays = [as_argument("check_grads", value, device) for value in given]
    floats = [place for place, array in enumerate(arrays) if kind(array.dtype) in "fc"]
    if not floats:
        raise TypeError("check_grads: no argument is floating point")
    point = tuple(_widened(arrays[place]) for place in floats)

    def of_floats(*values: Array) -> Any:
        return f(*with_leaves(tuple(args), (dict(enumerate(given)) | dict(zip(floats, values))).values()))

    checked: Callable[..., Any] = of_floats
    for derivative in range(1, order + 1):
        checked = _check_once(checked, point, rng, eps, rtol, atol, derivative)


def _widened(array: Array) -> Array:
    return convert(array, promote(array.dtype, FLOAT64))


def _random_like(array: Array, rng: np.random.Generator) -> np.ndarray:
    real = rng.standard_normal(array.shape)
    return np.asarray(real + 1j * rng.standard_normal(array.shape) if array.dtype.kind == "c" else real)


def _check_once(
    f: Callable[..., Any],
    point: tuple[Any, ...],
    rng: np.random.Generator,
    eps: float,
    rtol: float,
    atol: float,
    order: int,
) -> Callable[..., Any]:
    """Check one order. Returns the gradient as a function, whose own check is the next order."""

    def call(values: Sequence[Array]) -> list[Array]:
        results = map(convert, leaves(f(*with_leaves(point, [value.copy() for value in values]))))
        return [result for result in results if kind(result.dtype) in "fc"]

    values = leaves(point)
    results = call(values)
    weights = [_random_like(result, rng) for result in results]

    def gradient(*args: Any) -> Any:
        return vjp(lambda *arrays: call(arrays), *leaves(args))[1](weights)

    def projection(number: int, change: np.ndarray) -> list[np.ndarray]:
        moved = call([value + change if i == number else value for i, value in enumerate(values)])
        return [(read(result) * weight.conj()).real for result, weight in zip(moved, weights)]

    for number, (value, g) in enumerate(zip(values, gradient(*point))):
        direction = _random_like(value, rng)
        terms = (read(g).conj() * direction).real
        above, below = projection(number, eps * direction), projection(number, -eps * direction)
        estimate = sum(np.sum(a - b) for a, b in zip(above, below)) / (2 * eps)
        rounding = np.finfo(np.float64).eps * sum(np.abs(a).sum() for a in above) / eps
        if not abs(terms.sum() - estimate) <= atol + rtol * np.sqrt(np.sum(terms**2)) + rounding:
            raise AssertionError(
                f"check_grads: derivative {order} for array {number}, of shape {value.shape}, is "
                f"{terms.sum()} along a random direction, but finite differences give {estimate}"
            )
    return gradient
