"""Do a recording's work on some cells: by its plan, or else by recording it again without the function."""

from collections.abc import Sequence
from typing import Any

from frontend._backends.devices import backend_of
from frontend._core.array import Array, node_of
from frontend._core.cell import Cell
from frontend._core.flush import flush
from frontend._core.locking import lock
from frontend._core.node import Node, stand_in, store
from frontend._core.views import holder
from frontend._ir.control.inlining import inline, with_numbers
from frontend._ir.sparsity import is_sparse
from frontend._runtime import plans
from frontend._runtime.call_plan import CallPlan, plan_call
from frontend._runtime.triggers import flush_if_due
from frontend._transforms.effects import launch_effect
from frontend._transforms.jit.tracing import Traced

_MOST_PLANS = 8


class Replay:
    def __init__(self, recording: Traced) -> None:
        self.recording = recording
        # By the written inputs that cannot be overwritten.
        self._plans: dict[tuple[int, ...], CallPlan] = {}
        self._edition = plans.edition

    def run(self, cells: list[Cell], windows: list[Array], numbers: list[Any]) -> list[Cell]:
        """Writes to the inputs that the function wrote to, and gives the new cells."""
        recording = self.recording
        with lock:
            nodes = [cell.node for cell in (*cells, *recording.constants)]
            unusual = [node for node in nodes if node.buffer is None or node.marks]
            if unusual and any(not tape.is_released for node in unusual for tape in node.marks or ()):
                return self._inline(cells, nodes, windows, numbers, is_followed=True)
            shared = None if recording.is_inlined else self._ready(cells, nodes, unusual)
            if shared is None:
                return self._inline(cells, nodes, windows, numbers, is_followed=False)
            inputs = [*map(holder, nodes)] if unusual else nodes
            parts: Sequence[Any] = ()
            if windows:
                inputs = [*inputs, *map(_part, windows)]
                parts = [(window._cell, window._view) for window in windows]
            plan = self._plans.get(shared) if self._edition == plans.edition else None
            results = (plan or self._new_plan(shared)).call(inputs, cells, parts, numbers)
            if not recording.written:
                return [*map(Cell, results[: recording.new_cells])]
            for place, node in zip(recording.written, results):
                if node is not nodes[place] or cells[place].proxy is not None:
                    cells[place].replace(node)
            return [*map(Cell, results[len(recording.written) :][: recording.new_cells])]

    def _ready(self, cells: list[Cell], nodes: list[Node], unusual: list[Node]) -> tuple[int, ...] | None:
        """Store the inputs, and give the written ones that others hold. None if a flush would do better.

        A flush can merge a sparse gradient into an update, and run a buffer's readers ahead of a write.
        """
        if unusual:
            if any(map(is_sparse, unusual)):
                return None
            flush(unusual, "they are the inputs of a jit call")
        shared = []
        for place in self.recording.written:
            node = nodes[place]
            if cells[place].proxy is not None:  # its value lives elsewhere, and must not run ahead of that
                shared.append(place)
                continue
            if node.owners == 1 and not node.uses and node.buffer is not None:
                continue
            owners, readers = node.owners - 1, node.uses
            while node.buffer is None:
                node = node.args[0]
                owners, readers = owners + node.owners, readers + node.uses - 1
            if owners:
                shared.append(place)
            elif readers:
                return None
            else:  # a reshape, which becomes the stored node so that it can be updated in place
                node.buffer.require_intact()
                store(nodes[place], node.buffer.data, node.buffer.faults)
        return tuple(shared)

    def _new_plan(self, shared: tuple[int, ...]) -> CallPlan:
        if self._edition != plans.edition or len(self._plans) > _MOST_PLANS:
            self._plans, self._edition = {}, plans.edition
        traced, spare = self.recording, {*self.recording.written} - {*shared}
        self._plans[shared] = plan = plan_call(
            traced.program, traced.sums, len(traced.windows), traced.written, spare
        )
        return plan

    def _inline(
        self,
        cells: list[Cell],
        nodes: list[Node],
        windows: Sequence[Array],
        numbers: list[Any],
        is_followed: bool,
    ) -> list[Cell]:
        recording, count = self.recording, len(self.recording.written)
        nodes += map(node_of, windows)
        outputs = [*map(Cell, inline(recording.program, nodes, with_numbers(recording.sums, numbers)))]
        nodes.clear()
        for effect in outputs[count + recording.new_cells :]:
            launch_effect([effect.node])
        for place, output in zip(recording.written, outputs):
            cells[place].replace(output.node)
        new = outputs[count : count + recording.new_cells]
        del outputs
        results = [*(cells[place] for place in recording.written), *new]
        if not is_followed:
            flush([cell.node for cell in results if not is_sparse(cell.node)], "a jit function is called")
        for cell in results:
            flush_if_due(cell.node)
        return new


def _part(window: Array) -> Node:
    """An input on the memory of a contiguous slice."""
    base, layout = holder(window._cell.node), window._view
    assert layout is not None
    base.buffer.require_intact()
    part = stand_in(base.type)  # a plan reads only its buffer
    part.buffer.data = backend_of(window.device).window(base.buffer.data, layout.offset, window.size)
    part.buffer.faults = base.buffer.faults
    return part
