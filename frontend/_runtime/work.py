"""What a `jit` function recorded, and how to record it again in a caller's graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from frontend._core.location import Position
from frontend._core.node import SCALAR, Node, new_node
from frontend._core.numbers import RunTimeNumber
from frontend._core.types import Type
from frontend._ir.control.subgraph import Subgraph, inlined_values
from frontend._ir.views import SLICE


class Work(NamedTuple):
    """The subgraph's inputs are arrays, then `windows` parts of arrays, then the scalars."""

    subgraph: Subgraph
    positions: list[Position | None]
    scalars: list[tuple[Any, Type, Any]]  # parameters, type and value
    sums: list[Any]  # of its run-time numbers
    windows: int

    def is_given(self, value: Any) -> bool:
        return type(value) is RunTimeNumber and value.sums is self.sums

    def inlined(self, arrays: Sequence[Node], numbers: Sequence[Any]) -> list[Node]:
        """The outputs, recorded on these inputs, and on any tape that follows them."""
        values = self.values(arrays, numbers)
        return [values[output] for output in self.subgraph.outputs]

    def values(self, arrays: Sequence[Node], numbers: Sequence[Any]) -> list[Any]:
        """As `inlined`, but all of the subgraph's values."""
        scalars = [
            new_node(SCALAR, (), params, type, type.dtype.type(numbers[x.place]) if self.is_given(x) else x)
            for params, type, x in self.scalars
        ]
        filled: dict[int, Any] = {}  # a read and a write that shared their starts must go on doing so

        def fill(starts: Any) -> Any:
            if starts and self.is_given(starts[0]):
                return filled.setdefault(id(starts), tuple([numbers[start.place] for start in starts]))
            return starts

        operations = tuple(
            x
            if x.starts is None
            else x._replace(starts=fill(x.starts) if x.op is SLICE else tuple(map(fill, x.starts)))
            for x in self.subgraph.operations
        )
        return inlined_values(
            self.subgraph._replace(operations=operations), [*arrays, *scalars], self.positions
        )
