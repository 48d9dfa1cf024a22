"""Python loops over slices and elements. They record an op or more at each turn: `vmap` is the fast way."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._array.reading import snapshot
from frontend._core.array import Array, view_of
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axis, as_integers
from frontend._numpy.calls.foreign import DeferringClass
from frontend._numpy.indexing.selection import set_flat
from frontend._numpy.manipulation.rearranging import broadcast_arrays, resize

__all__ = ["apply_along_axis", "apply_over_axes", "flatiter", "ndenumerate", "nditer"]

_ITERATOR_FLAGS = {"multi_index", "c_index", "f_index", "zerosize_ok", "refs_ok"}
_OPERAND_FLAGS = {"readonly", "readwrite", "writeonly", "allocate"}


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Array:
    arr = convert(arr)
    axis = as_axis("apply_along_axis", axis, arr.ndim)
    rows = xp.moveaxis(arr, axis, -1)
    results = [
        convert(func1d(rows[(*index, ...)], *args, **kwargs), None, arr.device).copy()
        for index in np.ndindex(rows.shape[:-1])
    ]
    if not results:
        raise ValueError(f"apply_along_axis: there are no slices along axis {axis} of shape {arr.shape}")
    first = results[0]
    stacked = xp.stack(results, dtype=first.dtype, casting="unsafe").reshape(rows.shape[:-1] + first.shape)
    return xp.moveaxis(stacked, range(rows.ndim - 1, stacked.ndim), range(axis, axis + first.ndim))


def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Array:
    a = convert(a)
    for axis in [as_axis("apply_over_axes", one, a.ndim) for one in as_integers(axes)]:
        reduced = convert(func(a, axis), None, a.device)
        if a.ndim - reduced.ndim not in (0, 1):
            raise ValueError(f"apply_over_axes: the function took shape {a.shape} to {reduced.shape}")
        a = reduced if reduced.ndim == a.ndim else xp.expand_dims(reduced, axis)
    return a


def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Array]]:
    arr = convert(arr)
    return ((index, arr[index]) for index in np.ndindex(arr.shape))


def _comparison(name: str) -> Any:
    return lambda self, other: getattr(operator, name)(
        self.copy(), other.copy() if isinstance(other, flatiter) else other
    )


class flatiter:
    """`Array.flat`: the elements in row-major order, to iterate over, read and assign."""

    def __init__(self, base: Array) -> None:
        self.base, self.index = base, 0

    @property
    def coords(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> "flatiter":
        return self

    def __next__(self) -> Array:
        if self.index >= self.base.size:
            raise StopIteration
        element, self.index = self.base[self.coords], self.index + 1
        return element

    def copy(self) -> Array:
        return self.base.flatten()

    def __getitem__(self, key: Any) -> Array:
        return self.base.reshape(self.base.size)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        values = convert(value, self.base.dtype, self.base.device)
        if values.size:
            set_flat(self.base, key, resize(values, self[key].shape) if values.ndim else values)

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_comparison, "eq ne lt le gt ge".split())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return snapshot(self.base.ravel(), dtype, copy)


def _allocated(operands: Any) -> tuple[Array, ...]:
    """The operands as arrays. Each None becomes a new array of the others' common shape and dtype."""
    given = convert_all(*(x for x in operands if x is not None))
    if not given:
        raise ValueError("nditer: needs an operand that is not None")
    like, rest = broadcast_arrays(*given)[0], iter(given)
    return tuple(xp.empty_like(like, xp.result_type(*given)) if x is None else next(rest) for x in operands)


class nditer(metaclass=DeferringClass):
    """NumPy's iterator in its plain uses: 0-d views of the elements, and their indices."""

    def __init__(self, op: Any, flags: Any = None, op_flags: Any = None, *, order: Any = "K") -> None:
        self.operands = _allocated(op if isinstance(op, list | tuple) else [op])
        named = {name for item in op_flags or () for name in ([item] if isinstance(item, str) else item)}
        if unknown := (set(flags or ()) - _ITERATOR_FLAGS) | (named - _OPERAND_FLAGS):
            raise ValueError(f"nditer: the flags {sorted(unknown)} are not supported")
        self._views = broadcast_arrays(*self.operands)
        layouts = [view_of(a).as_phantom() for a in self._views]
        tracked: list[Any] = [*{*(flags or ()), "multi_index"}]
        self._places: Any = np.nditer(layouts, tracked, order=order)

    @staticmethod
    def _is_for_numpy(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether an operand is NumPy's array, which writes to our copy would not reach."""
        op = args[0] if args else kwargs.get("op")
        return any(isinstance(x, np.ndarray) for x in (op if isinstance(op, list | tuple) else [op]))

    def __getattr__(self, name: str) -> Any:
        if name not in "finished index iterindex itersize multi_index ndim shape iternext reset".split():
            raise AttributeError(f"nditer has no attribute {name!r}")
        return getattr(self._places, name)

    @property
    def value(self) -> Any:
        return self[0] if len(self._views) == 1 else tuple(self[place] for place in range(len(self._views)))

    def __getitem__(self, place: int) -> Array:
        return self._views[place][(*self._places.multi_index, ...)]

    def __setitem__(self, place: int, value: Any) -> None:
        self[place][...] = value

    def __iter__(self) -> Iterator[Any]:
        while not self._places.finished:
            yield self.value
            self._places.iternext()

    def __enter__(self) -> "nditer":
        return self

    def __exit__(self, *error: object) -> None:
        """Writes have gone through already."""
