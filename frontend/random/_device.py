"""Random numbers that are computed where they are used: the nth is a hash of n and the seed."""

import math
import operator
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert, first_array
from frontend._array.reading import item, on_host
from frontend._backends.devices import resolve
from frontend._core import staging
from frontend._core.array import Array, cell_of, result, wrap
from frontend._core.dtypes import FLOAT32, FLOAT64, UINT64, as_dtype
from frontend._core.locking import lock
from frontend._core.node import Node, scalar
from frontend._ir import elementwise as ops
from frontend._ir import special
from frontend._ir.structure import iota
from frontend._ir.transcendental import log1p
from frontend._ir.views import reshape
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axis, as_shape, choice, refuse_if
from frontend._numpy.calls.axes import as_scalar
from frontend._numpy.calls.checks import checked
from frontend._numpy.calls.foreign import deferring
from frontend._numpy.indexing.selection import take
from frontend._numpy.sorting.ordering import argsort, searchsorted
from frontend._transforms.streams import advance, position_of
from frontend.random._philox import philox

_WIDEST_RANGE = 2**48  # up to this, the modulo bias of 64 random bits is below 2**-16

_take = deferring(
    lambda a, places, axis: take(convert(a, None, places.device), places, axis),
    "numpy.take",
    lambda a, places, axis: np.take(np.asanyarray(a), places, axis),
)


class DeviceGenerator:
    """A stream that is the same on every device, up to the rounding of functions such as `log`.

    Its methods are some of those of NumPy's `Generator`. Draws fuse into the kernels that use them, and
    have gradients for their locations and scales. They are on the generator's `device`.
    """

    __module__ = "frontend.random"

    def __init__(self, seed: Any = None, *, device: Any = None) -> None:
        if seed is None:
            staging.host_draw("take a new seed")
        self._seeds = (
            seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(on_host(seed))
        )
        self._key, self.device = self._seeds.generate_state(1, np.uint64)[0], resolve(device)
        self._drawn = wrap(scalar(0, UINT64, self.device))

    @property
    def position(self) -> int:
        """How many numbers have been drawn. Set it to resume the stream."""
        return item(wrap(position_of(cell_of(self._drawn))))

    @position.setter
    def position(self, count: int) -> None:
        self._drawn[...] = operator.index(count)

    def spawn(self, n_children: int) -> list["DeviceGenerator"]:
        """Generators whose streams are independent of this one and of each other."""
        staging.host_draw("spawn generators")
        return [DeviceGenerator(seeds, device=self.device) for seeds in self._seeds.spawn(n_children)]

    def _bits(self, size: Any, *parameters: Any) -> Node:
        shapes = [xp.shape(parameter) for parameter in parameters]
        shape = np.broadcast_shapes(*shapes) if size is None else as_shape("device_rng", size)
        if np.broadcast_shapes(shape, *shapes) != shape:
            raise ValueError(f"device_rng: parameters of shapes {shapes} do not broadcast to size {shape}")
        cell, count = cell_of(self._drawn), math.prod(shape)
        with lock:
            places = reshape(ops.cast(iota(count, self.device), UINT64), shape) + position_of(cell)
            advance(cell, count)
        return philox(places, self._key)

    def _float(self, dtype: Any) -> np.dtype:
        return choice("device_rng", "dtype", as_dtype(dtype), (FLOAT32, FLOAT64))

    def _unit(self, size: Any, dtype: Any = FLOAT64, *parameters: Any) -> Node:
        digits = np.finfo(self._float(dtype)).nmant + 1
        return (
            ops.cast(ops.right_shift(self._bits(size, *parameters), 64 - digits), as_dtype(dtype))
            * 2.0**-digits
        )

    def _two_sided(self, size: Any, dtype: Any, *parameters: Any) -> tuple[Node, Node]:
        """A sign, and a number in (0, 1/2] with all its digits near 0, so that tails are not cut short."""
        dtype, bits = self._float(dtype), self._bits(size, *parameters)
        return ops.cast(bits & 1, dtype) * 2 - 1, ops.cast(ops.right_shift(bits, 1) | 1, dtype) * 2.0**-64

    def _normal(self, size: Any, dtype: Any = FLOAT64, *parameters: Any) -> Array:
        sign, share = self._two_sided(size, dtype, *parameters)
        return result(sign * special.ndtri(share))

    def random(self, size: Any = None, dtype: Any = np.float64) -> Array:
        """Uniform in [0, 1), in float32 or float64."""
        return result(self._unit(size, dtype))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
        """Uniform from `low` up to `high`."""
        high = _at_least("uniform", high, low, "high must not be below low")
        low, high = (convert(end, FLOAT64, self.device) for end in (low, high))
        return low + (high - low) * result(self._unit(size, FLOAT64, low, high))

    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Array:
        """Normal with mean 0 and standard deviation 1, in float32 or float64."""
        return self._normal(size, dtype)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        """Normal with mean `loc` and standard deviation `scale`."""
        return _scale("normal", scale) * self._normal(size, FLOAT64, loc, scale) + loc

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array:
        """`exp(normal(mean, sigma, size))`."""
        return xp.exp(_scale("lognormal", sigma) * self._normal(size, FLOAT64, mean, sigma) + mean)

    def standard_exponential(self, size: Any = None, dtype: Any = np.float64) -> Array:
        """Exponential with mean 1, in float32 or float64."""
        return result(-ops.log(2 * self._two_sided(size, dtype)[1]))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Array:
        """Exponential with mean `scale`."""
        return _scale("exponential", scale) * result(-ops.log(2 * self._two_sided(size, FLOAT64, scale)[1]))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        """With a density in proportion to `exp(-abs(x - loc) / scale)`."""
        sign, share = self._two_sided(size, FLOAT64, loc, scale)
        return _scale("laplace", scale) * result(sign * ops.log(2 * share)) + loc

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        """With the distribution function `expit((x - loc) / scale)`."""
        sign, share = self._two_sided(size, FLOAT64, loc, scale)
        return _scale("logistic", scale) * result(sign * (ops.log(share) - log1p(-share))) + loc

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        """With the distribution function `exp(-exp((loc - x) / scale))`."""
        sign, share = self._two_sided(size, FLOAT64, loc, scale)
        waiting = -ops.where(ops.less(sign, 0), ops.log(share), log1p(-share))
        return _scale("gumbel", scale) * result(-ops.log(waiting)) + loc

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Array:
        """From `low` up to `high`, or from 0 up to `low`. A range past `2**48` must be a power of two."""
        low, high = map(operator.index, (0, low) if high is None else (low, high))
        span, dtype = high - low + bool(endpoint), as_dtype(dtype)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if span < 1 or low < least or low + span - 1 > most:
            raise ValueError(f"integers: the range from {low} to {high} is empty, or does not fit {dtype}")
        if span > _WIDEST_RANGE and span & (span - 1):
            raise ValueError(f"integers: a range of more than 2**48 must be a power of two, got {span}")
        bits = self._bits(size)
        offsets = ops.remainder(bits, span) if span & (span - 1) else bits & (span - 1)
        return result(ops.cast(offsets + low % 2**64, dtype))

    def permutation(self, x: Any, axis: int = 0) -> Array:
        """A copy of `x` that is shuffled along `axis`; for an integer, of `arange(x)`."""
        if not xp.ndim(x):
            return argsort(wrap(self._bits(x)))
        count = xp.shape(x)[as_axis("permutation", axis, xp.ndim(x))]
        return _take(x, self.permutation(count), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Shuffle an array along `axis`, or a list, in place."""
        x[:] = (
            [x[place] for place in self.permutation(len(x)).tolist()]
            if isinstance(x, list)
            else self.permutation(x, axis)
        )

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0) -> Array:
        """A sample of `a` along `axis`, or of `arange(a)`, with the probabilities `p` or else evenly."""
        count = xp.shape(a)[as_axis("choice", axis, xp.ndim(a))] if xp.ndim(a) else operator.index(a)
        shape = () if size is None else as_shape("choice", size)
        if count < (1 if math.prod(shape) else 0):
            raise ValueError(f"choice: needs items to choose from, got {count}")
        if p is not None:
            p = convert(p, FLOAT64, self.device)
            if p.shape != (count,):
                raise ValueError(f"choice: p has shape {p.shape}, but there are {count} items")
            is_good = (
                (p >= 0).all()
                & (abs(p.sum() - 1) < 1e-4)
                & ((p > 0).sum() >= (1 if replace else math.prod(shape)))
            )
            p = checked(
                p, is_good, ValueError("choice: p must not be negative, sum to 1, and offer enough items")
            )
        if not replace and math.prod(shape) > count:
            raise ValueError(f"choice: cannot take {math.prod(shape)} of {count} items without replacement")
        if not replace:
            order = self.permutation(count) if p is None else argsort(self.standard_exponential(count) / p)
            places = order[: math.prod(shape)].reshape(shape)
        elif p is None:
            places = self.integers(count, size=shape)
        else:
            # The running maximum keeps the totals flat where p is 0, whatever the scan's rounding.
            totals = xp.maximum.accumulate(xp.where(p > 0, p.cumsum(), 0))
            places = searchsorted(totals / totals[-1], self.random(shape), "right")
        return _take(a, places, axis) if xp.ndim(a) else as_scalar(places)


def _at_least(op: str, value: Any, least: Any, rule: str) -> Any:
    if xp.iscomplexobj((value, least)):
        raise TypeError(f"{op}: the parameters must be real")
    if first_array((value, least)) is None:
        refuse_if(np.less(value, least), ValueError, f"{op}: {rule}")
        return value
    value = convert(value, None, common_device((value, least)))
    return checked(value, ~(value < least), ValueError(f"{op}: {rule}"), waits=False)


def _scale(op: str, scale: Any) -> Any:
    return _at_least(op, scale, 0, "the scale must not be negative")


def device_rng(seed: Any = None, *, device: Any = None) -> DeviceGenerator:
    """A generator whose draws are computed inside the kernels that use them.

    It works under `jit` and `vmap`, and in loops.
    """
    return seed if isinstance(seed, DeviceGenerator) else DeviceGenerator(seed, device=device)
