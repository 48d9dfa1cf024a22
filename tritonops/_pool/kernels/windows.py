"""What the pooling kernels know of a window, which is (kernel, stride, padding, dilation)."""

import triton
import triton.language as tl

from tritonops._pool.kernels.lanes import moved, quotient, ravel, scaled, unravel
from tritonops.runtime.device_functions import divided, widen


@triton.jit
def window_start(place, window):
    start = ()
    for axis in tl.static_range(len(place)):
        start = start + (place[axis] * window[1][axis] - window[2][axis],)
    return start


@triton.jit
def adaptive_span(place, size, count):
    """Where a window starts and ends, if `count` of them cover `size` pixels."""
    return quotient(place * size, count), quotient((place + 1) * size + count - 1, count)


@triton.jit
def first_tap(start, window):
    """The window's first tap that is not in the leading padding: the initial argmax."""
    places = ()
    for axis in tl.static_range(len(start)):
        gap = window[3][axis]
        places = places + (quotient(tl.maximum(-start[axis], 0) + gap - 1, gap),)
    return ravel(0, places, window[0])


@triton.jit
def pixel_of(tap, start, window):
    return moved(start, scaled(unravel(tap, window[0])[1], window[3]))


@triton.jit
def averaged(total, start, window, image, divisor, counts_padding, FIXED: tl.constexpr, EXACT: tl.constexpr):
    """`total` divided by the window's divisor. The part that hangs beyond the padding never counts."""
    if FIXED:
        count = tl.cast(divisor, total.dtype)
    else:
        count = tl.full([], 1, total.dtype)
        for axis in tl.static_range(len(start)):
            margin = window[2][axis] * tl.cast(counts_padding, tl.int32)
            end = tl.minimum(start[axis] + window[0][axis], image[axis] + margin)
            count = count * tl.maximum(end - tl.maximum(start[axis], -margin), 1).to(total.dtype)
    if EXACT:
        return divided(total, count)
    else:
        return total / count


@triton.jit
def lowest(tensor):
    """What padding holds when a maximum is sought, in the dtype of `load_padded`."""
    if tensor.dtype.element_ty.is_floating():
        return widen(tl.full([], float("-inf"), tl.float32).to(tensor.dtype.element_ty))
    else:
        return tl.full([], tensor.dtype.element_ty.get_int_min_value(), tensor.dtype.element_ty)


@triton.jit
def load_padded(pointers, inside, MAXIMUM: tl.constexpr):
    """Floats come widened. Outside the image is `lowest` if a maximum is sought, and else zero."""
    if not MAXIMUM:
        return widen(tl.load(pointers, mask=inside, other=0))
    elif pointers.dtype.element_ty.is_floating():
        return widen(tl.load(pointers, mask=inside, other=lowest(pointers)))
    else:
        # As `other` of a vector load, Triton turns a negative int8 or int16 into -1 in most lanes.
        return tl.where(inside, tl.load(pointers, mask=inside, other=0), lowest(pointers))


@triton.jit
def challenge(best, best_tap, value, tap):
    """Update a running maximum and its tap. As in torch, the first of equal values wins, and the last NaN."""
    wins = (value > best) | (value != value)
    return tl.where(wins, value, best), tl.where(wins, tap, best_tap)
