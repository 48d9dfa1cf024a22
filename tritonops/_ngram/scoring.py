"""Score words on the host, for many histories at once."""

from typing import NamedTuple

import numpy as np

from tritonops._ngram import tables
from tritonops._ngram.lexicon import START


class History(NamedTuple):
    """In the last axis: the hash and the back-off weight of the last word, of the last two, and so on."""

    contexts: np.ndarray
    backoffs: np.ndarray

    @classmethod
    def empty(cls, order: int) -> "History":
        return cls(
            np.full((1, order - 1), tables.NO_CONTEXT, np.uint64), np.zeros((1, order - 1), np.float32)
        )


def start(ngrams: np.ndarray, order: int) -> History:
    return followed(ngrams, History.empty(order), np.array([START]))[1]


def followed(ngrams: np.ndarray, history: History, words: np.ndarray) -> tuple[np.ndarray, History]:
    """The log10 probability of each word after its history, and the history with that word."""
    contexts = np.concatenate([np.zeros((len(words), 1), np.uint64), history.contexts], 1)
    keys = tables.chained(contexts, words[:, None])
    found, log10s, backoffs = tables.look_up(ngrams, keys)
    log10 = log10s[:, 0].astype(np.float64)
    for length in range(1, keys.shape[1]):
        log10 = np.where(found[:, length], log10s[:, length], log10 + history.backoffs[:, length - 1])
    return log10, History(keys[:, :-1], backoffs[:, :-1])
