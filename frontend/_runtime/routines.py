"""The plan that repeats recorded work with no walk over a graph."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from frontend._backends.backend import BoundPlan, Progress, Replayer
from frontend._backends.devices import backend_of
from frontend._compiler.plan import Plan
from frontend._core.buffers import Buffer, Fault, input_node, stand_in, store
from frontend._core.counts import counts
from frontend._core.node import SCALAR, Cell, Node, new_node
from frontend._core.types import Type
from frontend._ir.control.subgraph import inlined_values
from frontend._ir.views import IDENTITY, holder, reshape
from frontend._runtime import debug
from frontend._runtime.capture import capture, position_of
from frontend._runtime.execute import (
    Suspects,
    faults_of,
    name_the_step,
    replayer_for,
    reported,
    run_plan,
)
from frontend._runtime.flush import exclusively
from frontend._runtime.plans import plan_for
from frontend._runtime.spoiling import discard_spoilt
from frontend._runtime.work import Work

_Values = dict[int, tuple[Any, tuple[Fault, ...]]]  # by slot: its data and its faults


class Routine:
    """The first outputs are the new values of the `written` inputs. The `spare` ones may be overwritten."""

    def __init__(self, work: Work, written: Sequence[int], spare: Collection[int]) -> None:
        self._work, self._written, self._spare = work, written, spare
        self._replayer: Replayer | None = None
        with exclusively():
            self._plan(numbers_on_device=False)
            if self._bound is not None and self._new_replayer() is not None:
                if any(map(work.is_given, (value for _, _, value in work.scalars))):
                    self._plan(numbers_on_device=True)  # a graph has its kernels' arguments built in
                self._replayer = self._new_replayer()
                if self._replayer is None:  # that plan came out shorter
                    self._plan(numbers_on_device=False)

    def _new_replayer(self) -> Replayer | None:
        assert self._bound is not None
        numbers = [slot for slot, _, _ in self._device_numbers]
        return replayer_for(self._bound, numbers, pools_results=True)

    def _plan(self, numbers_on_device: bool) -> None:
        work, types = self._work, self._work.subgraph.inputs
        arrays = [stand_in(type) for type in types[: len(types) - len(work.scalars)]]
        numbers: dict[tuple[int, Type], Node] = {}
        scalars = [
            numbers.setdefault((value.place, type), stand_in(type))
            if numbers_on_device and work.is_given(value)
            else new_node(SCALAR, (), params, type, value)
            for params, type, value in work.scalars
        ]
        held = [Cell(x) for place, x in enumerate([*arrays, *numbers.values()]) if place not in self._spare]
        # A result may be an input's own node, but a window or a number is not ours to give away.
        places = {node: place for place, node in enumerate(arrays[: len(arrays) - work.windows])}
        values = inlined_values(work.subgraph, [*arrays, *scalars], work.positions)
        outputs = [
            new_node(IDENTITY, (home,), (), home.type)
            if home.buffer is not None and home not in places
            else home
            for home in (holder(values[output]) for output in work.subgraph.outputs)
        ]
        held += map(Cell, outputs)
        targets = {node: None for node in outputs if node.buffer is None}
        program, nodes, self._dynamic = capture(targets)
        self._bound: BoundPlan | None = plan_for(program) if targets else None
        plan = self._bound and self._bound.plan
        slots = {nodes[i]: slot for i, slot in (plan.inputs | plan.outputs).items()} if plan else {}
        self._positions = (
            {step.origin: position_of(nodes, step.origin) for step in plan.steps} if plan else {}
        )

        homes = {nodes[i]: slot for i, slot in plan.homes.items()} if plan else {}
        self._homes = {
            place: homes[x] for place, x in enumerate(values) if isinstance(x, Node) and x in homes
        }  # the slots of the subgraph's values
        self._inputs = [(slots[node], place) for place, node in enumerate(arrays) if node in slots]
        taken_over = plan.overwritten.values() if plan else ()
        self._overwritten = {place: slot for slot, place in self._inputs if slot in taken_over}
        self._device_numbers = [
            (slots[node], place, type.dtype.type) for (place, type), node in numbers.items() if node in slots
        ]
        rounding = {x[4]: x[2].dtype.type for x in program if x[0] is SCALAR}
        self._given = [
            (slot, value.place, rounding.get(slot, int))
            for slot, value in enumerate(self._dynamic)
            if work.is_given(value)
        ]
        # For each output: its type, its slot or else its input, and the input that it is the new value of.
        replaces = [*self._written, *[None] * len(outputs)]
        self._outputs = [
            (
                work.subgraph.type_of(value),
                slots[node] if node in targets else None,
                places.get(node),
                replaced,
            )
            for value, node, replaced in zip(work.subgraph.outputs, outputs, replaces)
        ]

    def run(
        self,
        nodes: Sequence[Node],
        windows: list[tuple[Any, Buffer]],
        numbers: Sequence[Any],
        cells: Sequence[Cell],
        window_nodes: Callable[[], list[Node]],
    ) -> list[Node]:
        """The outputs, for inputs that are stored. The caller holds the lock.

        An input that is updated in place keeps its node: nothing else holds that, so nothing can tell.
        The inputs' `cells` and `window_nodes` serve only if the plan stops.
        """
        if self._bound is None:
            return [
                reshape(nodes[place], type.shape) for type, _, place, _ in self._outputs if place is not None
            ]
        plan = self._bound.plan
        buffers = [node.buffer or holder(node).buffer for node in nodes]
        data = [buffer.data for buffer in buffers]
        for part, buffer in windows:
            data.append(part)
            buffers.append(buffer)
        slots: list[Any] = [None] * len(plan.types)
        suspects: Suspects = []
        for slot, place in self._inputs:
            slots[slot] = data[place]
            if slots[slot] is None:
                buffers[place].require_intact()
            if buffers[place].faults:
                suspects.append((plan.source_bits[slot], buffers[place].faults))
        counts.peak_bytes = max(counts.peak_bytes, counts.live_bytes + plan.extra_bytes)

        progress = Progress()
        try:
            with exclusively():
                for place in self._overwritten:  # lost until it is known to be right, as in `execute`
                    buffers[place].data = None
                self._launch(self._bound, slots, numbers, progress)
            if progress.reports:
                suspects += reported(plan, progress, self._positions.get)
            return self._results(plan, nodes, slots, suspects)
        except BaseException as error:
            name_the_step(error, plan, progress, self._positions.get)
            discard_spoilt(error, slots, buffers)
            suspects += reported(plan, progress, self._positions.get)
            complete = {
                slot: (slots[slot], faults_of(plan, slot, suspects))
                for slot in plan.completed_by(progress.finished)
                if slots[slot] is not None
            }
            if halfway := self._salvage(buffers, slots, complete):
                values = self._work.values([*nodes, *window_nodes()], numbers)
                self._put_off(values, complete, {place: cells[place] for place in halfway})
                del values
            complete.clear()
            slots.clear()  # or the traceback keeps the memory
            raise

    def _launch(self, bound: BoundPlan, slots: list[Any], numbers: Sequence[Any], progress: Progress) -> None:
        dynamic = self._dynamic
        if self._given:
            dynamic = dynamic.copy()
            for slot, place, rounded in self._given:
                dynamic[slot] = rounded(numbers[place])
        values = [rounded(numbers[place]) for _, place, rounded in self._device_numbers]
        if debug.level:
            bound = debug.reporting(bound, self._positions.get, "a jit function is called")
            for (slot, _, _), value in zip(self._device_numbers, values):
                slots[slot] = backend_of(bound.plan.types[slot].device).upload(value[...])
        run_plan(bound, None if debug.level else self._replayer, values, slots, dynamic, progress)

    def _results(self, plan: Plan, nodes: Sequence[Node], slots: list[Any], suspects: Suspects) -> list[Node]:
        results, made = [], dict[int, Node]()
        for type, slot, place, replaced in self._outputs:
            if slot is None or slot in made:
                results.append(reshape(nodes[place or 0] if slot is None else made[slot], type.shape))
                continue
            faults = faults_of(plan, slot, suspects) if suspects else ()
            if replaced in self._overwritten and (buffer := nodes[replaced].buffer):
                buffer.data, buffer.faults = slots[slot], faults
                made[slot] = nodes[replaced]
            else:
                made[slot] = input_node(type, slots[slot], faults)
            results.append(made[slot])
        return results

    def _salvage(self, buffers: list[Buffer], slots: list[Any], complete: _Values) -> list[int]:
        """Give each input that was to be overwritten its old value if that is intact, or else its new one.

        If one has neither, none gets its new value here. Then it returns the places of all that need one.
        """
        changed: dict[int, Any] = {}
        for _, new, _, place in self._outputs:
            if place in self._overwritten:
                buffers[place].data = slots[self._overwritten[place]]
                if buffers[place].data is None:
                    changed[place] = new
        if len(complete.keys() & changed.values()) < len(changed):
            return list(changed)
        for place, new in changed.items():
            buffers[place].data, buffers[place].faults = complete[new]
        return []

    def _put_off(self, values: list[Any], complete: _Values, cells: dict[int, Cell]) -> None:
        """Leave the rest of the cells' updates pending on what is `complete`, as a stopped flush does."""
        for value, home in self._homes.items():
            if home in complete:
                store(values[value], *complete.pop(home))
        for (type, slot, _, place), output in zip(self._outputs, self._work.subgraph.outputs):
            if place in cells:  # a copy of an input is complete with no value of its own
                cells[place].replace(
                    input_node(type, *complete.pop(slot)) if slot in complete else values[output]
                )
