"""Express a long chain of views in a few steps, so that views of views do not cost more and more."""

import itertools
import math

from frontend._core.hooks import hooks
from frontend._core.views import BROADCAST, PERMUTE, RESHAPE, View, ViewStep, whole
from frontend._ir.views import inverse_permutation


def shortened(view: View) -> View | None:
    """The same view as a slice of the flat memory, reshaped, sliced, permuted and reshaped, or None."""
    real: View | None = whole(view.source)
    for step in view.steps:  # each on a view with no steps, or it would be shortened in its turn
        real = real and View(real.shape, real.strides, real.offset).then(step)
    if real is None:
        return None
    flat = whole(view.source).then(ViewStep(RESHAPE, (math.prod(view.source),)))
    assert flat is not None
    if 0 in real.shape:
        return flat.index(slice(0, 0)).then(ViewStep(RESHAPE, real.shape))
    moving = [axis for axis, size in enumerate(real.shape) if size > 1 and real.strides[axis]]
    order = sorted(moving, key=lambda axis: -abs(real.strides[axis]))
    sizes, strides = [real.shape[axis] for axis in order], [real.strides[axis] for axis in order]
    gap = math.gcd(*strides) or 1
    offset, first = divmod(real.offset, gap)
    run, strides = flat.index(slice(first, None, gap)), [stride // gap for stride in strides]
    # Rows as long as the first stride may overrun the memory, which rows that divide it cannot.
    short = _sliced(run, sizes, strides, offset, 0) or _sliced(run, sizes, strides, offset, run.shape[0])
    narrow = tuple(size if axis in moving else 1 for axis, size in enumerate(real.shape))
    steps = [ViewStep(PERMUTE, inverse_permutation(order)), ViewStep(RESHAPE, narrow)]
    for step in steps + [ViewStep(BROADCAST, real.shape)] * (narrow != real.shape):
        short = short and short.then(step)
    if short is None or short.offset != real.offset:
        return None
    return short if all(short.strides[axis] == real.strides[axis] for axis in moving) else None


def _sliced(flat: View, sizes: list[int], strides: list[int], offset: int, multiple: int) -> View | None:
    """The view with these sizes and falling strides, as slices of a reshaped block of `flat`.

    The block's strides divide both `strides` and `multiple`.
    """
    if not sizes:
        return flat.index(offset)
    units = [*itertools.accumulate(map(abs, strides), math.gcd, initial=multiple)][1:]
    low = offset + sum(min(stride * (size - 1), 0) for size, stride in zip(sizes, strides))
    rows = abs(strides[0]) // units[0] * (sizes[0] - 1) + 1
    start = min(low, flat.shape[0] - rows * units[0])
    if start < 0:
        return None
    shape = (rows, *(outer // inner for outer, inner in itertools.pairwise(units)), units[-1])
    block = flat.index(slice(start, start + rows * units[0])).then(ViewStep(RESHAPE, shape))
    key, rest = list[slice](), offset - start
    for size, stride, unit in zip(sizes, strides, units):
        first, rest = divmod(rest, unit)
        stop = first + size * (stride // unit)
        key.append(slice(first, stop if stop >= 0 else None, stride // unit))
    short = block and block.index((*key, rest))
    return short if short is not None and list(short.shape) == sizes else None


hooks.shortened = shortened
