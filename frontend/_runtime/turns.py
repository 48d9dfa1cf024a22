"""Run the work of a Python loop in pieces of whole turns, which all have one plan."""

import operator
from collections.abc import Collection
from typing import Any

from _tritonops.caches import remember
from frontend._core import settings, staging
from frontend._core.buffers import growth
from frontend._core.cell import Cell
from frontend._core.flush import run_whole
from frontend._core.hooks import hooks
from frontend._core.interrupts import is_interrupt
from frontend._core.node import Node
from frontend._core.turns import carried, has_scatters, measure_depths, region, seams, turn_ends
from frontend._core.walk import Walk
from frontend._ir.sparsity import is_sparse, small_sources
from frontend._runtime.seams import MANY_TURNS, find_seam

_FEWEST_NODES = 32  # of a flush that is cut at the seams that are known
# A stretch with no seam is searched for one if it has this many nodes, and a flush needs this many turns.
_LONG_STRETCH, _FEWEST_TURNS = 256, 6
# The same flush may come again and again. It then gets one plan, which can become a CUDA graph.
_MOST_CUTS, _MOST_NODES_IN_A_PLAN = 2, 4096
_OTHER_WORK = 16  # nodes. Fewer are a branch within a turn
_MOST_SEAMS, _MOST_SEAMS_AT_AN_OFFSET = 256, 8

_cuts: dict[Any, int] = {}  # by a walk's key: how often it was cut
_searched: dict[Any, None] = {}  # the lengths and end positions of stretches that have no seam


def forget_seams() -> None:
    for known in (seams, _cuts, _searched):
        known.clear()


def should_cut(found: Walk) -> bool:
    """Whether a flush that has no plan yet should run in pieces."""
    count = len(found.nodes)
    if count < (_FEWEST_NODES if seams else _LONG_STRETCH):
        return False
    nodes = region(found.nodes, False)
    if not _piece_ends(nodes, _FEWEST_TURNS, 0):
        return False
    cuts = remember(_cuts, found.key, _cuts.get(found.key, 0) + 1, _MOST_SEAMS)
    return cuts <= _MOST_CUTS or count > _MOST_NODES_IN_A_PLAN or settings.is_deterministic()


def run_by_turns(targets: Collection[Node], why: str) -> None:
    held = [*map(Cell, targets)]
    _run_pieces(targets, _FEWEST_TURNS, 0, why)
    run_whole([cell.node for cell in held], why)


def run_finished_turns(node: Node, why: str) -> None:
    """Run all but the last whole turn, which shows what the earlier ones must store, and update depths."""
    _run_pieces([node], 2, 1, why)


def _run_pieces(roots: Collection[Node], fewest_turns: int, held_back: int, why: str) -> None:
    # While a function is recorded, a reader may depend on its placeholders.
    nodes = region(roots, staging.current.get() is None)
    ends, may_be_sparse, start = _piece_ends(nodes, fewest_turns, held_back), has_scatters(nodes), 0
    pieces = []
    for stop in ends:
        pieces.append(nodes[start:stop])
        start = stop
    nodes = nodes[start:]
    pieces.reverse()
    wanted = roots if len(roots) > 1 else ()
    while pieces:
        if not _run_piece(pieces, wanted, may_be_sparse, why):
            return
    measure_depths(nodes)


def _run_piece(pieces: list[list[Node]], wanted: Collection[Node], may_be_sparse: bool, why: str) -> bool:
    """Pop and run the last of `pieces`, and tell whether that succeeded.

    No reference to its nodes may remain during the run, or their operands would count as needed.
    """
    targets = carried(pieces[-1])
    if may_be_sparse:
        targets = [x for target in targets for x in _in_place_of(target)]
    targets += [node for node in pieces[-1] if node in wanted] if wanted else ()
    del pieces[-1]
    try:
        run_whole(targets, f"{why} (a piece of a loop)")
    except Exception as error:  # it may lie in work that nobody asked for, and is raised when that is read
        if is_interrupt(error):
            raise
        return False
    return True


def _in_place_of(target: Node) -> list[Node]:
    """What to store for `target`: the small sources of a sparse value, or else itself."""
    sources = small_sources(target) if is_sparse(target) else None
    return [target] if sources is None else sources


def _piece_ends(nodes: list[Node], fewest_turns: int, held_back: int) -> list[int]:
    ends = turn_ends(nodes)
    while _learn_a_seam(nodes, [end for end, _ in ends], fewest_turns):
        before, ends = len(ends), turn_ends(nodes)
        if len(ends) == before:
            break
    chosen, start, last = [], 0, 0
    for end, seam in ends[: len(ends) - held_back]:
        # Other work ends a piece, so that each run of an inner loop has the same ones.
        is_after_other_work = end - last >= seam.length + _OTHER_WORK
        if is_after_other_work or 2 * (end - start) > (2 * seam.turns - 1) * seam.length:
            chosen.append(start := end)
        last = end
    return chosen


def _learn_a_seam(nodes: list[Node], ends: list[int], fewest_turns: int) -> bool:
    length, start = max(zip(map(operator.sub, [*ends, len(nodes)], [0, *ends]), [0, *ends]))
    if length < min(_LONG_STRETCH, growth.depth_limit):
        return False
    stretch = nodes[start : start + length]
    signature = (length, stretch[-1].position, stretch[0].position)
    if signature in _searched:  # a long turn is searched once
        return False
    if (seam := find_seam(stretch, MANY_TURNS if ends else fewest_turns)) is None:
        remember(_searched, signature, None, _MOST_SEAMS)
        return False
    others = seams.get(offset := seam.after[1], [])[1 - _MOST_SEAMS_AT_AN_OFFSET :]
    remember(seams, offset, [*others, seam], _MOST_SEAMS)
    return True


hooks.run_by_turns = run_by_turns
