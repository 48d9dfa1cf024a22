"""Keep other threads out while code uses an array's node that no cell of its own holds.

Another thread could update the array meanwhile, and a flush would then overwrite the node's buffer.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from frontend._core.array import Array, node_of
from frontend._core.cell import Cell
from frontend._core.locking import lock

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def atomic(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Run `function` under the lock. It must call no user code, which might wait for another thread."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with lock:
            return function(*args, **kwargs)

    return call


def held_value(array: Array) -> Cell:
    with lock:
        return Cell(node_of(array))
