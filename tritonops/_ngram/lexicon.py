"""Find a word, or the words that it may become, from a hash of its bytes that grows a token at a time.

The hash of a text is a polynomial in its bytes, so adding a token is one product and one sum.
"""

from collections.abc import Sequence

import numpy as np

from tritonops._ngram import tables

UNKNOWN, START, END = range(3)
MARKS = b"<unk>", b"<s>", b"</s>"
_BASE = 0x27BB2EE687B0B0FD
_RING = 2**64


def appending(text: bytes) -> tuple[int, int]:
    """The factor and the term that append `text` to a hash. The term is the hash of `text` itself."""
    term = 0
    for byte in text:
        term = (term * _BASE + byte + 1) % _RING
    return pow(_BASE, len(text), _RING), term


class SpanHasher:
    """For texts of up to `size` bytes. The odd base has an inverse, so one running sum serves all spans."""

    def __init__(self, size: int) -> None:
        self._powers, self._inverses = (
            np.full(size, pow(_BASE, n, _RING), np.uint64).cumprod() for n in (1, -1)
        )
        self._sums = np.zeros(size + 1, np.uint64)

    def keys(self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """A table's key for each span of the bytes. No span is empty."""
        sums = self._sums[1 : len(text) + 1]
        np.add(text, np.uint64(1), out=sums)
        sums *= self._inverses[: len(text)]
        sums.cumsum(out=sums)
        return tables.chained((self._sums[ends] - self._sums[starts]) * self._powers[ends - 1], 0)


def build(words: Sequence[bytes], unigrams: np.ndarray) -> np.ndarray:
    """A table of all prefixes of words: the best unigram among each one's words, and its id as a word."""
    ids = np.arange(len(MARKS), len(words), dtype=np.int32)
    lengths = np.fromiter(map(len, words[len(MARKS) :]), np.int64)
    ends = np.cumsum(lengths)
    text = np.frombuffer(b"".join(words[len(MARKS) :]), np.uint8)
    prefixes = SpanHasher(len(text)).keys(text, (ends - lengths).repeat(lengths), np.arange(len(text)) + 1)
    keys, nodes = np.unique(prefixes, return_inverse=True)

    best = np.full(len(keys), -np.inf, np.float32)
    np.maximum.at(best, nodes, unigrams[ids].repeat(lengths))
    whole = np.full(len(keys), UNKNOWN, np.int32)
    whole[nodes[ends - 1]] = ids
    return tables.build(keys, tables.paired(best, whole))


def look_up(lexicon: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each hash: whether it is a word's prefix, the best unigram of such words, and its id as a word."""
    found, best, ids = tables.look_up(lexicon, tables.chained(hashes, 0))
    return found, best, ids.view(np.int32)


def ids_of(lexicon: np.ndarray, words: Sequence[str]) -> np.ndarray:
    return look_up(lexicon, np.array([appending(word.encode())[1] for word in words], np.uint64))[2]
