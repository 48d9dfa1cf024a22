"""What the model, the phrases and the bonus for length add to a prefix's score, as `_search.fusion` does.

`tables` has the n-grams, the lexicon, the spellings, the phrases' transitions and gains, and A. `weights` has
the last four of `Settings`. A prefix's `context` is three tuples, each empty if the search has no use for it:
the model's history; the unfinished word's hash, id and outlook; and the state among the phrases.
"""

import triton
import triton.language as tl

from tritonops._ngram.kernels import NO_CONTEXT, chained, followed, look_up
from tritonops._ngram.lexicon import END, START, UNKNOWN
from tritonops._search.fusion import RUN_ON
from tritonops.runtime.device_functions import select

_UNKNOWN = tl.constexpr(UNKNOWN)
_START = tl.constexpr(START)
_END = tl.constexpr(END)
_RUN_ON = tl.constexpr(RUN_ON)


@triton.jit
def _gathered(vectors, slots):
    taken = ()
    for place in tl.static_range(len(vectors)):
        taken = taken + (tl.gather(vectors[place], slots, 0),)
    return taken


@triton.jit
def _word_score(tables, weights, history, words, wanted):
    weight, length_bonus, unknown_penalty, _ = weights
    log10, history = followed(tables[0], history, words, wanted)
    return weight * log10 + length_bonus - tl.where(words == _UNKNOWN, unknown_penalty, 0), history


@triton.jit
def first_context(tables, zeros, ORDER: tl.constexpr):
    integers = zeros.to(tl.int32)
    history, word, phrase = (), (), ()
    for _ in tl.static_range(ORDER - 1):
        history = history + (tl.full(zeros.shape, NO_CONTEXT, tl.int64), zeros.to(tl.float32))
    if ORDER > 1:
        history = followed(tables[0], history, integers + _START, integers == 0)[1]
    if tables[1][0] is not None:
        word = (integers.to(tl.int64), integers, zeros)
    if tables[3] is not None:
        phrase = (integers,)
    return history, word, phrase


@triton.jit
def word_ending(tables, weights, context):
    """What ending the unfinished word adds, net of its outlook, followed by the history after it."""
    history, word, _ = context
    ending = ()
    if len(word) > 0:
        spelt, number, outlook = word
        score, longer = _word_score(tables, weights, history, number, spelt != 0)
        ending = (tl.where(spelt != 0, score - outlook, 0),) + select(spelt != 0, longer, history)
    return ending


@triton.jit
def inherited(context, ending, slots):
    history, word, phrase = context
    return (_gathered(history, slots), _gathered(word, slots), _gathered(phrase, slots)), _gathered(
        ending, slots
    )


@triton.jit
def most_gain(tables, weights, context, ending):
    """An upper bound on what any token adds."""
    history, word, phrase = context
    weight, most, _, _ = weights
    if len(word) > 0:
        most = tl.maximum(ending[0] + tl.maximum(most, 0), 0)
    else:
        for place in tl.static_range(1, len(history), 2):
            most += weight * tl.maximum(history[place], 0)
    if len(phrase) > 0:
        most += tl.load(tables[4] + phrase[0] * (tables[5] + 2) + tables[5] + 1)
    return most


@triton.jit
def extended(tables, weights, context, ending, tokens, wanted):
    """What each wanted token adds, and the context after it. Where it is not wanted, the context stays."""
    ngrams, lexicon, spellings, transitions, gains, A = tables
    history, word, phrase = context
    weight, length_bonus, unknown_penalty, unknown_outlook = weights
    gain = tl.zeros(wanted.shape, weight.dtype)
    if len(phrase) > 0:
        gain += tl.load(gains + phrase[0] * (A + 2) + tokens, mask=wanted, other=0)
        state = tl.load(transitions + phrase[0] * A + tokens, mask=wanted, other=0)
        phrase = (tl.where(wanted, state, phrase[0]),)
    if len(word) > 0:
        spelt, _, outlook = word
        factor = tl.load(spellings + 2 * tokens)
        longer = spelt * factor + tl.load(spellings + 2 * tokens + 1)
        is_known, best, number = look_up(lexicon, chained(longer, 0), wanted)
        before = tl.where((factor == 0) | (spelt == 0), length_bonus, outlook)
        unknown = tl.where(gain > 0, before, tl.minimum(before - _RUN_ON * unknown_penalty, unknown_outlook))
        after = tl.where(is_known, tl.minimum(before, weight * best + length_bonus), unknown)
        after = tl.where(longer == 0, 0, after)
        gain += after + tl.where(factor == 0, ending[0], -outlook)
        word = select(wanted, (longer, number, after), word)
        history = select(wanted & (factor == 0), ending[1:], history)
    elif ngrams[0] is not None:
        score, longer = _word_score(tables, weights, history, tl.load(spellings + tokens), wanted)
        gain += score
        history = select(wanted, longer, history)
    else:
        gain += length_bonus
    return gain, (history, word, phrase)


@triton.jit
def last_gain(tables, weights, context, zeros):
    """What the end of the input adds."""
    history, word, phrase = context
    gain = zeros
    if len(word) > 0:
        ending = word_ending(tables, weights, context)
        gain, history = ending[0], ending[1:]
    if tables[0][0] is not None:
        gain += weights[0] * followed(tables[0], history, zeros.to(tl.int32) + _END, zeros == 0)[0]
    if len(phrase) > 0:
        gain += tl.load(tables[4] + phrase[0] * (tables[5] + 2) + tables[5])
    return gain
