"""Walk the pending work behind some targets, into a key. Only a new key needs a program."""

from collections.abc import Collection
from typing import Any

import cython

from frontend._core import staging
from frontend._core.buffers import Unavailable
from frontend._core.hooks import hooks
from frontend._core.node import PART, PLACEHOLDER, SCALAR
from frontend._core.primitive import Kind
from frontend._core.views import SLICE, WRITE

if not cython.compiled:
    from frontend._core.node import Node, next_serial

# What needs a value once the plan has run. The compiler is told this for each value of a program.
DEAD = 0
READ = 1  # pending work outside the plan reads it
OWNED = 2  # an array or a tape holds it
WANTED = 3  # the plan must store it, as it is an output
Needs = tuple[int, ...]

_PART, _SCALAR, _SLICE, _WRITE, _READ, _OWNED, _WANTED = PART, SCALAR, SLICE, WRITE, READ, OWNED, WANTED
_ELEMENTWISE = Kind.ELEMENTWISE
PARAMS = _PARAMS = "with"  # most ops have none, so a key has this mark before any
_NO_PARAMS = ()
UNROLLED = "unrolled"  # marks a short reduction that one plan wrote out, as the next must do too
# A held chain this long is stored when a second flush needs it, so that it is not recomputed for ever.
_DEPTH_WORTH_STORING = 8
# A large array with a last axis this short has components, as x, y, z. A slice's component is in the key.
MOST_COMPONENTS = _MOST_COMPONENTS = 32
LEAST_WITH_COMPONENTS = 2**17


@cython.no_gc
class Walk:
    __slots__ = ("components", "dynamic", "key", "nodes", "slots")
    key: tuple[Any, ...]  # equal for walks that one plan can serve
    nodes: list[Node]  # the targets first
    dynamic: list[Any]  # by slot of a Symbol
    slots: dict[int, int]  # by the id of a slice's starts
    components: list[Any]  # the starts of slices that take one component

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
    components: list[Any] = []
    wanted, may_be_sparse = len(nodes), False
    earlier: dict[tuple[int, int], int] = {}
    for place in range(wanted):
        node = nodes[place]
        node.walk, node.place, node.uses_walked = stamp, place, 0
    for node in nodes:
        if not node.args:
            _describe_leaf(node, key, dynamic)
            if node.buffer is not None and not node.owners:
                _note_dead_value(node, earlier)
            continue
        if node.passed_over and not node.owners:
            _note_dead_value(node, earlier)
        if node.passed_over and node.op.kind is Kind.REDUCE:
            key.append(UNROLLED)
        if node.params is not _NO_PARAMS:
            key.append(_PARAMS)
            key.append(node.params)
        key.append(node.op)
        may_be_sparse = may_be_sparse or (len(node.args) > 2 and node.op.overwrites is not None)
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
            _describe_component(node, node.params, node.dynamic, key, components)
        elif node.dynamic is not None:
            for starts in node.dynamic:
                if starts:
                    _describe_starts(starts, key, dynamic, slots)
            if node.op is _WRITE and node.params and node.params[0][0] is _SLICE:
                _describe_component(node, node.params[0][1], node.dynamic[0], key, components)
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
            key.append(_WANTED if node.place < wanted else _need_of(node, earlier, may_be_sparse))
            needed += 1
    key.append(needed)
    found = Walk.__new__(Walk)
    found.key, found.nodes, found.dynamic, found.slots = tuple(key), nodes, dynamic + literals, slots
    found.components = components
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


def _describe_component(node: Node, cuts: Any, starts: Any, key: list[Any], components: list[Any]) -> None:
    base = node.args[0]
    if base.type.shape and base.type.shape[-1] <= _MOST_COMPONENTS and len(cuts) > 1:
        if base.type.size >= LEAST_WITH_COMPONENTS and (place := component_of(cuts, starts)) is not None:
            key.append((place,))
            components.append(starts)


def component_of(cuts: Any, starts: Any) -> int | None:
    """The index on the last axis, if a slice takes one known index there and several on another axis."""
    last = cuts[-1] if cuts else None
    if last is None or last[0] != 1 or type(starts[-1]) is not int:
        return None
    for cut in cuts[:-1]:
        if cut is None or cut[0] != 1:
            return starts[-1]
    return None


def _note_dead_value(node: Node, earlier: dict[tuple[int, int], int]) -> None:
    """Note, by position, the bytes of a value that an earlier flush computed and no array holds any more."""
    if (position := node.position) is not None:
        earlier[id(position[0]), position[1]] = node.type.nbytes


def _need_of(node: Node, earlier: dict[tuple[int, int], int], may_be_sparse: bool) -> int:
    if node.args and (node.op is _WRITE or node.op.kind is _ELEMENTWISE):
        is_long = node.passed_over and node.depth > _DEPTH_WORTH_STORING
        if (is_long or (node.owners and _is_loop_state(node, earlier))) and not (
            may_be_sparse and hooks.is_sparse(node)
        ):
            return _WANTED
    return _OWNED if node.owners else _READ


def _is_loop_state(node: Node, earlier: dict[tuple[int, int], int]) -> bool:
    """Whether the node's line also made a dead value that this flush reads, as a loop's state does.

    Left pending, such a node would make each read run all turns so far.
    """
    if not earlier or (position := node.position) is None:
        return False
    return node.type.nbytes <= 2 * earlier.get((id(position[0]), position[1]), -1)


def _unreadable() -> Unavailable:
    stage = staging.current.get()
    if stage is not None and stage.op == "jit":
        return Unavailable(
            "jit: the function is recorded only once, so its values cannot be read: they cannot be printed, "
            "decide a branch or a shape, or go to NumPy. Use where or cond in place of if, and "
            "where in place of a boolean index; return what you want to see, or call the function without jit"
        )
    if stage is not None and stage.op in ("vmap", "checkpoint"):
        return Unavailable(
            f"{stage.op}: the function is recorded on placeholders, so its values cannot be read: they "
            "cannot be printed, decide a branch or a shape, or go to NumPy. Use where or cond for an if, "
            "and where in place of a boolean index"
        )
    return Unavailable(
        "this array stands for a value that does not exist yet, and cannot be read. In the function "
        "of a loop or a cond, values cannot decide an if, a shape or a slice, or go to NumPy: use where, "
        "cond, until or an index array, pass a NumPy array through asarray before you index it, and "
        "return what you want to see"
    )
