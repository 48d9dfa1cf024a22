"""The backward walk: the gradients for a tape's sources."""

from collections.abc import Sequence
from typing import Any, Literal

from _tritonops.caches import remember
from frontend._core.backward import Inspector, descendants, key_of, walk, walk_again
from frontend._core.cell import Cell
from frontend._core.node import PART, Node, placeholder
from frontend._core.program import Program
from frontend._core.settings import HostOff, current, host_limit
from frontend._core.tape import Entry
from frontend._core.views import IDENTITY, STOPS_GRADIENT
from frontend._ir.autodiff.dependence import Dependence, has_poles, product_for, where_defined
from frontend._ir.autodiff.masks import Mask, at_poles, either
from frontend._ir.autodiff.traits import SECOND_ORDER, STEEP
from frontend._ir.autodiff.walking import call_of, is_probing, nodes_of, operand_gradients
from frontend._ir.program import program_between
from frontend._ir.reductions import sum_to

_LONGEST_REMEMBERED, _MOST_WALKS = 2048, 64
_NO_OFFSET = -1  # no position in real code has it
_walks: dict[tuple[Any, ...], Program | Literal[False] | None] = {}  # None for one that has been seen once


def backward(
    entries: Sequence[Entry],
    seeds: Sequence[tuple[Entry, Node]],
    sources: Sequence[Entry],
    inspect: Inspector | None = None,
    live: Sequence[Mask] = (),
    varies: Sequence[Mask] = (),
) -> list[Cell | None]:
    """The gradient for each of `sources`, or None for zero, given the gradients `seeds` of some results.

    `live` says where each of those results matters, and `varies` where each source varies: by default,
    everywhere.
    """
    live = live or [True] * len(seeds)
    key = key_of(entries, seeds, sources) if inspect is None and len(entries) <= _LONGEST_REMEMBERED else None
    if key is None or varies:
        return walk_with_masks(entries, seeds, sources, live, inspect, varies)[0]
    masks = [mask for mask in live if isinstance(mask, Node)]
    key += tuple([mask.type if isinstance(mask, Node) else mask for mask in live])
    now = current()
    key += now.deterministic, now.tf32, is_probing.get()
    program = _walks.get(key)
    if program is None and key in _walks:
        program = remember(_walks, key, _program(entries, seeds, sources, live), _MOST_WALKS)
    if not program:
        found, _ = walk_with_masks(entries, seeds, sources, live, None)
        if program is None:  # only now, as a walk that raises needs the real entries to name its line
            remember(_walks, key, None, _MOST_WALKS)
        return found
    return walk_again(program, entries, [seed for _, seed in seeds] + masks)


def _program(
    entries: Sequence[Entry],
    seeds: Sequence[tuple[Entry, Node]],
    sources: Sequence[Entry],
    live: Sequence[Mask],
) -> Program | Literal[False]:
    """The walk on placeholders, unless `record` cannot repeat it. A node's position is its entry's number."""
    starts = [placeholder(seed.type) for _, seed in seeds]
    live = [placeholder(mask.type) if isinstance(mask, Node) else mask for mask in live]
    inputs, twins = starts + [mask for mask in live if isinstance(mask, Node)], [Entry() for _ in entries]
    for twin, entry in zip(twins, entries):
        twin.signature, twin.traits, twin.dynamic = entry.signature, entry.traits, entry.dynamic
        twin.number, twin.position = entry.number, (entry.number, _NO_OFFSET)
        twin.parents = [parent and twins[parent.number] for parent in entry.parents]
        twin.saved = {place: placeholder(value.type) for place, value in entry.saved.items()}
        inputs += twin.saved.values()
    ends = [(twins[entry.number], start) for (entry, _), start in zip(seeds, starts)]
    with HostOff():
        found, _ = walk_with_masks(twins, ends, [twins[entry.number] for entry in sources], live, None)
    program = program_between(inputs, nodes_of(found))
    is_refused = any(
        x.type.parts or (x.op is IDENTITY and x.params == STOPS_GRADIENT) for x in program.operations
    )
    # A family's rule is written with arrays, whose ops take the line of this call. The result's will do.
    positions = [x if x is None or x[1] == _NO_OFFSET else ends[0][0].position for x in program.positions]
    return not is_refused and program._replace(positions=tuple(positions))


def walk_with_masks(
    entries: Sequence[Entry],
    seeds: Sequence[tuple[Entry, Node]],
    sources: Sequence[Entry],
    live: Sequence[Mask],
    inspect: Inspector | None,
    varies: Sequence[Mask] = (),
) -> tuple[list[Cell | None], list[Mask]]:
    """The gradient for each source, and where that source matters."""
    varying = descendants(entries, sources)
    dependence = Dependence(entries, varying, is_forward=False)
    dependence.start(dict(zip(sources, varies or [True] * len(sources))))
    steps, limit = _Steps(dependence), host_limit(seeds[0][1].type.device) if seeds else 0
    for (entry, _), mask in zip(seeds, live):
        steps.enliven(entry, mask)
    found = walk(entries, seeds, sources, varying, steps.step, inspect, not dependence.is_steep, limit)
    return found, [x is not None and steps.live.get((source, 0), True) for source, x in zip(sources, found)]


class _Steps:
    """Beside the gradient of each value that has a pole in its history goes the mask of where it matters."""

    def __init__(self, dependence: Dependence) -> None:
        self._dependence = dependence
        self.live: dict[tuple[Entry | None, int], Mask] = {}  # by op and result

    def enliven(self, entry: Entry, mask: Mask) -> None:
        key = (entry.parents[0], entry.signature.params) if entry.signature.op is PART else (entry, 0)
        self.live[key] = self._dependence.kept(either(self.live.get(key, False), mask))

    def step(self, entry: Entry, g: list[Any], wanted: tuple[bool, ...]) -> Sequence[Node | None]:
        signature = entry.signature
        if not (self._dependence.is_steep or signature.traits & SECOND_ORDER):
            times = product_for(signature, wanted, False)
            made = operand_gradients(entry, g, wanted, times)
            if program := signature.programs.get((wanted, times)):  # where the core's walk looks for it
                signature.programs[wanted] = program
            return made
        if not signature.traits & STEEP or is_probing.get():
            return self._gradients(entry, g, wanted, ())
        live = [x is not None and self.live.pop((entry, place), True) for place, x in enumerate(g)]
        if has_poles(entry):
            g = [at_poles(entry, g[0], [want and live[0] for want in wanted])]
        made = self._gradients(entry, where_defined(entry, g, live), wanted, live)
        asked = tuple([x is not None and bool(traits & STEEP) for x, traits in zip(made, signature.operands)])
        if True in asked:
            held = [Cell(x) for x in made if x is not None]
            for parent, ask, mask in zip(
                entry.parents, asked, self._dependence.matters(entry, live, wanted, asked)
            ):
                if ask and parent is not None:
                    self.enliven(parent, mask)
            del held
        return made

    def _gradients(
        self, entry: Entry, g: list[Any], wanted: tuple[bool, ...], live: Sequence[Mask]
    ) -> Sequence[Node | None]:
        signature, dependence = entry.signature, self._dependence
        times = product_for(signature, wanted, is_forward=False)
        if signature.op.reverse is None or not dependence.needs_cleaning(entry, wanted):
            return operand_gradients(entry, g, wanted, times, live, dependence.where_all_vary(entry))
        terms = signature.op.reverse.gradients(g[0], call_of(entry, entry.saved, times), wanted)
        return [
            term and sum_to(dependence.cleaned(entry, place, term), type.shape)
            for place, (term, type) in enumerate(zip(terms, signature.types))
        ]
