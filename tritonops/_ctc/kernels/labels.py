"""Read, check and pack one sequence's labels and lengths on the device."""

import triton
import triton.language as tl

from tritonops._ctc import arguments
from tritonops.runtime.device_functions import read_length, report

BAD_INPUT_LENGTH = tl.constexpr(arguments.BAD_INPUT_LENGTH)
BAD_LABEL_LENGTH = tl.constexpr(arguments.BAD_LABEL_LENGTH)
BAD_TOTAL = tl.constexpr(arguments.BAD_TOTAL)
BAD_LABEL = tl.constexpr(arguments.BAD_LABEL)
BLANK_LABEL = tl.constexpr(arguments.BLANK_LABEL)


@triton.jit
def frames_of(input_lengths, stride, sequence, T, fault):
    """Returns the frame count, or 0 if it is bad, and whether it is bad. With no lengths, the count is T."""
    if input_lengths is None:
        return tl.cast(T, tl.int32), tl.cast(T, tl.int32) < 0
    else:
        frames, bad, given = read_length(input_lengths, stride, sequence, T)
        report(fault, bad, BAD_INPUT_LENGTH, given)
        return frames, bad


@triton.jit
def locate_labels(label_lengths, length_stride, sequence, N, width, flat, fault, BLOCK: tl.constexpr):
    """The sequence's offset in flat labels, its number of entries, and whether the lengths are bad."""
    before = tl.zeros([], tl.int64)
    if label_lengths is None:
        span = tl.cast(width, tl.int64)
        bad = span < 0
    else:
        span = tl.load(label_lengths + sequence * length_stride).to(tl.int64)
        bad = (span < 0) | (span > width)
        report(fault, bad, BAD_LABEL_LENGTH, span)
        if flat != 0:
            total = tl.zeros([], tl.int64)
            misfits = tl.zeros([], tl.int32)
            for start in range(0, N, BLOCK):
                others = (start + tl.arange(0, BLOCK)).to(tl.int64)
                lengths = tl.load(label_lengths + others * length_stride, mask=others < N, other=0).to(
                    tl.int64
                )
                misfits += tl.sum(((lengths < 0) | (lengths > width)).to(tl.int32))
                before += tl.sum(tl.where(others < sequence, lengths, 0))
                total += tl.sum(lengths)
            report(fault, (misfits == 0) & (total != width), BAD_TOTAL, total)
            # One bad length moves the labels of the other sequences too.
            bad = (misfits != 0) | (total != width)
    return tl.where(bad, 0, before), tl.where(bad, 0, span).to(tl.int32), bad


@triton.jit
def pack_labels(
    source, stride, span, packed, A, blank, fault, DROP_NEGATIVE: tl.constexpr, BLOCK: tl.constexpr,
    wildcard=-1,
):  # fmt: skip
    """Copy the labels to `packed`. Returns their count, and whether any is bad. `wildcard` may exceed A."""
    count = tl.zeros([], tl.int32)
    faults = tl.zeros([BLOCK], tl.int32)
    for start in range(0, span, BLOCK):
        entries = start + tl.arange(0, BLOCK)
        used = entries < span
        labels = tl.load(source + entries.to(tl.int64) * stride, mask=used, other=0).to(tl.int64)
        if DROP_NEGATIVE:
            used &= labels >= 0
            entries = count + tl.cumsum(used.to(tl.int32), 0) - 1
            count += tl.sum(used.to(tl.int32))
        bad = used & ((labels < 0) | ((labels >= A) & (labels != wildcard)) | (labels == blank))
        report(fault, bad, tl.where(labels == blank, BLANK_LABEL, BAD_LABEL), labels)
        faults |= bad.to(tl.int32)
        tl.store(packed + entries, labels.to(tl.int32), mask=used)
    if not DROP_NEGATIVE:
        count = span
    return count, tl.max(faults) != 0
