"""The square of a root or an absolute value is smooth at zero, where the chain rule through the root fails.

So on the tape such a square comes straight from what was under the root. Its value is not touched.
"""

import math
from collections.abc import Sequence
from typing import Any

from _tritonops.caches import remember
from frontend._core.node import PART, Node
from frontend._core.primitive import Kind, Primitive, Reverse, per_operand
from frontend._core.tape import Entry
from frontend._core.views import IDENTITY
from frontend._ir import elementwise as ops
from frontend._ir.autodiff.signatures import Signature
from frontend._ir.autodiff.traits import NOT_NEGATIVE, ROOT, ROOTS, TWO_OR_MORE

_DEEPEST_COMPARISON = 8


def _rule(name: str, reverse: Reverse, poles: Reverse | None = None) -> Primitive:
    """An op that is only ever on a tape. Its saved values are those of the op that it stands for."""
    return Primitive(name, Kind.ELEMENTWISE, lambda params, *types: types[0], reverse=reverse, poles=poles)


def _squared(x: Node) -> Node:
    return ops.fixed_power(x, 2)


_OF_ROOT = _rule(
    "squared sqrt", ops.partials(lambda out: ops.where(ops.equal(out, out), ops.constant(1, out), math.nan))
)
_OF_PARTS = _rule("squared hypot", ops.partials(lambda x: 2 * x, lambda y: 2 * y))
_OF_MODULUS = _rule("squared abs", per_operand(lambda g, x: ops.scaled(ops.cast(g, x.dtype), 2 * x)))
# In these, the parent of an operand that is a root is its square.
_OF_PRODUCT = [
    _rule("squared product", ops.partials(lambda y: _squared(y), lambda x, y: 2 * y * _squared(x))),
    _rule("squared product", ops.partials(lambda x, y: 2 * x * _squared(y), lambda x: _squared(x))),
]
_OF_QUOTIENT = _rule(
    "squared quotient",
    ops.partials(lambda y: _squared(1 / y), lambda y, out: -2 * _squared(out) / y),
    per_operand(None, lambda y: y),
)
_TIMES_SQUARE = [
    _rule("scaled square", ops.partials(lambda y: y, lambda x: _squared(x))),
    _rule("scaled square", ops.partials(lambda y: _squared(y), lambda x: x)),
]
_FIXED_POWER = _rule(
    "power of a square", ops.partials(lambda x, call: call.params / 2 * ops.fixed_power(x, call.params - 2))
)
_POWER = _rule("power of a square", ops.partials(lambda x, y: y / 2 * ops.power(x, y - 2), None))


def past_the_root(entry: Entry, tape: list[Entry]) -> Entry:
    """The entry to use for a product or a power of roots. Any others that it needs go on `tape`."""
    squares = _Squares(tape)
    found = squares.product(entry) if entry.signature.op is ops.multiply.primitive else squares.power(entry)
    if found is None:
        return entry
    if squares.has_scale:
        found = squares.only_at_zero(entry, found)
    for value in entry.saved.values():
        value.owners -= 1
    found.traits |= entry.traits & NOT_NEGATIVE
    found.position = entry.position
    return tape.pop()


class _Squares:
    def __init__(self, tape: list[Entry]) -> None:
        self._tape = tape
        self._known: dict[Entry, Entry] = {}
        self.has_scale = False

    def only_at_zero(self, entry: Entry, found: Entry) -> Entry:
        """Elsewhere the chain rule holds, and needs no square of a scale, which may leave the range."""
        return self._where(ops.equal(entry.saved[0], 0), found, entry)

    def power(self, entry: Entry) -> Entry:
        square, signature = self._of(_parent(entry, 0)), entry.signature
        if signature.op is ops.FIXED_POWER and signature.params == 2:
            return self._passed_on(entry, square)
        found = self._like(entry, _FIXED_POWER if signature.op is ops.FIXED_POWER else _POWER, {0: square})
        if signature.op is ops.FIXED_POWER or signature.operands[1] & TWO_OR_MORE:
            return found
        # The exponent is not known yet, and only one of two or more is smooth in the square.
        return self._where(ops.less_equal(2, entry.saved[1]), found, entry)

    def _where(self, condition: Node, found: Entry, entry: Entry) -> Entry:
        """`found` where the condition holds, and else `entry` with its own rule."""
        sides, type = [found, self._like(entry, entry.signature.op, {})], entry.signature.type
        types, traits = [condition.type, type, type], [0, *(side.traits for side in sides)]
        return self._add(entry, ops.where.primitive, (), [None, *sides], types, traits, {0: condition}, type)

    def product(self, entry: Entry) -> Entry | None:
        """The entry for n * n or 0.5 * n * n, where n is a root."""
        left, right = _parent(entry, 0), _parent(entry, 1)
        if _are_equal(left, right):
            return self._passed_on(entry, self._of(left))
        for scaled, root in ((left, right), (right, left)):
            op = scaled.signature.op
            for place, parent in enumerate(scaled.parents):
                if parent is None or not parent.traits & ROOT or not _are_equal(parent, root):
                    continue
                if op is ops.multiply.primitive:
                    op = _TIMES_SQUARE[place]
                elif op is not ops.negative.primitive and not (
                    op is ops.divide.primitive and scaled.parents[1] is None
                ):
                    continue
                return self._passed_on(entry, self._like(scaled, op, {place: self._of(root)}))
        return None

    def _of(self, root: Entry) -> Entry:
        if root not in self._known:
            self._known[root] = self._square(root)
        return self._known[root]

    def _square(self, root: Entry) -> Entry:
        signature, name = root.signature, root.signature.op.name
        if name in ROOTS:
            if name == "length" or (name == "sqrt" and signature.operands[0] & NOT_NEGATIVE):
                return _parent(root, 0)
            return self._like(root, {"sqrt": _OF_ROOT, "modulus": _OF_MODULUS}.get(name, _OF_PARTS), {})
        if signature.op is PART:
            return self._like(root, PART, {0: self._squaring(_parent(root, 0), signature.params)})
        if name in ("multiply", "divide"):
            self.has_scale = True
            place = 0 if signature.operands[0] & ROOT else 1
            op = _OF_QUOTIENT if name == "divide" else _OF_PRODUCT[place]
            return self._like(root, op, {place: self._of(_parent(root, place))})
        squares = {place: self._of(parent) for place, parent in enumerate(root.parents) if parent is not None}
        return squares[0] if name == "negative" else self._like(root, signature.op, squares)

    def _squaring(self, whole: Entry, place: int) -> Entry:
        """An op that runs a program, as if that squared one of its results."""
        old = whole.signature
        assert old.op.squaring is not None
        params = old.op.squaring(old.params, place)
        entry = self._add(
            whole, old.op, params, whole.parents, old.types, old.operands, whole.saved, old.type
        )
        for key in whole.saved.keys() - entry.saved.keys():  # its own results
            entry.saved[key] = whole.saved[key]
            entry.saved[key].owners += 1
        return entry

    def _passed_on(self, entry: Entry, square: Entry) -> Entry:
        type = entry.signature.type
        return self._add(entry, IDENTITY, (), [square], [square.signature.type], [square.traits], {}, type)

    def _like(self, entry: Entry, op: Primitive, squares: dict[int, Entry]) -> Entry:
        """`entry` with another rule, and with squares in place of some of its parents."""
        old = entry.signature
        parents = [squares.get(place, parent) for place, parent in enumerate(entry.parents)]
        traits = [squares[place].traits if place in squares else x for place, x in enumerate(old.operands)]
        return self._add(entry, op, old.params, parents, old.types, traits, entry.saved, old.type)

    def _add(
        self, model: Entry, op: Primitive, params: Any, parents: Sequence[Entry | None], types: Sequence[Any],
        traits: Sequence[int], saved: dict[Any, Node], type: Any,
    ) -> Entry:  # fmt: skip
        # No square is a root again: its entry does not have the values that `_square` would read.
        traits = [x & ~ROOT for x in traits]
        key = (params, type, *types, *traits)
        signature = op.known_signatures.get(key) or remember(
            op.known_signatures,
            key,
            Signature(op, params, type, types, traits, False, model.dynamic is not None),
        )
        entry = Entry()
        entry.signature, entry.traits, entry.parents = signature, signature.traits, parents
        entry.dynamic, entry.position = model.dynamic, model.position
        entry.saved = {place: saved[place] for place in signature.saves}
        for value in entry.saved.values():
            value.owners += 1
        self._tape.append(entry)
        return entry


def _parent(entry: Entry, place: int) -> Entry:
    parent = entry.parents[place]
    assert parent is not None
    return parent


def _are_equal(left: Entry | None, right: Entry | None, depth: int = _DEEPEST_COMPARISON) -> bool:
    """Whether they are one value, as two calls of `norm(x)` are. Constants are not kept, so cannot be."""
    if left is None or right is None or left is right:
        return left is right is not None
    signature = left.signature
    is_pure = signature.op.kind in (Kind.ELEMENTWISE, Kind.VIEW, Kind.REDUCE) and signature.op is not IDENTITY
    return (
        depth > 0
        and is_pure
        and signature is right.signature
        and left.dynamic == right.dynamic
        and all(_are_equal(a, b, depth - 1) for a, b in zip(left.parents, right.parents))
    )
