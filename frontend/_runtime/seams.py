"""Find the loop that has recorded some pending work, from the positions of its nodes."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from frontend._core.location import Position
from frontend._core.node import Node
from frontend._core.primitive import RECOMPUTABLE, Kind

# An inner loop of fewer turns, as over the axes or the components, is better fused with what surrounds it.
MANY_TURNS = 12
# A piece has as many turns as fit these limits, so that a flush costs little beside its work.
_MOST_NODES, _MOST_BYTES, _SHORT_TURN = 192, 2**27, 48
_MOST_INDEPENDENT_NODES = 2048  # up to this, turns that do not build on each other are better in one plan

_Place = tuple[int, int]  # a position that is quick to hash


class Seam(NamedTuple):
    before: Position
    after: Position
    length: int  # the nodes of a turn
    turns: int  # in a piece


def find_seam(nodes: Sequence[Node], fewest_turns: int) -> Seam | None:
    """The seam of the loop that made `nodes` deep, or else many. They are pending, and oldest first."""
    marks = _evenly_spaced(_longest_chain(nodes), fewest_turns)
    if not marks and len(nodes) > _MOST_INDEPENDENT_NODES:
        marks = _evenly_spaced(nodes, MANY_TURNS)
    if not marks:
        return None
    places = {node: place for place, node in enumerate(nodes)}
    start, stop = (places[mark] for mark in marks[(len(marks) - 1) // 2 :][:2])
    edges = [*itertools.pairwise(node for node in nodes[start : stop + 1] if node.position is not None)]
    counts = Counter((_place_of(before), _place_of(after)) for before, after in edges)
    once = [edge for edge in edges if counts[_place_of(edge[0]), _place_of(edge[1])] == 1]
    if not once:
        return None
    # Of the cuts that store least, take one where a function's or a loop's body begins.
    crossing = _crossing_bytes(nodes, places, start, stop)
    beginnings = {*dict(sorted((_place_of(after) for _, after in edges), reverse=True)).items()}
    before, after = min(
        once, key=lambda x: (crossing[places[x[0]] - start], _place_of(x[1]) not in beginnings)
    )
    assert before.position is not None and after.position is not None
    return Seam(before.position, after.position, stop - start, _turns_in_a_piece(nodes[start:stop], places))


def _place_of(node: Node) -> _Place:
    assert node.position is not None
    return id(node.position[0]), node.position[1]


def _longest_chain(nodes: Sequence[Node]) -> list[Node]:
    depths: dict[Node, int] = {}
    for node in nodes:
        depths[node] = 1 + max([depths.get(arg, 0) for arg in node.args])
    chain = [max(nodes, key=depths.__getitem__)]
    while depths[chain[-1]] > 1:
        chain.append(max(chain[-1].args, key=lambda arg: depths.get(arg, 0)))
    return chain[::-1]


def _evenly_spaced(nodes: Sequence[Node], fewest_turns: int) -> list[Node]:
    """Evenly spaced nodes of one position: one a turn, of a loop that has many turns or spans most nodes."""
    placed = [node for node in nodes if node.position is not None]
    by_place: dict[_Place, list[int]] = {}
    for number, node in enumerate(placed):
        by_place.setdefault(_place_of(node), []).append(number)
    best: tuple[tuple[bool, int], list[int]] = (False, 0), []
    for numbers in by_place.values():
        for gap, pairs in itertools.groupby(itertools.pairwise(numbers), key=lambda pair: pair[1] - pair[0]):
            run = [*dict.fromkeys(number for pair in pairs for number in pair)]
            if len(run) >= MANY_TURNS or (len(run) >= fewest_turns and 2 * gap * len(run) >= len(placed)):
                best = max(best, ((len(run) >= MANY_TURNS, gap * (len(run) - 1)), run))
    return [placed[number] for number in best[1]]


def _crossing_bytes(nodes: Sequence[Node], places: dict[Node, int], start: int, stop: int) -> list[int]:
    """For a cut after each node of a turn: the bytes that would have to be stored."""
    last_read: dict[Node, int] = {}
    for place, node in reversed([*enumerate(nodes)]):
        reach = last_read.get(node, place) if node.op.kind is Kind.VIEW else place
        for arg in node.args:
            last_read[arg] = max(last_read.get(arg, 0), reach)
    changes = [0] * (stop - start + 1)
    for node, last in last_read.items():
        first = places.get(node, stop)
        is_local = last - first <= stop - start  # what all turns read is stored once, wherever the cut
        if first < stop and last > start and is_local and node.op.kind is not Kind.VIEW:
            weight = node.type.nbytes
            changes[max(first - start, 0)] += weight
            changes[min(last, stop) - start] -= weight
    return [*itertools.accumulate(changes)]


def _turns_in_a_piece(turn: Sequence[Node], places: dict[Node, int]) -> int:
    kinds = [node.op.kind for node in turn]
    moves = any(kind is Kind.VIEW and x.args[0] in places and x.type.shape for kind, x in zip(kinds, turn))
    turns = _MOST_NODES // len(turn)
    if moves or not RECOMPUTABLE.issuperset(kinds):  # or else its turns fuse, and the more the better
        touched = [
            x.args[1] if kind is Kind.UPDATE else x for kind, x in zip(kinds, turn) if kind is not Kind.VIEW
        ]
        turns = (
            1
            if len(turn) > _SHORT_TURN
            else min(turns, _MOST_BYTES // max(sum(node.type.nbytes for node in touched), 1))
        )
    return 1 << max(turns.bit_length() - 1, 0)
