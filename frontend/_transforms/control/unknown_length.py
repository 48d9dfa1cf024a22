"""What a `scan` with `until` returns while it cannot run: a stack of which only the last row is known."""

from typing import Any, NoReturn

from frontend._core import staging
from frontend._core.array import Array, blank, wrap
from frontend._core.buffers import Unavailable
from frontend._core.cell import Cell, selection_cell
from frontend._ir.views import reshape


def refuse_length(what: str, trace: staging.Trace | None) -> NoReturn:
    """Raise. Under `jit` the recording is given up instead, and the function simply called."""
    if trace is not None:
        trace.give_up(f"{what} a scan with until")
    raise Unavailable(
        f"scan: here a loop with until has no length yet, but the function {what} it. Take only its last "
        "row, with [-1], and carry sums and counts as states"
    )


class _NoLength:
    """A cell's proxy, which is asked when anything needs the array's shape."""

    def __init__(self) -> None:
        self._trace = staging.current_trace()

    def resolved(self) -> NoReturn:
        refuse_length("needs all the steps of", self._trace)


class UnknownLength(Array):
    __slots__ = ("_last",)

    def __getitem__(self, key: Any) -> Array:
        return self._last[key] if _is_in_last_row(key) else super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        Array.__setitem__(self._last if _is_in_last_row(key) else self, key, value)


def _is_in_last_row(key: Any) -> bool:
    first = key[0] if isinstance(key, tuple) and key else key
    return type(first) is int and first == -1


def with_last_row(last: Cell) -> Array:
    array = blank(UnknownLength)
    array._become(selection_cell(_NoLength(), last.device), None)
    array._last = wrap(reshape(last.node, (1, *last.type.shape)))
    return array
