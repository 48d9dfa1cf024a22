"""`x[mask]`, and elementwise work on it, for as long as nothing needs its length.

The work is kept as a formula on placeholders. If the result is written back under the same mask, the formula
is applied to the whole arrays, and `where` picks from that. For any other use it is applied to their gathers.
"""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import ref

from frontend._core import staging
from frontend._core.buffers import Unavailable
from frontend._core.cell import Cell, selection_cell
from frontend._core.interrupts import is_interrupt
from frontend._core.location import caller, decode
from frontend._core.node import SCALAR, Node, apply, new_node
from frontend._core.primitive import Kind
from frontend._ir.elementwise import multiply, outer
from frontend._ir.indexing import gather
from frontend._ir.program import between
from frontend._ir.views import reshape
from frontend._runtime.masks import Mask

ROWS = 2  # stands for the unknown length in a formula's types. It must not be 1, which would broadcast
_MOST_NODES = 64  # or a loop that never reads would cost more and more

_made: dict[ref[Cell], None] = {}  # the cells of selections, oldest first


class Source(NamedTuple):
    hold: Cell
    is_selected: bool = False  # or else all rows share it
    is_flat: bool = False  # the mask's axes can be seen as one, with no copy


class Selection:
    def __init__(self, mask: Mask, formula: Node, sources: dict[Node, Source]) -> None:
        """`sources` has the value for each of the formula's placeholders."""
        self.mask, self.formula, self.sources = mask, formula, sources
        self.is_being_written = False
        self._stage, self._position = staging.current.get(), caller()
        marks = [source.hold.node.marks or () for source in sources.values()]
        self._tapes: dict[Any, bool] = {tape: tape.is_open for tapes in marks for tape in tapes}

    def in_a_cell(self) -> Cell:
        cell = selection_cell(self, self.mask.device)
        if self._stage is None:
            _made[ref(cell, _made.pop)] = None
        return cell

    def goes_with(self, mask: Mask) -> bool:
        """Whether it selects by `mask`, and the stage and the open tapes are still those of its creation."""
        return (
            self._stage is staging.current.get()
            and all(tape.is_open == was_open for tape, was_open in self._tapes.items())
            and self.mask.is_same_as(mask)
        )

    def everywhere(self) -> Node:
        """Its formula on all rows, selected or not."""
        return self._applied({x: source.hold.node for x, source in self.sources.items()})

    def resolved(self) -> Node:
        with self._as_when_made():
            try:
                places = self.mask.places()
            except Unavailable as error:
                error.add_note(f"The length of a boolean index is needed, from {decode(self._position)}.")
                raise
            return self._applied({x: self._rows(source, places) for x, source in self.sources.items()})

    def _rows(self, source: Source, places: Node) -> Node:
        node, mask = source.hold.node, self.mask
        if not source.is_selected:
            return node
        if source.is_flat:
            shape = (math.prod(mask.shape), *node.shape[len(mask.shape) :])
            rows = gather(reshape(node, shape), [places])
        else:
            rows = gather(node, mask.indices())
        rows.position = self._position
        return rows

    def _applied(self, values: dict[Node, Node]) -> Node:
        for x in between([*values], [self.formula]):
            if x.op is SCALAR:
                values[x] = x if x.serial < 0 else new_node(SCALAR, (), x.params, x.type, x.dynamic)
            else:
                op = multiply.primitive if x.op is outer.primitive else x.op  # the shapes have changed
                values[x] = apply(op, tuple([values[arg] for arg in x.args]), x.params)
                values[x].position = x.position
        return values[self.formula]

    @contextlib.contextmanager
    def _as_when_made(self) -> Iterator[None]:
        """Restore the stage and the open tapes of the selection's creation, which may have ended since."""
        changed = [tape for tape, was_open in self._tapes.items() if tape.is_open != was_open]
        stage = staging.current.get()
        try:
            staging.current.set(self._stage)
            for tape in changed:
                tape.is_open = self._tapes[tape]
            yield
        finally:
            staging.current.set(stage)
            for tape in changed:
                tape.is_open = not self._tapes[tape]


def is_formula(node: Node, rank: int, sources: dict[Node, Source]) -> bool:
    """Whether `node` is short elementwise work on `sources`.

    An op that checks its input is excluded, as it would meet the elements that are not selected.
    """
    inner = between([*sources], [node])
    return (
        (len(node.shape), node.shape[:1]) == (rank, (ROWS,))
        and len(inner) <= _MOST_NODES
        and all(x.buffer is None and x.op.kind in (Kind.ELEMENTWISE, Kind.SCALAR) for x in inner)
    )


def release_sources(least: int) -> None:
    """Resolve the selections that alone keep buffers alive, if those take more than `least` bytes."""
    cells = [cell for link in list(_made) if (cell := link()) is not None and cell.proxy is not None]
    holds = {
        cell: [selection.mask.source, *(source.hold for source in selection.sources.values())]
        for cell in cells
        if type(selection := cell.proxy) is Selection and not selection.is_being_written
    }
    ours = Counter(hold.node for hold in {hold for some in holds.values() for hold in some})
    dead = {
        cell: [x for x in _buffers_behind(some, ours) if x.owners == ours[x]] for cell, some in holds.items()
    }
    if sum(x.type.nbytes for x in {x for some in dead.values() for x in some}) <= least:
        return
    for cell in (cell for cell, some in dead.items() if some):
        try:
            cell.type  # noqa: B018 (asking for it resolves the selection)
        except Exception as error:  # it raises again when it is used
            if is_interrupt(error):
                raise


def _buffers_behind(holds: list[Cell], ours: Counter[Node]) -> list[Node]:
    """The stored nodes behind `holds`, skipping any held node that an array holds too."""
    nodes = [hold.node for hold in holds if hold.node.owners == ours[hold.node]]
    return [x for x in between((), nodes) if x.buffer is not None]
