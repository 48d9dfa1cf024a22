"""The history of the values that one tape follows.

An op is recorded because an operand carries the tape's mark, whichever thread runs it, so no use
of a watched value can go unseen.
"""

from collections.abc import Sequence
from typing import Any

from frontend._core.node import PART, Node, apply
from frontend._core.primitive import OUTPUT
from frontend._ir.autodiff.entries import Entry
from frontend._ir.autodiff.squares import past_the_root
from frontend._ir.autodiff.traits import ROOT, WATCHED
from frontend._ir.views import detached

# The mark of a value that depends on a watched one through ops that ran while the tape was closed.
UNRECORDED: Any = object()


class Recording:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.is_open = False
        self.is_released = False

    def watch(self, x: Node, traits: int = 0) -> tuple[Node, Entry]:
        """A fresh node with x's value, and its entry. Other tapes that follow x follow it too.

        In a subgraph, `traits` tell of the history outside.
        """
        node = detached(x)
        for tape in tuple(x.marks or ()):
            tape.record(node, (x,))
        entry = self.entry_of(node)
        if entry is None or entry is UNRECORDED:
            entry = Entry(node, (x,), (None,))
            self._add(node, entry)
        if traits or entry.traits & ROOT:  # the gradient of a square must not go past a source
            entry.traits = (entry.traits & ~ROOT) | traits | WATCHED
        return node, entry

    def record(self, node: Node, args: Sequence[Node]) -> None:
        if self.is_released:
            for arg in args:
                if arg.marks:
                    arg.marks = {tape: entry for tape, entry in arg.marks.items() if not tape.is_released}
            return
        parents = []
        for arg in args:  # twice as fast as a comprehension
            parents.append(arg.marks.get(self) if arg.marks else None)
        if self.is_open and UNRECORDED not in parents:
            entry = Entry(node, args, parents)
            self._add(node, past_the_root(entry, self.entries) if entry.signature.may_square else entry)
        else:
            node.marks = {**(node.marks or {}), self: UNRECORDED}

    def entry_of(self, node: Node) -> Entry | None:
        marks = node.marks
        return marks.get(self) if marks else None

    def release(self) -> None:
        self.is_released = True
        entries, self.entries = self.entries, []
        for entry in entries:  # marks keep pointing at entries, and must not keep the history alive
            for value in entry.saved.values():
                value.owners -= 1
            entry.saved.clear()
            entry.parents = ()

    def __del__(self) -> None:
        if hasattr(self, "entries"):  # an interrupt may have come first
            self.release()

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
                for index in indices:
                    parts[index].owners += 1
                    entry.saved[OUTPUT, index] = parts[index]
    return parts
