"""Call the function on stand-ins, and keep what it did: to arrays, to its arguments, and with its results."""

import copy
import gc
import weakref
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from frontend._array.handle import PLAIN
from frontend._array.tails import shed_stack
from frontend._core import staging
from frontend._core.array import Array, handle
from frontend._core.cell import Cell
from frontend._core.node import SCALAR, Node, next_serial
from frontend._core.numbers import RunTimeNumber, Sums, ValueNeeded
from frontend._core.program import Program
from frontend._core.records import attributes, is_record, refill, with_attributes
from frontend._core.trees import CONTAINERS, like
from frontend._core.views import View, ViewStep
from frontend._ir.program import between, program_of
from frontend._ir.sparsity import is_sparse
from frontend._ir.views import view, without_watches, write
from frontend._runtime.closed_over import Unchanged
from frontend._transforms.effects import Unplanned
from frontend._transforms.jit.arguments import FLOATS, Arguments, given_anew, is_uploaded, is_window
from frontend._transforms.watching.guards import CHECK, VALUE
from frontend._transforms.watching.reads import Reads
from frontend._transforms.watching.tracer import watched
from frontend._transforms.watching.values import is_constant, own

# A contiguous slice up to this size is passed as an array of its own, which may take a copy.
_LARGEST_LOOSE_WINDOW = 2**24

# Makes part of a result from a call's arguments, its cells (the inputs, then the new ones) and its numbers.
Builder = Callable[[Arguments, list[Cell], list[Any]], Any]


class Traced(NamedTuple):
    """The inputs of `program` are the arguments' cells, those closed over, the constants, and the windows.

    Its outputs are the written inputs, the new cells, and the effects.
    """

    program: Program
    sums: Sums  # of its run-time numbers
    closed_over: list[tuple[weakref.ref[Cell], int | None]]  # with its place, if it is an argument too
    passed_on: list[weakref.ref[Cell]]  # closed-over cells that the result has views of
    constants: list[Cell]
    windows: list[int]  # places among the argument arrays
    written: list[int]
    new_cells: int
    result: Builder
    edits: list[tuple[int, Builder]]  # for the mutable containers among the arguments, their new contents
    escaped: list[tuple[Array, Builder]]  # arrays that the function left in Python's state
    is_inlined: bool  # no one plan serves: a result is sparse, or an op runs between plans
    made: int  # a serial from the time of recording


def record(
    f: Callable[..., Any], call: Arguments, reads: Reads, sums: Sums, varying: Collection[int]
) -> tuple[Traced, list[Cell]]:
    """The recording, and the cells that are its first inputs.

    Of the call's floats, those at the places `varying` become run-time numbers.
    """
    trace = staging.Trace(reads.cannot_guard, reads.note_misled)
    return _Tracer(call, trace, reads, sums, varying).record(f), list(trace.stand_ins)


class _Tracer:
    def __init__(
        self, call: Arguments, trace: staging.Trace, reads: Reads, sums: Sums, varying: Collection[int]
    ) -> None:
        self._call, self._trace, self._reads, self._sums, self._varying = call, trace, reads, sums, varying
        self._numbers = iter([RunTimeNumber(number, sums) for number in call.numbers])
        self._built: set[int] = set()  # the ids of the new mutable containers in the result
        self._arrays: list[Array] = []  # what stands for each of the call's
        self._containers: list[Any] = []
        self._windows: dict[Cell, tuple[int, Node]] = {}  # by cell: the argument, and the first value
        self._cells: dict[Cell, int] = {}
        self._returned_as_they_are: list[weakref.ref[Cell]] = []
        self._given: dict[int, Builder] = {}  # by the id of a stand-in

    def record(self, f: Callable[..., Any]) -> Traced:
        trace, call = self._trace, self._call
        with staging.staged("jit", trace):
            for cell in call.cells:
                trace.stand_in(cell)
            args = [self._stand_in(value) for value in call.given[0]]
            kwargs = {name: self._stand_in(value) for name, value in call.given[1].items()}
            before = [_shallow(container) for container in self._containers]
            self._reads.stand_ins = self._given.keys()
            returned = watched(self._reads, f, args, kwargs, call.objects)
            del args, kwargs
        if self._sums.needed:  # the function, or NumPy, has swallowed the exception
            raise ValueNeeded
        self._sums.is_recording = False

        self._cells = {stand_in: place for place, stand_in in enumerate(trace.stand_ins.values())}
        result = self._builder(returned)
        edits = [
            (place, self._contents(container))
            for place, (container, items) in enumerate(zip(self._containers, before))
            if list(map(id, _shallow(container))) != list(map(id, items))
        ]
        del returned, before
        self._arrays, self._containers = [], []
        escaped = [(array, self._array(array)) for array in self._still_alive()]
        for check in trace.checks:  # last, as a result by a mask may have added one
            self._reads.read(VALUE if isinstance(check, Unchanged) else CHECK, check)
        return self._finished(result, edits, escaped)

    def _stand_in(self, value: Any) -> Any:
        if type(value) in PLAIN or is_uploaded(value):
            place = len(self._arrays)
            self._arrays.append(self._array_stand_in(self._call.arrays[place], place))
            self._given[id(self._arrays[-1])] = lambda call, cells, numbers: call.arrays[place]
            return self._arrays[-1]
        if type(value) in FLOATS:
            number = next(self._numbers)
            return number if number.place in self._varying else value
        is_object = not issubclass(type(value), CONTAINERS)
        if is_object and id(value) not in self._call.seen:
            return value
        place = self._call.seen.get(id(value), len(self._containers))
        if place == len(self._containers):
            self._containers.append(with_attributes(value, {}) if is_object else None)
            if is_object:  # it is filled only now, as it may hold itself
                values = attributes(value)
                values |= {name: self._stand_in(values[name]) for name in given_anew(value)}
                refill(self._containers[place], values)
            else:
                self._containers[place] = like(value, [*map(self._stand_in, _items(value))])
            self._given[id(self._containers[place])] = lambda call, cells, numbers: call.containers[place]
        return self._containers[place]

    def _array_stand_in(self, array: Array, place: int) -> Array:
        base, layout = self._trace.stand_ins[array._cell], array._view
        if layout is None or not is_window(layout):
            return handle(base, layout, array._is_scalar)
        # Its offsets are not known yet, so it is a copy that is kept in step with its base.
        steps = [
            ViewStep(op, params, starts and tuple(next(self._numbers) for _ in starts))
            for op, params, starts in layout.steps
        ]
        cell, stage = Cell(view(base.node, steps)), staging.current.get()
        assert stage is not None

        def push() -> None:
            if layout.writeable:  # a tape's watch replaces the value of any array
                base.replace(write(base.node, steps, cell.node))
                stage.propagate(base)

        stage.mirrors.append(staging.Mirror(base, cell, lambda: cell.replace(view(base.node, steps)), push))
        self._windows[cell] = place, cell.node
        return handle(cell, View(layout.shape, layout.strides, 0, layout.writeable))

    def _builder(self, value: Any) -> Builder:
        if id(value) in self._given:
            return self._given[id(value)]
        if isinstance(value, Array):
            return self._array(value)
        if type(value) is RunTimeNumber and value.sums is self._sums:
            place = value.place
            return lambda call, cells, numbers: numbers[place]
        reads = self._reads
        if id(value) in reads.known or is_constant(value):
            return lambda call, cells, numbers: value
        if type(value) is np.ndarray and not value.dtype.hasobject:
            is_view = value.base is not None and reads.shares_memory(value)
            make = np.ndarray.view if is_view else copy.copy
            if reads.obstacle is None:
                return lambda call, cells, numbers: make(value)
        elif _is_container(value):
            has_more = isinstance(value, CONTAINERS) and own(value) and own(value) is not value
            if id(value) in self._built or has_more:
                reads.cannot_guard(f"returns a {type(value).__name__} that cannot be made again")
            if id(value) in self._built and not isinstance(value, CONTAINERS):  # it may hold itself
                return lambda call, cells, numbers: value
            if not isinstance(value, tuple):
                self._built.add(id(value))
            # With no replay to come, the function's own is best: it may have kept it, too.
            if reads.obstacle is None or any(id(x) in self._given for x in _parts(value)):
                return self._contents(value)
        else:
            reads.cannot_guard(f"returns a new {type(value).__name__}")
        return lambda call, cells, numbers: value

    def _contents(self, container: Any) -> Builder:
        parts = [*map(self._builder, _items(container))]
        if not isinstance(container, CONTAINERS):
            blank, names = with_attributes(container, {}), [*attributes(container)]
            return lambda *given: with_attributes(blank, {x: part(*given) for x, part in zip(names, parts)})
        model = like(container, [None] * len(parts))
        if type(container) is list:
            return lambda call, cells, numbers: [part(call, cells, numbers) for part in parts]
        if type(container) is tuple:
            return lambda call, cells, numbers: tuple([part(call, cells, numbers) for part in parts])
        return lambda *given: like(model, [part(*given) for part in parts])

    def _array(self, array: Array) -> Builder:
        shed_stack(array)
        cell, layout, is_scalar = (
            self._trace.stand_ins.get(array._cell, array._cell),
            array._view,
            array._is_scalar,
        )
        if cell in self._windows:
            argument = self._windows[cell][0]
            return lambda call, cells, numbers: _view_of(call.arrays[argument], layout)
        if array._cell.serial < self._trace.start:  # from outside, and perhaps never read
            cell = array._cell
            self._returned_as_they_are.append(weakref.ref(cell))
            link = weakref.ref(cell)
            return lambda call, cells, numbers: handle(link(), layout, is_scalar)  # type: ignore[arg-type]
        place = self._cells.setdefault(cell, len(self._cells))
        return lambda call, cells, numbers: handle(cells[place], layout, is_scalar)

    def _still_alive(self) -> list[Array]:
        if any(link() is not None for link in self._trace.arrays):
            gc.collect()
        return [array for link in self._trace.arrays if (array := link()) is not None]

    def _finished(self, result: Builder, edits: Any, escaped: Any) -> Traced:
        trace, cells = self._trace, list(self._cells)
        inputs = [hold.node for hold in trace.inputs.values()]
        written = [
            place for place, node in enumerate(inputs) if without_watches(cells[place].node) is not node
        ]
        new = [cell.node for cell in cells[len(inputs) :]]
        outputs = [*(cells[place].node for place in written), *new, *(hold.node for hold in trace.effects)]
        loose = {
            node: place
            for place, node in self._windows.values()
            if self._is_loose(self._call.arrays[place], written)
        }
        inner = between([*inputs, *loose], outputs)
        constants = [node for node in inner if node.buffer is not None]
        pending = sorted((node for node in inner if node.buffer is None), key=lambda x: x.op is not SCALAR)
        program = program_of([*inputs, *constants, *loose], {node: node.args for node in pending}, outputs)
        return Traced(
            program._replace(positions=tuple([node.position for node in pending])),
            self._sums,
            [(weakref.ref(cell), self._call.cells.get(cell)) for cell in trace.closed_over],
            self._returned_as_they_are,
            list(map(Cell, constants)),
            list(loose.values()),
            written,
            len(new),
            result,
            edits,
            escaped,
            any(map(is_sparse, new)) or any(isinstance(node.op, Unplanned) for node in pending),
            next_serial(),
        )

    def _is_loose(self, window: Array, written: list[int]) -> bool:
        is_small = 0 < window.nbytes <= _LARGEST_LOOSE_WINDOW
        is_dense = window._cell.proxy is None and window.flags.c_contiguous
        return is_small and is_dense and self._call.cells[window._cell] not in written


def _view_of(window: Array, inner: View | None) -> Array:
    layout: Any = window._view
    for step in inner.steps if inner is not None else ():
        layout = layout.then(step)
    return handle(window._cell, layout)


def _parts(value: Any) -> list[Any]:
    """The value, and all that it holds at any depth."""
    parts, seen = [value], {id(value)}
    for part in parts:
        inner = {id(x): x for x in _shallow(part)} if _is_container(part) else {}
        parts += [x for key, x in inner.items() if key not in seen]
        seen.update(inner)
    return parts


def _is_container(value: Any) -> bool:
    return isinstance(value, CONTAINERS) or is_record(type(value))


def _items(container: Any) -> list[Any]:
    if isinstance(container, list | tuple):
        return list(container)
    return [*(container if isinstance(container, dict) else attributes(container)).values()]


def _shallow(container: Any) -> list[Any]:
    """Its items, and any keys or names of attributes."""
    keys = container if isinstance(container, CONTAINERS) else attributes(container)
    return [*keys, *_items(container)] if isinstance(keys, dict) else list(keys)
