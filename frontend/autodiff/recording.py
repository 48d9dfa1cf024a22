"""The history of the values that one tape follows.

An op is recorded because an operand carries the tape's mark, whichever thread runs it, so no use
of a watched value can go unseen.
"""

from collections.abc import Sequence
from typing import Any

from frontend.graph.location import caller
from frontend.graph.node import PART, Hold, Node, apply
from frontend.graph.primitive import OUTPUT
from frontend.graph.views import detached

_MOST_OPERANDS_TO_REMEMBER = 8


class Entry:
    """One op: where its operands came from, and only those values that its rule needs."""

    __slots__ = ("dynamic", "op", "params", "parents", "position", "saved", "type", "types")

    def __init__(self, node: Node, args: Sequence[Node], parents: Sequence["Entry | None"]) -> None:
        self.op = op = node.op
        self.params, self.dynamic, self.type = node.params, node.dynamic, node.type
        self.types = tuple([arg.type for arg in args])
        self.parents = parents
        self.position = node.position = node.position or caller()
        self.saved: dict[Any, Hold] = {}
        if op.reverse is not None:
            followed = tuple([parent is not None for parent in parents])
            positions = op.known_saves.get(followed)
            if positions is None:
                positions = tuple(dict.fromkeys(op.reverse.saves(followed)))
                if len(followed) <= _MOST_OPERANDS_TO_REMEMBER:
                    op.known_saves[followed] = positions
            for position in positions:
                if position != OUTPUT:
                    self.saved[position] = Hold(args[position])
                elif not node.type.parts:  # for those, see outputs_of
                    self.saved[position] = Hold(node)


# The mark of a value that depends on a watched one through ops that ran while the tape was closed.
UNRECORDED: Any = object()


class Recording:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.is_open = False
        self.is_released = False

    def watch(self, x: Node) -> tuple[Node, Entry]:
        """A fresh node with x's value, and its entry. Other tapes that follow x follow it too."""
        node = detached(x)
        for tape in tuple(x.marks or ()):
            tape.record(node, (x,))
        entry = self.entry_of(node)
        if entry is None or entry is UNRECORDED:
            entry = Entry(node, (x,), (None,))
            self._add(node, entry)
        return node, entry

    def record(self, node: Node, args: Sequence[Node]) -> None:
        if self.is_released:
            for arg in args:
                if arg.marks:
                    arg.marks = {tape: entry for tape, entry in arg.marks.items() if not tape.is_released}
            return
        parents = [arg.marks.get(self) if arg.marks else None for arg in args]
        if self.is_open and UNRECORDED not in parents:
            self._add(node, Entry(node, args, parents))
        else:
            node.marks = {**(node.marks or {}), self: UNRECORDED}

    def entry_of(self, node: Node) -> Entry | None:
        marks = node.marks
        return marks.get(self) if marks else None

    def release(self) -> None:
        self.is_released = True
        entries, self.entries = self.entries, []
        for entry in entries:  # marks keep pointing at entries, and must not keep the history alive
            entry.saved = {}
            entry.parents = ()

    def _add(self, node: Node, entry: Entry) -> None:
        self.entries.append(entry)
        node.marks = {**node.marks, self: entry} if node.marks else {self: entry}


def is_followed(node: Node) -> bool:
    """Whether an open tape would record an op on `node`."""
    return any(tape.is_open and not tape.is_released for tape in node.marks or ())


def outputs_of(whole: Node) -> list[Node]:
    """The outputs of a node that has several. Tapes that recorded it keep those that its rule reads."""
    op, count = whole.op, len(whole.type.parts)
    parts = [apply(PART, (whole,), index) for index in range(count)]
    if op.reverse is not None:
        indices = range(count) if op.saved_parts is None else op.saved_parts(whole.params)
        for entry in (whole.marks or {}).values():
            if entry is not UNRECORDED:
                entry.saved.update({(OUTPUT, index): Hold(parts[index]) for index in indices})
    return parts
