"""Transform a loop into equivalent ones that suit a GPU better: unrolled, or split into two kernels."""

import math
from collections.abc import Sequence

from frontend._backends.dims import Dim
from frontend._backends.triton.drafts import Temporary
from frontend._compiler import linear
from frontend._compiler.fusion import MOST_NODES_IN_A_KERNEL, SMALL_LOOP
from frontend._compiler.plan import Address, Compute, Load, Nest, Number, Reduce, Store, Value, Within
from frontend._compiler.sizes import hint, is_symbolic
from frontend._compiler.values import (
    Values,
    column_sums,
    form_of,
    is_per_row,
    is_scaled_product,
    moved,
    operands_of,
    pruned,
    rewired,
)
from frontend._core.dtypes import BOOL, COMPLEX128, INT64, working_dtype
from frontend._core.types import dense_strides
from frontend._core.walk import MOST_COMPONENTS
from frontend._ir.elementwise import add, bitwise_and, equal, where

_LONGEST_SHORT_AXIS = 4
_MOST_COPIES, _MOST_COPIED_ELEMENTS, _FEWEST_TERMS_A_COPY = 64, 2**19, 8


def with_short_axis_unrolled(loop: Nest) -> Nest:
    """Give one thread all of a short kept axis, such as x, y and z, if they share work on each term."""
    if not loop.reduced or column_sums(loop.stores) or hint(math.prod(loop.shape)) <= SMALL_LOOP:
        return loop
    varies: list[set[int]] = []
    for value in loop.body:
        varies.append(
            linear.axes_of(form_of(value) or ()).union(*(varies[operand] for operand in operands_of(value)))
        )
    per_term = [
        axes
        for axes, x in zip(varies, loop.body)
        if isinstance(x, Compute) and axes.intersection(loop.reduced)
    ]
    for axis, size in enumerate(loop.shape):
        is_short = axis not in loop.reduced and not is_symbolic(size) and 1 < size <= _LONGEST_SHORT_AXIS
        shares = 2 * sum(axis not in axes for axes in per_term) > len(per_term)
        if is_short and shares and size * len(loop.body) <= MOST_NODES_IN_A_KERNEL:
            body, index, stores = Values(), list(linear.every_axis(loop.shape)), []
            for place in range(size):
                index[axis] = linear.offset(place)
                stores += body.take_in(loop.body, loop.stores, index)
            shape = (*loop.shape[:axis], 1, *loop.shape[axis + 1 :])
            return Nest(shape, tuple(body.values), tuple(stores), loop.reduced)
    return loop


def with_components_unrolled(loop: Nest) -> Nest:
    """Unroll a short last axis if each of its components is computed by a different expression."""
    axis = len(loop.shape) - 1
    if loop.reduced or axis < 1 or is_symbolic(size := loop.shape[axis]) or not 1 < size <= MOST_COMPONENTS:
        return loop
    choices = [x.form for x in loop.body if isinstance(x, Within) and linear.axes_of(x.form) == {axis}]
    index = [*linear.every_axis(loop.shape[:-1]), linear.ZERO]
    if not choices or any(linear.constant(linear.substituted(form, index)) is None for form in choices):
        return loop
    if hint(math.prod(loop.shape)) <= SMALL_LOOP or any(
        store.mode != "store" or store.address.indirect for store in loop.stores
    ):
        return loop
    body, stores = Values(), list[Store]()
    for place in range(size):
        index[axis] = linear.offset(place)
        places = _folded_into(body, loop.body, index)
        stores += [Store(moved(store.address, index), places[store.value]) for store in loop.stores]
    values, kept = pruned(body.values, stores)
    return Nest((*loop.shape[:-1], 1), values, kept) if len(values) <= MOST_NODES_IN_A_KERNEL else loop


def _folded_into(body: Values, values: Sequence[Value], index: Sequence[linear.Linear]) -> list[int]:
    """Append `values` at `index`, folding the bounds that become constant. Returns their new positions."""
    places: list[int] = []
    truths: dict[int, bool] = {}
    for value in values:
        value, place = rewired(value, places, index), None
        if isinstance(value, Within) and (at := linear.constant(value.form)) is not None:
            truths[body.add(value)] = 0 <= at < value.limit
        elif isinstance(value, Load) and truths.get(value.mask):  # type: ignore[arg-type]
            value = value._replace(mask=None)
        elif isinstance(value, Compute) and value.op is where.primitive and value.operands[0] in truths:
            place = value.operands[1 if truths[value.operands[0]] else 2]
        elif isinstance(value, Compute) and value.op is bitwise_and.primitive:
            for known, other in (value.operands, value.operands[::-1]):
                place = (other if truths[known] else known) if known in truths else place
        places.append(body.add(value) if place is None else place)
    return places


def split_in_two(loop: Nest, splits: int) -> tuple[Nest, Nest, list[Temporary]]:
    """Split a reduction: a loop for partial results, one that combines them in order, and the temporaries.

    The temporaries are the slots ~0, ~1 and so on. No reduction in the loop may wait for another.
    """
    rows = tuple(1 if axis in loop.reduced else size for axis, size in enumerate(loop.shape))
    row = linear.combine(linear.every_axis(rows), dense_strides(rows))
    partial = linear.combine([linear.axis(len(rows))], [math.prod(rows)], row)
    first, second = list(loop.body), list[Value]()
    partials: list[Store] = []
    for value in loop.body:
        if isinstance(value, Reduce):
            terms = value.operands[0]
            dtype = COMPLEX128 if is_scaled_product(value) else working_dtype(loop.body[terms].dtype)
            parts = [Reduce(dtype, value.name.removeprefix("arg"), (terms,))]
            for part in parts + [value._replace(dtype=INT64)] * (len(value.operands) > 1):
                second.append(Load(part.dtype, Address(~len(partials), partial)))
                partials.append(Store(Address(~len(partials), row), len(first)))
                first.append(part)

    # The second loop is the first one's body, after the loads of the partial results, which it now reduces.
    body, loads, places = Values(), iter(range(len(second))), list[int]()
    body.take_in(second, ())
    for value in loop.body:
        places.append(
            body.add(value._replace(operands=tuple(next(loads) for _ in value.operands)))
            if isinstance(value, Reduce)
            else body.add(rewired(value, places))
        )
    per_row = [s._replace(value=places[s.value]) for s in loop.stores if is_per_row(s.address, loop.reduced)]
    along = [store for store in loop.stores if not is_per_row(store.address, loop.reduced)]
    return (
        Nest(loop.shape, *pruned(first, along + partials), loop.reduced),
        Nest((*rows, splits), *pruned(body.values, per_row), (len(rows),)),
        [Temporary(math.prod(rows) * splits, first[store.value].dtype) for store in partials],
    )


def with_partial_column_sums(
    loop: Nest, columns: list[Dim], walkers: int
) -> tuple[Nest, Nest, list[Temporary]]:
    """As `split_in_two`, for column sums. Each program stores a row of each temporary."""
    shape = (walkers, *(dim.size for dim in columns))
    index = linear.every_axis(shape)
    stores, body, totals = list(loop.stores), list[Value](), list[Store]()
    for number, store in enumerate(column_sums(loop.stores)):
        stores[stores.index(store)] = store._replace(address=store.address._replace(slot=~number))
        dtype, strides = loop.body[store.value].dtype, [dim.strides[store.address.form] for dim in columns]
        body.append(Load(dtype, Address(~number, linear.combine(index, dense_strides(shape)))))
        body.append(Reduce(dtype, "sum", (len(body) - 1,)))
        totals.append(Store(Address(store.address.slot, linear.combine(index[1:], strides)), len(body) - 1))
    temporaries = [Temporary(math.prod(shape), body[total.value].dtype) for total in totals]
    return loop._replace(stores=tuple(stores)), Nest(shape, tuple(body), tuple(totals), (0,)), temporaries


def is_large_scatter_add(loop: Nest, target: int) -> bool:
    """Whether the loop only adds many 32-bit or 64-bit terms atomically, to a target of known size."""
    (store, *others), terms = loop.stores, hint(math.prod(loop.shape))
    if others or store.mode != "atomic_add" or terms <= SMALL_LOOP or is_symbolic(target):
        return False
    dtype = loop.body[store.value].dtype
    return dtype.kind in "fi" and dtype.itemsize >= 4


def copies_for(loop: Nest, target: int) -> int:
    """How many copies of its target a scatter should add to, as atomics on one address are serialised."""
    if not is_large_scatter_add(loop, target):
        return 1
    terms = hint(math.prod(loop.shape))
    most = min(_MOST_COPIES, _MOST_COPIED_ELEMENTS // target, terms // (_FEWEST_TERMS_A_COPY * target))
    return 1 << max(most.bit_length() - 1, 0)


def with_copies_of_the_target(loop: Nest, target: int, copies: int) -> tuple[Nest, Nest, list[Temporary]]:
    """A scatter into the temporary ~0, and a loop that adds its rows to the target."""
    (store,) = loop.stores
    dtype, index = loop.body[store.value].dtype, linear.every_axis((copies, target))
    own = Address(store.address.slot, index[1])
    body: tuple[Value, ...] = (
        Load(dtype, Address(~0, linear.combine(index, (target, 1)))),
        Reduce(dtype, "sum", (0,)),
        Load(dtype, own),
        Number(dtype, bytes(dtype.itemsize)),
        Compute(BOOL, equal.primitive, (), (1, 3)),
        Compute(dtype, add.primitive, (), (2, 1)),
        Compute(dtype, where.primitive, (), (4, 2, 5)),  # a -0.0 that gets no term stays so
    )
    first = loop._replace(stores=(store._replace(address=store.address._replace(slot=~0)),))
    return (
        first,
        Nest((copies, target), body, (Store(own, 6),), (0,)),
        [Temporary(copies * target, dtype, True)],
    )
