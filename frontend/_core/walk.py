"""Walk the pending work behind some targets, into a key. Only a new key needs a program."""

from collections.abc import Collection
from typing import Any

import cython

from frontend._core import staging
from frontend._core.buffers import Unavailable
from frontend._core.hooks import hooks
from frontend._core.node import PART, PLACEHOLDER, SCALAR
from frontend._core.primitive import Kind
from frontend._core.views import SLICE

if not cython.compiled:
    from frontend._core.node import Node, next_serial

# What needs a value once the plan has run. The compiler is told this for each value of a program.
DEAD = 0
READ = 1  # pending work outside the plan reads it
OWNED = 2  # an array or a tape holds it
WANTED = 3  # the plan must store it, as it is an output
Needs = tuple[int, ...]

_PART, _SCALAR, _SLICE, _READ, _OWNED, _WANTED = PART, SCALAR, SLICE, READ, OWNED, WANTED
_NO_PARAMS, _PARAMS = (), "with"  # most ops have none, so a key has this mark before any
# A held chain this long is stored when a second flush needs it, so that it is not recomputed for ever.
_DEPTH_WORTH_STORING = 8


@cython.no_gc
class Walk:
    __slots__ = ("dynamic", "key", "nodes", "slots")
    key: tuple[Any, ...]  # equal for walks that one plan can serve
    nodes: list[Node]  # the targets first
    dynamic: list[Any]  # by slot of a Symbol
    slots: dict[int, int]  # by the id of a slice's starts

    @property
    def needs(self) -> Needs:
        """The key ends with the place and the need of each node that is not dead, and their number."""
        end = self.key[-1 - 2 * self.key[-1] : -1]
        by_place = dict(zip(end[::2], end[1::2]))
        return tuple([by_place.get(place, DEAD) for place in range(len(self.nodes))])


def walk(targets: Collection[Node]) -> Walk:
    """`targets` are pending and distinct. The caller holds the lock, as nodes keep the walk's notes."""
    stamp, nodes = next_serial(), list(targets)
    key: list[Any] = []
    dynamic: list[Any] = []
    slots: dict[int, int] = {}
    literals = []
    wanted, state_bytes = len(nodes), -1
    for place in range(wanted):
        node = nodes[place]
        node.walk, node.place, node.uses_walked = stamp, place, 0
    for node in nodes:
        if not node.args:
            _describe_leaf(node, key, dynamic)
            continue
        if node.passed_over:
            state_bytes = max(state_bytes, _superseded_bytes(node))
        if node.params is not _NO_PARAMS:
            key.append(_PARAMS)
            key.append(node.params)
        key.append(node.op)
        for arg in node.args:
            if arg.serial < 0:
                key.append(arg.params)
                literals.append(arg.dynamic)
            elif arg.walk == stamp:
                arg.uses_walked += 1
                key.append(arg.place)
            else:
                arg.walk, arg.place, arg.uses_walked = stamp, len(nodes), 1
                nodes.append(arg)
                key.append(None)
        if node.op is _SLICE:
            _describe_starts(node.dynamic, key, dynamic, slots)
        elif node.dynamic is not None:
            for starts in node.dynamic:
                if starts:
                    _describe_starts(starts, key, dynamic, slots)
        elif node.op is _PART:  # a call runs once, so it must yield every output that is still alive
            arg = node.args[0]
            for part in arg.pending_readers():
                if part.walk != stamp:
                    part.walk, part.place, part.uses_walked = stamp, len(nodes), 0
                    nodes.append(part)
                    key.append(Kind.PART)
    needed = 0
    for node in nodes:
        if node.place < wanted or node.owners or node.uses > node.uses_walked:
            key.append(node.place)
            key.append(_WANTED if node.place < wanted else _need_of(node, state_bytes))
            needed += 1
    key.append(needed)
    found = Walk.__new__(Walk)
    found.key, found.nodes, found.dynamic, found.slots = tuple(key), nodes, dynamic + literals, slots
    return found


def _describe_leaf(node: Node, key: list[Any], dynamic: list[Any]) -> None:
    if node.buffer is not None:
        node.buffer.require_intact()
        key.append(node.type)
    elif node.op is _SCALAR:
        key += node.params, node.type
        dynamic.append(node.dynamic)
    elif node.op is PLACEHOLDER:
        raise _unreadable()
    else:
        key += node.op, node.params


def _describe_starts(starts: Any, key: list[Any], dynamic: list[Any], slots: dict[int, int]) -> None:
    """A read and a write through one view share their symbols, which shows that they coincide."""
    slot = slots.setdefault(id(starts), len(dynamic))
    key.append(~slot)
    if slot == len(dynamic):
        dynamic += starts


def _superseded_bytes(node: Node) -> int:
    """Of an operand that an even earlier flush passed over, and that no array holds any more. Or else -1.

    That is the mark of a loop whose state is never stored: each flush would run all its turns so far.
    """
    found = -1
    for arg in node.args:
        if 0 < arg.passed_over < node.passed_over and arg.args and not arg.owners:
            found = max(found, arg.type.nbytes)
    return found


def _need_of(node: Node, state_bytes: int) -> int:
    if node.passed_over or node.type.nbytes <= state_bytes:
        if (
            node.depth > _DEPTH_WORTH_STORING
            and node.op.kind is Kind.ELEMENTWISE
            and not hooks.is_sparse(node)
        ):
            return _WANTED
    return _OWNED if node.owners else _READ


def _unreadable() -> Unavailable:
    stage = staging.current.get()
    if stage is not None and stage.op == "jit":
        return Unavailable(
            "jit: the function is recorded only once, so its values cannot be read: they cannot be printed, "
            "decide a branch or a shape, or go to NumPy. Use where in place of if or a boolean index, and "
            "return what you want to see; or call the function without jit"
        )
    if stage is not None and stage.op in ("vmap", "checkpoint"):
        return Unavailable(
            f"{stage.op}: the function is recorded on placeholders, so its values cannot be read: they "
            "cannot be printed, decide a branch or a shape, or go to NumPy. Use where in place of if or a "
            "boolean index"
        )
    return Unavailable(
        "this array stands for a value that does not exist yet, and cannot be read. In the function "
        "of a scan, values cannot decide branches, shapes or slices, or go to NumPy: use where, "
        "until or an index array, and return what you want to see"
    )
