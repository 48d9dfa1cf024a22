"""Find a word, or the words that it may become, from a hash of its bytes that grows a token at a time.

The hash of a text is a polynomial in its bytes, so adding a token is one product and one sum.
"""

from collections.abc import Sequence

import numpy as np

from tritonops._ngram import tables
from tritonops._ngram.arpa import MARKS, UNKNOWN

_BASE = 0x27BB2EE687B0B0FD
_RING = 2**64


def appending(text: bytes) -> tuple[int, int]:
    """The factor and the term that append `text` to a hash. The term is the hash of `text` itself."""
    term = 0
    for byte in text:
        term = (term * _BASE + byte + 1) % _RING
    return pow(_BASE, len(text), _RING), term


def build(words: Sequence[bytes], unigrams: np.ndarray) -> np.ndarray:
    """A table with each start of a word: the best unigram of the words that start so, and its own id."""
    ids = np.arange(len(MARKS), len(words), dtype=np.int32)
    lengths = np.fromiter(map(len, words[len(MARKS) :]), np.int64)
    ends = np.cumsum(lengths)
    text = np.frombuffer(b"".join(words[len(MARKS) :]), np.uint8)
    # The base is odd and so has an inverse, which turns the hashes of all prefixes into one running sum.
    powers, inverses = (np.cumprod(np.full(len(text), pow(_BASE, n, _RING), np.uint64)) for n in (1, -1))
    sums = np.cumulative_sum((text + np.uint64(1)) * inverses, include_initial=True)
    hashes, nodes = np.unique((sums[1:] - sums[ends - lengths].repeat(lengths)) * powers, return_inverse=True)

    best = np.full(len(hashes), -np.inf, np.float32)
    np.maximum.at(best, nodes, unigrams[ids].repeat(lengths))
    whole = np.full(len(hashes), UNKNOWN, np.int32)
    whole[nodes[ends - 1]] = ids
    return tables.build(tables.chained(hashes, 0), tables.paired(best, whole))


def look_up(lexicon: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether a word starts so, the best unigram among those that do, and the id of just that word."""
    found, best, ids = tables.look_up(lexicon, tables.chained(hashes, 0))
    return found, best, ids.view(np.int32)


def ids_of(lexicon: np.ndarray, words: Sequence[str]) -> np.ndarray:
    return look_up(lexicon, np.array([appending(word.encode())[1] for word in words], np.uint64))[2]
