"""`check_nan`: find the op that makes a NaN from operands that hold none."""

import contextlib
from collections.abc import Sequence

from frontend._core.buffers import Unavailable
from frontend._core.cell import Cell
from frontend._core.flush import flush
from frontend._core.location import decode
from frontend._core.node import PART, Node
from frontend._core.primitive import Kind
from frontend._core.tape import Entry
from frontend._core.views import detached
from frontend._ir.elementwise import not_equal
from frontend._ir.program import between
from frontend._ir.reductions import MAX, reduce
from frontend._ir.views import behind_views
from frontend._runtime.transfer import to_host

_WHY = "check_nan is set"


def check_result(node: Node) -> None:
    """Run the op that gave an array this value."""
    if node.buffer is not None or behind_views(node).op.kind is Kind.SCALAR:
        return
    operands = _operands(node)
    inner = between(operands, [node])
    names = dict.fromkeys(x.op.name for x in inner if x.args and x.op.kind not in (Kind.VIEW, Kind.PART))
    by_element = all(x.op.kind in (Kind.ELEMENTWISE, Kind.SCALAR) for x in inner)
    # All outputs of an op are stored with the first, and would then pass for operands.
    siblings = [y for x in inner if x.op is PART for y in x.args[0].pending_readers() if y is not x]
    others = [Cell(y) for y in siblings if y.params < len(y.args[0].type.parts) - y.args[0].op.hidden]
    given = [Cell(x) for x in operands]
    if any(
        _makes_nan(x, [hold.node for hold in given], by_element) for x in (node, *(y.node for y in others))
    ):
        raise FloatingPointError(f"{'+'.join(names)} made a NaN at {decode(node.position)}")


def check_gradient(entry: Entry, gradient: Node, operands: Sequence[Node]) -> None:
    op = entry.signature.op
    by_element = op.kind is Kind.ELEMENTWISE and gradient.shape == entry.signature.type.shape
    with contextlib.suppress(Unavailable):  # inside a scan, whose results are checked
        if _makes_nan(gradient, operands, by_element):
            raise FloatingPointError(f"the gradient of {op.name} made a NaN at {decode(entry.position)}")


def _operands(result: Node) -> list[Node]:
    """What the user's op started from: stored values and numbers, or views of those."""
    found, seen, stack = list[Node](), {result}, [result]
    while stack:
        for arg in stack.pop().args:
            if arg not in seen:
                seen.add(arg)
                is_operand = not behind_views(arg).args
                (found if is_operand else stack).append(arg)
    return found


def _makes_nan(result: Node, operands: Sequence[Node], by_element: bool) -> bool:
    held = [Cell(x) for x in (result, *operands)]  # so that none is overwritten
    flush([result], _WHY)
    if not result.type.is_float or not _any(_nans(result)):
        return False
    given = [_nans(hold.node) for hold in held[1:] if hold.node.type.is_float and not hold.node.type.parts]
    if not by_element:
        return not any(map(_any, given))
    fresh = _nans(result)
    for nans in given:
        fresh = fresh & ~nans
    return _any(fresh)


def _nans(x: Node) -> Node:
    return not_equal(detached(x), detached(x))


def _any(mask: Node) -> bool:
    return bool(to_host(reduce(MAX, mask, tuple(range(len(mask.shape)))) if mask.shape else mask))
