"""The tape of `jvp`. It carries the tangents forward while the function runs, and forgets what lies behind.

So a loop in Python keeps a constant number of states. A function that saves little is walked once, at last.
"""

import sys
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakSet, ref

from frontend._core import staging
from frontend._core.cell import Cell
from frontend._core.evaluation import settle
from frontend._core.flush import flush, is_flushing
from frontend._core.interrupts import is_interrupt
from frontend._core.location import Position
from frontend._core.locking import lock
from frontend._core.node import PART, Node
from frontend._core.settings import host_limit
from frontend._core.tape import Entry, Recording
from frontend._core.views import holder
from frontend._ir.autodiff.forward import Tangent, forward
from frontend._ir.autodiff.traits import ROOT
from frontend._runtime.triggers import request

# A move walks the tape's entries and drops them. One is due once the tape holds this many times its largest
# value, and this many bytes.
_MOST_VALUES, _FEWEST_BYTES = 6, 2**18
# Or once it has an entry for so many bytes of that value, within these bounds.
_BYTES_AN_ENTRY, _FEWEST_ENTRIES, _MOST_ENTRIES = 8, 2**9, 2**17


class ForwardRecording(Recording):
    """An entry that has been walked loses its parents. It keeps its `tangent` while its value is in use."""

    def __init__(self, owner: object) -> None:
        super().__init__(owner)
        self._thread, self._stage = threading.get_ident(), staging.current.get()
        self._nodes: dict[Entry, ref[Node]] = {}
        self._kept = 0  # the entries that the last move left on the tape
        self._tangents: WeakSet[Tangent] = WeakSet()
        self._other_tapes: set[Recording] = set()
        self._bytes = self._largest = 0
        self._last_cut: Position | None = None
        self._may_move = self._is_walking = False

    def start(self, seeds: Mapping[Entry, Tangent]) -> None:
        """`seeds` has a tangent for each of the entries so far, which are the arguments."""
        for entry, tangent in seeds.items():
            self._pass(entry, tangent)
        self.entries, self._nodes, self._may_move = [], {}, True

    def stop(self) -> None:
        """Carry no more tangents forward, so that the entries stay for the last walk."""
        self._may_move = False

    def record(self, node: Node, args: tuple[Node, ...]) -> None:
        if threading.get_ident() != self._thread:
            with lock:
                self._may_move = False
        elif self._is_walking:
            return
        for arg in args:
            if arg.marks and (len(arg.marks) > 1 or self not in arg.marks):
                self._other_tapes.update(tape for tape in arg.marks if tape is not self)
        super().record(node, args)

    def add(self, node: Node, entry: Entry) -> None:
        super().add(node, entry)
        self._nodes[entry] = ref(node)
        self._bytes += sum([value.type.nbytes for value in entry.saved.values()])
        # A move may cost as much as the largest array that is touched, even if only a row of it is.
        self._largest = max(self._largest, *[x.nbytes for x in (node.type, *entry.signature.types)])
        room = min(self._largest // _BYTES_AN_ENTRY, _MOST_ENTRIES)
        fullness = max(
            self._bytes / max(_MOST_VALUES * self._largest, _FEWEST_BYTES),
            (len(self.entries) - self._kept) / max(room, _FEWEST_ENTRIES, self._kept),
        )
        # It waits for the line of the last move, so that the plans of a loop repeat.
        if fullness > (1 if self._last_cut in (None, entry.position) else 2) and self._can_move():
            self._last_cut = entry.position
            request(self._move_on)

    def _can_move(self) -> bool:
        """Not while another tape follows these values: it would keep them, and record the tangents too."""
        is_here = threading.get_ident() == self._thread and staging.current.get() is self._stage
        if not (self._may_move and self.is_open and is_here) or self._is_walking or is_flushing():
            return False
        self._other_tapes = {tape for tape in self._other_tapes if tape.is_open and not tape.is_released}
        return not self._other_tapes

    def tangents_of(self, ends: Sequence[Entry | None], is_continued: bool = False) -> list[Tangent]:
        recent = set(self.entries)
        earlier = [*ends, *(parent for entry in self.entries for parent in entry.parents)]
        known = {entry: entry.tangent for entry in earlier if entry is not None and entry not in recent}
        assert None not in known.values()
        self._is_walking = True
        try:
            return forward(self.entries, known, ends, is_continued)
        finally:
            self._is_walking = False

    def _move_on(self) -> None:
        if not self._can_move():
            return
        held, targets = self._still_usable()
        # The square of a root has a rule of its own, which needs the root's history.
        roots = _root_chains(held)
        recent = set(self.entries) - roots
        kept = {*held, *(parent for root in roots for parent in root.parents)}
        ends = [entry for entry in self.entries if entry in kept and entry in recent]
        try:
            found = dict(zip(ends, self.tangents_of(ends, is_continued=True)))
        except Exception as error:  # the result may not need the op that has no derivative
            if is_interrupt(error):
                raise
            self._may_move = False
            return
        self._may_move = False  # an interrupt may leave the tape in pieces
        for entry in recent:
            self._pass(entry, found.get(entry))
        self.entries = [entry for entry in self.entries if entry in roots]
        self._nodes = {entry: node for entry, node in self._nodes.items() if entry in roots}
        self._kept, self._bytes, self._largest, self._may_move = len(roots), 0, 0, True
        if self._stage is None:
            targets += [cell for tangent in found.values() for cell in tangent.cells()]
            del found, ends, recent, kept, held
            _run(targets)

    def _still_usable(self) -> tuple[list[Entry], list[Cell]]:
        """The entries of the values that later ops may read, and the cells to compute before they do."""
        saved = Counter(id(value) for entry in self.entries for value in entry.saved.values())
        entries, stack, owned = dict[int, Entry](), list[Node](), list[Node]()
        for entry, link in self._nodes.items():
            if (node := link()) is not None and not node.type.parts:
                entries[id(node)] = entry
                if node.owners > saved[id(node)]:
                    owned.append(node)
                # Two references are our own. Any more are local variables of a function that is running.
                elif sys.getrefcount(node) > 2 + node.uses + node.owners:
                    stack.append(node)
        ends = {holder(node) for node in owned} if self._stage is None else set()
        seen, stack = set[Node](), stack + owned
        while stack:
            if (node := stack.pop()) not in seen and (id(node) in entries or node.type.parts):
                seen.add(node)
                stack += () if node in ends else node.args
        return [entries[id(node)] for node in seen if id(node) in entries], [*map(Cell, owned)]

    def _pass(self, entry: Entry, tangent: Tangent | None) -> None:
        for value in entry.saved.values():
            value.owners -= 1
        entry.saved, entry.parents, entry.tangent = {}, (None,), tangent
        entry.traits &= ~ROOT
        if tangent is not None:
            self._tangents.add(tangent)

    def release(self, dead_owner: object = None) -> None:
        super().release()
        self._nodes, self._other_tapes = {}, set()
        for tangent in self._tangents:  # the results' marks still lead to these
            tangent.clear()


def _root_chains(entries: Iterable[Entry]) -> set[Entry]:
    """The entries that are roots, scaled or indexed, with those between each and its root."""
    found, stack = set[Entry](), [*entries]
    while stack:
        if (distance := (entry := stack.pop()).traits & ROOT) and entry not in found:
            parents = [*filter(None, entry.parents)]
            found.update([entry, *(parents if entry.signature.op is PART else ())])
            stack += [parent for parent in parents if parent.traits & ROOT < distance]
    return found


def _run(cells: list[Cell]) -> None:
    for cell in cells:
        settle(cell.node, host_limit(cell.device))
    try:
        flush([x.node for x in cells if x.node.args], "jvp carries its tangents forward")
    except Exception as error:  # it stays pending, and raises when it is read
        if is_interrupt(error):
            raise
