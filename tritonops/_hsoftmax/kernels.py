"""The steps of the two-level softmax on either side of its products.

A bad target's probability and slopes are NaN, and its class is out of range too, so all gradients are NaN.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops.runtime.device_functions import report


@triton.jit(do_not_specialize=["batch", "stride", "outputs", "R"], do_not_specialize_on_alignment=["target"])
def classes_kernel(
    classes, target, fault, batch: tl.int64, stride: tl.int64, outputs: tl.int64, R: tl.int64,
    BLOCK: tl.constexpr,
):  # fmt: skip
    example = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    given = tl.load(target + example * stride, mask=example < batch, other=0).to(tl.int64)
    good = (given >= 0) & (given < outputs)
    report(fault, ~good, 1, given)
    tl.store(classes + example, tl.where(good, given // R, 2**62), mask=example < batch)


@triton.jit
def _logits(products, bias, place, size):
    inside = place < size
    return tl.load(products + place, mask=inside, other=float("-inf")) + tl.load(
        bias + place, mask=inside, other=0.0
    )


@triton.jit
def _level(slope, products, bias, chosen, size, good, BLOCK: tl.constexpr):
    """Store `one_hot(chosen) - softmax(products + bias)`, and return the chosen share and its log."""
    lanes = tl.arange(0, BLOCK)
    peaks = tl.full([BLOCK], float("-inf"), products.dtype.element_ty)
    for start in range(0, size, BLOCK):
        peaks = tl.maximum(peaks, _logits(products, bias, start + lanes, size))
    peak, others = tl.max(peaks), tl.zeros_like(peaks)
    for start in range(0, size, BLOCK):
        weights = libdevice.exp(_logits(products, bias, start + lanes, size) - peak)
        others += tl.where(start + lanes == chosen, 0.0, weights)
    shifted, rest = _logits(products, bias, chosen, size) - peak, tl.sum(others)
    total = libdevice.exp(shifted) + rest
    for start in range(0, size, BLOCK):
        weights = libdevice.exp(_logits(products, bias, start + lanes, size) - peak)
        # The sum of the other shares equals 1 - the chosen share, but has no cancellation.
        shares = tl.where(start + lanes == chosen, rest, 0 - weights) / total
        tl.store(slope + start + lanes, tl.where(good, shares, float("nan")), mask=start + lanes < size)
    return libdevice.exp(shifted) / total, shifted - libdevice.log(total)


@triton.jit(
    do_not_specialize=["stride", "outputs", "C", "R", "logarithm"],
    do_not_specialize_on_alignment=["target", "b1", "b2"],
)
def softmax_kernel(
    probabilities, first_slope, second_slope, first, second, b1, b2, target,
    stride: tl.int64, outputs: tl.int64, C: tl.int64, R: tl.int64, logarithm: tl.int32, BLOCK: tl.constexpr,
):  # fmt: skip
    """Both levels of one example, from its products with W1 and with its class's block of W2."""
    example = tl.program_id(0).to(tl.int64)
    given = tl.load(target + example * stride).to(tl.int64)
    good = (given >= 0) & (given < outputs)
    given = tl.where(good, given, 0)
    chosen, row = given // R, example * R
    of_class = _level(first_slope + example * C, first + example * C, b1, chosen, C, good, BLOCK)
    within = _level(second_slope + row, second + row, b2 + chosen * R, given % R, R, good, BLOCK)
    result = tl.where(logarithm != 0, of_class[1] + within[1], of_class[0] * within[0])
    tl.store(probabilities + example, tl.where(good, result, float("nan")))
