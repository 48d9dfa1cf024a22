"""The history of the values that one tape follows.

An op is recorded because an operand carries the tape's mark, whichever thread runs it, so no use
of a watched value can go unseen.
"""

from collections.abc import Sequence
from typing import Any

from frontend.graph.location import caller
from frontend.graph.node import PART, Node, apply
from frontend.graph.primitive import OUTPUT, Kind
from frontend.graph.recipes import remember
from frontend.graph.views import REINDEX, detached

_MOST_OPERANDS_TO_REMEMBER = 16


class Signature:
    """All of an op that its gradient depends on, but for values. Equal ones are usually one object."""

    __slots__ = ("is_plain", "op", "params", "saves", "type", "types")

    def __init__(self, node: Node, args: Sequence[Node], parents: Sequence["Entry | None"]) -> None:
        op = node.op
        self.op, self.params, self.type = op, node.params, node.type
        self.types = tuple([arg.type for arg in args])
        wanted = op.reverse.saves([parent is not None for parent in parents]) if op.reverse else ()
        # For the outputs of a node that has several, see outputs_of.
        self.saves = tuple({place: None for place in wanted if place != OUTPUT or not node.type.parts})
        # Other rules depend on more than types: on a slice's starts, on settings, or on the user's code.
        varies = node.dynamic is not None or op.foreign or op.kind is Kind.GATHER or op is REINDEX
        self.is_plain = not (varies or node.type.parts or op.reverse is None)


class Entry:
    """One op: where its operands came from, and only those values that its rule needs, which it owns."""

    __slots__ = ("dynamic", "number", "parents", "position", "saved", "signature")
    number: int  # its place on the tape, once that is walked

    def __init__(self, node: Node, args: Sequence[Node], parents: Sequence["Entry | None"]) -> None:
        key: tuple[Any, ...]
        if len(args) == 2:
            key = (node.params, args[0].type, args[1].type, parents[0] is None, parents[1] is None)
        elif len(args) == 1:
            key = (node.params, args[0].type, parents[0] is None)
        else:
            key = (node.params, *[arg.type for arg in args], *[parent is None for parent in parents])
        signature = node.op.known_signatures.get(key)
        if signature is None:
            signature = Signature(node, args, parents)
            if len(args) <= _MOST_OPERANDS_TO_REMEMBER:
                remember(node.op.known_signatures, key, signature)
        self.signature: Signature = signature
        self.dynamic = node.dynamic
        self.parents = parents
        self.position = node.position = node.position or caller()
        self.saved: dict[Any, Node] = {}
        for place in signature.saves:
            self.saved[place] = value = node if place == OUTPUT else args[place]
            value.owners += 1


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
        parents = []
        for arg in args:  # twice as fast as a comprehension
            parents.append(arg.marks.get(self) if arg.marks else None)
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
