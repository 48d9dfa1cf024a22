"""Decide which nodes get a buffer. Every other node is computed inside the kernels that use it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from frontend._compiler import linear
from frontend._compiler.layouts import Index, Layout, broadcast_index, dense_layout, operand_index, step_of
from frontend._core.node import Node
from frontend._core.primitive import RECOMPUTABLE, Kind
from frontend._ir.reductions import ARGMAX, ARGMIN
from frontend._ir.structure import TRANSFER

# Larger kernels take long to compile: for loads and stores, the time grows as the cube of their number.
MOST_NODES_IN_A_KERNEL, MOST_ACCESSES_IN_A_KERNEL = 768, 128
# A launch takes 4096 arguments at most, and a load may need one for each axis.
MOST_STRIDES_IN_A_KERNEL = 1536
# Below this many elements a kernel takes about as long as its launch, so tuning it would only add compiles.
SMALL_LOOP = 2**20
# A value of more ops than this is stored if it would otherwise be computed several times over.
_MOST_OPS_TO_REPEAT = 8
_MOST_UNIFORM_OPS = 32  # a thread computes such a value once, for all its elements
_OPS_AS_SLOW_AS_A_BUFFER = 64  # for each element, written and read
# Reductions this short are written out, so that they can be part of another: always, or to spare a buffer.
_ALWAYS_UNROLLED, _LONGEST_UNROLLED = 4, 32
_MOST_SUMMED_COLUMNS = 4096


def can_sum_columns(rows: int, columns: int) -> bool:
    """Whether a kernel that reduces these rows can keep a running sum of each column too, and gains by it."""
    return rows * columns > SMALL_LOOP and 1 < columns <= min(rows, _MOST_SUMMED_COLUMNS)


def is_generated(node: Node) -> bool:
    """Whether a stored `node` is computed by a generated kernel, rather than by a call."""
    return node.type.device != "cpu" and node.op.torch is None and node.op.kind not in (Kind.CALL, Kind.PART)


def loop_operands(node: Node, unrolled: bool = False) -> Iterator[tuple[Node, Index]]:
    """The operands that the kernel of a stored `node` evaluates, each at its index in the iteration space."""
    kind = node.op.kind
    if kind is Kind.UPDATE:
        _, values, *rest = node.args
        index = linear.every_axis(values.shape)
        yield values, index
        if rest:
            yield rest[0], broadcast_index(index, rest[0].shape)
            yield from ((indices, index[: len(indices.shape)]) for indices in rest[1:])
    elif kind in (Kind.REDUCE, Kind.CONCATENATE) and not unrolled:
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
    elif node.op.kind is Kind.REDUCE:
        (arg,) = node.args
        for term in itertools.product(*(range(arg.shape[axis]) for axis in node.params)):
            kept, fixed = iter(index), dict(zip(node.params, map(linear.offset, term)))
            yield arg, tuple(fixed[axis] if axis in fixed else next(kept) for axis in range(len(arg.shape)))
    else:
        yield from ((arg, broadcast_index(index, arg.shape)) for arg in node.args)


def _terms(reduction: Node) -> int:
    return math.prod(reduction.args[0].shape[axis] for axis in reduction.params)


def _long_axes(node: Node) -> int:
    return sum(size > 1 for size in node.shape)


class Fusion:
    """`nodes` come operands first. `stored` starts as those that must be."""

    def __init__(self, nodes: Sequence[Node], stored: set[Node], needed: Iterable[Node], fuse: bool) -> None:
        self.stored = stored
        self.unrolled: set[Node] = set()
        self._lingering = _lingering(nodes, stored, needed)
        self._largest_source: dict[Node, int] = {}  # the size of the largest buffer that it is computed from
        self._uniform: set[Node] = set()  # all its elements are one value
        self._views: dict[Node, Layout] = {}
        # For each buffer that is updated, the first node to do so.
        self._first_update: dict[Node, Node] = {}
        for node in nodes:
            self._largest_source[node] = max(map(self._source_size, node.args), default=0)
            keeps_uniform = node.op.kind in (Kind.ELEMENTWISE, Kind.VIEW)
            if node.type.size == 1 or (keeps_uniform and self._uniform.issuperset(node.args)):
                self._uniform.add(node)
            self._store_what_must_be(node, fuse)
        self._store_what_pays(nodes)

    def layout(self, node: Node) -> Layout:
        """For a node that is stored, or is a view of one."""
        return dense_layout(node) if node in self.stored else self._views[node]

    def view_layout(self, node: Node) -> Layout:
        """For a view, in terms of what it is a view of, even if it is stored itself."""
        return self._views[node]

    def _source_size(self, node: Node) -> int:
        return node.type.size if node in self.stored else self._largest_source[node]

    def _is_spread(self, node: Node) -> bool:
        """Whether it is far larger than all that it is computed from, as the pairs of two lists are."""
        return 8 * self._largest_source[node] <= node.type.size

    def _unroll(self, node: Node) -> bool:
        """Write a reduction out, if that pays. True if it may then be recomputed.

        Its bits depend on that choice, so unless its shape alone decides, it must not stay pending.
        """
        terms = _terms(node)
        always = terms == 1 or (terms <= _ALWAYS_UNROLLED and _long_axes(node) > 1)
        size = node.args[0].type.size
        is_large_and_spread = size > SMALL_LOOP and 8 * self._largest_source[node] <= size
        pays = terms <= _LONGEST_UNROLLED and is_large_and_spread
        if terms > 1 and (node.op in (ARGMAX, ARGMIN) or not (always or pays)):
            return False
        self.unrolled.add(node)
        return always or node not in self._lingering

    def _iterations(self, node: Node) -> int:
        if node.op.kind is Kind.UPDATE:
            return node.args[1].type.size
        loops = node.op.kind in (Kind.REDUCE, Kind.SCAN) and node not in self.unrolled
        return (node.args[0] if loops else node).type.size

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
        recomputable = (
            self._unroll(node) if kind is Kind.REDUCE and is_generated(node) else kind in RECOMPUTABLE
        )
        if not recomputable or not fuse or not is_generated(node):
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
            work = _terms(node) * (1 + inherited) - 1 if node in self.unrolled else own + inherited
            ops[node] = min(work, MOST_NODES_IN_A_KERNEL)

        uses: dict[Node, set[tuple[Node, Index]]] = defaultdict(set)  # (kernel, index) pairs
        sizes: dict[Node, int] = defaultdict(int)
        loads: dict[Node, int] = defaultdict(int)  # by kernel, if all its operands so far were stored

        def use(arg: Node, root: Node, index: Index) -> None:
            loads[root] += arg.op.kind is not Kind.SCALAR and (root, index) not in uses[arg]
            uses[arg].add((root, index))

        for node in reversed(nodes):
            if not is_generated(node):
                continue
            mine = uses.pop(node, set())
            for root, _ in mine:
                sizes[root] += _weight(node) if node in self.stored or node.op.kind is Kind.VIEW else 1
            if node not in self.stored and mine and self._pays(node, mine, ops[node], sizes, loads):
                self.stored.add(node)
            if node in self.stored:
                for arg, index in loop_operands(node, node in self.unrolled):
                    # Each part of a concatenation is a kernel of its own.
                    use(arg, arg if node.op.kind is Kind.CONCATENATE else node, index)
            else:
                for root, outer_index in mine:
                    loads[root] -= node.op.kind not in (Kind.SCALAR, Kind.GATHER)
                    for arg, index in operands_at(node, outer_index):
                        use(arg, root, index)

    def _pays(
        self,
        node: Node,
        uses: set[tuple[Node, Index]],
        ops: int,
        sizes: dict[Node, int],
        loads: dict[Node, int],
    ) -> bool:
        kind = node.op.kind
        if kind in (Kind.SCALAR, Kind.IOTA):
            return False
        if kind is Kind.VIEW:
            return any(
                self._is_read_late(node, root) or sizes[root] > 2 * MOST_NODES_IN_A_KERNEL for root, _ in uses
            )
        if any(
            sizes[root] > MOST_NODES_IN_A_KERNEL or loads[root] > MOST_ACCESSES_IN_A_KERNEL
            for root, _ in uses
        ):
            return True
        repeats = sum(self._iterations(root) for root, _ in uses) / max(node.type.size, 1) - 1
        if repeats <= 0 or (node in self._uniform and ops <= _MOST_UNIFORM_OPS):
            return False
        if self._is_spread(node):
            return ops * repeats > _OPS_AS_SLOW_AS_A_BUFFER
        # Used at several indices of one kernel, as in a stencil, the work doubles at every level.
        return ops > (1 if len(uses) > len({root for root, _ in uses}) else _MOST_OPS_TO_REPEAT)


def _weight(node: Node) -> int:
    """What a load counts towards the size of a kernel."""
    return 1 + _long_axes(node) * MOST_NODES_IN_A_KERNEL // MOST_STRIDES_IN_A_KERNEL


def _lingering(nodes: Sequence[Node], wanted: set[Node], needed: Iterable[Node]) -> set[Node]:
    """Those that may be needed after the plan, perhaps by a value that stays pending."""
    found = set(needed)
    for node in reversed(nodes):
        if node in found and node not in wanted:
            is_short = node.op.kind is Kind.REDUCE and _terms(node) <= _ALWAYS_UNROLLED
            found.update(node.args if is_short or node.op.kind in RECOMPUTABLE else ())
    return found
