"""Turn each stored term into steps: a generated loop, or a call."""

from collections.abc import Iterator, Sequence

import numpy as np

from frontend._compiler import linear
from frontend._compiler.elimination import Elimination, entries, stack_of
from frontend._compiler.fusion import Fusion, loop_operands
from frontend._compiler.host_loops import runs_in_pieces
from frontend._compiler.layouts import Layout, dense_layout, index_through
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
    Scanned,
    Step,
    Store,
    Strided,
)
from frontend._compiler.sizes import with_shape
from frontend._compiler.terms import Term
from frontend._compiler.values import loop_name, safe_to_overwrite
from frontend._core.dtypes import INT64
from frontend._core.primitive import RECOMPUTABLE, Kind
from frontend._core.types import dense_strides
from frontend._ir.reductions import ARGMAX, ARGMIN
from frontend._ir.views import axis_slice, update_steps


class Lowering:
    def __init__(self, terms: Sequence[Term], fusion: Fusion, fuse: bool) -> None:
        self.slots = {term: slot for slot, term in enumerate(terms)}
        self.steps: list[Step] = []
        # Operands that read the buffer which their op overwrites, at other places than it writes.
        self.overlapping: set[Term] = set()
        self._fusion, self._fuse = fusion, fuse
        self.joinable: set[int] = set()  # the places of the steps that may share a loop with others
        self._parts: dict[Term, dict[int, int]] = {}
        for term in terms:
            if term.kind is Kind.PART:
                self._parts.setdefault(term.args[0], {})[term.params] = self.slots[term]
        for term in terms:
            if term in fusion.stored and term.kind not in (Kind.INPUT, Kind.PART):
                self.steps += self._steps_of(term)

    def _steps_of(self, term: Term) -> Iterator[Step]:
        kind = term.kind
        if term.op.overwrites is not None and kind is not Kind.PIECEWISE:
            yield from self._update(term)
        elif not term.is_generated and not (self._fuse and runs_in_pieces(term)):
            yield self._call(term)
        elif kind is Kind.SCAN:
            yield self._scan(term)
        elif kind is Kind.ELIMINATION:
            yield self._elimination(term)
        elif kind is Kind.CONCATENATE:
            yield from self._concatenation(term)
        else:
            # A kernel can report only one fault, and a loop on `cpu` can have only one reduction.
            if (
                self._fuse
                and kind is not Kind.CHECK
                and not (kind is Kind.REDUCE and term.type.device == "cpu")
            ):
                self.joinable.add(len(self.steps))
            reduces = kind is Kind.REDUCE and term not in self._fusion.unrolled
            yield self._reduction(term) if reduces else self._elementwise(term)

    def _step(self, term: Term, work: Nest | Invocation, name: str | None = None) -> Step:
        slot = self.slots[term]
        if name is None:
            name = (
                loop_name(work.body, *[term.op.name] * (term.kind not in (*RECOMPUTABLE, Kind.REDUCE)))
                if isinstance(work, Nest)
                else term.op.name
            )
        return Step(name, term.type.device, work, term.origin, [slot], [slot])

    def _body(self, over: Term) -> Body:
        return Body(self._fusion, self.slots, over.shape)

    def _elementwise(self, term: Term) -> Step:
        body, slot, index = self._body(term), self.slots[term], linear.every_axis(term.shape)
        value = body.compute(term, index)
        store = Store(body.address(slot, dense_layout(term), index), value)
        step = self._step(term, Nest(term.shape, tuple(body.values), (store,)))
        step.is_copy = isinstance(body.values[value], Load) and len(body.values) == 1
        step.may_overwrite[slot] = safe_to_overwrite(body.values, store.address)
        return step

    def _reduction(self, term: Term) -> Step:
        body = self._body(term.args[0])
        ((operand, index),) = loop_operands(term)
        operands = [body.operand(operand, index)]
        if term.op in (ARGMAX, ARGMIN):
            reduced = tuple(operand.shape[axis] for axis in term.params)
            order = linear.combine([index[axis] for axis in term.params], dense_strides(reduced))
            operands.append(body.add(Count(INT64, order, operand.size)))
        value = body.add(Reduce(term.dtype, str(term.op.triton), tuple(operands)))
        kept = tuple(form for axis, form in enumerate(index) if axis not in term.params)
        store = Store(body.address(self.slots[term], dense_layout(term), kept), value)
        return self._step(term, Nest(operand.shape, tuple(body.values), (store,), term.params))

    def _scan(self, term: Term) -> Step:
        body, first = self._body(term.args[0]), term.args[0]
        values = tuple(body.operand(operand, index) for operand, index in loop_operands(term))
        combiner, direction = term.params if term.type.parts else (str(term.op.triton), term.params)
        slots = self._parts[term] if term.type.parts else {0: self.slots[term]}
        index = linear.every_axis(first.shape)
        dtypes = [part.dtype for part in term.type.parts] or [term.dtype]
        stores = tuple(
            Store(body.address(slot, dense_layout(first), index), body.add(Scanned(dtypes[part], part)))
            for part, slot in slots.items()
        )
        scan = Scan(combiner, direction.axis, direction.reverse, direction.exclusive, values)
        step = self._step(term, Nest(first.shape, tuple(body.values), stores, scan=scan))
        step.produces = step.completes = list(slots.values())
        return step

    def _elimination(self, term: Term) -> Step:
        body = Body(self._fusion, self.slots, stack := stack_of(term))
        sides = [[[body.operand(arg, at) for at in row] for row in entries(term, arg)] for arg in term.args]
        eliminated = Elimination(body, [[x for part in parts for x in part] for parts in zip(*sides)])
        if term.op.name == "det":
            results = [(linear.every_axis(stack), eliminated.determinant())]
            self.joinable.update([len(self.steps)] * self._fuse)
        else:
            rows = zip(entries(term, term), eliminated.solution(term.params))
            results = [pair for places, values in rows for pair in zip(places, values)]
        stores = [Store(body.address(self.slots[term], dense_layout(term), at), x) for at, x in results]
        return self._step(term, Nest(stack, tuple(body.values), tuple(stores)), term.op.name)

    def _concatenation(self, term: Term) -> Iterator[Step]:
        slot, axis, start = self.slots[term], term.params, 0
        for number, (part, index) in enumerate(loop_operands(term)):
            body = self._body(part)
            layout = dense_layout(term).through([axis_slice(len(term.shape), axis, start, part.shape[axis])])
            assert layout is not None
            store = Store(body.address(slot, layout, index), body.operand(part, index))
            step = self._step(term, Nest(part.shape, tuple(body.values), (store,)))
            step.produces = [slot] if number == 0 else []
            step.completes = [slot] if number == len(term.args) - 1 else []
            start += part.shape[axis]
            yield step

    def _update(self, term: Term) -> Iterator[Step]:
        """A copy of the base, then the change to the copy. The memory plan drops the copy where it can."""
        slot, position = self.slots[term], term.op.overwrites
        assert position is not None
        base = self._fusion.layout(term.args[position]).source
        steps = update_steps(term.params, term.dynamic) if term.kind is Kind.UPDATE else ()
        target = dense_layout(term).through(steps)
        assert target is not None
        others = term.args[:position] + term.args[position + 1 :]

        if term.is_generated:
            body = self._body(term.args[1])
            operands = list(loop_operands(term))
            value, *rest = (body.operand(operand, index) for operand, index in operands)
            index = operands[0][1]
            indexed = len(term.args[3].shape) if rest else 0
            address = body.address(slot, target, index[indexed:], tuple(rest[1:]))
            if not rest and (place := index_through(steps, term.shape, index)) is not None:
                address = address._replace(line=dense_layout(term).line(place))
            store = Store(address, value, str(term.op.triton or "store"), rest[0] if rest else None)
            change = self._step(term, Nest(term.args[1].shape, tuple(body.values), (store,)))
            is_safe = not rest and self.slots[base] in safe_to_overwrite(body.values, address)
            overlaps = self.slots[base] in change.reads() and not is_safe
            if overlaps:
                self.overlapping.update(arg for arg in others if arg.kind is not Kind.SCALAR)
        else:
            change = self._call(term, (position, self._strided(target)))
            sharing = [arg for arg in others if self._source(arg) is base]
            self.overlapping.update(sharing)
            overlaps = bool(sharing)
        change.produces = []

        copy = self._step(term, self._copy(base, term), "copy")
        copy.completes, copy.is_copy = [], True
        copy.may_overwrite[slot] = [] if overlaps else [self.slots[base]]
        copy.copy_reason = (
            "the update reads the array at other places than it writes"
            if overlaps
            else "the old value is still needed, or inplace is excluded"
        )
        yield copy
        yield change

    def _copy(self, source: Term, term: Term) -> Nest | Invocation:
        size, slot = term.size, self.slots[term]
        if term.type.device == "cpu":
            return Invocation(None, (), (self._strided(dense_layout(source)),), ((slot, source.type),))
        (form,) = linear.every_axis((size,))
        return Nest(
            (size,), (Load(term.dtype, Address(self.slots[source], form)),), (Store(Address(slot, form), 0),)
        )

    def _call(self, term: Term, destination: tuple[int, Strided] | None = None) -> Step:
        kind, slot = term.kind, self.slots[term]
        if kind in (Kind.VIEW, Kind.SCALAR):
            operand = (
                number_of(term)
                if kind is Kind.SCALAR
                else self._operand(term, self._fusion.view_layout(term))
            )
            step = self._step(term, Invocation(None, (), (operand,), ((slot, term.type),)), "copy")
            step.is_copy = isinstance(operand, Strided)
            return step

        operands = [self._call_operand(term, position) for position in range(len(term.args))]
        if destination is not None:
            operands[destination[0]] = destination[1]
        parts = self._parts.get(term, {})
        results = [(parts.get(i), part) for i, part in enumerate(term.type.parts)] or [(slot, term.type)]
        step = self._step(
            term, Invocation(term.op, term.params, tuple(operands), tuple(results), bool(term.type.parts))
        )
        step.produces = step.completes = [slot for slot, _ in results if slot is not None]
        if isinstance(term.op.numpy, np.ufunc):
            whole = self._strided(dense_layout(term))
            views = [operand for operand in operands if isinstance(operand, Strided)]
            elsewhere = {view.slot for view in views if view[1:] != whole[1:]}
            step.may_overwrite[slot] = [view.slot for view in views if view.slot not in elsewhere]
        return step

    def _call_operand(self, term: Term, position: int) -> Strided | Number:
        arg = term.args[position]
        if arg.kind is Kind.SCALAR and (position in term.op.numbers or arg not in self._fusion.stored):
            return number_of(arg)
        return self._operand(arg, self._fusion.layout(arg))

    def _operand(self, term: Term, layout: Layout) -> Strided | Number:
        if layout.source not in self._fusion.stored:
            return number_of(layout.source)._replace(shape=term.shape)
        return self._strided(layout)

    def _source(self, arg: Term) -> Term:
        return arg if arg.kind is Kind.SCALAR else self._fusion.layout(arg).source

    def _strided(self, layout: Layout) -> Strided:
        source = layout.source
        return Strided(
            self.slots[source], with_shape(source.type, layout.shape), layout.strides, layout.offset
        )
