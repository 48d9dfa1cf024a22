"""The Viterbi recursion over a window of columns, with its states in registers.

A thread holds two adjacent columns, and warps overlap as `windows` describes. In the same way, a window that
starts in mid-sequence loses its lowest column at each frame.

States are float64, so that paths through a masked symbol can still be told apart. Past a sequence's end
come frames that are surely blank, which bring every finished path into the last blank.
"""

import triton
import triton.language as tl

from tritonops._align.kernels.workspace import ROUND, WARP_COLUMNS
from tritonops._ctc.kernels.windows import from_lane_below, window_places, with_fresh_halos
from tritonops.runtime.device_functions import widen
from tritonops.runtime.logarithms import NEVER

# A state's moves are its back-pointers for one round: two bits a frame, for how many states its best path
# climbed there. The higher bits hold their sum, in units of ONE_CLIMB.
ONE_CLIMB = tl.constexpr(4**ROUND.value)
_CLIMBS = tl.constexpr(tuple(ONE_CLIMB.value + 4**frame for frame in range(ROUND.value)))
_HALO_LANES = tl.constexpr(ROUND.value // 2)


@triton.jit
def _restored(checkpoint, pitch, columns, top, start):
    """A column's two states. Those that no path has reached by `start` were never stored."""
    stored = (columns >= 0) & (columns <= tl.minimum(top, start)) & (start > 0)
    blanks = tl.load(checkpoint + columns, mask=stored, other=NEVER)
    labels = tl.load(checkpoint + pitch + columns, mask=stored, other=NEVER)
    return tl.where((columns == 0) & (start == 0), 0.0, blanks), labels


@triton.jit
def _column_labels(symbols, count, columns, wildcard):
    """Each column's label, and three flags: an ordinary label, the wildcard, and no repeat of the last."""
    exists = (columns >= 0) & (columns < count)
    labels = tl.load(symbols + columns, mask=exists, other=0)
    earlier = tl.load(symbols + columns - 1, mask=exists & (columns > 0), other=0)
    return (
        labels.to(tl.int64),
        exists & (labels != wildcard),
        exists & (labels == wildcard),
        labels != earlier,
    )


@triton.jit
def _load_round(source, lower, upper, start):
    scores, frame_stride, symbol_stride, peaks, blanks, frames = source
    row = scores + tl.cast(start, tl.int64) * frame_stride
    lower_scores, upper_scores = row + lower[0] * symbol_stride, row + upper[0] * symbol_stride
    peaks, blanks = peaks + start, blanks + start
    loaded = ()
    for i in tl.static_range(ROUND):
        live = i < frames - start
        lower_score = tl.load(lower_scores, mask=lower[1] & live, other=NEVER)
        upper_score = tl.load(upper_scores, mask=upper[1] & live, other=NEVER)
        loaded = loaded + ((lower_score, upper_score, tl.load(peaks + i), tl.load(blanks + i)),)
        lower_scores += frame_stride
        upper_scores += frame_stride
    return loaded


@triton.jit
def _emission(column, score, peak, wildcard_score):
    return tl.where(column[2], wildcard_score, widen(score).to(tl.float64) - peak)


@triton.jit
def _emissions(loaded, lower, upper, frames_left, penalty):
    """For each frame of a round, the scores of the two labels and the blank, less the frame's peak."""
    emissions = ()
    for i in tl.static_range(ROUND):
        lower_score, upper_score, peak, blank_score = loaded[i]
        wildcard_score = tl.where(i < frames_left, -penalty, NEVER)
        lower_score = _emission(lower, lower_score, peak, wildcard_score)
        upper_score = _emission(upper, upper_score, peak, wildcard_score)
        emissions = emissions + ((lower_score, upper_score, blank_score),)
    return emissions


@triton.jit
def _advance(states, moves, below, below_moves, may_skip, label_score, blank_score, CLIMB: tl.constexpr):
    """Advance a column by a frame. `below` is the previous label's state. Ties go to the shorter move."""
    blanks, labels = states
    leaves_below, leaves_blank = below > blanks, blanks > labels
    labels = tl.where(leaves_blank, blanks, labels)
    skips = may_skip & (below > labels)
    return (
        tl.where(leaves_below, below, blanks) + blank_score,
        tl.where(skips, below, labels) + label_score,
    ), (
        tl.where(leaves_below, below_moves + CLIMB, moves[0]),
        tl.where(skips, below_moves + 2 * CLIMB, tl.where(leaves_blank, moves[0] + CLIMB, moves[1])),
    )


@triton.jit
def sweep(source, transcript, checkpoint, pitch, top, start, stop, kept_moves, WARPS: tl.constexpr):
    """From frame `start` to `stop`, in the window that ends with column `top`.

    Returns the states of each thread's lower and upper column. `kept_moves` may be None.
    """
    symbols, count, wildcard, penalty = transcript
    places, owned = window_places(WARPS, 2, ROUND)
    columns = top + 1 - WARPS * WARP_COLUMNS + places
    lower_labels = _column_labels(symbols, count, columns, wildcard)
    upper_labels = _column_labels(symbols, count, columns + 1, wildcard)
    lower = _restored(checkpoint, pitch, columns, top, start)
    upper = _restored(checkpoint, pitch, columns + 1, top, start)
    ahead = _load_round(source, lower_labels, upper_labels, start)
    for first in range(start, stop, ROUND):
        emissions = _emissions(ahead, lower_labels, upper_labels, source[5] - first, penalty)
        ahead = _load_round(source, lower_labels, upper_labels, first + ROUND)
        # The barrier in here stops ptxas from deferring the loads above to the end of the round.
        lower, upper = with_fresh_halos(lower, upper, _HALO_LANES)
        lower_moves = tl.zeros_like(places), tl.zeros_like(places)
        upper_moves = lower_moves
        for i in tl.static_range(ROUND):
            lower_score, upper_score, blank_score = emissions[i]
            below, below_moves = from_lane_below(upper[1]), from_lane_below(upper_moves[1])
            upper, upper_moves = _advance(
                upper,
                upper_moves,
                lower[1],
                lower_moves[1],
                upper_labels[3],
                upper_score,
                blank_score,
                _CLIMBS[i],
            )
            lower, lower_moves = _advance(
                lower, lower_moves, below, below_moves, lower_labels[3], lower_score, blank_score, _CLIMBS[i]
            )
        if kept_moves is not None:
            row = kept_moves + tl.cast((first - start) // ROUND, tl.int64) * (2 * WARPS * WARP_COLUMNS)
            for state in tl.static_range(4):
                tl.store(row + 2 * places + state, (lower_moves + upper_moves)[state], mask=owned)
    return lower, upper
