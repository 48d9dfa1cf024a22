"""Check the search's options, and turn them into `Settings` and tables."""

import math
import operator
from typing import Any

import numpy as np

from tritonops._ngram.model import NGramModel
from tritonops._search.phrases import BoostedPhrases
from tritonops._search.settings import (
    LARGEST_WEIGHT,
    MOST_FRAMES,
    MOST_TOKENS_TRIED,
    OP,
    WIDEST_BEAM,
    Settings,
)
from tritonops.runtime.operands import require_integer, require_real

_LARGEST_TRIED_WHOLE = 128  # an alphabet of characters
_FEWEST_TRIED = 32


def tables_of(lm: NGramModel | None, boost: BoostedPhrases | None, A: int) -> tuple[np.ndarray | None, ...]:
    """The operands of `beam_search` that come after the lengths."""
    for name, given, kind in ("lm", lm, NGramModel), ("boost", boost, BoostedPhrases):
        if given is not None and not isinstance(given, kind):
            raise TypeError(f"{OP}: {name} must be a tritonops.{kind.__name__}, not {type(given).__name__}")
        if given is not None and len(given.tokens) != A:
            raise ValueError(
                f"{OP}: {name} was made for {len(given.tokens)} tokens, but the activations have {A} "
                "symbols, the blank included"
            )
    phrases = (None, None) if boost is None else (boost._transitions, boost._gains)
    if lm is None:
        return None, None, None, *phrases
    return lm._ngrams, None if lm.delimiter is None else lm._lexicon, lm._spellings, *phrases


def settings_of(
    shape: tuple[int, ...],
    beam: int,
    n_best: int,
    blank: int,
    lm: NGramModel | None,
    lm_weight: float,
    length_bonus: float,
    unknown_penalty: float,
    boost: BoostedPhrases | None,
    tokens_tried: int | None,
) -> Settings:
    T, _, A = shape
    if T > MOST_FRAMES:
        raise ValueError(f"{OP}: there are {T} frames, and the limit is {MOST_FRAMES}")
    beam = _count("beam", beam, WIDEST_BEAM, "")
    n_best = _count("n_best", n_best, beam, ", the beam")
    weight = _weight("lm_weight", lm_weight, 0) * math.log(10)
    length_bonus = _weight("length_bonus", length_bonus, -LARGEST_WEIGHT)
    unknown_penalty = _weight("unknown_penalty", unknown_penalty, 0)

    if tokens_tried is not None:
        tried = _count("tokens_tried", tokens_tried, MOST_TOKENS_TRIED, "")
    elif lm is None and boost is None:
        tried = beam + 1  # at most one of the best is a repeat, so `beam` of them beat any other
    else:
        tried = A if A <= _LARGEST_TRIED_WHOLE else max(beam + 1, _FEWEST_TRIED)
    if lm is None:
        return Settings(beam, n_best, blank, min(tried, A - 1), -1, 0, 0.0, length_bonus, 0.0, 0.0)
    if lm._separator == blank:
        raise ValueError(f"{OP}: blank {blank} is the model's delimiter, {lm.delimiter!r}")
    tried = min(tried + (lm._separator >= 0), A - 1)
    outlook = weight * lm._unknown_unigram + length_bonus - unknown_penalty
    return Settings(
        beam, n_best, blank, tried, lm._separator, lm.order, weight, length_bonus, unknown_penalty, outlook
    )


def _count(name: str, value: Any, most: int, reason: str) -> int:
    require_integer(OP, name, value)
    if not 1 <= operator.index(value) <= most:
        raise ValueError(f"{OP}: {name} must be from 1 to {most}{reason}, got {value}")
    return operator.index(value)


def _weight(name: str, value: Any, least: int) -> float:
    require_real(OP, name, value)
    if not least <= float(value) <= LARGEST_WEIGHT:
        raise ValueError(f"{OP}: {name} must be from {least} to {LARGEST_WEIGHT}, got {value}")
    return float(value)
