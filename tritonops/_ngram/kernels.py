"""Probe a model's tables from a kernel. These follow `tables` and `scoring`.

A table is a pointer and its number of slots. A history is a tuple: the hash and the back-off weight of
the last word, those of the last two, and so on.
"""

import triton
import triton.language as tl

from tritonops._ngram import tables

NO_CONTEXT = tl.constexpr(tables.NO_CONTEXT)
_FIRST_MIXER = tl.constexpr(tables.MIXERS[0])
_SECOND_MIXER = tl.constexpr(tables.MIXERS[1])


@triton.jit
def chained(hashes, symbols):
    keys = (hashes + (symbols + 1)).to(tl.uint64, bitcast=True) * _FIRST_MIXER
    keys = (keys ^ (keys >> 32)) * _SECOND_MIXER
    return (keys ^ (keys >> 32)).to(tl.int64, bitcast=True)


@triton.jit
def look_up(table, keys, wanted):
    """Whether each key is there, its first value as float32 and its second as int32; 0 if it is not."""
    entries, size = table
    size = tl.cast(size, tl.uint32)
    low = entries + 2 * tl.umulhi(keys.to(tl.uint32), size).to(tl.int64)
    high = entries + 2 * tl.umulhi((keys >> 32).to(tl.uint32), size).to(tl.int64)
    # All four loads are independent, so a look-up waits for memory once.
    in_low = tl.load(low, mask=wanted, other=0) == keys
    in_high = tl.load(high, mask=wanted, other=0) == keys
    low_values, high_values = tl.load(low + 1, mask=wanted, other=0), tl.load(high + 1, mask=wanted, other=0)
    values = tl.where(in_low, low_values, tl.where(in_high, high_values, 0))
    return in_low | in_high, values.to(tl.int32).to(tl.float32, bitcast=True), (values >> 32).to(tl.int32)


@triton.jit
def followed(ngrams, history, words, wanted):
    """The log10 probability of each wanted word after its history, and the history with that word."""
    key = chained(words.to(tl.int64), 0)
    _, log10, backoff = look_up(ngrams, key, wanted)
    longer = ()
    for place in tl.static_range(0, len(history), 2):
        longer = longer + (key, backoff.to(tl.float32, bitcast=True))
        key = chained(history[place], words)
        found, listed, backoff = look_up(ngrams, key, wanted)
        log10 = tl.where(found, listed, log10 + history[place + 1])
    return log10, longer
