"""The token or word spans of a path, by a segmented scan along each sequence.

The frames are cut into segments: runs of one symbol, or with a delimiter, all from one delimiter to the next.
A segment that has spoken frames, which are neither blank nor delimiter, is a span.
"""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import for_any_size, widen


@triton.jit
def _joined(opens, mass, spoken, tokens, start, end, opens_2, mass_2, spoken_2, tokens_2, start_2, end_2):
    """The scan's combiner. A state has the sums and the extent of the spoken frames in its last segment."""
    return (
        opens | opens_2,
        tl.where(opens_2 != 0, mass_2, mass + mass_2),
        tl.where(opens_2 != 0, spoken_2, spoken + spoken_2),
        tl.where(opens_2 != 0, tokens_2, tokens + tokens_2),
        tl.where((opens_2 != 0) | (spoken == 0), start_2, start),
        tl.where((opens_2 != 0) | (spoken_2 != 0), end_2, end),
    )


@triton.jit
def _symbols_at(path, stride, frame, T):
    inside = (frame >= 0) & (frame < T)
    return tl.where(
        inside, tl.load(path + frame.to(tl.int64) * stride, mask=inside, other=0).to(tl.int64), -1
    )


@triton.jit
def _last(values):
    return tl.sum(tl.where(tl.arange(0, values.shape[0]) == values.shape[0] - 1, values, 0))


@for_any_size
def spans_kernel(
    path, log_probs, tokens, starts, ends, confidences, counts, token_starts, token_ends, T: tl.int64,
    path_row_stride: tl.int64, path_stride: tl.int64, score_row_stride: tl.int64, score_stride: tl.int64,
    blank: tl.int64, delimiter: tl.int64, BLOCK: tl.constexpr,
):  # fmt: skip
    """A negative `delimiter` stands for none."""
    sequence = tl.program_id(0).to(tl.int64)
    path += sequence * path_row_stride
    log_probs += sequence * score_row_stride
    row, offsets = sequence * T, tl.arange(0, BLOCK)
    span_count, token_count = tl.zeros([], tl.int32), tl.zeros([], tl.int32)
    carried = span_count, tl.zeros([], tl.float64), span_count, span_count, span_count, span_count
    for first in range(0, tl.cast(T, tl.int32), BLOCK):
        frame = first + offsets
        symbol = _symbols_at(path, path_stride, frame, T)
        earlier = _symbols_at(path, path_stride, frame - 1, T)
        later = _symbols_at(path, path_stride, frame + 1, T)
        is_token = (symbol >= 0) & (symbol != blank)
        is_new = is_token & (symbol != earlier)
        is_spoken = is_token & (symbol != delimiter)
        opens = tl.where(delimiter < 0, symbol != earlier, symbol == delimiter)
        closes = tl.where(delimiter < 0, symbol != later, (later == delimiter) | (frame == T - 1))
        log_prob = widen(tl.load(log_probs + frame.to(tl.int64) * score_stride, mask=is_spoken, other=0))
        stretch = (
            opens.to(tl.int32), tl.where(is_spoken, tl.exp(log_prob.to(tl.float64)), 0.0),
            is_spoken.to(tl.int32), (is_new & is_spoken).to(tl.int32), frame, frame + 1,
        )  # fmt: skip
        opened, mass, spoken, length, start, end = tl.associative_scan(stretch, 0, _joined)
        _, mass, spoken, length, start, end = _joined(*carried, opened, mass, spoken, length, start, end)
        carried = carried[0], _last(mass), _last(spoken), _last(length), _last(start), _last(end)

        is_span = closes & (spoken > 0) & (frame < T)
        token_end = token_count + tl.cumsum(is_new.to(tl.int32), 0)
        span = row + span_count + tl.cumsum(is_span.to(tl.int32), 0) - 1
        tl.store(tokens + row + token_end - 1, symbol, mask=is_new)
        tl.store(starts + span, start, mask=is_span)
        tl.store(ends + span, end, mask=is_span)
        tl.store(confidences + span, mass / spoken.to(tl.float64), mask=is_span)
        tl.store(token_starts + span, token_end - length, mask=is_span)
        tl.store(token_ends + span, token_end, mask=is_span)
        token_count += tl.sum(is_new.to(tl.int32))
        span_count += tl.sum(is_span.to(tl.int32))

    tl.store(counts + sequence, span_count)
    for first in range(span_count, tl.cast(T, tl.int32), BLOCK):
        place = first + offsets
        tl.store(tokens + row + place, -1, mask=(place >= token_count) & (place < T))
        tl.store(starts + row + place, -1, mask=place < T)
        tl.store(ends + row + place, -1, mask=place < T)
        tl.store(confidences + row + place, 0.0, mask=place < T)
        tl.store(token_starts + row + place, -1, mask=place < T)
        tl.store(token_ends + row + place, -1, mask=place < T)
