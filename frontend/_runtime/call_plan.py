"""The plan of a `jit` function: it runs on a call's inputs, with no walk over a graph."""

from collections.abc import Collection, Sequence
from typing import Any

from frontend._core.buffers import Buffer
from frontend._core.cell import Cell
from frontend._core.executor import Run, execute
from frontend._core.flush import exclusively
from frontend._core.location import Position
from frontend._core.node import INPUT, SCALAR, Node, input_node, new_node, stand_in, store
from frontend._core.numbers import Sums
from frontend._core.program import Operation, Program
from frontend._core.types import Type
from frontend._core.views import IDENTITY, View, holder
from frontend._ir.control.inlining import inline, is_given, recorded, with_numbers
from frontend._ir.views import reshape
from frontend._runtime import debug
from frontend._runtime.bound_plan import BoundPlan, Values
from frontend._runtime.capture import capture, position_of
from frontend._runtime.plans import plan_for

Window = tuple[Cell, View]  # a contiguous part of an array


def plan_call(
    work: Program, sums: Sums, windows: int, written: Sequence[int], spare: Collection[int]
) -> "CallPlan":
    with exclusively():
        plain = CallPlan(work, sums, windows, written, spare, numbers_on_device=False)
        if plain.replayer is None or not any(is_given(x.dynamic, sums) for x in work.operations):
            return plain
        # A CUDA graph fixes its kernels' arguments, so it needs a plan that reads the floats from the device.
        graphed = CallPlan(work, sums, windows, written, spare, numbers_on_device=True)
        return plain if graphed.replayer is None else graphed


class CallPlan(BoundPlan):
    """The first outputs are the new values of the `written` inputs. The `spare` ones may be overwritten.

    The last `windows` inputs are parts of arrays. A run's nodes are the inputs, and then the results that
    need new nodes. An input that is updated in place keeps its node, which nothing else holds.
    """

    def __init__(
        self,
        work: Program,
        sums: Sums,
        windows: int,
        written: Sequence[int],
        spare: Collection[int],
        numbers_on_device: bool,
    ) -> None:
        arrays = [stand_in(type) for type in work.inputs]
        numbers: dict[tuple[int, Type], Node] = {}

        def make(operation: Operation, args: Sequence[Any]) -> Any:
            if numbers_on_device and is_given(operation.dynamic, sums):
                return numbers.setdefault((operation.dynamic.place, operation.type), stand_in(operation.type))
            return recorded(operation, args)

        results = inline(work, values := [*arrays], make)
        # A result may be an input's own node, but a window or a number is not ours to give away.
        places = {node: place for place, node in enumerate(arrays[: len(arrays) - windows])}
        outputs = [
            new_node(IDENTITY, (home,), (), home.type)
            if home.buffer is not None and home not in places
            else home
            for home in map(holder, results)
        ]
        # An input can keep its node only if it shares its new value with no other input.
        takers = {x: place for place, x in zip(written, outputs) if place in spare and x.buffer is None}
        free = set(takers.values())
        held = [
            Cell(x) for place, x in enumerate([*arrays, *numbers.values(), *outputs]) if place not in free
        ]
        program, needs, nodes, self._dynamic = capture(
            {node: None for node in outputs if node.buffer is None}
        )
        shared = plan_for(program, needs)
        del held
        super().__init__(plan := shared.plan, shared.bound_steps)

        slots = {nodes[i]: slot for i, slot in (plan.inputs | plan.outputs).items()}
        taken_over = set(plan.overwritten.values())
        places |= {x: place for x, place in takers.items() if slots.get(arrays[place]) in taken_over}
        self.inputs = tuple((place, slots[x]) for place, x in enumerate(arrays) if x in slots)
        self.renewed = tuple((places[x], slots[x]) for x in takers if x in places)
        self.given_up = self.passed_over = ()
        self._new_types: list[Type] = []
        self._results: list[tuple[int, Type]] = []  # for each output, the place of the node that holds it
        for value, node in zip(work.outputs, outputs):
            if node not in places:
                places[node] = len(arrays) + len(self._new_types)
                self._new_types.append(work.type_of(value))
            self._results.append((places[node], work.type_of(value)))
        self.outputs = tuple((place, slots[x]) for x, place in places.items() if place >= len(arrays))

        self.scalar_slots = tuple(slots[node] for node in numbers.values() if node in slots)
        self._scalars = [(place, type.dtype.type) for (place, type), x in numbers.items() if x in slots]
        rounding = {x.dynamic.slot: x.type.dtype.type for x in program.operations if x.op is SCALAR}
        self._given = [
            (slot, value.place, rounding.get(slot, int))
            for slot, value in enumerate(self._dynamic)
            if is_given(value, sums)
        ]
        self.replayer = self.new_replayer(pools_results=True)

        self._work, self._sums, self._written = work, sums, written
        self._positions = {step.origin: position_of(nodes, step.origin) for step in plan.steps}
        homes = {nodes[i]: slot for i, slot in plan.homes.items()}
        self._homes = {i: homes[x] for i, x in enumerate(values) if isinstance(x, Node) and x in homes}

    def call(
        self, inputs: list[Node], cells: Sequence[Cell], windows: Sequence[Window], numbers: Sequence[Any]
    ) -> list[Node]:
        """The outputs, for `inputs` that are stored. The caller holds the lock.

        The inputs' `cells`, and the `windows` that the last ones stand for, serve only if the plan stops.
        """
        nodes, dynamic, plan = inputs.copy(), self._dynamic, self
        for type in self._new_types:
            nodes.append(new_node(INPUT, (), (), type))
        if self._given:
            dynamic = dynamic.copy()
            for slot, place, rounded in self._given:
                dynamic[slot] = rounded(numbers[place])
        scalars = [rounded(numbers[place]) for place, rounded in self._scalars] if self._scalars else ()
        if self.steps:
            with exclusively():
                if debug.level:
                    plan = debug.reporting(self, self._positions.get, "a jit function is called")
                execute(plan, nodes, dynamic, scalars, (cells, windows, numbers))
        return [
            node if (node := nodes[place]).type is type else reshape(node, type.shape)
            for place, type in self._results
        ]

    def warm_up(self) -> None:
        self.get_ready()
        self.is_warm = True

    def position(self, run: Run, value: int) -> Position | None:
        return self._positions[value]

    def _buffers_read(self, run: Run) -> list[Buffer]:
        return [*super()._buffers_read(run), *(holder(cell.node).buffer for cell, _ in run.context[1])]

    def _salvage(self, run: Run, complete: Values) -> None:
        """An intact input keeps its old value. An overwritten one gets its new value, perhaps pending."""
        (cells, windows, numbers), work, old_slots = run.context, self._work, dict(self.inputs)
        changed = {place: new for place, new in self.renewed if run.slots[old_slots[place]] is None}
        for place, _ in self.renewed:
            run.nodes[place].buffer.data = run.slots[old_slots[place]]
        if not changed:
            return
        whole = run.nodes[: len(run.nodes) - len(self._new_types) - len(windows)]
        arrays = [*whole, *(cell.through(view) for cell, view in windows)]
        values = [reshape(x, type.shape) for x, type in zip(arrays, work.inputs)]
        inline(work, values, with_numbers(self._sums, numbers))
        for value, home in self._homes.items():
            if home in complete:
                store(values[value], *complete.pop(home))
        for place, output in zip(self._written, work.outputs):
            if place in changed:  # a copy of an input is complete with no value of its own
                new = complete.pop(changed[place], None)
                cells[place].replace(values[output] if new is None else input_node(cells[place].type, *new))
