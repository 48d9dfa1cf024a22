"""Wrap every public function that NumPy or SciPy also has, so that it falls back to theirs for foreign input.

`_numpy.calls.foreign` defines the fallback. The layers below call the unwrapped functions, so they pay
nothing for it and always get our arrays.
"""

import functools
import inspect
from typing import Any

import numpy as np

from frontend import fft, linalg, special
from frontend._numpy import basic as xp
from frontend._numpy.calls import host_forms
from frontend._numpy.calls.foreign import (
    Function,
    Test,
    deferring,
    entering,
    imported_at_call,
    of_numbers_alone,
    of_numpys_array,
)
from frontend._numpy.interop import memory, overlaps
from frontend._numpy.interop.libraries import giving_position
from frontend._numpy.io import files
from frontend.lib import stride_tricks

_CONVERTERS = "array asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray require".split()
_TAKE_ANYTHING = {*files.__all__, *memory.__all__, *overlaps.__all__, "bmat", "isscalar"}
_VIEWS = """array_split as_strided broadcast_to diagonal dsplit expand_dims flip fliplr flipud hsplit imag
    matrix_transpose moveaxis ravel real real_if_close reshape rollaxis rot90 sliding_window_view split
    squeeze swapaxes transpose unstack vsplit""".split()
_WRITERS = "copyto fill_diagonal place put put_along_axis putmask".split()
_VIEWS_OF_EACH = "atleast_1d atleast_2d atleast_3d broadcast_arrays ix_ meshgrid".split()


def _unless_copying(place: int | None) -> Test:
    def test(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        copies = args[place] if place is not None and len(args) > place else kwargs.get("copy", True)
        return not copies and of_numpys_array(args, kwargs) and kwargs.get("device") is None

    return test


def _rearranges_numpys_array(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """`einsum` of one operand may be a view."""
    operands = args[1:] if args and isinstance(args[0], str) else args[:-1:2]
    return len(operands) == 1 and of_numpys_array(operands, {})


# Further calls that go to NumPy: on plain numbers, and those that would view or write a NumPy array.
_ALSO_IF: dict[str, Test] = {
    **dict.fromkeys((*_VIEWS, *_WRITERS), of_numpys_array),
    **dict.fromkeys(("around", "clip", "round"), of_numbers_alone),  # these are ufuncs in all but name
    "astype": _unless_copying(None),
    "diag": lambda args, kwargs: type(v := (*args, kwargs.get("v"))[0]) is np.ndarray and v.ndim == 2,
    "diff": lambda args, kwargs: of_numpys_array(args, kwargs) and (*args[1:], kwargs.get("n"))[0] == 0,
    "einsum": _rearranges_numpys_array,
    "nan_to_num": _unless_copying(1),
    "trim_zeros": lambda args, kwargs: isinstance((*args, kwargs.get("filt"))[0], np.ndarray | list | tuple),
}


def _viewing_each(ours: Function, theirs: Function, copies: bool) -> Function:
    """Wrap a function that returns a view of each argument, so that NumPy's arrays get NumPy's views."""

    @functools.wraps(ours)
    def function(*arrays: Any, **options: Any) -> Any:
        is_numpys = [type(x) is np.ndarray for x in arrays]
        if not any(is_numpys) or options.get("copy", copies):
            return ours(*arrays, **options)
        if all(is_numpys):
            return theirs(*arrays, **options)
        stand_ins = [x if it else np.broadcast_to(0, xp.shape(x)) for x, it in zip(arrays, is_numpys)]
        pairs = zip(ours(*arrays, **options), theirs(*stand_ins, **options))
        return tuple(pair[it] for pair, it in zip(pairs, is_numpys))

    return function


def _with_fallback(ours: Function, name: str, path: str, theirs: Function) -> Function:
    if name in _CONVERTERS:
        return entering(ours, path, theirs)
    if name in _VIEWS_OF_EACH:
        ours = _viewing_each(ours, theirs, copies=name == "meshgrid")
    return deferring(ours, path, theirs, _ALSO_IF.get(name))


def apply_to(top: dict[str, Any]) -> None:
    """Replace the functions in `top`, the globals of `frontend`, and in its submodules."""
    wrapped: dict[tuple[Function, str], Function] = {}  # so that two names for one function stay one
    for namespace, model, shared in (
        (top, "numpy", set(np.__all__) - _TAKE_ANYTHING),
        (vars(linalg), "numpy.linalg", linalg.__all__),
        (vars(fft), "numpy.fft", fft.__all__),
        (vars(stride_tricks), "numpy.lib.stride_tricks", stride_tricks.__all__),
        (vars(special), "scipy.special", special.__all__),
    ):
        for alias in namespace["__all__"]:
            ours: Any = namespace.get(alias)
            if not (inspect.isfunction(ours) and ours.__module__.partition(".")[0] == "frontend"):
                continue
            name = ours.__name__ if alias not in _CONVERTERS and ours.__name__ in shared else alias
            if name in shared and (ours, name) not in wrapped:
                function = _with_fallback(ours, name, f"{model}.{name}", imported_at_call(model, name))
                function = host_forms.dispatched(function, f"{model}.{name}")
                function.__module__ = namespace["__name__"]  # where pickle looks for it
                function.__name__ = function.__qualname__ = name
                wrapped[ours, name] = function
            namespace[alias] = wrapped.get((ours, name), ours)
    for name in ("argmax", "argmin", "nanargmax", "nanargmin"):
        top[name] = giving_position(top[name])
        top[name].__module__ = "frontend"
