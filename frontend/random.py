"""Random numbers: NumPy's own streams, drawn on the host at the call."""

import functools
from typing import Any

import numpy as np

from frontend.array.conversion import common_device, convert
from frontend.array.handle import Array
from frontend.array.reading import to_numpy
from frontend.graph import staging

__all__ = ["Generator", "default_rng"]


class Generator:
    """`numpy.random.Generator`, with its methods and its stream. Arrays come back on the default device."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        self._numpy = np.random.Generator(bit_generator)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self._numpy, name)
        if not callable(method):
            return method

        @functools.wraps(method)
        def draw(*args: Any, **kwargs: Any) -> Any:
            _refuse_in_a_step()
            given = [*args, *kwargs.values()]
            host = [_on_host(value) for value in given]
            drawn = method(*host[: len(args)], **dict(zip(kwargs, host[len(args) :])))
            for out, copy in zip(given, host):
                if copy is drawn and isinstance(copy, np.ndarray):  # NumPy returns its `out`
                    out[...] = drawn
                    return out
            if isinstance(drawn, np.ndarray) and drawn.dtype.kind in "biuf":
                return convert(drawn, None, common_device(given))
            return drawn

        return draw

    def permutation(self, x: Any, axis: int = 0) -> Any:
        _refuse_in_a_step()
        if isinstance(x, Array) and x.shape:  # as a gather, it stays on the device and has a gradient
            order = self._numpy.permutation(x.shape[axis])
            return x[(slice(None),) * (axis % x.ndim) + (order,)]
        return self.__getattr__("permutation")(x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        _refuse_in_a_step()
        if isinstance(x, Array):
            x[...] = self.permutation(x, axis)
        else:
            self._numpy.shuffle(x, axis)

    def spawn(self, n_children: int) -> list["Generator"]:
        return [Generator(child.bit_generator) for child in self._numpy.spawn(n_children)]


def default_rng(seed: Any = None) -> Generator:
    return (
        seed
        if isinstance(seed, Generator)
        else Generator(np.random.default_rng(_on_host(seed)).bit_generator)
    )


def _refuse_in_a_step() -> None:
    staging.refuse("draw random numbers", "draw them beforehand, and pass them in")


def _on_host(value: Any) -> Any:
    return value if not isinstance(value, Array) else to_numpy(value) if value.shape else to_numpy(value)[()]
