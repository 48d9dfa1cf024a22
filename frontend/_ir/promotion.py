"""NumPy's type promotion, extended to bfloat16: it ranks as float16, and the two meet in float32.

A Python `int`, `float` or `complex` is passed as that type, and is weak: it adapts to the arrays beside it.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._core.dtypes import FLOAT16, FLOAT32, as_dtype, bfloat16, is_bfloat16


def _is_bfloat16(spec: Any) -> bool:
    return isinstance(spec, np.dtype) and is_bfloat16(spec)


def _without_bfloat16(specs: Sequence[Any]) -> tuple[list[Any], np.dtype]:
    """The specs as NumPy should see them, and what a float16 in its answer means."""
    if not any(map(_is_bfloat16, specs)):
        return list(specs), FLOAT16
    stand_in = FLOAT32 if any(isinstance(spec, np.dtype) and spec == FLOAT16 for spec in specs) else FLOAT16
    return [stand_in if _is_bfloat16(spec) else spec for spec in specs], bfloat16()


# `typed`, because the dtype float64 compares equal to the type `float`, but promotes differently.
@functools.lru_cache(maxsize=None, typed=True)
def promote(*specs: Any) -> np.dtype:
    plain, half = _without_bfloat16(specs)
    dtype = np.result_type(*(spec if isinstance(spec, np.dtype) else spec() for spec in plain))
    return half if dtype == FLOAT16 else as_dtype(dtype)


@functools.lru_cache(maxsize=None, typed=True)
def loop_dtypes(
    ufunc: np.ufunc, result: np.dtype | None, *specs: Any, casting: Any = None
) -> tuple[np.dtype, ...]:
    """The dtypes that `ufunc` casts its operands to."""
    (*plain, wanted), half = _without_bfloat16((*specs, result))
    outputs = [None] * ufunc.nout
    options: dict[str, Any] = (
        {} if wanted is None else {"signature": (*[None] * ufunc.nin, *[wanted] * ufunc.nout)}
    )
    options |= {"casting": casting} if casting else {}
    try:
        dtypes = ufunc.resolve_dtypes((*plain, *outputs), **options)
    except TypeError as error:
        named = ", ".join(getattr(spec, "__name__", str(spec)) for spec in specs)
        raise TypeError(f"{ufunc.__name__}: not supported for {named}. {error}") from None
    return tuple(half if dtype == FLOAT16 else as_dtype(dtype) for dtype in dtypes[: ufunc.nin])


def can_cast(source: np.dtype, target: np.dtype, casting: Any = "same_kind") -> bool:
    if _is_bfloat16(source) != _is_bfloat16(target) and source.itemsize == target.itemsize == 2:
        if FLOAT16 in (source, target):  # neither holds the other
            return np.can_cast(FLOAT32, FLOAT16, casting)
    source, target = (FLOAT16 if is_bfloat16(dtype) else dtype for dtype in (source, target))
    return np.can_cast(source, target, casting)
