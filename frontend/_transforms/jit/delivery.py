"""Do for one call what a recording says: run it, write to the arguments, and build the result."""

import operator
from typing import Any

import numpy as np

from frontend._array.overlap import overlap
from frontend._array.reading import to_numpy
from frontend._core.array import handle
from frontend._core.cell import Cell
from frontend._core.interrupts import uninterrupted
from frontend._core.numbers import worked_out
from frontend._core.records import attributes, refill
from frontend._transforms.jit.arguments import Arguments
from frontend._transforms.jit.replay import Replay
from frontend._transforms.jit.tracing import Traced

_proxy_of = operator.attrgetter("proxy")


def input_cells(recording: Traced, call: Arguments) -> list[Cell] | None:
    """None if the recording's closed-over arrays are gone, or are aliased otherwise."""
    cells = [*call.cells]
    for link, place in recording.closed_over:
        cell = link()
        if cell is None or call.cells.get(cell) != place:
            return None
        if cell.outdated > recording.made:
            return None
        if place is None:
            cells.append(cell)
    return cells if not recording.passed_on or all(link() for link in recording.passed_on) else None


def deliver(replay: Replay, call: Arguments, cells: list[Cell]) -> Any:
    recording = replay.recording
    numbers = worked_out(recording.sums, call.numbers) if call.numbers else call.numbers
    if recording.written and any(map(_proxy_of, cells)):
        _refuse_shared_memory(cells, recording.written)
    changed = written_hosts(call, recording) if call.hosts else ()
    windows = [call.arrays[place] for place in recording.windows] if recording.windows else []
    cells += replay.run(cells, windows, numbers)
    for values, array in changed:
        values[...] = to_numpy(array)
    for array, build in recording.escaped:
        made = build(call, cells, numbers)
        array._become(made._cell, made._view)
    for place, build in recording.edits:
        uninterrupted(_refill, call.containers[place], build(call, cells, numbers))
    return recording.result(call, cells, numbers)


def _refill(container: Any, contents: Any) -> None:
    if not isinstance(container, list | dict):
        return refill(container, attributes(contents))
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)


def _refuse_shared_memory(cells: list[Cell], written: list[int]) -> None:
    """A recording assumes that different cells are different memory."""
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
