"""Large draws from NumPy's streams, computed on the device.

Each method takes NumPy's arguments and returns a function that draws. For arguments that it does not handle,
bad ones included, it raises one of `UNSUITED`, and the caller then draws in NumPy.
"""

import math
import operator
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from frontend._array.conversion import convert
from frontend._array.reading import refuse_if_watched
from frontend._backends.devices import backend_of
from frontend._core.array import Array, wrap
from frontend._core.dtypes import FLOAT32, FLOAT64
from frontend._core.locking import lock
from frontend._core.node import input_node
from frontend._core.settings import host_limit
from frontend._core.types import Shape, array_type
from frontend._numpy import basic as xp
from frontend._runtime.triggers import recent_draws, release_old_draws

Draw = Callable[[], Array]
UNSUITED = (TypeError, ValueError, OverflowError)
# For fewer numbers NumPy and an upload are quicker, and a script is spared loading the kernels.
LEAST, LEAST_FOR_THE_TWISTER = 2**15, 2**17
_UINT32 = np.dtype(np.uint32)


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("left to NumPy")


class _Draws:
    """What both APIs share. `host` is a NumPy generator, or `numpy.random` for the global stream."""

    def __init__(self, host: Any, device: str) -> None:
        bit_generator = host.get_bit_generator() if host is np.random else host._bit_generator
        _require(device != "cpu" and type(bit_generator) in (np.random.PCG64, np.random.MT19937))
        self._host, self._bit_generator, self._device = host, bit_generator, device

    def _drawn(self, method: str, shape: Shape, dtype: np.dtype, *args: Any) -> Array:
        type = array_type(shape, dtype, self._device)
        backend: Any = backend_of(self._device)
        theirs = self._bit_generator.lock
        release_old_draws()
        # Other threads take the two locks in either order, so this never waits with one of them held.
        while True:
            with lock:
                if theirs.acquire(blocking=False):
                    try:
                        node = input_node(type, backend.draw(self._bit_generator, method, type, *args))
                        recent_draws.append(ref(node))
                        return wrap(node)
                    finally:
                        theirs.release()
            with theirs:
                pass

    def _shape(self, size: Any, dtype: np.dtype, *parameters: Any) -> Shape:
        shapes = [parameter.shape for parameter in parameters if type(parameter) is Array]
        if size is None:
            shape = np.broadcast_shapes(*shapes)
        else:
            counts = size if isinstance(size, tuple | list) else (size,)
            _require(bool not in map(type, counts))
            shape = tuple(map(operator.index, counts))
            _require(
                min(shape, default=0) > 0 and (not shapes or np.broadcast_shapes(shape, *shapes) == shape)
            )
        count = math.prod(shape)
        least = LEAST if type(self._bit_generator) is np.random.PCG64 else LEAST_FOR_THE_TWISTER
        _require(count >= least and host_limit(self._device) < count * dtype.itemsize < 2**63)
        return shape

    def _parameter(self, value: Any) -> Any:
        if isinstance(value, int | float | np.integer | np.floating):
            return float(value)
        value = convert(value, None, self._device)
        refuse_if_watched(value, "a draw")
        _require(value.dtype.kind in "biuf")
        return convert(value, FLOAT64)

    def _require_scale(self, scale: Any) -> None:
        _require(math.copysign(1, scale) > 0 if type(scale) is float else not xp.signbit(scale).any())

    def _unit(self, shape: Shape, dtype: np.dtype = FLOAT64) -> Array:
        if dtype == FLOAT64:
            return self._drawn("plain", shape, dtype)
        return (self._drawn("plain", shape, _UINT32) >> 8).astype(dtype) * 2.0**-24

    def _normal(self, shape: Shape, dtype: np.dtype = FLOAT64) -> Array:
        return self._drawn("ziggurat", shape, dtype, "normal")

    def _exponential(self, shape: Shape, dtype: np.dtype = FLOAT64) -> Array:
        return self._drawn("ziggurat", shape, dtype, "exponential")

    def _integers(self, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool, masks: bool) -> Draw:
        _require(dtype is not None)
        dtype = np.dtype(dtype)
        _require(dtype.kind in "biu" and dtype.isnative)
        shape, (low, high) = (
            self._shape(size, dtype),
            map(operator.index, (0, low) if high is None else (low, high)),
        )
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        last = high - (not endpoint)
        _require(least <= low < last <= most)
        return lambda: self._drawn("integers", shape, np.dtype(dtype.name), low, last + 1 - low, masks)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Draw:
        low, high = self._parameter(low), self._parameter(high)
        shape, width = self._shape(size, FLOAT64, low, high), high - low
        self._require_scale(width)
        _require(math.isfinite(width) if type(width) is float else xp.isfinite(width).all())
        return lambda: _placed(self._unit(shape), low, width)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Draw:
        loc, scale = self._parameter(loc), self._parameter(scale)
        shape = self._shape(size, FLOAT64, loc, scale)
        self._require_scale(scale)
        return lambda: _placed(self._normal(shape), loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Draw:
        normal = self.normal(mean, sigma, size)
        return lambda: xp.exp(normal())

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Draw:
        scale = self._parameter(scale)
        shape = self._shape(size, FLOAT64, scale)
        self._require_scale(scale)
        return lambda: _placed(self._exponential(shape), 0.0, scale)


def _placed(standard: Array, loc: Any, scale: Any) -> Array:
    if type(loc) is type(scale) is float and (loc, scale) == (0, 1):
        return standard
    return xp.asarray(loc + scale * standard, order="C")


class GeneratorDraws(_Draws):
    def _filling(self, standard: Callable[[Shape, np.dtype], Array], size: Any, dtype: Any, out: Any) -> Draw:
        dtype = np.dtype(dtype)
        _require(dtype in (FLOAT32, FLOAT64))
        if out is None:
            shape = self._shape(size, dtype)
            return lambda: standard(shape, dtype)
        _require(type(out) is Array and out.dtype == dtype and out.flags.c_contiguous and out.flags.writeable)
        _require(self._shape(out.shape if size is None else size, dtype) == out.shape)
        refuse_if_watched(out, "a draw")

        def fill() -> Array:
            out[...] = standard(out.shape, dtype)
            return out

        return fill

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Draw:
        return self._filling(self._unit, size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Draw:
        return self._filling(self._normal, size, dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> Draw:
        _require(method == "zig")
        return self._filling(self._exponential, size, dtype, out)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Draw:
        return self._integers(low, high, size, dtype, endpoint, masks=False)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Draw:
        _require(replace and p is None and type(a) is int and axis == 0)
        return self.integers(a, None, size)


class LegacyDraws(_Draws):
    def _normal(self, shape: Shape, dtype: np.dtype = FLOAT64) -> Array:
        """The polar method gives pairs, and NumPy caches the spare, so it draws any unpaired end."""
        count, ends = math.prod(shape), [np.empty(0), np.empty(0)]
        if self._host.get_state(legacy=False)["has_gauss"]:
            ends[0] = self._host.standard_normal(1)
        pairs, is_odd = divmod(count - len(ends[0]), 2)
        paired = self._drawn("polar", (2 * pairs,), dtype)
        if is_odd:
            ends[1] = self._host.standard_normal(1)
        whole = paired if paired.size == count else xp.concatenate([ends[0], paired, ends[1]])
        return whole.reshape(shape).copy()

    def _exponential(self, shape: Shape, dtype: np.dtype = FLOAT64) -> Array:
        return -xp.log(1.0 - self._unit(shape))

    def random_sample(self, size: Any = None) -> Draw:
        return self.uniform(size=size)

    def standard_normal(self, size: Any = None) -> Draw:
        return self.normal(size=size)

    def standard_exponential(self, size: Any = None) -> Draw:
        return self.exponential(size=size)

    def rand(self, *shape: Any) -> Draw:
        return self.uniform(size=shape)

    def randn(self, *shape: Any) -> Draw:
        return self.normal(size=shape)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Draw:
        return self._integers(low, high, size, dtype, endpoint=False, masks=True)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Draw:
        _require(replace and p is None and type(a) is int)
        return self.randint(a, None, size)

    random = random_sample
