"""An Array as text. Only the elements that are shown leave the device."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.reading import item, read
from frontend._core.array import Array
from frontend._core.dtypes import is_bfloat16


def as_text(array: Array, show: Callable[[Any], str]) -> str:
    options = np.get_printoptions()
    threshold, edge = options["threshold"], options["edgeitems"]
    if array._is_scalar or array.size <= threshold or max(array.shape, default=0) <= 2 * edge + 1:
        return show(read(array)[()] if array._is_scalar else read(array))
    # One element stands for all that the dots hide.
    kept = [np.arange(size) if size <= 2 * edge + 1 else np.r_[: edge + 1, -edge:0] for size in array.shape]
    corners = read(array[np.ix_(*kept)])
    with np.printoptions(threshold=0):
        return _with_shape(show(corners), corners.shape, array.shape, options["linewidth"])


def _with_shape(text: str, shown: tuple[int, ...], shape: tuple[int, ...], width: int) -> str:
    found = re.search(rf",\s+shape={re.escape(str(shown))}(.*)$", text)
    if found is None:
        return text
    head, tail = text[: found.start()] + ",", f"shape={shape}{found[1]}"
    fits = len(head.rpartition("\n")[2]) + 1 + len(tail) <= width
    return head + (" " if fits else "\n" + " " * len("array(")) + tail


def to_repr(array: Array) -> str:
    return as_text(array, repr)


def to_str(array: Array) -> str:
    return as_text(array, str)


def to_format(array: Array, spec: str) -> str:
    if spec and is_bfloat16(array.dtype) and not array.shape:
        return format(item(array), spec)
    return as_text(array, lambda values: format(values, spec))
