"""Window functions for spectral analysis."""

import math
from collections.abc import Callable
from typing import Any

from frontend._array.conversion import common_device
from frontend._backends.devices import resolve
from frontend._core.array import Array
from frontend._numpy import basic as xp
from frontend._numpy.calls.remembering import remembering_by
from frontend._numpy.math.elementary import i0

__all__ = ["bartlett", "blackman", "hamming", "hanning", "kaiser"]


@remembering_by(lambda count, device: 8 * int(count))
def _places(*, count: float, device: str) -> Array:
    return xp.arange(1 - count, count, 2, device=device) / (count - 1)


def _window(M: Any, shape: Callable[[Array], Array], device: str | None = None) -> Array:
    """`shape` applied to M evenly spaced points from -1 to 1."""
    count = float(M)
    if count <= 1:
        return xp.ones(int(count == 1), device=device)
    return shape(_places(count=count, device=resolve(device)))


def bartlett(M: int) -> Array:
    return _window(M, lambda t: 1 - abs(t))


def hanning(M: int) -> Array:
    return _window(M, lambda t: 0.5 + 0.5 * xp.cos(math.pi * t))


def hamming(M: int) -> Array:
    return _window(M, lambda t: 0.54 + 0.46 * xp.cos(math.pi * t))


def blackman(M: int) -> Array:
    return _window(M, lambda t: 0.42 + 0.5 * xp.cos(math.pi * t) + 0.08 * xp.cos(2 * math.pi * t))


def kaiser(M: int, beta: Any) -> Array:
    return _window(M, lambda t: i0(beta * xp.sqrt(1 - t * t)) / i0(beta), common_device(beta))
