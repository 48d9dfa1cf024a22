"""What the search needs of each frame, found for all frames at once.

A frame's row of `levels` has its largest logit, the logarithm of its sum of exp(logit - largest), and then,
less the largest, the logits of the blank and of the tokens in its row of `shortlists`.
"""

import triton
import triton.language as tl

from tritonops._ctc.kernels.frames import block_of_frames, is_live, load_scores
from tritonops.runtime.device_functions import widen
from tritonops.runtime.logarithms import NEVER

PEAK = tl.constexpr(0)
LOG_SUM = tl.constexpr(1)
BLANK = tl.constexpr(2)
LISTED = tl.constexpr(3)


@triton.jit
def _best(logits, symbols, A):
    level = tl.max(logits, 1)
    return level, tl.min(tl.where(logits == level[:, None], symbols, A - 1), 1)


@triton.jit(
    do_not_specialize=[
        "input_lengths", "T", "N", "frame_stride", "batch_stride", "length_stride", "A", "blank", "tried",
        "separator",
    ],
    do_not_specialize_on_alignment=["scores"],
)  # fmt: skip
def shortlist_kernel(
    scores, input_lengths, shortlists, levels, T: tl.int32, N: tl.int32, A: tl.int32, frame_stride: tl.int64,
    batch_stride: tl.int64, symbol_stride, length_stride: tl.int64, blank: tl.int32, tried: tl.int32,
    separator: tl.int32, BLOCK_R: tl.constexpr, BLOCK_A: tl.constexpr,
):  # fmt: skip
    """Tokens come likeliest first, and the lower of equals first. Only the first block stays in registers."""
    sequence, frame = block_of_frames(N, BLOCK_R)
    live = is_live(frame, input_lengths, length_stride, sequence, T)
    starts = scores + frame * frame_stride + sequence * batch_stride
    shortlists += (sequence * T + frame) * tried
    levels += (sequence * T + frame) * (tried + LISTED)

    symbols = tl.arange(0, BLOCK_A)[None, :]
    logits = load_scores(starts, live, symbols, A, symbol_stride)
    peak = tl.max(logits, 1)
    for start in range(BLOCK_A, A, BLOCK_A):
        peak = tl.maximum(peak, tl.max(load_scores(starts, live, start + symbols, A, symbol_stride), 1))
    total = tl.sum(tl.exp(logits - peak[:, None]), 1)
    for start in range(BLOCK_A, A, BLOCK_A):
        values = load_scores(starts, live, start + symbols, A, symbol_stride)
        total += tl.sum(tl.exp(values - peak[:, None]), 1)
    tl.store(levels + PEAK, peak, mask=live)
    tl.store(levels + LOG_SUM, tl.log(total), mask=live)
    of_blank = widen(tl.load(starts + tl.cast(blank, tl.int64) * symbol_stride, mask=live))
    tl.store(levels + BLANK, of_blank - peak, mask=live)

    logits = tl.where(symbols == blank, NEVER, logits)
    last_level, last_token = tl.full([BLOCK_R], float("inf"), peak.dtype), tl.zeros([BLOCK_R], tl.int32)
    lacks_separator = live & (separator >= 0)
    for place in range(tried):
        level, token = _best(logits, symbols, A)
        for start in range(BLOCK_A, A, BLOCK_A):
            others = start + symbols
            values = load_scores(starts, live, others, A, symbol_stride)
            is_left = (values < last_level[:, None]) | (
                (values == last_level[:, None]) & (others > last_token[:, None])
            )
            other_level, other = _best(tl.where(is_left & (others != blank), values, NEVER), others, A)
            token, level = tl.where(other_level > level, other, token), tl.maximum(level, other_level)
        tl.store(shortlists + place, token, mask=live & ~(lacks_separator & (place == tried - 1)))
        tl.store(levels + LISTED + place, level - peak, mask=live & ~(lacks_separator & (place == tried - 1)))
        logits = tl.where(symbols == token[:, None], NEVER, logits)
        last_level, last_token = level, token
        lacks_separator &= (token != separator) | (place == tried - 1)

    of_separator = widen(tl.load(starts + tl.cast(separator, tl.int64) * symbol_stride, mask=lacks_separator))
    tl.store(shortlists + tried - 1, separator, mask=lacks_separator)
    tl.store(levels + LISTED + tried - 1, of_separator - peak, mask=lacks_separator)
