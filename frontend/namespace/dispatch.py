"""NumPy's own functions, called on our arrays. Those that we have stay lazy; the rest run on the host."""

import functools
import inspect
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from frontend.array.conversion import convert
from frontend.array.handle import Array
from frontend.array.reading import read, refuse_if_watched
from frontend.graph.location import warning_level

_signature = functools.cache(inspect.signature)
_warned: set[str] = set()


class Dispatcher:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._ours = {id(getattr(np, name)): ours for name, ours in namespace.items() if hasattr(np, name)}

    def ufunc(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return self.function(ufunc, inputs, kwargs)
        return _on_host(f"{ufunc.__name__}.{method}", getattr(ufunc, method), inputs, kwargs)

    def function(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        ours = self._ours.get(id(function))
        if ours is not None and _accepts(ours, args, kwargs):
            return ours(*args, **kwargs)
        return _on_host(function.__name__, function, args, kwargs)


def _accepts(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _on_host(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    fetched: dict[int, tuple[Array, np.ndarray, bytes]] = {}

    def fetch(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(fetch, value))
        if isinstance(value, list | deque):
            return list(map(fetch, value))
        if not isinstance(value, Array):
            return value
        if id(value) not in fetched:
            refuse_if_watched(value, f"numpy.{name}, which runs on the host,")
            values = read(value)
            fetched[id(value)] = value, values, values.tobytes()
        return fetched[id(value)][1][()] if value._is_scalar else fetched[id(value)][1]

    host_args, host_kwargs = fetch(tuple(args)), {key: fetch(value) for key, value in kwargs.items()}
    if name not in _warned:
        _warned.add(name)
        message = f"numpy.{name} is not in frontend with these arguments, so it runs on the host, on copies"
        warnings.warn(message, RuntimeWarning, stacklevel=warning_level())
    returned = function(*host_args, **host_kwargs)
    for array, values, before in fetched.values():
        if values.tobytes() != before:  # as by copyto, ufunc.at and `out`
            array[...] = values
    if not fetched:
        return returned
    originals = {id(values): array for array, values, _ in fetched.values()}
    return _back(returned, originals, next(iter(originals.values())).device)


def _back(value: Any, originals: dict[int, Array], device: str) -> Any:
    if isinstance(value, tuple | list):
        items = [_back(item, originals, device) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    if id(value) in originals:
        return originals[id(value)]
    if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.dtype.itemsize <= 8:
        return convert(value, None, device)
    return value
