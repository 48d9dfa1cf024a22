"""One program carries a sequence's beam through its frames, and then spells out the best prefixes.

Slots lie along the lanes, so a vector has one element a thread. For its paths that end in a blank, and for
those that end in its last token, a prefix has a `mass`, which is the logarithm of their sum plus all that
`fusion` has added, and the `peak` and the `node` of the likeliest one. A node, numbered frame * SLOTS + slot,
is where a path begins a token. It holds that token and the node before.
"""

import triton
import triton.language as tl

from tritonops._ctc.kernels.labels import frames_of
from tritonops._ngram.kernels import NO_CONTEXT, chained
from tritonops._search.kernels.fusion import (
    extended,
    first_context,
    inherited,
    last_gain,
    most_gain,
    word_ending,
)
from tritonops._search.kernels.selection import HIGHEST, admitted, largest, ranks_of
from tritonops._search.kernels.shortlist import BLANK, LISTED, LOG_SUM, PEAK
from tritonops.runtime.device_functions import key_of, score_of, widen
from tritonops.runtime.logarithms import NEVER, finite_or_zero

_BLOCK = tl.constexpr(256)


@triton.jit
def _log_add(x, y):
    larger = tl.maximum(x, y)
    return larger + tl.log(1 + tl.exp(tl.minimum(x, y) - finite_or_zero(larger)))


@triton.jit
def _departing(of_all, of_blank, slots, repeats):
    """The mass, peak and node with which paths leave these slots. A repeated token needs a blank between."""
    leaving = ()
    for place in tl.static_range(3):
        either = tl.where(repeats, tl.gather(of_blank[place], slots, 0), tl.gather(of_all[place], slots, 0))
        leaving = leaving + (either,)
    return leaving


@triton.jit
def _listed(shortlist, row, places, tried):
    tokens = tl.load(shortlist + places, mask=places < tried, other=0)
    return tokens, tl.load(row + LISTED + places, mask=places < tried, other=NEVER)


@triton.jit
def _already_held(tokens, last, parent, CHUNK: tl.constexpr):
    """For each token and slot, whether the beam has that longer prefix."""
    places, slot = tl.arange(0, CHUNK)[:, None], tl.arange(0, last.shape[0])
    place = tl.min(tl.where(tokens == last[None, :], places, CHUNK), 0)
    link = tl.where(place < CHUNK, parent * CHUNK + place, -1)[:, None]
    bits = tl.sum(tl.where(link >> _log2(CHUNK) == slot[None, :], 1 << (link & (CHUNK - 1)), 0), 0)
    return (bits[None, :] >> places) & 1 != 0


@triton.constexpr_function
def _log2(size):
    return size.bit_length() - 1


@triton.jit
def _sum_of_logs(levels, width, frames):
    """The sum of the frames' softmax log-normalisers, which scores leave out until the end."""
    totals = tl.zeros([_BLOCK], tl.float64)
    for start in range(0, frames, _BLOCK):
        frame = (start + tl.arange(0, _BLOCK)).to(tl.int64)
        totals += tl.load(levels + frame * width + LOG_SUM, mask=frame < frames, other=0)
    return tl.sum(totals)


@triton.jit
def _spell_out(nodes, node, count, tokens, frames, size, ends, SLOTS: tl.constexpr):
    """Fill `size` places with -1, then write each slot's `count` tokens backwards from `ends`."""
    for start in range(0, size, _BLOCK):
        places = start + tl.arange(0, _BLOCK)
        tl.store(tokens + places, -1, mask=places < size)
        tl.store(frames + places, -1, mask=places < size)
    tl.debug_barrier()
    for step in range(largest(count)):
        entry = tl.load(nodes + node, mask=step < count, other=0)
        tl.store(tokens + ends - step, entry & HIGHEST, mask=step < count)
        tl.store(frames + ends - step, node // SLOTS, mask=step < count)
        node = (entry >> 32).to(tl.int32)


@triton.jit(
    do_not_specialize=[
        "input_lengths", "T", "A", "frame_stride", "batch_stride", "symbol_stride", "length_stride",
        "ngram_slots", "lexicon_slots", "beam", "n_best", "tried",
    ],
    do_not_specialize_on_alignment=["scores"],
)  # fmt: skip
def search_kernel(
    scores, input_lengths, ngrams, lexicon, spellings, transitions, gains, shortlists, levels, nodes,
    out_tokens, out_counts, out_scores, out_frames, fault, T: tl.int32, A: tl.int32, frame_stride: tl.int64,
    batch_stride: tl.int64, symbol_stride: tl.int64, length_stride: tl.int64, ngram_slots: tl.int32,
    lexicon_slots: tl.int32, beam: tl.int32, n_best: tl.int32, tried: tl.int32, weight: tl.float64,
    length_bonus: tl.float64, unknown_penalty: tl.float64, unknown_outlook: tl.float64, ORDER: tl.constexpr,
    SLOTS: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    dtype: tl.constexpr = levels.dtype.element_ty
    sequence = tl.program_id(0).to(tl.int64)
    width = tried + LISTED
    scores += sequence * batch_stride
    shortlists += sequence * T * tried
    levels += sequence * T * width
    nodes += sequence * T * SLOTS
    frames, is_bad = frames_of(input_lengths, length_stride, sequence, T, fault)
    offset = -_sum_of_logs(levels, width, frames)
    is_undefined = is_bad | (offset != offset)
    frames = tl.where(is_undefined, 0, frames)

    tables = (ngrams, ngram_slots), (lexicon, lexicon_slots), spellings, transitions, gains, A
    weights = (
        tl.full([], weight, dtype), tl.full([], length_bonus, dtype), tl.full([], unknown_penalty, dtype),
        tl.full([], unknown_outlook, dtype),
    )  # fmt: skip
    slot, places = tl.arange(0, SLOTS), tl.arange(0, CHUNK)[:, None]
    zeros = tl.zeros([SLOTS], dtype)
    mass = tl.where(slot == 0, zeros, NEVER)
    blank_mass, token_mass = mass, zeros + NEVER
    blank_peak, token_peak = blank_mass, token_mass
    blank_node, token_node = slot * 0, slot * 0
    prefix, parent_prefix = tl.zeros([SLOTS], tl.int64), tl.full([SLOTS], NO_CONTEXT, tl.int64)
    last, count, rank = slot * 0 - 1, slot * 0, slot
    repeats, gain = slot < 0, zeros  # of the last token
    context = first_context(tables, zeros, ORDER)

    # A frame's loads are issued one frame early, and bring its rows into the nearest cache.
    next_tokens, next_levels = _listed(shortlists, levels, places, tl.where(frames > 0, tried, 0))
    next_peak = tl.load(levels + PEAK, mask=frames > 0)
    next_blank = tl.load(levels + BLANK, mask=frames > 0)
    next_level = tl.load(levels + LISTED, mask=(frames > 0) & (tried > 0), other=NEVER)
    for frame in range(frames):
        tokens, token_levels, level = next_tokens, next_levels, next_level
        frame_peak, blank_level = next_peak, next_blank
        last_logit = widen(tl.load(scores + last.to(tl.int64) * symbol_stride, mask=last >= 0, other=NEVER))
        goes_on = frame + 1 < frames
        next_tokens, next_levels = _listed(
            shortlists + tried, levels + width, places, tl.where(goes_on, tried, 0)
        )
        next_peak = tl.load(levels + width + PEAK, mask=goes_on)
        next_blank = tl.load(levels + width + BLANK, mask=goes_on)
        next_level = tl.load(levels + width + LISTED, mask=goes_on & (tried > 0), other=NEVER)
        ending = word_ending(tables, weights, context)

        # Each prefix stays, and takes in the paths from its parent if the beam has that.
        ends_in_token = token_peak > blank_peak
        peak, node = tl.maximum(token_peak, blank_peak), tl.where(ends_in_token, token_node, blank_node)
        of_all, of_blank = (mass, peak, node), (blank_mass, blank_peak, blank_node)
        is_parent = tl.where(mass > NEVER, prefix, NO_CONTEXT + 1)[:, None] == parent_prefix[None, :]
        parent = tl.where(mass > NEVER, tl.max(tl.where(is_parent, slot[:, None], -1), 0), -1)
        entering, entering_peak, earlier = _departing(of_all, of_blank, tl.maximum(parent, 0), repeats)
        begins = (parent >= 0) & (entering_peak > token_peak)
        last_level = last_logit - frame_peak
        token_mass = _log_add(token_mass, tl.where(parent >= 0, entering + gain, NEVER)) + last_level
        token_peak = tl.where(begins, entering_peak, token_peak) + last_level
        staying = _log_add(mass + blank_level, token_mass)

        # Longer prefixes compete for the slots, a chunk of tokens at a time.
        own_tickets = rank * SLOTS + slot
        held, held_tickets = tl.where(slot < beam, key_of(staying), HIGHEST), own_tickets
        worst = ~largest(~held)
        most = most_gain(tables, weights, context, ending)
        reach = largest(key_of(mass + level + most))
        start = 0
        while (reach > worst) & (start < tried):
            later_tokens, later_levels = _listed(shortlists, levels, start + CHUNK + places, tried)
            level = tl.load(levels + LISTED + start + CHUNK, mask=start + CHUNK < tried, other=NEVER)
            offers = tl.where(tokens == last[None, :], blank_mass[None, :], mass[None, :]) + token_levels
            is_hopeful = key_of(offers + most) > worst
            offers += extended(tables, weights, context, ending, tokens, is_hopeful)[0]
            is_offered = is_hopeful & ~_already_held(tokens, last, parent, CHUNK)
            tickets = (start + places + 1) * (SLOTS * SLOTS) + own_tickets[None, :]
            keys = key_of(tl.where(is_offered, offers, NEVER))
            held, held_tickets, worst = admitted(held, held_tickets, worst, keys, tickets)
            tokens, token_levels, reach = later_tokens, later_levels, largest(key_of(mass + level + most))
            start += CHUNK

        # Each candidate that won a slot takes its state from the prefix that it extends.
        place, source = held_tickets // (SLOTS * SLOTS) - 1, held_tickets % SLOTS
        is_new = place >= 0
        token = tl.load(shortlists + place, mask=is_new, other=0)
        token_level = tl.load(levels + LISTED + place, mask=is_new, other=0)
        repeats = tl.where(is_new, token == tl.gather(last, source, 0), repeats)
        leaving, leaving_peak, leaving_node = _departing(of_all, of_blank, source, repeats)
        context, ending = inherited(context, ending, source)
        new_gain, context = extended(tables, weights, context, ending, token, is_new)
        source_prefix = tl.gather(prefix, source, 0)
        prefix = tl.where(is_new, chained(source_prefix, token), prefix)
        parent_prefix = tl.where(is_new, source_prefix, parent_prefix)
        last, gain = tl.where(is_new, token, last), tl.where(is_new, new_gain, gain)
        count = tl.gather(count, source, 0) + is_new.to(tl.int32)

        here = frame * SLOTS + slot
        tl.store(nodes + here, (tl.where(is_new, leaving_node, earlier).to(tl.int64) << 32) + last)
        blank_node, token_node = node, tl.where(is_new | begins, here, token_node)
        blank_peak = tl.where(is_new, NEVER, peak + blank_level)
        token_peak = tl.where(is_new, leaving_peak + token_level, token_peak)

        # Masses are shifted to near 0, where floats are most precise.
        held = tl.where(slot < beam, held, -HIGHEST)
        shift = finite_or_zero(score_of(largest(held)).to(dtype))
        offset += shift
        blank_mass = tl.where(is_new, NEVER, mass + blank_level) - shift
        token_mass = tl.where(is_new, leaving + token_level + gain, token_mass) - shift
        mass = tl.where(is_new, token_mass, staying - shift)
        rank = ranks_of(held, held_tickets)
        scores += frame_stride
        shortlists += tried
        levels += width

    mass += last_gain(tables, weights, context, zeros)
    is_tied = (mass[:, None] == mass[None, :]) & (rank[:, None] < rank[None, :])
    rank = tl.sum(((mass[:, None] > mass[None, :]) | is_tied).to(tl.int32), 0)
    is_wanted = rank < n_best
    count = tl.where(is_wanted & (mass > NEVER), count, 0)
    results = sequence * n_best
    tl.store(out_scores + results + rank, tl.where(is_undefined, float("nan"), mass + offset), mask=is_wanted)
    tl.store(out_counts + results + rank, tl.where(is_bad, -1, count), mask=is_wanted)
    node = tl.where(token_peak > blank_peak, token_node, blank_node)
    out_tokens, out_frames = out_tokens + results * T, out_frames + results * T
    _spell_out(nodes, node, count, out_tokens, out_frames, n_best * T, rank * T + count - 1, SLOTS)
