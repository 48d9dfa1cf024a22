"""`associative_scan`: a scan with the user's own combining function."""

from collections.abc import Callable, Sequence
from typing import Any

from frontend._array.conversion import common_device, convert
from frontend._core.array import node_of, wrap
from frontend._core.cell import Cell
from frontend._core.node import Node
from frontend._core.staging import staged
from frontend._core.structures import leaves_like
from frontend._core.trees import leaves, with_leaves
from frontend._core.types import Type
from frontend._ir.control import associative
from frontend._numpy.calls.arguments import as_axis
from frontend._numpy.calls.foreign import as_argument
from frontend._transforms.watching.repeating import call_for_all

_OP = "associative_scan"


def associative_scan(fn: Callable[[Any, Any], Any], elems: Any, axis: int = 0, reverse: bool = False) -> Any:
    """`[e0, fn(e0, e1), fn(fn(e0, e1), e2), ...]` along `axis`, in parallel; with `reverse`, from the end.

    `elems` is an array, or nested tuples, lists, dicts and dataclasses of them. `fn(earlier, later)` takes
    and returns that structure, with any number of steps along `axis`. It must be associative, and need not
    commute. If it is elementwise it becomes one kernel; if not, it is called about twice for each halving.
    """
    device = common_device(leaves(elems))
    arrays = [as_argument(_OP, x, device) for x in leaves(elems)]
    if not arrays:
        raise ValueError(f"{_OP}: elems holds no arrays")
    if not all(array.ndim for array in arrays):
        raise ValueError(f"{_OP}: elems holds a number or a 0-d array; a list is taken for several arrays")
    axes = [as_axis(_OP, axis, array.ndim) for array in arrays]
    if len({array.shape[one] for array, one in zip(arrays, axes)}) > 1:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise ValueError(f"{_OP}: elems differ in length along axis {axis}: their shapes are {shapes}")

    def combine(earlier: Sequence[Node], later: Sequence[Node]) -> list[Node]:
        with staged(_OP):
            held = [Cell(node) for node in (*earlier, *later)]
            pair = [with_leaves(elems, map(wrap, nodes)) for nodes in (earlier, later)]
            returned = call_for_all(_OP, fn, pair, {}, ())
            results = [convert(x, None, device) for x in leaves_like(f"{_OP}: fn's result", elems, returned)]
        for place, (result, hold) in enumerate(zip(results, held)):
            _require_same_type(place, node_of(result).type, hold.node.type)
        return [node_of(result) for result in results]

    scanned = associative.associative_scan(combine, [node_of(array) for array in arrays], axes, bool(reverse))
    holds = [Cell(node) for node in scanned]  # all of them, before any can start a flush
    return with_leaves(elems, [wrap(hold.node) for hold in holds])


def _require_same_type(place: int, result: Type, given: Type) -> None:
    if result is not given:
        error = ValueError if result.dtype == given.dtype else TypeError
        raise error(
            f"{_OP}: fn must keep the shape, dtype and device of elems, but for a part of array {place} "
            f"it took {given} on {given.device} and returned {result} on {result.device}"
        )
