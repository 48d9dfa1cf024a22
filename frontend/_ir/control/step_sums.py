"""Sum the gradient of a loop's constant over the steps, doing as little as can be inside the loop."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

from frontend._core.dtypes import working_dtype
from frontend._core.node import SCALAR, Node, placeholder
from frontend._core.primitive import Kind
from frontend._core.types import Shape, dense_strides
from frontend._core.views import IDENTITY, PERMUTE, RESHAPE, STOPS_GRADIENT, strides_after, zeros
from frontend._ir.autodiff.parts import add_gradients
from frontend._ir.control.loop import rows
from frontend._ir.elementwise import CAST, add, cast, outer
from frontend._ir.indexing import SCATTER_ADD, SORTED_SCATTER_ADD, scatter
from frontend._ir.products import MATMUL, matmul
from frontend._ir.program import depending_on
from frontend._ir.reductions import SUM, reduce
from frontend._ir.views import behind_views, is_zeros, permute, reshape

# Builds a value after the loop, from the stack of each output and the last value of each accumulator.
Finish = Callable[[Sequence[Node], Sequence[Node]], Node]

_SLACK = 8  # an LSTM's gates are four times its state
# A stack that only saves time may take this many bytes, or this many times those of its weight.
_FEW_BYTES, _TIMES_THE_WEIGHT = 2**22, 2


class StepSums:
    """Collects the outputs of the backward step.

    `given` has the stacks of the nodes that it takes, and `pieces` what those of the states are joined from.
    """

    def __init__(self, given: dict[Node, Node], pieces: dict[Node, list[Node]], steps: int) -> None:
        self.outputs: list[Node] = []
        # Sums that the loop carries: the placeholder for each, and the output that feeds it.
        self.accumulators: list[tuple[Node, int]] = []
        self._given, self._pieces, self._steps = given, pieces, steps
        self._stacked: set[Node] = set()

    def output(self, node: Node) -> int:
        if node not in self.outputs:
            self.outputs.append(node)
        return self.outputs.index(node)

    def stack(self, node: Node, steps: range | None = None) -> Finish:
        """The values of `node` at these steps, or at all. Of a view, it is the same view of a stack."""
        steps = steps or range(self._steps)
        if node in self._given:
            return lambda stacks, sums: self._given_rows(node, steps)
        if not self._is_view(node):
            self._stacked.add(node)
            place = self.output(node)
            return lambda stacks, sums: rows(stacks[place], steps.start, len(steps))
        inner = self.stack(node.args[0], steps)
        if node.op is PERMUTE:
            return lambda *results: permute(inner(*results), (0, *(axis + 1 for axis in node.params)))
        return lambda *results: reshape(inner(*results), (len(steps), *node.shape))

    def totals(self, gradients: dict[int, Node]) -> dict[int, Finish]:
        terms = {place: _terms(gradient) for place, gradient in gradients.items()}
        # Products come first: a bias's gradient is often the sum of a factor that they stack anyway.
        # The largest weight has most room for stacks, which the others may then share.
        by_size = sorted((term for some in terms.values() for term in some), key=lambda x: -x.type.size)
        later = {term: self._after_loop(term) for term in by_size}
        return {place: self._total(gradients[place], some, later) for place, some in terms.items()}

    def hoist_products(self, returning: Sequence[Node]) -> None:
        """Give the step its products of a stacked row and a constant, which are then one product before it.

        That one may round otherwise, so a product stays if a comparison, as for `maximum`, depends on it.
        """
        variables = [*self._given, *returning]
        inner = depending_on(variables, self.outputs)
        varying, compared = {*variables, *inner}, set[Node]()
        for node in reversed(inner):
            if node in compared or not node.type.is_float or node.type.parts:
                compared.update(node.args)
        largest = _SLACK * self._largest_row()
        for node in inner:
            if node.op is not MATMUL or len(node.shape) != 2 or node in compared or node.type.size > largest:
                continue
            mapped = [x in varying for x in node.args]
            row, weight = node.args[mapped[1]], node.args[mapped[0]]
            if sum(mapped) == 1 and self._behind_views(row) in self._given and self._fit([row, node], weight):
                operands = [self.stack(x)((), ()) if x in varying else x for x in node.args]
                self._given[node] = MATMUL.batch(node.params, operands, mapped)  # type: ignore[misc]

    def _total(self, gradient: Node, terms: list[Node], later: dict[Node, Finish | None]) -> Finish:
        dtype = working_dtype(gradient.dtype)
        known = [(term, later[term] or self._from_stack(term)) for term in terms]
        finishes = [finish for _, finish in known if finish]
        if rest := [reshape(cast(term, dtype), gradient.shape) for term, finish in known if not finish]:
            total, place = placeholder(gradient.type.with_dtype(dtype)), len(self.accumulators)
            self.accumulators.append((total, self.output(functools.reduce(add_gradients, rest, total))))
            finishes.append(lambda stacks, sums: sums[place])

        def finish(*results: Sequence[Node]) -> Node:
            parts = (reshape(cast(one(*results), dtype), gradient.shape) for one in finishes)
            return cast(functools.reduce(operator.add, parts), gradient.dtype)

        return finish

    def _given_rows(self, node: Node, steps: range) -> Node:
        """Rows that lie in one piece come from that, so that the pieces need not be joined."""
        for piece, start in zip(self._pieces.get(node, ()), self._seams(node)):
            if start <= steps.start and steps.stop <= start + piece.shape[0]:
                return rows(piece, steps.start - start, len(steps))
        return rows(self._given[node], steps.start, len(steps))

    def _seams(self, node: Node) -> list[int]:
        return [0, *itertools.accumulate(piece.shape[0] for piece in self._pieces.get(node, ()))]

    def _is_view(self, node: Node) -> bool:
        return bool(node.args) and node.op in (RESHAPE, PERMUTE, IDENTITY) and node.params != STOPS_GRADIENT

    def _behind_views(self, node: Node) -> Node:
        while node not in self._given and self._is_view(node):
            node = node.args[0]
        return node

    def _from_stack(self, term: Node) -> Finish | None:
        summed, axes = (term.args[0], term.params) if term.op is SUM and term.args else (term, ())
        base = self._behind_views(summed)
        if (base not in self._given and base not in self._stacked) or not self._fit([summed], term):
            return None
        stack = self.stack(summed)
        return lambda *results: reduce(SUM, stack(*results), (0, *(axis + 1 for axis in axes)))

    def _fit(self, nodes: Sequence[Node], weight: Node) -> bool:
        return all(self._has_room(x, weight) or self._is_stored(self._behind_views(x)) for x in nodes)

    def _has_room(self, node: Node, weight: Node) -> bool:
        """For a new stack of `node`. A long loop must keep little beside its states."""
        return self._steps * node.type.nbytes <= max(_FEW_BYTES, _TIMES_THE_WEIGHT * weight.type.nbytes)

    def _is_stored(self, node: Node) -> bool:
        """Whether its stack is in memory anyway. One that is joined or elementwise is made row by row."""
        if node not in self._given:
            return node in self._stacked
        return behind_views(self._given[node]).op.kind not in (Kind.CONCATENATE, Kind.ELEMENTWISE)

    def _are_small(self, product: Node) -> bool:
        """Whether its factors are like the rows that are stacked anyway, or vectors beside their product."""
        limit = max(_SLACK * self._largest_row(), product.type.size // _SLACK)
        return all(factor.type.size <= limit for factor in product.args)

    def _merges_in_place(self, factor: Node, inner: int) -> bool:
        """Whether its stack is in memory anyway, whole or in pieces, and `_merged` gives a view of that."""
        base, strides, size = self._behind_views(factor), self._strides(factor), factor.shape[inner]
        if strides is None or not (base in self._pieces or self._is_stored(base)):
            return False
        return size == 1 or size * strides[inner] == factor.type.size

    def _strides(self, node: Node) -> Shape | None:
        """Within a row of the stack that it is a view of. None if a reshape copies."""
        if node is self._behind_views(node):
            return dense_strides(node.shape)
        strides = self._strides(source := node.args[0])
        return None if strides is None else strides_after(node.op, node.params, source.shape, strides)

    def _product(self, term: Node) -> Finish | None:
        """One product of the stacked factors, or one for each piece of a stack that is too large to join."""
        seams = {0, self._steps}
        for factor, inner in zip(term.args, (-1, -2)):
            if not self._has_room(factor, term):
                if not self._merges_in_place(factor, inner):
                    return None
                seams.update(self._seams(self._behind_views(factor)))
        pairs = [
            [self.stack(x, range(*ends)) for x in term.args] for ends in itertools.pairwise(sorted(seams))
        ]
        tf32 = term.params if term.op is MATMUL else None
        return lambda *results: functools.reduce(
            operator.add, [matmul(_merged(a(*results), -1), _merged(b(*results), -2), tf32) for a, b in pairs]
        )

    def _largest_row(self) -> int:
        return max((row.type.size for row in self._given), default=0)

    def _after_loop(self, term: Node) -> Finish | None:
        """One product or one scatter of the stacked operands, in place of a matrix for every step."""
        if term.op in (MATMUL, outer.primitive) and term.args and self._are_small(term):
            return self._product(term)
        added = term.args[0] if term.op is CAST and term.args else term
        if added.op in (SCATTER_ADD, SORTED_SCATTER_ADD) and added.args and not added.params:
            base, values, keep, *indices = added.args
            if is_zeros(base) and keep.op is SCALAR and self._fit([values, *indices], term):
                stacks = [self.stack(x) for x in (values, *indices)]
                return lambda *results: scatter(
                    added.op,
                    zeros(base.type),
                    (),
                    stacks[0](*results),
                    [x(*results) for x in stacks[1:]],
                    keep,
                )
        return None


def _terms(gradient: Node) -> list[Node]:
    """Nodes of its size that add up to it."""
    terms: list[Node] = []
    stack = [gradient]
    while stack:
        node = stack.pop()
        is_sum = node.op is add.primitive and all(arg.type is node.type for arg in node.args)
        if node.args and (is_sum or node.op is RESHAPE) and len(terms) + len(stack) < 64:
            stack += node.args
        else:
            terms.append(node)
    return terms


def _merged(stack: Node, inner: int) -> Node:
    """The steps folded into a product's inner axis."""
    inner += len(stack.shape)
    moved = permute(stack, (*range(1, inner), 0, *range(inner, len(stack.shape))))
    steps, size = stack.shape[0], stack.shape[inner]
    return reshape(moved, (*stack.shape[1:inner], steps * size, *stack.shape[inner + 1 :]))
