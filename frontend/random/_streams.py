"""NumPy's own streams. A draw happens at the call: on a GPU if it is large, and else in NumPy."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from frontend._array.conversion import common_device
from frontend._array.reading import on_host
from frontend._core import staging
from frontend._core.array import Array
from frontend._numpy.calls.foreign import adopted, is_foreign
from frontend._numpy.indexing.selection import take
from frontend.random import _large

_Class = TypeVar("_Class", bound=type)
_are_plain = frozenset((int, float, type(None))).issuperset
_are_integers = frozenset((int,)).issuperset
_stage = staging.current.get


def _drawn(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    staging.host_draw()
    given = [*args, *kwargs.values()]
    host = [on_host(value) for value in given]
    drawn = method(*host[: len(args)], **dict(zip(kwargs, host[len(args) :])))
    for out, copy in zip(given, host):
        if copy is drawn and isinstance(copy, np.ndarray):  # NumPy returns its `out`
            out[...] = drawn
            return out
    return drawn if is_foreign(given) else adopted(drawn, common_device(given))


def _drawing(name: str, model: Any, on_device: Any) -> Callable[..., Any]:
    """Wrap NumPy's method `model`. `on_device` is the method of that name in `_large`, or None."""
    may_be_large = on_device and _size_test(on_device)

    @functools.wraps(model)
    def draw(self: "_Stream", *args: Any, **kwargs: Any) -> Any:
        if may_be_large and (args or kwargs) and may_be_large(args, kwargs):
            if (drawn := self._on_device(name, *args, **kwargs)) is not None:
                return drawn
        if kwargs or _stage() is not None or (args and not _are_plain(map(type, args))):
            return _drawn(getattr(self._numpy, name), *args, **kwargs)
        drawn = getattr(self._numpy, name)(*args)
        return drawn if type(drawn) is float else adopted(drawn)

    return draw


def _size_test(method: Any) -> Callable[[tuple[Any, ...], dict[str, Any]], bool]:
    """A quick test of whether a call of `method` may be large, so most small draws skip argument parsing."""
    names = list(inspect.signature(method).parameters)[1:]
    place = names.index("size") if "size" in names else None

    def may_be_large(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        size = args if place is None else args[place] if len(args) > place else kwargs.get("size")
        if size is None:
            return bool(kwargs) or not _are_plain(map(type, args))
        if type(size) is tuple and _are_integers(map(type, size)):
            size = math.prod(size)
        return type(size) is not int or size >= _large.LEAST

    return may_be_large


def _with_draws_of(model: type) -> Callable[[_Class], _Class]:
    def add(cls: Any) -> Any:
        for name, method in vars(model).items():
            if callable(method) and not (name.startswith(("_", "get_", "set_")) or name in vars(cls)):
                setattr(cls, name, _drawing(name, method, getattr(cls._draws, name, None)))
        return cls

    return add


class _Stream:
    """The methods of one of NumPy's generators. Arrays come back on the default device."""

    _numpy: Any
    _draws: Any  # a class of `_large`

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._numpy, name)

    def __dir__(self) -> list[str]:
        return [*{*super().__dir__(), *(name for name in dir(self._numpy) if not name.startswith("_"))}]

    def _on_device(self, name: str, /, *args: Any, **kwargs: Any) -> Array | None:
        given = [*args, *kwargs.values()]
        if _stage() is not None or is_foreign(given):
            return None
        try:
            draw = getattr(self._draws(self._numpy, common_device(given)), name)(*args, **kwargs)
        except _large.UNSUITED:
            return None
        return draw()

    # On an Array, the next three are gathers, so they stay on the device and have gradients.
    def _permutation(self, x: Any, *axis: int) -> Any:
        staging.host_draw()
        if isinstance(x, Array) and x.shape:
            along = axis[0] if axis else 0  # RandomState's methods take no axis
            return take(x, self._numpy.permutation(x.shape[along]), along)
        return _drawn(self._numpy.permutation, x, *axis)

    def _shuffle(self, x: Any, *axis: int) -> None:
        staging.host_draw()
        if isinstance(x, Array):
            x[...] = self._permutation(x, *axis)
        else:
            self._numpy.shuffle(x, *axis)

    def _choice(self, a: Any, size: Any, replace: bool, p: Any, **options: Any) -> Any:
        def choose(a: Any, size: Any, *rest: Any, **options: Any) -> Any:
            may_be_large = size is not None and not (type(size) is int and size < _large.LEAST)
            drawn = self._on_device("choice", a, size, *rest, **options) if may_be_large else None
            return _drawn(self._numpy.choice, a, size, *rest, **options) if drawn is None else drawn

        axis = options.pop("axis", 0)
        if isinstance(a, Array) and a.shape:
            return take(a, choose(a.shape[axis], size, replace, p, **options), axis)
        return choose(a, size, replace, p, **options, **{"axis": axis} if axis else {})


@_with_draws_of(np.random.Generator)
class Generator(_Stream):
    """`numpy.random.Generator`, with its methods and its stream."""

    __module__ = "frontend.random"
    _draws = _large.GeneratorDraws

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        self._numpy = np.random.Generator(bit_generator)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        return self._permutation(x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        self._shuffle(x, axis)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        return self._choice(a, size, replace, p, axis=axis, shuffle=shuffle)

    def spawn(self, n_children: int) -> list["Generator"]:
        return [Generator(child.bit_generator) for child in self._numpy.spawn(n_children)]


@_with_draws_of(np.random.RandomState)
class RandomState(_Stream):
    """`numpy.random.RandomState`, with its methods and its stream."""

    __module__ = "frontend.random"
    _draws = _large.LegacyDraws

    def __init__(self, seed: Any = None) -> None:
        self._numpy = np.random.RandomState(on_host(seed))

    def permutation(self, x: Any) -> Any:
        return self._permutation(x)

    def shuffle(self, x: Any) -> None:
        self._shuffle(x)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        if isinstance(a, Array) and a.ndim > 1:
            raise ValueError(f"choice: a must be a vector, got shape {a.shape}")
        return self._choice(a, size, replace, p)


def default_rng(seed: Any = None) -> Generator:
    if isinstance(seed, Generator):
        return seed
    return Generator(
        np.random.default_rng(seed._numpy if isinstance(seed, RandomState) else on_host(seed)).bit_generator
    )


# The functions of the module draw from NumPy's own global stream.
global_stream = object.__new__(RandomState)
global_stream._numpy = np.random
