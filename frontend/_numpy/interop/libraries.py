"""The hooks by which SciPy, pandas, Matplotlib and Pillow treat an `Array` as they treat NumPy's arrays."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import numpy as np

from frontend._array.handle import IndexScalar
from frontend._array.reading import snapshot
from frontend._core import staging
from frontend._core.array import Array, blank
from frontend._core.dtypes import is_bfloat16
from frontend._core.location import caller, users_frame

# Libraries that need real NumPy arrays, as they keep the results of NumPy's functions or pass them to C.
HOST_LIBRARIES = ("scipy", "matplotlib", "mpl_toolkits", "pandas", "xarray", "h5py", "PIL")

# Libraries that get a writable copy: pandas keeps the array as its own, and some of SciPy's compiled code
# asks for a writable buffer. They write to no argument but `out`, so no write is lost.
_NEED_A_COPY = (
    "pandas.", "scipy.cluster.", "scipy.integrate.", "scipy.interpolate.", "scipy.optimize.", "scipy.signal.",
    "scipy.sparse.", "scipy.spatial.transform.", "scipy.stats.",
)  # fmt: skip
_WRAPPER_MODULES = ("frontend.", "numpy.", "scipy._lib.", "scipy._external.")

# pandas recognises arrays by this `_typ`, and calls `to_numpy`. Without it, pandas would take a mask for the
# labels True and False.
PANDAS_KIND = "npy_extension"

_WRITABLE = 1  # a flag of the buffer protocol
# The last error of `buffer_of`, which NumPy swallows and `as_numpy` raises again.
_dropped = threading.local()


def _asking_frame() -> tuple[str, CodeType]:
    """The module and the code that are using the array."""
    frame: Any = sys._getframe(1)
    while (module := frame.f_globals.get("__name__", "")).startswith(_WRAPPER_MODULES) and frame.f_back:
        frame = frame.f_back
    return module, frame.f_code


@functools.lru_cache(1024)
def is_users_code(module: Any) -> bool:
    """Whether `module` is the user's code, so that no library that needs real NumPy arrays is the caller."""
    return str(module).partition(".")[0] not in ("frontend", "numpy", *HOST_LIBRARIES)


def is_asked_by(packages: tuple[str, ...]) -> bool:
    return _asking_frame()[0].partition(".")[0] in packages


def refuse_if_taken_for_scalar() -> None:
    """`numpy.polynomial` takes any `x` but NumPy's array for a scalar, which is wrong for several series."""
    frame = users_frame()
    if "tensor" in frame.f_code.co_varnames and frame.f_globals["__name__"].startswith("numpy.polynomial."):
        given = frame.f_locals
        is_several = "r" in given or np.ndim(given.get("c", 0)) > 1
        if given["tensor"] and is_several and isinstance(given["x"], Array) and given["x"].ndim:
            name = frame.f_code.co_name
            raise TypeError(f"numpy.polynomial's {name} would take x for a scalar: pass numpy.asarray(x)")


def needs_a_copy() -> bool:
    module, code = _asking_frame()
    return module.startswith(_NEED_A_COPY) and "out" not in code.co_varnames[: code.co_argcount]


def buffer_of(self: Array, flags: int) -> memoryview:
    """`__buffer__`: a read-only copy. NumPy tries it first, and on an error silently calls `__array__`."""
    if flags & _WRITABLE:
        raise BufferError("an array's buffer is a read-only copy: use numpy.array(x) for one to write to")
    if is_bfloat16(self.dtype) or needs_a_copy():
        raise BufferError("the buffer protocol cannot give this array: use numpy.array(x)")
    try:
        values = snapshot(self)
    except BaseException as error:
        _dropped.error = id(self), caller(), error
        raise
    return values.data


def as_numpy(self: Array, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    array, position, error = vars(_dropped).pop("error", (None, None, None))
    if array == id(self) and position == caller() and not (dtype and isinstance(error, TypeError)):
        raise error  # or an interrupt would be lost, and a failed plan run again
    return snapshot(self, dtype, True if copy is None and needs_a_copy() else copy)


def pandas_priority(self: Array) -> int:
    """Above a DataFrame's, so that we handle `frame * x`: pandas would take x for a list of rows."""
    if self.ndim != 2:  # `series += x` cannot give way
        raise AttributeError("only a matrix has '__pandas_priority__'")
    return 5000


def to_numpy(self: Array, dtype: Any = None, copy: bool = False) -> np.ndarray:
    """`numpy.asarray(x)`, which is read-only; with `copy`, `numpy.array(x)`."""
    return as_numpy(self, dtype, copy or None)


def items_for_libraries(self: Array) -> Iterator[Any]:
    """Iterate over a host copy: Matplotlib and pandas test each item for being a number."""
    return iter(snapshot(self))


def interface(self: Array) -> dict[str, Any]:
    """`__array_interface__`, for Pillow alone. Given strides, it reads the data by `tobytes`.

    NumPy must not see this attribute, so that it calls `__array__`.
    """
    if sys._getframe(1).f_globals.get("__name__") != "PIL.Image":
        raise AttributeError("a lazy array has no '__array_interface__': use numpy.asarray(x)")
    return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}


def giving_position(find: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `argmax` or one of its kin to give an `IndexScalar`, which pandas accepts as an index."""

    @functools.wraps(find)
    def function(*args: Any, **kwargs: Any) -> Any:
        found = find(*args, **kwargs)
        if type(found) is Array and found._is_scalar and staging.current.get() is None:
            index = blank(IndexScalar)
            index._become(found._cell, found._view)
            index._is_scalar = True
            return index
        return found

    return function
