"""Helpers that kernels of every family call."""

import triton
import triton.language as tl


def for_any_size(function):
    """`triton.jit`, with one compiled kernel for all values of the arguments annotated `tl.int64`."""
    sizes = [name for name, annotation in function.__annotations__.items() if annotation is tl.int64]
    return triton.jit(function, do_not_specialize=sizes)


@triton.jit
def report(word, bad, kind, value):
    """Tell the host, through a word from `faults.fault_word`, about a `value` where `bad` holds."""
    limit = tl.full([], 2**54, tl.int64)
    value = tl.minimum(tl.maximum(tl.cast(value, tl.int64), -limit), limit)
    tl.store(word + value * 0, value * 256 + kind, mask=bad)


@triton.jit
def read_length(lengths, stride, sequence, limit):
    """Returns the sequence's length, or 0 if it is out of range; whether it is; and the length as given."""
    given = tl.load(lengths + sequence * stride).to(tl.int64)
    bad = (given < 0) | (given > limit)
    return tl.where(bad, 0, given).to(tl.int32), bad, given


@triton.jit
def same(x, y):
    """Equal, or both NaN."""
    return (x == y) | ((x != x) & (y != y))


@triton.jit
def select(condition, if_true, if_false):
    """`tl.where` for tuples of tensors."""
    selected = ()
    for i in tl.static_range(len(if_true)):
        selected = selected + (tl.where(condition, if_true[i], if_false[i]),)
    return selected


@triton.jit
def as_bits(values):
    """32-bit or 64-bit values as signed integers with the same bits."""
    if values.dtype.primitive_bitwidth == 64:
        return values.to(tl.int64, bitcast=True)
    else:
        return values.to(tl.int32, bitcast=True)


@triton.jit
def widen(values):
    """16-bit floats as float32 and integers as int64: the types that sums are kept in."""
    if values.dtype == tl.float64:
        return values
    elif values.dtype.is_floating():
        return values.to(tl.float32)
    else:
        return values.to(tl.int64)


@triton.jit
def divided(x, y):
    """Rounded as IEEE says. Triton's `/` may be two roundings off in float32."""
    if x.dtype == tl.float32:
        return tl.div_rn(x, y)
    else:
        return x / y


@triton.jit
def multiple(number, OF: tl.constexpr):
    """`number`, which is a multiple of OF, in a form that proves so to the compiler."""
    return number // OF * OF


@triton.jit
def key_of(scores):
    """float32 scores as int32 keys in the same order. A warp finds the largest key in one instruction."""
    bits = scores.to(tl.float32).to(tl.int32, bitcast=True)
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


@triton.jit
def score_of(key):
    return (key ^ (key >> 31 & 0x7FFFFFFF)).to(tl.float32, bitcast=True)
