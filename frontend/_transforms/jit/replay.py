"""Do a recording's work on some cells: by its plan, or else by recording it again without the function."""

from collections.abc import Sequence
from typing import Any

from frontend._array.handle import Array, node_of
from frontend._backends.devices import backend_of
from frontend._core.node import Cell, Node
from frontend._ir.sparsity import is_sparse
from frontend._ir.views import holder
from frontend._runtime import plans
from frontend._runtime.flush import flush, lock
from frontend._runtime.routines import Routine
from frontend._runtime.triggers import flush_if_due
from frontend._transforms.effects import launch_effect
from frontend._transforms.jit.tracing import Traced

_MOST_ROUTINES = 8


class Replay:
    def __init__(self, recording: Traced) -> None:
        self.recording = recording
        # By the written inputs that cannot be overwritten.
        self._routines: dict[tuple[int, ...], Routine] = {}
        self._edition = plans.edition

    def run(self, cells: list[Cell], windows: list[Array], numbers: list[Any]) -> list[Cell]:
        """Writes to the inputs that the function wrote to, and gives the new cells."""
        recording = self.recording
        with lock:
            nodes = [cell.node for cell in (*cells, *recording.constants)]
            unusual = [node for node in nodes if node.buffer is None or node.marks]
            if unusual and any(not tape.is_released for node in unusual for tape in node.marks or ()):
                return self._inline(cells, nodes, windows, numbers, is_followed=True)
            shared = None if recording.is_inlined else self._ready(nodes, unusual)
            if shared is None:
                return self._inline(cells, nodes, windows, numbers, is_followed=False)
            parts = [_part(window) for window in windows] if windows else []
            results = self._routine(shared).run(
                nodes, parts, numbers, cells, lambda: [*map(node_of, windows)]
            )
            if not recording.written:
                return [*map(Cell, results[: recording.new_cells])]
            for place, node in zip(recording.written, results):
                if node is not nodes[place] or type(cells[place]) is not Cell:
                    cells[place].replace(node)
            return [*map(Cell, results[len(recording.written) :][: recording.new_cells])]

    def _ready(self, nodes: list[Node], unusual: list[Node]) -> tuple[int, ...] | None:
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
            if node.owners == 1 and not node.readers and node.buffer is not None:
                continue
            owners, readers = node.owners - 1, len(node.pending_readers())
            while node.buffer is None:
                node = node.args[0]
                owners, readers = owners + node.owners, readers + len(node.pending_readers()) - 1
            if owners:
                shared.append(place)
            elif readers:
                return None
        return tuple(shared)

    def _routine(self, shared: tuple[int, ...]) -> Routine:
        if self._edition != plans.edition or len(self._routines) > _MOST_ROUTINES:
            self._routines, self._edition = {}, plans.edition
        if shared not in self._routines:
            written = self.recording.written
            self._routines[shared] = Routine(self.recording.work, written, {*written} - {*shared})
        return self._routines[shared]

    def _inline(
        self,
        cells: list[Cell],
        nodes: list[Node],
        windows: Sequence[Array],
        numbers: list[Any],
        is_followed: bool,
    ) -> list[Cell]:
        recording, count = self.recording, len(self.recording.written)
        outputs = [Cell(node) for node in recording.work.inlined([*nodes, *map(node_of, windows)], numbers)]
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


def _part(window: Array) -> tuple[Any, Any]:
    """A contiguous slice's data, and its base's buffer."""
    buffer, layout = holder(window._cell.node).buffer, window._view
    assert layout is not None
    buffer.require_intact()
    return backend_of(window.device).window(buffer.data, layout.offset, window.size), buffer
