"""Tell the zeros that mean "no dependence" from those that are accidents of one point.

Rules multiply with `chain`, where a zero hides an infinite slope. That is right for the side that `where` did
not take, and wrong for exp(log(x)) at 0. So around an op that may be at a pole, a walk carries a mask of the
elements that are live: those that the result depends on, or going forward, those that vary. A zero that is
live at a pole becomes NaN. A mask may be true in vain, which gives NaN, but never false in vain.
"""

import math
import operator
from collections.abc import Container, Mapping, Sequence
from typing import Any

from frontend._core.cell import Cell
from frontend._core.node import PART, Node
from frontend._core.primitive import OUTPUT, Kind, Primitive
from frontend._core.tape import Entry
from frontend._core.types import Type
from frontend._ir import elementwise as ops
from frontend._ir.autodiff import masks
from frontend._ir.autodiff.masks import Mask, both, either, inverse, nonzero, probe, reached
from frontend._ir.autodiff.signatures import Signature
from frontend._ir.autodiff.tangents import tangents
from frontend._ir.autodiff.traits import (
    EXPONENTIAL,
    EXPOSED,
    FINITE,
    JUMPS,
    LOGARITHMIC,
    NOT_ZERO,
    ONE_OR_MORE,
    POSITIVE,
    SECOND_ORDER,
    STEEP,
    WATCHED,
)
from frontend._ir.autodiff.walking import call_of, operand_gradients, probing
from frontend._ir.products import MATMUL

_PRODUCTS = ops.CHAINS | {"multiply", "outer"}
_JUMPING_GRADIENT = SECOND_ORDER | JUMPS | EXPOSED
_EXTREMA = frozenset(("maximum", "minimum", "fmax", "fmin"))
# Their slope is zero at infinity, which may stand for a finite number that overflowed.
_UNBOUNDED = frozenset(("log", "log2", "log10", "log1p", "sqrt", "cbrt", "arcsinh", "arccosh"))
_VANISHING = frozenset(("exp", "exp2", "expm1", "logaddexp", "logaddexp2"))  # at -inf
_SELECTING = frozenset(
    ("slice", "reindex", "gather", "write", "scatter", "max", "min", "cummax", "cummin", "max_pool")
)
_CHOOSING = _PRODUCTS | _UNBOUNDED | _VANISHING | {"divide", "power"}

_signature_of = operator.attrgetter("signature")


def product_for(signature: Signature, wanted: Sequence[Any], is_forward: bool) -> ops.Elementwise | None:
    """How the op's rule should multiply by its partials, if not in its usual way."""
    name = signature.op.name
    if name not in _CHOOSING:
        return None
    if name in _PRODUCTS:
        if all(wanted):
            return ops.chain if name in ("chain", "chain_overflowed") else ops.scaled
        return ops.chain if signature.operands[1 if wanted[0] else 0] & NOT_ZERO else ops.masked
    if name == "divide":
        return ops.scaled if wanted[1] else None
    if is_forward and name in _VANISHING and not signature.traits & LOGARITHMIC:
        return ops.flattened
    is_root = (
        name == "power" and signature.operands[1] & (FINITE | POSITIVE | ONE_OR_MORE) == FINITE | POSITIVE
    )
    if (name in _UNBOUNDED or is_root) and signature.type.dtype.kind != "c":
        return ops.overflowed
    return None


class Dependence:
    """The masks of one walk. `varying` has the entries that depend on its sources.

    Ops that are not among `entries` will read the `open_ends`.
    """

    def __init__(
        self, entries: Sequence[Entry], varying: Container[Entry | None], is_forward: bool,
        open_ends: Sequence[Entry | None] = (),
    ) -> None:  # fmt: skip
        self._entries, self.varying, self._is_forward = entries, varying, is_forward
        self._open_ends = open_ends
        self.is_steep = any(x.traits & STEEP for x in set(map(_signature_of, entries)))
        # A factor that is a gradient is often zero by its structure, though it is watched.
        self._compares_factors = self.is_steep and any(x.signature.traits & SECOND_ORDER for x in entries)
        self._held: list[Cell] = []  # a plugin's rule may flush
        self._varies: dict[Entry, list[Mask]] = {}
        self._probes: dict[tuple[Mask, Type], Node] = {}  # the reads of an array's rows share one
        self._vanishing: set[Entry | None] | None = None

    def start(self, sources: Mapping[Entry, Mask]) -> None:
        """Say where each source varies."""
        self._varies = {entry: [self.kept(mask)] for entry, mask in sources.items()}

    def kept(self, mask: Mask) -> Mask:
        if isinstance(mask, Node):
            self._held.append(Cell(mask))
        return mask

    def _probed(self, live: Sequence[Mask], types: Sequence[Type]) -> list[Node | None]:
        for key in zip(live, types):
            if key[0] is not False and key not in self._probes:
                self._probes[key] = probe(*key)
                self.kept(self._probes[key])
        return [*map(self._probes.get, zip(live, types))]

    def needs_cleaning(self, entry: Entry, wanted: Sequence[bool]) -> bool:
        """Whether an elementwise op's terms must go through `cleaned`, one by one."""
        signature = entry.signature
        if signature.op.name in ops.CHAINS:
            return not signature.operands[1] & FINITE
        if not self.is_steep or signature.op.kind is not Kind.ELEMENTWISE:
            return False
        if signature.op.name in _PRODUCTS:
            return self._compares_factors and all(wanted)
        return self._has_infinite_mask(entry) or self._has_constant_numerator(entry)

    def cleaned(self, entry: Entry, place: int, term: Node) -> Node:
        """What passes between an operand and the result, without the NaN that does not belong there."""
        if place == 1 and _is_continuous_chain(entry):
            return ops.where(ops.absorbs(entry.saved[0], term), 0, term)
        if isinstance(absorbed := self._absorbed(entry, place), Node):
            term = ops.where(absorbed, 0, term)
        if self.is_steep and isinstance(flat := self._flat(entry, place), Node):
            # Finite terms stay: a tape outside may follow what is constant here.
            term = ops.where(flat & ops.absorbs(0, term), 0, term)
        return term

    def _absorbed(self, entry: Entry, place: int) -> Mask:
        """Where the product in a first derivative dropped a term, and does so nearby too."""
        name = entry.signature.op.name
        if name not in ops.CHAINS or entry.signature.operands[1] & FINITE:
            return False
        g, partial = entry.saved[0], entry.saved[1]
        if name == "chain_flattened" or (name == "chain_masked" and place == 0):
            return ops.absorbs(g, partial) | ops.absorbs(partial, g)
        if place == 1 or name == "chain_scaled":
            return ops.absorbs(g, partial)
        constant = self._is_constant(entry, 0)
        return constant is not False and both(constant, ops.absorbs(g, partial))

    def _flat(self, entry: Entry, place: int) -> Mask:
        """Where an elementwise result does not depend on this operand nearby."""
        signature, saved = entry.signature, entry.saved
        name, other = signature.op.name, 1 - place
        if name == "where":
            return ~saved[0] if place == 1 else saved[0]
        if name == "at_pole":
            return place == 1
        if name in _EXTREMA:
            return ~ops.is_result(saved[place], saved[OUTPUT])
        if place == 1 and _is_continuous_chain(entry):
            return ops.equal(saved[0], 0)
        if name in _PRODUCTS:
            constant = not signature.operands[other] & NOT_ZERO and self._is_constant(entry, other)
            return constant is not False and both(constant, ops.equal(saved[other], 0))
        if self._has_infinite_mask(entry):
            return ops.equal(ops.magnitude(saved[other]), math.inf)
        if place == 1 and self._has_constant_numerator(entry):
            return both(self._is_constant(entry, 0), ops.equal(saved[OUTPUT], 0) & ~ops.absorbs(0, saved[1]))
        return False

    def _passes(self, entry: Entry, place: int) -> Mask:
        return inverse(either(self._flat(entry, place), self._absorbed(entry, place)))

    def _has_constant_numerator(self, entry: Entry) -> bool:
        signature = entry.signature
        return (
            signature.op is ops.divide.primitive
            and entry.parents[1] in self.varying
            and (self._compares_factors or entry.parents[0] not in self.varying)
            and not signature.operands[0] & NOT_ZERO
        )

    def _has_infinite_mask(self, entry: Entry) -> bool:
        """Whether it adds a constant that may be infinite, on the way to something that is flat there."""
        if entry.signature.op.name not in ("add", "subtract") or not entry.saved:
            return False
        return self._may_vanish(entry)

    def is_masked_root(self, entry: Entry) -> bool:
        """Whether it is a root as in 1 / sqrt(squares + mask), whose infinity is no overflow."""
        signature, parent = entry.signature, entry.parents[0]
        return (
            signature.op.name in _UNBOUNDED
            and not signature.traits & EXPONENTIAL
            and parent is not None
            and parent.signature.op is ops.add.primitive
            and not all(traits & (WATCHED | FINITE) for traits in parent.signature.operands)
            and self._may_vanish(entry)
        )

    def _may_vanish(self, entry: Entry) -> bool:
        """Whether it leads to something that is flat at infinity."""
        if self._vanishing is None:
            self._vanishing = set(self._open_ends)
            for one in reversed(self._entries):
                op = one.signature.op
                if one in self._vanishing or op.name in _VANISHING or op.body or op.kind is Kind.SCAN:
                    self._vanishing.update(one.parents)
                elif op.name == "divide" or (op.name == "fixed_power" and one.signature.params < 0):
                    self._vanishing.add(one.parents[-1])
        return entry in self._vanishing

    def _is_constant(self, entry: Entry, place: int) -> Mask:
        parent = entry.parents[place]
        return parent not in self.varying or (self._compares_factors and inverse(self.varies(parent)))

    def _factor(self, entry: Entry, place: int) -> Mask:
        """Where a factor of a matrix product is not a constant zero."""
        constant = self._is_constant(entry, place)
        return constant is False or either(inverse(constant), nonzero(entry.saved[place]))

    def matters(
        self, entry: Entry, live: Sequence[Mask], wanted: tuple[bool, ...], asked: tuple[bool, ...]
    ) -> Sequence[Mask]:
        """Where the operands that are `asked` matter, given where each result does."""
        signature, op = entry.signature, entry.signature.op
        if op.kind is Kind.ELEMENTWISE:
            return [
                ask and masks.any_to(both(live[0], self._passes(entry, place)), type.shape)
                for place, (ask, type) in enumerate(zip(asked, signature.types))
            ]
        if op is MATMUL:
            return [
                asked[0] and masks.matrix_product(live[0], masks.transposed(self._factor(entry, 1))),
                asked[1] and masks.matrix_product(masks.transposed(self._factor(entry, 0)), live[0]),
            ]
        is_whole = all(isinstance(mask, bool) for mask in live)
        if (is_whole and op.name not in _SELECTING and op.body is None) or not _can_probe(op):
            return asked
        with probing():
            return list(map(reached, operand_gradients(entry, self._probed(live, _results(entry)), wanted)))

    def where_all_vary(self, entry: Entry) -> list[Mask]:
        """Where each operand and then each result varies, if the program that the op runs needs that."""
        if entry.signature.op.body is None or entry.signature.traits & _JUMPING_GRADIENT != _JUMPING_GRADIENT:
            return []
        return [*map(self.varies, entry.parents), *self.results_vary(entry)]

    def varies(self, entry: Entry | None) -> Mask:
        """Where a value that has one result varies."""
        return entry in self.varying and self.results_vary(entry)[0]  # type: ignore[arg-type]

    def results_vary(self, entry: Entry) -> list[Mask]:
        stack = [entry]
        while stack:  # not by recursion, as a history may be long
            top = stack[-1]
            if top in self._varies:
                stack.pop()
            elif unknown := [x for x in top.parents if x and x in self.varying and x not in self._varies]:
                stack += unknown
            else:
                self._varies[top] = list(map(self.kept, self._worked_out(top)))
        return self._varies[entry]

    def _worked_out(self, entry: Entry) -> Sequence[Mask]:
        signature, op = entry.signature, entry.signature.op
        if op is PART:
            return [self._varies[entry.parents[0]][signature.params]]  # type: ignore[index]
        given, count = list(map(self.varies, entry.parents)), len(_results(entry))
        if op.kind is Kind.ELEMENTWISE:
            total: Mask = False
            for place, mask in enumerate(given):
                total = either(total, mask is not False and both(mask, self._passes(entry, place)))
            return [total]
        if op is MATMUL:
            left = given[0] is not False and masks.matrix_product(given[0], self._factor(entry, 1))
            right = given[1] is not False and masks.matrix_product(self._factor(entry, 0), given[1])
            return [either(left, right)]
        if not any(given):
            return [False] * count
        is_whole = all(mask is True for mask, type in zip(given, signature.types) if type.is_float)
        is_opaque = not (self._is_forward or _has_tangents(signature))
        if (is_whole and op.body is None) or is_opaque or not _can_probe(op) or op.undefined:
            return [True] * count
        probes = self._probed(given, signature.types)
        used = [place for place, type in enumerate(_results(entry)) if type.is_float]
        return list(map(reached, tangents(entry, probes, used, live=given)))


def _is_continuous_chain(entry: Entry) -> bool:
    """Where g is zero, the derivative of g * p is g' * p, whatever p' is. That needs p not to jump."""
    name = entry.signature.op.name
    return name in ops.CHAINS and name != "chain_flattened" and not entry.signature.operands[1] & JUMPS


def _has_tangents(signature: Signature) -> bool:
    """Whether the op is sure to have a forward rule. In a backward walk it need not."""
    op = signature.op
    inner = [x.op for x in op.body(signature.params, signature.operands)[0].operations] if op.body else []
    return not any(x.foreign or x.kind is Kind.OVERRIDE for x in (op, *inner)) and not any(
        x.body for x in inner
    )


def _results(entry: Entry) -> Sequence[Type]:
    return entry.signature.type.parts or (entry.signature.type,)


def _can_probe(op: Primitive) -> bool:
    """A user's rule may not be linear, and may count its calls."""
    return (op.is_ours or op.is_trusted) and not op.effect and op.reverse is not None


def where_defined(entry: Entry, values: Sequence[Any], live: Sequence[Mask]) -> list[Any]:
    """The gradients or tangents of a call's results, but NaN where a live one has no derivative."""
    undefined = entry.signature.op.undefined
    if undefined is None:
        return list(values)
    return [
        x if x is None or bad is None or mask is False else ops.where(both(mask, bad), math.nan, x)
        for x, bad, mask in zip(values, undefined(call_of(entry, entry.saved)), live)
    ]


def has_poles(entry: Entry) -> bool:
    return bool(entry.signature.traits & EXPOSED) and entry.signature.op.poles is not None
