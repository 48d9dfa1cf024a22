"""NumPy's own functions, called on our arrays. Those that we have stay lazy; the rest run on the host."""

import functools
import inspect
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from frontend.array.conversion import common_device, convert
from frontend.array.handle import Array
from frontend.array.reading import read, refuse_if_watched
from frontend.graph.dtypes import UnsupportedDtype
from frontend.graph.location import warning_level
from frontend.namespace.dtypes import iscomplexobj

# These hand the results of NumPy's functions to compiled code, which takes only NumPy's own arrays.
_HOST_LIBRARIES = ("scipy", "matplotlib", "mpl_toolkits")

_signature = functools.cache(inspect.signature)
_warned: set[str] = set()


def _paired(ours: Mapping[str, Any], theirs: Any, names: Iterable[str]) -> dict[int, Any]:
    return {id(getattr(theirs, name)): ours[name] for name in names if hasattr(theirs, name)}


class Dispatcher:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace

    @functools.cached_property
    def _ours(self) -> dict[int, Any]:
        """By the id of NumPy's function."""
        namespace = self._namespace
        found = _paired(namespace, np, namespace)
        modules = namespace["linalg"], namespace["fft"], namespace["lib"].stride_tricks
        for ours, theirs in zip(modules, (np.linalg, np.fft, np.lib.stride_tricks)):
            found |= _paired(vars(ours), theirs, ours.__all__)
        return found

    def ufunc(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name, ours, special = ufunc.__name__, self._ours.get(id(ufunc)), self._namespace["special"]
        if name in special.__all__ and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
            ours = None if any(map(iscomplexobj, inputs)) else getattr(special, name)
        if method == "__call__":
            return _either(ours, name, ufunc, inputs, kwargs)
        return _either(
            getattr(ours, method, None), f"{name}.{method}", getattr(ufunc, method), inputs, kwargs
        )

    def function(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        return _either(self._ours.get(id(function)), function.__name__, function, args, kwargs)


def _either(ours: Any, name: str, theirs: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    if _calling_package() in _HOST_LIBRARIES:
        return _on_host(name, theirs, args, kwargs, warns=False)[0]
    if ours is not None and _accepts(ours, args, kwargs):
        try:
            return ours(*args, **kwargs)
        except UnsupportedDtype:  # NumPy was asked, and can work on strings and objects
            pass
    returned, originals = _on_host(name, theirs, args, kwargs, warns=True)
    return _back(returned, originals, next(iter(originals.values())).device) if originals else returned


def _calling_package() -> str:
    frame: Any = sys._getframe()
    while frame and (package := frame.f_globals.get("__name__", "").partition(".")[0]) in (
        "frontend",
        "numpy",
    ):
        frame = frame.f_back
    return package


class vectorize(np.vectorize):
    """NumPy's: it calls a Python function for each element, on the host. `vmap` records one for them all."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not callable(self.pyfunc):  # as a decorator with arguments
            return super().__call__(*args, **kwargs)
        device = common_device((*args, *kwargs.values()))
        return _back(*_on_host("vectorize", super().__call__, args, kwargs, warns=device != "cpu"), device)


def _accepts(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _on_host(
    name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any], warns: bool
) -> tuple[Any, dict[int, Array]]:
    """What NumPy returns for copies of the arrays; and the arrays, by the id of their copies."""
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
    if warns and fetched and name not in _warned:
        _warned.add(name)
        message = f"numpy.{name} is not in frontend with these arguments, so it runs on the host, on copies"
        warnings.warn(message, RuntimeWarning, stacklevel=warning_level())
    returned = function(*host_args, **host_kwargs)
    for array, values, before in fetched.values():
        if values.tobytes() != before:  # as by copyto, ufunc.at and `out`
            array[...] = values
    return returned, {id(values): array for array, values, _ in fetched.values()}


def _back(value: Any, originals: dict[int, Array], device: str) -> Any:
    if isinstance(value, tuple | list):
        items = [_back(item, originals, device) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    if id(value) in originals:
        return originals[id(value)]
    if type(value) is np.ndarray and value.dtype.kind in "biufc" and value.real.itemsize <= 8:
        return convert(value, None, device)
    return value
