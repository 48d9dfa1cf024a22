"""The names of `numpy.typing`."""

from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from frontend._core.array import Array as NDArray

__all__ = ["ArrayLike", "DTypeLike", "NDArray"]

ArrayLike: TypeAlias = Any


def __dir__() -> list[str]:
    return __all__
