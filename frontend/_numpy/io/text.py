"""NumPy's functions that turn arrays into text."""

from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.printing import as_text

__all__ = ["array2string", "array_repr", "array_str"]


def array2string(
    a: Any, *args: Any, threshold: int | None = None, edgeitems: int | None = None, **kwargs: Any
) -> str:
    with np.printoptions(threshold=threshold, edgeitems=edgeitems):
        return as_text(convert(a)[...], lambda values: np.array2string(values, *args, **kwargs))


def array_repr(arr: Any, *args: Any, **kwargs: Any) -> str:
    return as_text(convert(arr)[...], lambda values: np.array_repr(values, *args, **kwargs))


def array_str(a: Any, *args: Any, **kwargs: Any) -> str:
    return as_text(convert(a)[...], lambda values: np.array_str(values, *args, **kwargs))
