"""`asarray` with requirements on the result's layout or values."""

from typing import Any

from frontend._core.array import Array
from frontend._numpy import basic as xp
from frontend._numpy.calls.checks import checked

__all__ = ["asarray_chkfinite", "require"]


def require(a: Any, dtype: Any = None, requirements: Any = None) -> Array:
    letters = {name.upper()[:1] for name in requirements or ()}
    if {"C", "F"} <= letters or not letters <= set("CFAWOE"):
        raise ValueError(f"require: cannot meet the requirements {requirements}")
    order = "C" if "C" in letters else "F" if "F" in letters else "A"
    a = xp.asarray(a, dtype, order)
    return a if all(a.flags[letter] for letter in letters & set("WO")) else a.copy(order)


def asarray_chkfinite(a: Any, dtype: Any = None, order: str | None = None) -> Array:
    a = xp.asarray(a, dtype, order)
    return checked(
        a, xp.isfinite(a), ValueError("asarray_chkfinite: the array must not contain infs or NaNs")
    )
