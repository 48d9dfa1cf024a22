"""Walk the pending work behind some targets, into a key. Only a new key needs a program."""

from collections.abc import Collection, Container
from typing import Any, NamedTuple

from frontend._compiler.program import DEAD, OWNED, READ, WANTED
from frontend._core import staging
from frontend._core.buffers import Unavailable
from frontend._core.node import PART, PLACEHOLDER, SCALAR, Node
from frontend._core.primitive import Kind
from frontend._ir.sparsity import is_sparse
from frontend._ir.views import SLICE

# A held chain this long is stored when a second flush needs it, so that it is not recomputed for ever.
_DEPTH_WORTH_STORING = 8


class Walk(NamedTuple):
    key: tuple[Any, ...]  # equal for walks that one plan can serve
    nodes: list[Node]  # the targets first
    dynamic: list[Any]  # by slot of a Symbol
    needs: dict[int, int]  # by place in `nodes`, for those that are not dead
    slots: dict[int, int]  # by the id of a slice's starts


def walk(targets: Collection[Node]) -> Walk:
    """`targets` are pending and distinct. This runs for every op of every flush, so each line counts."""
    nodes = list(targets)
    places = {node: place for place, node in enumerate(nodes)}
    key: list[Any] = []
    dynamic: list[Any] = []
    slots: dict[int, int] = {}
    literals: list[Any] = []
    shared: list[Node] = []  # those that something outside the walk may need
    count = wanted = len(nodes)
    for node in nodes:
        if node.owners or len(node.readers) > 1:
            shared.append(node)
        args = node.args
        if not args:
            if node.buffer is not None:
                node.buffer.require_intact()
                key.append(node.type)
            elif node.op is SCALAR:
                key += node.params, node.type
                dynamic.append(node.dynamic)
            elif node.op is PLACEHOLDER:
                raise _unreadable()
            else:
                key += node.op, node.params
            continue
        key += node.op, node.params
        for arg in args:
            if arg in places:
                key.append(places[arg])
            elif arg.serial < 0:
                key.append(arg.params)
                literals.append(arg.dynamic)
            else:
                places[arg] = count
                count += 1
                nodes.append(arg)
                key.append(None)
        if node.dynamic is not None:
            for starts in (node.dynamic,) if node.op is SLICE else filter(None, node.dynamic):
                # A read and a write through one view share their symbols, which shows that they coincide.
                key.append(~slots.setdefault(id(starts), len(dynamic)))
                if ~key[-1] == len(dynamic):
                    dynamic += starts
        elif node.op is PART:  # a call runs once, so it must yield every output that is still alive
            for part in args[0].pending_readers():
                if part not in places:
                    places[part] = count
                    count += 1
                    nodes.append(part)
                    shared.append(part)
                    key.append(PART.kind)

    needs = dict.fromkeys(range(wanted), WANTED)
    for node in shared:
        if (need := need_of(node, places)) != DEAD:
            needs.setdefault(places[node], need)
    return Walk((tuple(key), *needs.items()), nodes, dynamic + literals, needs, slots)


def need_of(node: Node, walked: Container[Node]) -> int:
    """What needs a node that is no target, once the walked ones have run."""
    need = OWNED
    if not node.owners:
        for link in node.readers:
            reader = link()
            if reader is not None and reader not in walked and reader.args:
                need = READ
                break
        else:
            return DEAD
    return WANTED if node.passed_over and _is_worth_storing(node) else need


def _is_worth_storing(node: Node) -> bool:
    return node.depth > _DEPTH_WORTH_STORING and node.op.kind is Kind.ELEMENTWISE and not is_sparse(node)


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
