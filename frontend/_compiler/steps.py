"""Turn each stored node into steps: a generated loop, or a call."""

from collections.abc import Iterator, Sequence

import numpy as np

from frontend._compiler import linear
from frontend._compiler.borders import border_loops
from frontend._compiler.fusion import Fusion, is_generated, loop_operands
from frontend._compiler.layouts import Layout, dense_layout
from frontend._compiler.nests import Body, number_of
from frontend._compiler.plan import (
    Address,
    Count,
    Invocation,
    Load,
    Nest,
    Number,
    Reduce,
    Scan,
    Step,
    Store,
    Strided,
)
from frontend._compiler.values import loop_name, read_in_step
from frontend._core.dtypes import INT64
from frontend._core.node import Node
from frontend._core.primitive import RECOMPUTABLE, Kind
from frontend._core.types import dense_strides
from frontend._core.views import WRITE
from frontend._ir.reductions import ARGMAX, ARGMIN
from frontend._ir.views import axis_slice, update_steps

# On `cpu`, elementwise ops on this many elements are joined, and run on pieces that fit the cache.
_LEAST_FOR_PIECES = 2**17


class Lowering:
    def __init__(self, nodes: Sequence[Node], origins: dict[Node, int], fusion: Fusion, fuse: bool) -> None:
        self.slots = {node: slot for slot, node in enumerate(nodes)}
        self.steps: list[Step] = []
        # Operands that read the buffer which their op overwrites, at other places than it writes.
        self.overlapping: set[Node] = set()
        self._origins, self._fusion, self._fuse = origins, fusion, fuse
        self.joinable: set[int] = set()  # the places of the steps that may share a loop with others
        self._parts: dict[Node, dict[int, int]] = {}
        for node in nodes:
            if node.op.kind is Kind.PART:
                self._parts.setdefault(node.args[0], {})[node.params] = self.slots[node]
        for node in nodes:
            if node in fusion.stored and node.op.kind not in (Kind.INPUT, Kind.PART):
                self.steps += self._steps_of(node)

    def _steps_of(self, node: Node) -> Iterator[Step]:
        kind = node.op.kind
        if node.op.overwrites is not None:
            yield from self._update(node)
        elif not is_generated(node) and not self._runs_in_pieces(node):
            yield self._call(node)
        elif kind is Kind.SCAN:
            yield self._scan(node)
        elif kind is Kind.CONCATENATE:
            yield from self._concatenation(node)
        else:
            if self._fuse and kind is not Kind.CHECK:  # a kernel has one fault to report
                self.joinable.add(len(self.steps))
            reduces = kind is Kind.REDUCE and node not in self._fusion.unrolled
            yield self._reduction(node) if reduces else self._elementwise(node)

    def _runs_in_pieces(self, node: Node) -> bool:
        return self._fuse and node.op.kind is Kind.ELEMENTWISE and node.type.size >= _LEAST_FOR_PIECES

    def _step(self, node: Node, work: Nest | Invocation, name: str | None = None) -> Step:
        slot = self.slots[node]
        if name is None:
            name = (
                loop_name(work.body, *[node.op.name] * (node.op.kind not in (*RECOMPUTABLE, Kind.REDUCE)))
                if isinstance(work, Nest)
                else node.op.name
            )
        return Step(name, node.type.device, work, self._origins[node], [slot], [slot])

    def _elementwise(self, node: Node) -> Step:
        body, slot, index = Body(self._fusion, self.slots), self.slots[node], linear.every_axis(node.shape)
        value = body.compute(node, index)
        store = Store(body.address(slot, dense_layout(node), index), value)
        step = self._step(node, Nest(node.shape, tuple(body.values), (store,)))
        step.is_copy = isinstance(body.values[value], Load) and len(body.values) == 1
        step.may_overwrite[slot] = read_in_step(body.values, store.address)
        return step

    def _reduction(self, node: Node) -> Step:
        body = Body(self._fusion, self.slots)
        ((operand, index),) = loop_operands(node)
        operands = [body.operand(operand, index)]
        if node.op in (ARGMAX, ARGMIN):
            reduced = tuple(operand.shape[axis] for axis in node.params)
            order = linear.combine([index[axis] for axis in node.params], dense_strides(reduced))
            operands.append(body.add(Count(INT64, order, operand.type.size)))
        value = body.add(Reduce(node.dtype, str(node.op.triton), tuple(operands)))
        kept = tuple(form for axis, form in enumerate(index) if axis not in node.params)
        store = Store(body.address(self.slots[node], dense_layout(node), kept), value)
        return self._step(node, Nest(operand.shape, tuple(body.values), (store,), node.params))

    def _scan(self, node: Node) -> Step:
        body, first = Body(self._fusion, self.slots), node.args[0]
        values = tuple(body.operand(operand, index) for operand, index in loop_operands(node))
        combiner, direction = node.params if node.type.parts else (str(node.op.triton), node.params)
        slots = self._parts[node] if node.type.parts else {0: self.slots[node]}
        index = linear.every_axis(first.shape)
        stores = tuple(Store(body.address(slot, dense_layout(first), index), i) for i, slot in slots.items())
        scan = Scan(combiner, direction.axis, direction.reverse, direction.exclusive, values)
        step = self._step(node, Nest(first.shape, tuple(body.values), stores, scan=scan))
        step.produces = step.completes = list(slots.values())
        return step

    def _concatenation(self, node: Node) -> Iterator[Step]:
        slot, axis, start = self.slots[node], node.params, 0
        for number, (part, index) in enumerate(loop_operands(node)):
            body = Body(self._fusion, self.slots)
            layout = dense_layout(node).through([axis_slice(len(node.shape), axis, start, part.shape[axis])])
            assert layout is not None
            store = Store(body.address(slot, layout, index), body.operand(part, index))
            step = self._step(node, Nest(part.shape, tuple(body.values), (store,)))
            step.produces = [slot] if number == 0 else []
            step.completes = [slot] if number == len(node.args) - 1 else []
            start += part.shape[axis]
            yield step

    def _update(self, node: Node) -> Iterator[Step]:
        """A copy of the base, then the change to the copy. The memory plan drops the copy where it can."""
        slot, position = self.slots[node], node.op.overwrites
        assert position is not None
        base = self._fusion.layout(node.args[position]).source
        target: Layout | None = dense_layout(node)
        if node.op.kind is Kind.UPDATE:
            target = dense_layout(node).through(update_steps(node.params, node.dynamic))
        assert target is not None
        others = node.args[:position] + node.args[position + 1 :]

        if is_generated(node):
            body = Body(self._fusion, self.slots)
            operands = list(loop_operands(node))
            value, *rest = (body.operand(operand, index) for operand, index in operands)
            index = operands[0][1]
            indexed = len(node.args[3].shape) if rest else 0
            address = body.address(slot, target, index[indexed:], tuple(rest[1:]))
            store = Store(address, value, str(node.op.triton or "store"), rest[0] if rest else None)
            change = self._step(node, Nest(node.args[1].shape, tuple(body.values), (store,)))
            in_step = not rest and self.slots[base] in read_in_step(body.values, address)
            overlaps = self.slots[base] in change.reads() and not in_step
            if overlaps and node.op is WRITE and (borders := border_loops(node, self.slots[base], slot)):
                yield from self._beside(node, borders, change)
                return
            if overlaps:
                self.overlapping.update(arg for arg in others if arg.op.kind is not Kind.SCALAR)
        else:
            change = self._call(node, (position, self._strided(target)))
            sharing = [arg for arg in others if self._source(arg) is base]
            self.overlapping.update(sharing)
            overlaps = bool(sharing)
        change.produces = []

        copy = self._step(node, self._copy(base, node), "copy")
        copy.completes, copy.is_copy = [], True
        copy.may_overwrite[slot] = [] if overlaps else [self.slots[base]]
        copy.copy_reason = (
            "the update reads the array at other places than it writes"
            if overlaps
            else "the old value is still needed, or inplace is excluded"
        )
        yield copy
        yield change

    def _beside(self, node: Node, borders: list[Nest], change: Step) -> Iterator[Step]:
        """Write the change to a new buffer, and copy only what surrounds it."""
        for loop in borders:
            step = self._step(node, loop, "border")
            step.produces, step.completes = change.produces, []
            change.produces = []
            yield step
        yield change

    def _copy(self, source: Node, node: Node) -> Nest | Invocation:
        size, slot = node.type.size, self.slots[node]
        if node.type.device == "cpu":
            return Invocation(None, (), (self._strided(dense_layout(source)),), ((slot, source.type),))
        (form,) = linear.every_axis((size,))
        return Nest(
            (size,), (Load(node.dtype, Address(self.slots[source], form)),), (Store(Address(slot, form), 0),)
        )

    def _call(self, node: Node, destination: tuple[int, Strided] | None = None) -> Step:
        kind, slot = node.op.kind, self.slots[node]
        if kind in (Kind.VIEW, Kind.SCALAR):
            operand = (
                number_of(node)
                if kind is Kind.SCALAR
                else self._operand(node, self._fusion.view_layout(node))
            )
            step = self._step(node, Invocation(None, (), (operand,), ((slot, node.type),)), "copy")
            step.is_copy = isinstance(operand, Strided)
            return step

        operands = [self._call_operand(node, position) for position in range(len(node.args))]
        if destination is not None:
            operands[destination[0]] = destination[1]
        parts = self._parts.get(node, {})
        results = [(parts.get(i), part) for i, part in enumerate(node.type.parts)] or [(slot, node.type)]
        step = self._step(
            node, Invocation(node.op, node.params, tuple(operands), tuple(results), bool(node.type.parts))
        )
        step.produces = step.completes = [slot for slot, _ in results if slot is not None]
        if isinstance(node.op.numpy, np.ufunc):
            whole = self._strided(dense_layout(node))
            views = [operand for operand in operands if isinstance(operand, Strided)]
            elsewhere = {view.slot for view in views if view[1:] != whole[1:]}
            step.may_overwrite[slot] = [view.slot for view in views if view.slot not in elsewhere]
        return step

    def _call_operand(self, node: Node, position: int) -> Strided | Number:
        arg = node.args[position]
        if arg.op.kind is Kind.SCALAR and (position in node.op.numbers or arg not in self._fusion.stored):
            return number_of(arg)
        return self._operand(arg, self._fusion.layout(arg))

    def _operand(self, node: Node, layout: Layout) -> Strided | Number:
        if layout.source not in self._fusion.stored:
            return number_of(layout.source)._replace(shape=node.shape)
        return self._strided(layout)

    def _source(self, arg: Node) -> Node:
        return arg if arg.op.kind is Kind.SCALAR else self._fusion.layout(arg).source

    def _strided(self, layout: Layout) -> Strided:
        source = layout.source
        return Strided(
            self.slots[source], source.type.with_shape(layout.shape), layout.strides, layout.offset
        )
