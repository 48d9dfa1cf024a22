"""The graph walks for cutting pending work at the turns of a Python loop, as `_runtime.turns` does.

A seam is two positions in the user's code that follow one another where a turn ends and the next begins.
`_runtime.seams` finds them, and says how many turns make a piece.
"""

import operator
from collections.abc import Collection
from typing import Any

import cython

from frontend._core.primitive import RECOMPUTABLE, Kind
from frontend._core.views import WRITE

if not cython.compiled:
    from frontend._core.node import Node, next_serial

seams = _seams = dict[int, list[Any]]()  # by the offset of the second position

_VIEW, _ELEMENTWISE, _WRITE, _RECOMPUTABLE = Kind.VIEW, Kind.ELEMENTWISE, WRITE, tuple(RECOMPUTABLE)
_UPDATE, _serial_of = Kind.UPDATE, operator.attrgetter("serial")
_SPREAD = 8  # a value this many times as large as all that it comes from is better computed again
_DEEPEST_SPREAD = 8


def region(roots: Collection[Node], with_readers: bool) -> list[Node]:
    """The pending nodes behind `roots`, oldest first. The caller holds the lock.

    `with_readers` adds all that reads them, or reads a buffer that no array holds. Left behind, such work
    would keep the state of every turn alive.
    """
    stamp, nodes = next_serial(), list(roots)
    for node in nodes:
        node.walk, node.uses_walked = stamp, 0
    pending, walked, asked = [], 0, 0
    while walked < len(nodes) or (with_readers and asked < walked):
        if walked < len(nodes):
            node = nodes[walked]
            walked += 1
            if node.args:
                pending.append(node)
            for other in node.args:
                if other.walk == stamp:
                    other.uses_walked += 1
                elif other.serial > 0:
                    other.walk, other.uses_walked = stamp, 1
                    nodes.append(other)
            continue
        node = nodes[asked]
        asked += 1
        if node.uses > node.uses_walked and (node.args or (node.buffer is not None and not node.owners)):
            for other in node.pending_readers():
                if other.walk != stamp:
                    other.walk, other.uses_walked = stamp, 0
                    nodes.append(other)
    pending.sort(key=_serial_of)
    return pending


def turn_ends(nodes: list[Node]) -> list[tuple[int, Any]]:
    """Each seam among the nodes, with how many of them come before it."""
    ends, last, count = [], None, 0
    for place in range(len(nodes)):
        node = nodes[place]
        position = node.position
        if position is None:
            continue
        known = _seams.get(position[1])
        if known is not None and last is not None:
            for seam in known:
                before, after = seam[0], seam[1]
                if after[0] is position[0] and before[0] is last[0] and before[1] == last[1]:
                    ends.append((count, seam))
        last, count = position, place + 1
    return ends


def carried(piece: list[Node]) -> list[Node]:
    """The nodes of a piece to store: those that later work reads, if worth a buffer, and held results."""
    stamp, targets = next_serial(), []
    updated: set[Node] = set()
    for node in piece:
        node.uses_walked = 0
    for place in range(len(piece) - 1, -1, -1):
        node = piece[place]
        for other in node.args:
            other.uses_walked += 1
        kind = node.op.kind
        if kind is _UPDATE and node.args:
            updated.add(node.args[0])
        is_read = node.walk == stamp or node.uses > node.uses_walked
        if not node.args or not (is_read or node.owners):
            continue
        if is_read and kind is _VIEW and _is_part_of(node, updated):
            targets.append(node)  # left pending, it would make the update copy its array
        elif is_read and (kind is _VIEW or node.type.parts or (kind is _ELEMENTWISE and _is_spread(node))):
            for other in node.args:
                other.walk = stamp
        elif is_read or (node.owners and not node.type.parts and _is_result(node, kind)):
            targets.append(node)
    targets.reverse()
    return targets


def _is_part_of(view: Node, arrays: set[Node]) -> bool:
    base = view.args[0]
    return base in arrays and view.type.size * _SPREAD <= base.type.size


def _is_spread(node: Node) -> bool:
    return _largest_source(node, _DEEPEST_SPREAD, node.type.size // _SPREAD) <= node.type.size // _SPREAD


def _largest_source(node: Node, levels: int, enough: int) -> int:
    """The size of the largest buffer that `node` is computed from. It stops once that exceeds `enough`."""
    if not node.args:
        return 0 if node.buffer is None else node.type.size
    kind = node.op.kind
    if node.type.size <= enough:
        return 0
    if not levels or (kind is not _VIEW and kind is not _ELEMENTWISE):
        return node.type.size
    largest = 0
    for other in node.args:
        largest = max(largest, _largest_source(other, levels - 1, enough))
        if largest > enough:
            break
    return largest


def _is_result(node: Node, kind: Any) -> bool:
    """Whether to store a held node that no later work reads.

    Left pending, a few elements that are logged at each turn would keep all of each state alive.
    """
    if kind not in _RECOMPUTABLE or (kind is not _VIEW and not node.type.shape):
        return True
    return _is_cut_from(node, _DEEPEST_SPREAD, _SPREAD * max(node.type.size, 1))


def _is_cut_from(node: Node, levels: int, size: int) -> bool:
    """Whether an array of at least `size` elements lies within `levels` ops behind `node`'s operands."""
    for other in node.args:
        if other.type.size >= size or (levels and _is_cut_from(other, levels - 1, size)):
            return True
    return False


def has_scatters(nodes: list[Node]) -> bool:
    for node in nodes:
        if node.op is not _WRITE and node.op.overwrites is not None:
            return True
    return False


def measure_depths(nodes: list[Node]) -> None:
    """Recompute the depths of `nodes`, oldest first, after some of their operands have been stored."""
    for node in nodes:
        if node.args:
            depth = 0
            for other in node.args:
                depth = max(depth, other.depth)
            node.depth = depth + 1
