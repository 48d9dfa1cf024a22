"""Fall back to NumPy for foreign arguments: those that an `Array` cannot stand for.

Our arrays stand only for plain NumPy arrays of numbers. Labels, masks, overrides and other dtypes mean
something that a copy of the numbers would lose.
"""

import contextlib
import functools
import importlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from frontend._array.conversion import convert, first_array
from frontend._array.reading import read, refuse_if_watched
from frontend._core.array import Array
from frontend._core.dtypes import UnsupportedDtype, is_supported
from frontend._core.locking import lock

Function = Callable[..., Any]
Test = Callable[[tuple[Any, ...], dict[str, Any]], bool]  # of a call's arguments

_USUAL = frozenset((Array, bool, int, float, complex, str, slice, type, NoneType, EllipsisType))
_are_usual = _USUAL.issuperset
_NUMBERS = (int, float, complex, np.number, np.bool_, NoneType)  # None is an argument that is left out
_SEQUENCES = (list, tuple, deque)
_REMEDY = "stay with frontend's functions, on operands from frontend.asarray"


@functools.lru_cache(1024)
def _has_own_meaning(kind: type, function: str) -> bool:
    """Whether NumPy would leave some of the work to this class, rather than just take its numbers."""
    if issubclass(kind, Array | str | type) or kind.__module__.partition(".")[0] == "frontend":
        return False
    if issubclass(kind, np.generic):
        return not is_supported(np.dtype(kind))
    if hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__"):
        return True
    if hasattr(kind, "__dlpack__"):  # torch's and JAX's methods do not take NumPy's arguments
        return False
    is_collection = hasattr(kind, "sum") and not hasattr(kind, "__array__")  # as a sparse matrix is
    return is_collection or hasattr(kind, "__array_wrap__") or hasattr(kind, function.rpartition(".")[2])


def is_foreign(value: Any, function: str = "") -> bool:
    """Whether `value`, or an item of it, is something that our arrays cannot stand for.

    NumPy's `function` may also call a method of the same name.
    """
    kind: Any = type(value)
    if kind is np.ndarray:
        return not is_supported(value.dtype)
    if issubclass(kind, _SEQUENCES):
        return not _are_usual(map(type, value)) and any(map(is_foreign, value))
    return _has_own_meaning(kind, function)


def would_change_meaning(value: Any) -> bool:
    """Whether the operators and methods of `value` may differ from those of an array of its numbers."""
    kind: Any = type(value)
    if isinstance(value, np.ndarray):
        return kind not in (np.ndarray, np.memmap)
    return _has_own_meaning(kind, "") and not hasattr(kind, "__dlpack__")


def as_argument(op: str, value: Any, device: str) -> Array:
    """The array that a transform gives the user's function in place of `value`."""
    if would_change_meaning(value):
        raise TypeError(
            f"{op}: the function would get a plain array in place of this {type(value).__name__}, whose "
            "operators and methods may mean something else; pass frontend.asarray(x) if that is meant"
        )
    return convert(value, None, device)


def adopted(value: Any, device: str | None = None) -> Any:
    """A result of NumPy's as an `Array` if one can stand for it, and else unchanged."""
    return convert(value, None, device) if type(value) is np.ndarray and is_supported(value.dtype) else value


def deferring(ours: Function, name: str, theirs: Function, also_if: Test | None = None) -> Function:
    """Wrap `ours` to call `theirs` instead if an argument is foreign, a dtype unsupported or `also_if` true.

    `also_if` is not asked when the first argument is an `Array`.
    """

    @functools.wraps(ours)
    def function(*args: Any, **kwargs: Any) -> Any:
        runs_users_code = False  # a callback may wait for other threads, so it must run without the lock
        for value in (*args, *kwargs.values()) if kwargs else args:
            if (kind := type(value)) in _USUAL:
                continue
            if (kind is tuple or kind is list) and _are_usual(map(type, value)):
                continue
            runs_users_code |= callable(value) or isinstance(value, Iterator)
            if is_foreign(value, name):
                break
        else:
            if also_if is None or (args and type(args[0]) is Array) or not also_if(args, kwargs):
                try:
                    if runs_users_code:
                        return ours(*args, **kwargs)
                    with lock:
                        return ours(*args, **kwargs) if kwargs else ours(*args)
                except UnsupportedDtype:  # only the function knows which strings are data, and which options
                    if kwargs.get("device") not in (None, "cpu"):
                        raise
        return by_numpy(name, theirs, args, kwargs)

    return function


def of_numbers_alone(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether all operands are plain numbers. Then nothing can fuse, and the result must be one too."""
    for value in args:
        if not issubclass(type(value), _NUMBERS):
            return False
    options = (*_NUMBERS, str, type, np.dtype)
    is_ours = str(kwargs.get("dtype")) == "bfloat16"  # NumPy may not know that name yet
    return not is_ours and all(issubclass(type(value), options) for value in kwargs.values())


def of_numpys_array(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether the first argument is NumPy's array, which a view or a write of our copy would not reach."""
    given = args[:1] or [kwargs.get(name) for name in ("a", "arr", "array", "ary", "dst", "m", "val", "x")]
    return any(type(value) is np.ndarray for value in given)


def imported_at_call(module: str, name: str) -> Function:
    """A proxy for `module.name` that imports the module only when it is called."""
    return lambda *args, **kwargs: getattr(importlib.import_module(module), name)(*args, **kwargs)


def deferring_ufunc(ours: Function, name: str, model: np.ufunc | None) -> Function:
    """`deferring` for a ufunc. With no `model`, the fallback is the `scipy.special` function of that name."""
    silently = np.errstate(all="ignore")  # our ufuncs report no floating-point errors either
    theirs = silently(model or imported_at_call("scipy.special", name))
    return deferring(ours, f"{'numpy' if model else 'scipy.special'}.{name}", theirs, of_numbers_alone)


def entering(ours: Function, name: str, theirs: Function) -> Function:
    """`deferring` for `asarray` and its kin: what NumPy would make a plain array becomes an `Array`."""
    is_lazy = name in ("numpy.asarray", "numpy.asanyarray")

    @functools.wraps(ours)
    def function(*args: Any, **kwargs: Any) -> Any:
        if is_lazy and len(args) == 1 and type(args[0]) is Array and not (kwargs or args[0]._is_scalar):
            return args[0]
        device = kwargs.get("device")
        if args and isinstance(args[0], np.ndarray) and device is None and is_foreign(args[0]):
            values = theirs(*args, **kwargs)
            if is_foreign(values):
                return values
            args = (values, *args[1:])
        try:
            with lock if args and isinstance(args[0], Array | list | tuple) else contextlib.nullcontext():
                return ours(*args, **kwargs)
        except UnsupportedDtype:
            if device not in (None, "cpu"):
                raise
        return by_numpy(name, theirs, args, kwargs)

    return function


class DeferringClass(type):
    """`deferring` for the constructor of a class that NumPy also has. `_is_for_numpy` serves as `also_if`."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        name, also_if = cls.__name__, getattr(cls, "_is_for_numpy", None)
        return deferring(super().__call__, f"numpy.{name}", getattr(np, name), also_if)(*args, **kwargs)


def by_numpy(
    name: str,
    function: Function,
    args: Iterable[Any],
    kwargs: dict[str, Any],
    *,
    device: str | None = None,
    only_numpys: bool = False,
) -> Any:
    """Call `function` on host copies of our arrays. What it writes to a copy is written to the array.

    A copy that it returns, such as `out`, turns into its array again, unless the caller takes `only_numpys`.
    With a `device`, the other results that are plain arrays are moved there.
    """
    copies: dict[int, tuple[Array, np.ndarray, bytes]] = {}

    def fetch(value: Any) -> Any:
        if isinstance(value, _SEQUENCES) and first_array(list(value)) is not None:
            return (tuple if isinstance(value, tuple) else list)(map(fetch, value))
        if not isinstance(value, Array):
            return value
        if id(value) not in copies:
            refuse_if_watched(value, f"{name}, which runs on the host,", _REMEDY)
            copy = read(value)
            copy.flags.writeable = value.flags.writeable
            copies[id(value)] = value, copy, copy.tobytes()
        return copies[id(value)][1][()] if value._is_scalar else copies[id(value)][1]

    def back(value: Any) -> Any:
        if isinstance(value, tuple | list) and any(isinstance(item, np.ndarray | list) for item in value):
            return getattr(value, "_make", type(value))(map(back, value))
        if not isinstance(value, np.ndarray):
            return value
        result = value if device is None else adopted(value, device)
        for array, copy, _ in copies.values():
            if value is copy and not only_numpys:
                return array
            if np.may_share_memory(np.asarray(value), copy):
                result.flags.writeable = False  # a write to this view could not reach the array
        return result

    returned = function(*map(fetch, args), **{key: fetch(value) for key, value in kwargs.items()})
    for array, copy, before in copies.values():
        if copy.tobytes() != before:  # as by copyto, ufunc.at and `out`
            array[...] = copy
    return back(returned) if copies or device else returned
