"""Do for one call what a recording says: run it, write to the arguments, and build the result."""

from typing import Any

import numpy as np

from frontend._array.handle import handle
from frontend._array.overlap import overlap
from frontend._array.reading import to_numpy
from frontend._core import staging
from frontend._core.node import Cell
from frontend._core.numbers import worked_out
from frontend._transforms.jit.arguments import Arguments
from frontend._transforms.jit.replay import Replay
from frontend._transforms.jit.tracing import Traced


def input_cells(recording: Traced, call: Arguments) -> list[Cell] | None:
    """None if the recording's closed-over arrays are gone, or are aliased otherwise."""
    cells = [*call.cells]
    has_outdated = recording.closed_over and bool(staging.outdated)
    for link, place in recording.closed_over:
        cell = link()
        if cell is None or call.cells.get(cell) != place:
            return None
        if has_outdated and staging.outdated.get(cell, 0) > recording.made:
            return None
        if place is None:
            cells.append(cell)
    return cells if not recording.passed_on or all(link() for link in recording.passed_on) else None


def deliver(replay: Replay, call: Arguments, cells: list[Cell]) -> Any:
    recording = replay.recording
    numbers = worked_out(recording.work.sums, call.numbers) if call.numbers else call.numbers
    if recording.written and set(map(type, cells)) != {Cell}:
        _refuse_shared_memory(cells, recording.written)
    changed = written_hosts(call, recording) if call.hosts else ()
    windows = [call.arrays[place] for place in recording.windows] if recording.windows else []
    cells += replay.run(cells, windows, numbers)
    for values, array in changed:
        values[...] = to_numpy(array)
    for array, build in recording.escaped:
        made = build(call, cells, numbers)
        array._cell, array._view = made._cell, made._view
    for place, build in recording.edits:
        container, contents = call.containers[place], build(call, cells, numbers)
        container.clear()
        (container.update if isinstance(container, dict) else container.extend)(contents)
    return recording.result(call, cells, numbers)


def _refuse_shared_memory(cells: list[Cell], written: list[int]) -> None:
    """A recording takes different cells for different memory."""
    wholes = [handle(cell.root, None) for cell in cells]
    if any(
        sum(overlap(wholes[place], other, np.may_share_memory) for other in wholes) > 1 for place in written
    ):
        raise ValueError(
            "jit: the function writes to memory that it also reaches in another dtype, or by DLPack"
        )


def written_hosts(call: Arguments, recording: Traced) -> list[tuple[np.ndarray, Any]]:
    hosts = list(call.hosts.values())
    written = [(values, array) for values, array in hosts if call.cells[array._cell] in recording.written]
    for values, _ in written:
        if not values.flags.writeable:
            raise ValueError("jit: the function writes to a NumPy argument that is read-only")
        if any(other is not values and np.shares_memory(values, other) for other, _ in hosts):
            raise ValueError("jit: the function writes to a NumPy argument that overlaps another one")
    return written
