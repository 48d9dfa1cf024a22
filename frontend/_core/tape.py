"""The history of the values that one tape follows.

An op is recorded because an operand carries the tape's mark, whichever thread runs it, so no use
of a watched value can go unseen.
"""

from collections.abc import Sequence
from typing import Any
from weakref import ref

import cython
import numpy as np

from _tritonops.caches import remember
from frontend._core.hooks import hooks
from frontend._core.node import SCALAR
from frontend._core.primitive import OUTPUT
from frontend._core.views import IDENTITY

if not cython.compiled:
    from frontend._core.location import caller
    from frontend._core.node import Follower, Node
    from frontend._core.views import detached

# The mark of a value that depends on a watched one through ops that ran while the tape was closed.
UNRECORDED: Any = object()
_FLOATS = frozenset((float, np.float32, np.float64))
_literal_traits: dict[Any, int] = {}  # by a number whose class is in `_FLOATS`
_UNRECORDED, _SCALAR, _OUTPUT, _hooks = UNRECORDED, SCALAR, OUTPUT, hooks


class Facts:
    """The fields of an entry's signature that the core reads, in a base class that Cython compiles."""

    __slots__ = (
        "is_plain", "is_repeatable", "may_square", "op", "params", "programs", "saves", "traits", "types",
    )  # fmt: skip
    op: Any
    params: Any
    types: tuple[Any, ...]  # of its operands
    traits: int
    saves: tuple[int, ...]
    is_plain: bool  # its derivatives depend on types alone
    programs: dict[Any, Any]  # if plain: its recorded gradient, by which operands want one
    is_repeatable: bool  # its derivatives depend on no more than types and settings
    may_square: bool  # it may be the square of a root


@cython.no_gc
@cython.freelist(64)
class Entry:
    """One op: where its operands came from, and only those values that its rule needs, which it owns."""

    __slots__ = ("dynamic", "number", "parents", "position", "saved", "signature", "tangent", "traits")
    signature: Any
    traits: int
    dynamic: Any
    position: Any
    parents: Sequence["Entry | None"]
    saved: dict[Any, Node]
    number: int  # its place on the tape, once that is walked
    tangent: Any  # set when `jvp`'s forward walk passes it


def new_entry(node: Node, args: tuple[Node, ...], parents: tuple[Entry | None, ...]) -> Entry:
    count = len(args)
    if count == 1:
        arg = args[0]
        key: tuple[Any, ...] = (node.params, False, arg.type, _traits(arg, parents[0]))
    elif count == 2:
        arg, other = args
        key = (
            node.params,
            arg is other,
            arg.type,
            other.type,
            _traits(arg, parents[0]),
            _traits(other, parents[1]),
        )
    else:
        traits = [_traits(args[place], parents[place]) for place in range(count)]
        key = (node.params, False, *[arg.type for arg in args], *traits)
    signature = node.op.known_signatures.get(key)
    if signature is None:
        signature = _hooks.signature(node, key)
    if node.position is None:
        node.position = caller()
    entry = Entry.__new__(Entry)
    entry.signature, entry.traits, entry.parents = signature, signature.traits, parents
    entry.dynamic, entry.position, entry.saved = node.dynamic, node.position, {}
    for place in signature.saves:
        arg = node if place == _OUTPUT else args[place]
        entry.saved[place] = arg
        arg.owners += 1
    return entry


def _traits(node: Node, parent: Entry | None) -> Any:
    if parent is not None:
        return parent.traits
    if node.op is not _SCALAR:
        return 0
    number = node.dynamic
    if type(number) not in _FLOATS:
        return _hooks.traits_of(number)
    known = _literal_traits.get(number)
    return remember(_literal_traits, number, _hooks.traits_of(number)) if known is None else known


@cython.no_gc
class Recording(Follower):
    __slots__ = ("__weakref__", "_owner", "entries", "is_open")

    def __init__(self, owner: object) -> None:
        """Nodes' marks keep a recording alive, so it releases its history when `owner` is collected."""
        self.entries: list[Entry] = []
        self.is_open = self.is_released = False
        self._owner: Any = ref(owner, self.release)

    def record(self, node: Node, args: tuple[Node, ...]) -> None:
        if self.is_released:
            for arg in args:
                if arg.marks:
                    arg.marks = {tape: entry for tape, entry in arg.marks.items() if not tape.is_released}
            return
        if len(args) == 1:
            parents: tuple[Any, ...] = (self.entry_of(args[0]),)
        elif len(args) == 2:
            parents = (self.entry_of(args[0]), self.entry_of(args[1]))
        else:
            parents = tuple([self.entry_of(arg) for arg in args])
        is_recorded = self.is_open
        for parent in parents:
            is_recorded = is_recorded and parent is not _UNRECORDED
        if not is_recorded:
            node.marks = {**(node.marks or {}), self: _UNRECORDED}
            return
        made = new_entry(node, args, parents)
        self.add(node, _hooks.past_the_root(made, self.entries) if made.signature.may_square else made)

    def add(self, node: Node, entry: Entry) -> None:
        self.entries.append(entry)
        node.marks = {**node.marks, self: entry} if node.marks else {self: entry}

    def is_at(self, node: Node, source: Entry) -> bool:
        """Whether `node` is the value that was watched as `source`. Other tapes may have watched it since."""
        found = self.entry_of(node)
        while found is not source and isinstance(found, Entry) and found.signature.op is IDENTITY:
            found = found.parents[0]
        return found is source

    def entry_of(self, node: Node) -> Entry | None:
        return None if node.marks is None else node.marks.get(self)

    def release(self, dead_owner: object = None) -> None:
        self.is_released, self._owner = True, None
        entries, self.entries = self.entries, []
        for entry in entries:  # marks keep pointing at entries, and must not keep the history alive
            for value in entry.saved.values():
                value.owners -= 1
            entry.saved.clear()
            entry.parents = ()
            if not (entry.signature.is_plain or entry.signature.op.is_ours):
                entry.signature = None  # a user's rule may refer to the result, and no collector sees that


def watch(recording: Recording, x: Node, traits: int = 0) -> tuple[Node, Entry]:
    """A fresh node with x's value, and its entry. Other tapes that follow x follow it too.

    In a loop's body, `traits` are those of x's history outside the loop.
    """
    node = detached(x)
    for tape in tuple(x.marks) if x.marks else ():
        tape.record(node, (x,))
    entry: Any = recording.entry_of(node)
    is_new = entry is None or entry is _UNRECORDED
    if is_new:
        entry = new_entry(node, (x,), (None,))
        recording.add(node, entry)
    if traits or not is_new:
        entry.traits = _hooks.traits_of_source(entry.traits, traits)
    return node, entry
