"""Decide which nodes get a buffer. Every other node is computed inside the kernels that use it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from frontend.compiler import linear
from frontend.compiler.layouts import Index, Layout, broadcast_index, dense_layout, operand_index, step_of
from frontend.graph.node import Node
from frontend.graph.primitive import RECOMPUTABLE, Kind
from frontend.graph.structure import TRANSFER

# Larger kernels take long to compile.
MOST_NODES_IN_A_KERNEL = 128
# A value of more ops than this is stored if it would otherwise be computed several times over.
_MOST_OPS_TO_REPEAT = 8


def is_generated(node: Node) -> bool:
    """Whether a stored `node` is computed by a generated kernel, rather than by a call."""
    return node.type.device != "cpu" and node.op.torch is None and node.op.kind not in (Kind.CALL, Kind.PART)


def loop_operands(node: Node) -> Iterator[tuple[Node, Index]]:
    """The operands that the kernel of a stored `node` evaluates, each at its index in the iteration space."""
    kind = node.op.kind
    if kind is Kind.UPDATE:
        _, values, *rest = node.args
        index = linear.every_axis(values.shape)
        yield values, index
        if rest:
            yield rest[0], broadcast_index(index, rest[0].shape)
            yield from ((indices, index[: len(indices.shape)]) for indices in rest[1:])
    elif kind in (Kind.REDUCE, Kind.CONCATENATE):
        yield from ((arg, linear.every_axis(arg.shape)) for arg in node.args)
    elif kind is Kind.SCAN:
        index = linear.every_axis(node.args[0].shape)
        yield from ((arg, broadcast_index(index, arg.shape)) for arg in node.args)
    else:
        yield from operands_at(node, linear.every_axis(node.shape))


def operands_at(node: Node, index: Index) -> Iterator[tuple[Node, Index]]:
    """The operands that one element of a recomputable node is computed from, but for those that it loads."""
    if node.op.kind is Kind.VIEW:
        inner = operand_index(node, index)
        if inner is not None:
            yield node.args[0], inner
    elif node.op.kind is Kind.GATHER:
        yield from ((indices, index[: len(indices.shape)]) for indices in node.args[1:])
    else:
        yield from ((arg, broadcast_index(index, arg.shape)) for arg in node.args)


def _iterations(node: Node) -> int:
    if node.op.kind is Kind.UPDATE:
        return node.args[1].type.size
    return node.args[0].type.size if node.op.kind in (Kind.REDUCE, Kind.SCAN) else node.type.size


class Fusion:
    """`nodes` come operands first. `stored` starts as those that must be."""

    def __init__(self, nodes: Sequence[Node], stored: set[Node], fuse: bool) -> None:
        self.stored = stored
        self._views: dict[Node, Layout] = {}
        # For each buffer that is updated, the first node to do so.
        self._first_update: dict[Node, Node] = {}
        for node in nodes:
            self._store_what_must_be(node, fuse)
        self._store_what_pays(nodes)

    def layout(self, node: Node) -> Layout:
        """For a node that is stored, or is a view of one."""
        return dense_layout(node) if node in self.stored else self._views[node]

    def view_layout(self, node: Node) -> Layout:
        """For a view, in terms of what it is a view of, even if it is stored itself."""
        return self._views[node]

    def _operand_layout(self, arg: Node, user: Node) -> Layout:
        if arg in self._views and self._is_read_late(arg, user):
            self.stored.add(arg)
        return self._views[arg] if arg in self._views and arg not in self.stored else dense_layout(arg)

    def _is_read_late(self, view: Node, user: Node) -> bool:
        """Whether a small view would keep its buffer from being updated in place, unless taken first."""
        source = self._views[view].source
        update = self._first_update.get(source)
        return (
            update is not None
            and view.serial < update.serial < user.serial
            and view.type.size < source.type.size
        )

    def _store_what_must_be(self, node: Node, fuse: bool) -> None:
        kind = node.op.kind
        if kind is Kind.VIEW:
            self._place_view(node)
            return
        if kind is Kind.SCALAR:
            return
        if kind not in RECOMPUTABLE or not fuse or not is_generated(node):
            self.stored.add(node)
        if kind is Kind.GATHER:
            self.stored.add(self._operand_layout(node.args[0], node).source)
        if not is_generated(node) and kind is not Kind.PART:
            for position in range(len(node.args)):
                self._pass_to_call(node, position)
        if node.op.overwrites is not None:
            base = node.args[node.op.overwrites]
            self._store_whole(base, node)
            self._first_update.setdefault(self.layout(base).source, node)

    def _place_view(self, node: Node) -> None:
        arg = node.args[0]
        layout = self._operand_layout(arg, node).through([step_of(node)])
        if layout is None:
            self.stored.add(arg)
            layout = dense_layout(arg).through([step_of(node)])
            assert layout is not None
        self._views[node] = layout
        needs_strides = operand_index(node, linear.every_axis(node.shape)) is None
        if needs_strides or (node.type.device == "cpu" and layout.source.op.kind is not Kind.SCALAR):
            self.stored.add(layout.source)

    def _store_whole(self, arg: Node, user: Node) -> None:
        layout = self._operand_layout(arg, user)
        self.stored.add(layout.source if layout.is_whole() else arg)

    def _pass_to_call(self, node: Node, position: int) -> None:
        arg = node.args[position]
        layout = self._operand_layout(arg, node)
        if node.op is TRANSFER:
            self._store_whole(arg, node)
        elif layout.source.op.kind is Kind.SCALAR:
            # NumPy can broadcast a number by itself, and a plugin may ask for one.
            if node.type.device != "cpu" and not (position in node.op.numbers and arg is layout.source):
                self.stored.add(arg)
        elif arg.type.device != "cpu" and min(layout.strides, default=0) < 0:
            self.stored.add(arg)  # torch has no negative strides
        else:
            self.stored.add(layout.source)

    def _store_what_pays(self, nodes: Sequence[Node]) -> None:
        ops: dict[Node, int] = {}  # a bound on the work to compute one element from buffers
        for node in nodes:
            own = node.op.kind in (Kind.ELEMENTWISE, Kind.GATHER)
            inherited = sum(ops[arg] for arg in set(node.args) if arg not in self.stored)
            ops[node] = min(own + inherited, MOST_NODES_IN_A_KERNEL)

        uses: dict[Node, set[tuple[Node, Index]]] = defaultdict(set)  # (kernel, index) pairs
        sizes: dict[Node, int] = defaultdict(int)
        for node in reversed(nodes):
            if not is_generated(node):
                continue
            mine = uses.pop(node, set())
            for root, _ in mine:
                sizes[root] += 1
            if node not in self.stored and mine and self._pays(node, mine, ops[node], sizes):
                self.stored.add(node)
            if node in self.stored:
                for arg, index in loop_operands(node):
                    # Each part of a concatenation is a kernel of its own.
                    uses[arg].add((arg if node.op.kind is Kind.CONCATENATE else node, index))
            else:
                for root, outer_index in mine:
                    for arg, index in operands_at(node, outer_index):
                        uses[arg].add((root, index))

    def _pays(self, node: Node, uses: set[tuple[Node, Index]], ops: int, sizes: dict[Node, int]) -> bool:
        kind = node.op.kind
        if kind in (Kind.SCALAR, Kind.IOTA):
            return False
        if kind is Kind.VIEW:
            return any(
                self._is_read_late(node, root) or sizes[root] > 2 * MOST_NODES_IN_A_KERNEL for root, _ in uses
            )
        if any(sizes[root] > MOST_NODES_IN_A_KERNEL for root, _ in uses):
            return True
        # Used at several indices of one kernel, as in a stencil, the work doubles at every level.
        if len(uses) > len({root for root, _ in uses}) and ops > 1:
            return True
        return ops > _MOST_OPS_TO_REPEAT and sum(_iterations(root) for root, _ in uses) > node.type.size
