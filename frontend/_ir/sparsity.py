"""Values that are zero but for a few rows or blocks, such as the gradient of a large table.

They are small while they are pending, so an automatic flush stores their operands and leaves them pending.
"""

from collections.abc import Iterable

from frontend._core.hooks import hooks
from frontend._core.node import Node
from frontend._core.primitive import Kind
from frontend._core.views import BROADCAST, WRITE
from frontend._ir.views import behind_views, is_zeros

_MOST_VISITS = 4096
_MOST_SCALINGS = 32  # a longer chain is a running average, which no rewrite turns into an update in place
_SUMS = ("add", "subtract", "negative", "astype")


def is_sparse_term(node: Node) -> bool:
    """Whether it is a pending scatter or product into zeros, and larger than any of its other operands."""
    position, args = node.op.overwrites, node.args
    if position is None or node.op is WRITE or not args or not is_zeros(args[position]):
        return False
    return all(arg.type.size < node.type.size for place, arg in enumerate(args) if place != position)


def is_sparse(node: Node) -> bool:
    """Whether it is a scaled sum of sparse terms."""
    return _sources(node, through_dense=False) is not None


def small_sources(node: Node) -> list[Node] | None:
    """What to store in place of a sparse value, or of an update by one. None for any other value.

    The update stays pending too: until it is assigned to its array, that array owns the buffer to overwrite.
    """
    if node.op.foreign and node.op.overwrites is not None:
        return _worth_storing(node.args)
    return _sources(node, through_dense=True)


def _sources(root: Node, through_dense: bool) -> list[Node] | None:
    sources: list[Node] = []
    has_terms, scalings, seen, stack = False, 0, set(), [root]
    while stack:
        node = stack.pop()
        if node in seen:
            continue
        seen.add(node)
        if len(seen) > _MOST_VISITS or scalings > _MOST_SCALINGS:
            return None
        if is_sparse_term(node):
            has_terms = True
            sources += (arg for place, arg in enumerate(node.args) if place != node.op.overwrites)
        elif _is_linear(node, root) and (
            node is root or not (through_dense and node.owners) or is_sparse(node)
        ):
            stack += node.args
            scalings += _is_scaling(node)
        elif through_dense or behind_views(node).type.size == 1:
            sources.append(node)
        else:
            return None
    return _worth_storing(sources) if has_terms else None


def _worth_storing(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in map(behind_views, nodes) if node.op.kind is not Kind.SCALAR]


def _is_linear(node: Node, root: Node) -> bool:
    is_view = node.op.kind is Kind.VIEW and node.op is not BROADCAST
    is_sum = node.op.kind is Kind.ELEMENTWISE and node.op.name in _SUMS
    return bool(node.args) and node.type.size == root.type.size and (is_view or is_sum or _is_scaling(node))


def _is_scaling(node: Node) -> bool:
    is_product = node.op.kind is Kind.ELEMENTWISE and node.op.name in ("multiply", "divide")
    return is_product and any(arg.type.size == 1 for arg in node.args)


hooks.is_sparse = is_sparse
