"""The indices at which a mask is true. Finding them waits for the device, so they are cached by its node."""

import math
from typing import Any
from weakref import ref

import numpy as np

from _tritonops.caches import remember
from frontend._core import settings, staging
from frontend._core.cell import Cell
from frontend._core.locking import lock
from frontend._core.node import SCALAR, Node
from frontend._core.numbers import RunTimeNumber
from frontend._core.primitive import Kind
from frontend._core.views import RESHAPE, Steps, ViewStep
from frontend._ir.indexing import unravelled
from frontend._ir.views import reshape, view
from frontend._runtime.closed_over import pin, true_value
from frontend._runtime.transfer import at_hand, flat_nonzero, from_host

_MOST_VIEWS = 4  # of one node
_MOST_NODES_TO_COMPARE = 32

# By a node, and then by a view of it. The cells keep plans from overwriting the places.
_kept: dict[ref[Node], dict[Steps, Cell]] = {}


class Mask:
    """A boolean array's value, as a node and the view steps on it.

    Each use of a view records new nodes, so only the node under them can identify the mask.
    """

    def __init__(self, node: Node) -> None:
        self.shape, self.device = node.shape, node.type.device
        steps: list[ViewStep] = []
        while node.op.kind is Kind.VIEW and not node.owners and (args := node.args):
            if steps or node.op is not RESHAPE:  # a final reshape does not change the flat indices
                steps.insert(0, ViewStep(node.op, node.params, node.dynamic))
            node = args[0]
        self.source, self._steps = Cell(node), tuple(steps)

    @property
    def node(self) -> Node:
        return reshape(view(self.source.node, self._steps), self.shape)

    def is_same_as(self, other: "Mask") -> bool:
        """It may miss that two masks are equal, but sees through `x > 0` or `~m` that is written twice."""
        return self is other or (
            (self.shape, self._steps) == (other.shape, other._steps)
            and _are_alike(self.source.node, other.source.node)
        )

    def is_worth_deferring(self) -> bool:
        """Whether asking for its places would wait for a device, or might fail."""
        if staging.current.get() is None and (self.device == "cpu" or settings.current().runs_each_op):
            return False
        return self._known_places() is None and at_hand(self.node) is None

    def places(self) -> Node:
        """The true elements' indices in the flattened mask, in row-major order."""
        with lock:
            if (found := self._known_places()) is None:
                found = Cell(_true_places(self.node))
                source = self.source.node
                if ref(source) not in _kept:
                    pin(source)
                    _kept[ref(source, _kept.pop)] = {}
                remember(_kept[ref(source)], self._steps, found, _MOST_VIEWS)
            return found.node

    def indices(self) -> list[Node]:
        """The true elements' indices on each axis."""
        return unravelled(self.places(), self.shape)

    def _known_places(self) -> Cell | None:
        views = _kept.get(ref(self.source.node))
        return None if views is None else views.get(self._steps)


def _true_places(mask: Node) -> Node:
    hold = true_value(reshape(mask, (math.prod(mask.shape),)))
    values = at_hand(hold.node)
    if values is None or hold.device == "cpu":
        return flat_nonzero(hold)
    return from_host(np.flatnonzero(values), hold.device)


def _are_alike(first: Node, second: Node) -> bool:
    """Whether they are the same elementwise work on the same nodes."""
    pairs = [(first, second)]
    for count, (x, y) in enumerate(pairs):
        if x is y:
            continue
        if count > _MOST_NODES_TO_COMPARE or x.op is not y.op or x.type is not y.type:
            return False
        if x.op is not SCALAR and not (
            x.op.kind in (Kind.ELEMENTWISE, Kind.VIEW) and x.args and y.args and x.params == y.params
        ):
            return False
        if _comparable(x.dynamic) != _comparable(y.dynamic):
            return False
        pairs += zip(x.args, y.args)
    return True


def _comparable(dynamic: Any) -> Any:
    """A scalar or a slice's starts, in a form that tells 0.0 from -0.0 and asks `jit` for no value."""
    if type(dynamic) is tuple:
        return tuple(map(_comparable, dynamic))
    if type(dynamic) is RunTimeNumber:
        return id(dynamic)
    return None if dynamic is None else (type(dynamic), np.asarray(dynamic).tobytes())
