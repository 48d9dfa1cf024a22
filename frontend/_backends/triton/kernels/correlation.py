"""Slide taps along a signal. A lane has four neighbouring results, so four samples serve 16 products."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import for_any_size, multiple

_RUN = tl.constexpr(256)  # taps that are summed by themselves, which keeps rounding from building up


@triton.jit
def _vector(signal, first, length, WIDTH: tl.constexpr, GUARDED: tl.constexpr):
    place = multiple(first, WIDTH)[:, None] + tl.arange(0, WIDTH)
    if GUARDED:
        return tl.load(signal + place, mask=(place >= 0) & (place < length), other=0.0)
    else:
        return tl.load(signal + place)


@triton.jit
def _four(signal, first, length, GUARDED: tl.constexpr):
    """Four neighbouring samples, in loads of 16 bytes: Triton would spread a wider load over threads."""
    if signal.dtype.element_ty == tl.float64:
        a, b = tl.split(_vector(signal, first, length, 2, GUARDED))
        c, d = tl.split(_vector(signal, first + 2, length, 2, GUARDED))
    else:
        even, odd = tl.split(tl.reshape(_vector(signal, first, length, 4, GUARDED), [first.shape[0], 2, 2]))
        a, c = tl.split(even)
        b, d = tl.split(odd)
    return a, b, c, d


@triton.jit
def _added(sums, window, j: tl.constexpr, tap, first, length, GUARDED: tl.constexpr):
    added = ()
    for i in tl.static_range(4):
        total = tl.fma(window[i + j], tap, sums[i])
        if GUARDED:
            total = tl.where((first + i + j >= 0) & (first + i + j < length), total, sums[i])
        added += (total,)
    return added


@triton.jit
def _summed(
    totals, signal, taps, first, begin, end, length, count, RAGGED: tl.constexpr, GUARDED: tl.constexpr
):
    """Add the taps from `begin` up to `end` to `totals`. Tap 0 of the first result meets sample `first`.

    With RAGGED, taps may be out of range, and with GUARDED, samples may. Those products are skipped
    rather than padded with zeros, as 0 * inf is NaN.
    """
    for run in range(begin, end, _RUN):
        nothing = tl.zeros_like(totals[0])
        sums, near = (nothing, nothing, nothing, nothing), _four(signal, first + run, length, GUARDED)
        for start in range(run, tl.minimum(run + _RUN, end), 4):
            far = _four(signal, first + start + 4, length, GUARDED)
            window = near + far
            for j in tl.static_range(4):
                if not RAGGED:
                    sums = _added(sums, window, j, tl.load(taps + start + j), first + start, length, GUARDED)
                elif (start + j >= 0) & (start + j < count):
                    sums = _added(sums, window, j, tl.load(taps + start + j), first + start, length, GUARDED)
            near = far
        totals = totals[0] + sums[0], totals[1] + sums[1], totals[2] + sums[2], totals[3] + sums[3]
    return totals


@for_any_size
def correlate(
    signal, taps, out, length: tl.int64, count: tl.int64, results: tl.int64, before: tl.int64,
    share: tl.int64, LANES: tl.constexpr, WIDE: tl.constexpr,
):  # fmt: skip
    """Result `i` sums `signal[i - before + j] * taps[j]`. Each `share` of the taps gets a row of `out`."""
    index: tl.constexpr = tl.int64 if WIDE else tl.int32
    length, count, before = tl.cast(length, index), tl.cast(count, index), tl.cast(before, index)
    tiles, share = tl.cdiv(results, 4 * LANES).to(tl.int32), tl.cast(share, index)
    row, start = tl.program_id(0) // tiles, (tl.program_id(0) % tiles).to(index) * 4 * LANES
    lead = start - before
    first = lead + 4 * tl.arange(0, LANES)
    # Groups of taps start where the samples are aligned. From `clear` up to `near_end`, nothing is outside.
    origin = row * share - (-before & 3)
    begin, end = (
        tl.maximum(-lead - 4 * LANES, origin),
        tl.minimum(tl.minimum(length - lead, count), origin + share),
    )
    clear = tl.minimum(begin + tl.cdiv(tl.maximum(tl.maximum(-lead, 0) - begin, 0), 4) * 4, end)
    near_end = clear + tl.maximum(tl.minimum(length - lead - 4 * LANES, end) - clear, 0) // 4 * 4
    nothing = tl.zeros([LANES], out.dtype.element_ty)
    totals = nothing, nothing, nothing, nothing
    totals = _summed(totals, signal, taps, first, clear, near_end, length, count, False, False)
    for side in range(2):
        low, high = tl.where(side == 0, begin, near_end), tl.where(side == 0, clear, end)
        if (lead + low >= 0) & (lead + 4 * LANES + high + 4 <= length):
            totals = _summed(totals, signal, taps, first, low, high, length, count, True, False)
        else:
            totals = _summed(totals, signal, taps, first, low, high, length, count, True, True)
    joined = tl.reshape(tl.join(tl.join(totals[0], totals[2]), tl.join(totals[1], totals[3])), [4 * LANES])
    place = tl.program_id(0).to(tl.int64) * 4 * LANES + tl.arange(0, 4 * LANES)
    if (start + 4 * LANES <= results) | (share < count + 3):  # with no mask, it stores vectors
        tl.store(out + place, joined)
    else:
        tl.store(out + place, joined, mask=place < results)
