"""Writes and concatenations as choices between their operands, element by element.

Such a term can be computed inside the kernels that use it, as an elementwise op can. So a padded array needs
no buffer, a stencil and its border are one kernel, and an array that is filled by components is written once.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from frontend._compiler import linear
from frontend._compiler.layouts import Index
from frontend._compiler.linear import ZERO, Linear
from frontend._compiler.sizes import hint
from frontend._compiler.terms import Term, behind_views
from frontend._core.primitive import RECOMPUTABLE, Kind
from frontend._core.views import IDENTITY, RESHAPE, SLICE, WRITE
from frontend._core.walk import component_of

_MOST_PARTS = 16
_MOST_WASTED_OPS = 64  # for each element: every part of a concatenation is computed at every place
_MOST_EDGES = 6
_MOST_VISITS = 256
_NEED_NO_WORK = (Kind.SCALAR, Kind.INPUT)

# Where an operand lies in the result. For each axis, None if it is covered whole, or a start and a length.
Box = tuple[tuple[Linear, int] | None, ...]
Bound = tuple[Linear, int]  # an index, which must lie from 0 up to a length


class Piece(NamedTuple):
    operand: Term
    place: Index  # in the operand
    bounds: tuple[Bound, ...]  # where it applies


def pieces_at(term: Term, index: Index) -> list[Piece]:
    """What one element of a piecewise term is chosen from. The last piece that applies wins."""
    pieces: list[Piece] = []
    for operand, box in zip(term.args, term.boxes):
        bounds, along = list[Bound](), list[Linear]()
        for form, cut, size in zip(index, box, term.shape):
            if cut is not None:
                form, size = linear.combine([cut[0]], [-1], form), cut[1]
                if (place := linear.constant(form)) is None:
                    bounds.append((form, size))
                elif not 0 <= place < size:
                    break
            if size != 1:
                along.append(form)
        else:
            forms = iter(along)
            piece = Piece(
                operand, tuple([ZERO if n == 1 else next(forms) for n in operand.shape]), (*bounds,)
            )
            pieces = [*pieces, piece] if bounds else [piece]
    return pieces


def _box_of(write: Term) -> Box | None:
    """The region that a write covers. None unless that is a slice of step 1, give or take axes of size 1."""
    if write.op is not WRITE or not write.params or write.params[0][0] is not SLICE:
        return None
    (_, cuts), *rest = write.params
    if any(op is not RESHAPE for op, _ in rest) or any(cut and cut[1] != 1 for cut in cuts):
        return None
    lengths = [cut[0] if cut else size for cut, size in zip(cuts, write.shape)]
    if [size for size in lengths if size != 1] != [size for size in write.args[1].shape if size != 1]:
        return None
    starts = iter(write.dynamic[0])
    return tuple([cut and (linear.offset(next(starts)), cut[0]) for cut in cuts])


def is_padding(term: Term) -> bool:
    """Whether a piecewise term only lays its operands out, and so costs little more than they do."""
    return term.op is not WRITE or behind_views(term.args[0]).size == 1


def make_piecewise(terms: Sequence[Term], small_loop: int) -> None:
    """Mark the writes and concatenations that gain by it as piecewise, and give them their boxes."""
    readers = Counter(arg for term in terms for arg in term.args)
    continued = {_without_copies(term.args[0]) for term in terms if component(term) is not None}
    ops: dict[Term, int] = {}  # a bound on the work to compute one element
    edges: dict[Term, int] = {}  # how many small writes, such as borders, end in a term
    for term in terms:
        if not term.is_generated or term.size == 0:
            continue
        if term.op is SLICE:
            _read_past_other_components(term)
        elif term.op is WRITE and (box := _box_of(term)) is not None:
            base, value = _without_copies(term.args[0]), term.args[1]
            is_pending = base.kind in RECOMPUTABLE and base.is_generated
            if 2 * hint(value.size) > hint(term.size):
                pays = is_pending or _reads_elsewhere(term, base)
            elif component(term) is not None:
                pays = term in continued or (base.op is WRITE and is_pending) or _reads_elsewhere(term, base)
            else:
                edges[term] = edges.get(base, 0) + 1
                is_free = base.op is WRITE and is_pending and readers[base] == 1 and not base.need
                pays = is_free and edges[term] <= _MOST_EDGES and behind_views(value).kind in _NEED_NO_WORK
            if pays:
                term.kind, term.boxes = Kind.PIECEWISE, ((None,) * len(box), box)
        elif term.kind is Kind.CONCATENATE and len(term.args) <= _MOST_PARTS:
            wasted = (len(term.args) - 1) * sum(ops.get(arg, 0) for arg in term.args)
            if wasted <= _MOST_WASTED_OPS or hint(term.size) <= small_loop:
                term.args = tuple([arg for arg in term.args if arg.size != 0])
                term.kind, term.boxes = Kind.PIECEWISE, tuple(_parts_of(term))
        if term.kind in RECOMPUTABLE:
            own = term.kind is Kind.ELEMENTWISE
            ops[term] = min(own + sum(ops.get(arg, 0) for arg in set(term.args)), _MOST_WASTED_OPS + 1)


def _parts_of(concatenation: Term) -> Iterator[Box]:
    axis, start = concatenation.params, 0
    for part in concatenation.args:
        cut = (linear.offset(start), part.shape[axis]) if len(concatenation.args) > 1 else None
        yield tuple([cut if one == axis else None for one in range(len(part.shape))])
        start += part.shape[axis]


def _without_copies(term: Term) -> Term:
    while term.op is IDENTITY:
        term = term.args[0]
    return term


def component(term: Term) -> int | None:
    """`k`, if the term reads `x[..., k]`, or writes more than half of it. Otherwise None."""
    if term.op is SLICE:
        return component_of(term.params, term.dynamic)
    if term.op is not WRITE or not term.params or term.params[0][0] is not SLICE:
        return None
    covers = 2 * hint(term.args[1].size) * hint(term.shape[-1]) > hint(term.size)
    return component_of(term.params[0][1], term.dynamic[0]) if covers else None


def _read_past_other_components(view: Term) -> None:
    """Make a view of one component read the array from before the writes to other components.

    That array may have a buffer already, which a gather from the view needs.
    """
    if (wanted := component(view)) is not None:
        while (source := _without_copies(view.args[0])).op is WRITE and source.kind is Kind.PIECEWISE:
            if component(source) in (None, wanted):
                break
            view.args = source.args[:1]


def _reads_elsewhere(write: Term, base: Term) -> bool:
    """Whether the written value seems to read `base` outside the written region, as a stencil does."""
    own, written = (write.params[0][1], write.dynamic[0]), component(write)
    seen, stack = set[tuple[Term, bool]](), [(write.args[1], False)]
    while stack and len(seen) < _MOST_VISITS:
        term, is_gathered = visit = stack.pop()
        if term is base:
            return True
        if visit in seen or term.kind not in RECOMPUTABLE or term.serial < base.serial:
            continue
        seen.add(visit)
        if term.op is SLICE and not is_gathered and _without_copies(term.args[0]) is base:
            if (term.params, term.dynamic) == own or None not in (written, component(term)):
                continue
        stack += [(arg, is_gathered or term.kind is Kind.GATHER) for arg in term.args]
    return False
