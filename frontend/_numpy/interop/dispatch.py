"""`__array_ufunc__` and `__array_function__`: NumPy's functions run as ours, or else on host copies."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, first_array
from frontend._core.location import warning_level
from frontend._numpy.calls.foreign import by_numpy, is_foreign
from frontend._numpy.calls.ufuncs import ufuncs
from frontend._numpy.dtypes import iscomplexobj
from frontend._numpy.interop.libraries import (
    HOST_LIBRARIES,
    is_asked_by,
    is_users_code,
    needs_a_copy,
    refuse_if_taken_for_scalar,
)

_signature = functools.cache(inspect.signature)
_warned: set[str] = set()


def _paired(ours: Mapping[str, Any], theirs: Any, names: Iterable[str]) -> dict[int, Any]:
    return {id(getattr(theirs, name)): ours[name] for name in names if hasattr(theirs, name)}


def array_ufunc(dispatcher: "Dispatcher") -> Callable[..., Any]:
    """Make `Array.__array_ufunc__`, with a fast path for a plain call from the user's code."""

    def ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        ours = ufuncs.get(ufunc.__name__)
        if ours is not None and method == "__call__" and not kwargs and ours._model is ufunc:
            if is_users_code(sys._getframe(1).f_globals.get("__name__")):
                for value in inputs:
                    if type(value) is np.ndarray and value.dtype.hasobject:
                        break
                else:
                    return ours(*inputs)
        return dispatcher.ufunc(ufunc, method, *inputs, **kwargs)

    return ufunc


class Dispatcher:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace

    @functools.cached_property
    def _ours(self) -> dict[int, Any]:
        """Our functions, by the id of NumPy's function of the same name."""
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
    name, operands = f"numpy.{name}", (*args, *kwargs.values())
    refuse_if_taken_for_scalar()
    if is_asked_by(HOST_LIBRARIES):
        returned = by_numpy(name, theirs, args, kwargs, only_numpys=True)
        is_read_only = type(returned) is np.ndarray and returned.flags.forc and not returned.flags.writeable
        return returned.copy("K") if is_read_only and needs_a_copy() else returned
    if (
        any(type(x) is np.ndarray and x.dtype == np.object_ for x in operands)
        and first_array(operands) is None
    ):
        # Our arrays are items of an object array, so the public function would dispatch back here for ever.
        return getattr(theirs, "_implementation", theirs)(*args, **kwargs)
    if ours is not None and _accepts(ours, args, kwargs):
        return ours(*args, **kwargs)
    if is_foreign(operands):
        return by_numpy(name, theirs, args, kwargs)
    returned = by_numpy(name, theirs, args, kwargs, device=common_device(operands))
    if not is_foreign(returned):  # a foreign result needs the host anyway, so a warning would not help
        _warn_once(name)
    return returned


class vectorize(np.vectorize):
    """`numpy.vectorize`: it calls a Python function for each element, on the host. `vmap` records it once."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not callable(self.pyfunc):  # as a decorator with arguments
            return super().__call__(*args, **kwargs)
        device = common_device(operands := (*args, *kwargs.values()))
        if is_foreign(operands):
            return by_numpy("numpy.vectorize", super().__call__, args, kwargs)
        if first_array(operands) is not None and device != "cpu":
            _warn_once("numpy.vectorize")
        return by_numpy("numpy.vectorize", super().__call__, args, kwargs, device=device)


def _accepts(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _warn_once(name: str) -> None:
    if name not in _warned:
        _warned.add(name)
        message = f"{name} is not in frontend with these arguments, so it runs on the host, on copies"
        warnings.warn(message, RuntimeWarning, stacklevel=warning_level())
