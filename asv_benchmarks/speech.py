"""A made-up language: its 4-gram ARPA file, and peaky logits of its sentences, as a trained model gives."""

import functools
import itertools
import math
import tempfile
from pathlib import Path

import numpy as np
import torch

_SYLLABLES = ["".join(x) for x in itertools.product("bcdfghjklmnprstvwxyz", "aeiou", ["", *"nrstl"])][:511]
# By size: the tokens, of which the blank is first, and the delimiter.
ALPHABETS = {
    32: (["", " ", *"abcdefghijklmnopqrstuvwxyz'-.,"], " "),
    1024: (["", "▁", *_SYLLABLES, *("▁" + syllable for syllable in _SYLLABLES)], "▁"),
}
_SENTENCE_WORDS = 12
_FRAMES_A_TOKEN = 3.5


@functools.cache
def _language(sentences: int) -> tuple[list[list[str]], np.ndarray]:
    """Each word's syllables, and sentences of word numbers that follow Zipf's law."""
    rng = np.random.default_rng(0)
    triples = rng.choice(_SYLLABLES, (2 * sentences, 3)).tolist()
    drawn = [triple[: 1 + number % 3] for number, triple in enumerate(triples)]
    words = sorted({"".join(word): word for word in drawn}.values(), key=len)
    odds = 1 / np.arange(1, len(words) + 1)
    return words, rng.choice(len(words), (sentences, _SENTENCE_WORDS), p=odds / odds.sum())


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


@functools.cache
def arpa_file(sentences: int) -> str:
    """A model with about 30 n-grams a sentence. Each context leaves half its probability for backing off."""
    words, corpus = _language(sentences)
    names = np.array([*map("".join, words), "<s>", "</s>", "<unk>"], object)
    corpus = np.pad(corpus, ((0, 0), (1, 1)), constant_values=(len(words), len(words) + 1))
    counts = np.bincount(corpus.ravel(), minlength=len(names)) + 0.5
    sections = [(np.arange(len(names))[:, None], counts / counts.sum())]
    for order in 2, 3, 4:
        windows = np.lib.stride_tricks.sliding_window_view(corpus, order, 1).reshape(-1, order)
        windows = windows[np.lexsort(windows.T[::-1])]
        differs = np.diff(windows, axis=0, prepend=-1) != 0
        firsts, contexts = np.flatnonzero(differs.any(1)), differs[:, :-1].any(1).cumsum()
        counts = np.diff(firsts, append=len(windows))
        sections.append((windows[firsts], counts / np.bincount(contexts)[contexts[firsts]] / 2))

    path = Path(_folder().name, f"{sentences}.arpa")
    with path.open("w") as file:
        file.write("\\data\\\n")
        file.writelines(f"ngram {order}={len(x)}\n" for order, (x, _) in enumerate(sections, 1))
        for order, (ngrams, shares) in enumerate(sections, 1):
            file.write(f"\n\\{order}-grams:\n")
            end = "\n" if order == len(sections) else "\t-0.30103\n"
            rows = zip(np.log10(shares).tolist(), map(" ".join, names[ngrams].tolist()))
            file.writelines(f"{log10:.5f}\t{text}{end}" for log10, text in rows)
        file.write("\n\\end\\\n")
    return str(path)


def logits(N: int, T: int, A: int, sentences: int) -> torch.Tensor:
    """(N, T, A) on the host. As with wav2vec2, half the frames are a sure blank. Some tokens have rivals."""
    (words, corpus), (tokens, delimiter) = _language(sentences), ALPHABETS[A]
    rng, ids = np.random.default_rng(1), {token: number for number, token in enumerate(tokens)}
    values = 1.5 * rng.standard_normal((N, T, A), np.float32)
    for frames in values:
        spoken = [words[word] for word in np.resize(rng.permutation(corpus)[:T], T)]
        if A == 32:
            units = list(delimiter.join(map("".join, spoken)))
        else:
            units = [unit for first, *rest in spoken for unit in (delimiter + first, *rest)]
        starts = 2 * np.sort(rng.choice(T // 2, int(T / _FRAMES_A_TOKEN), replace=False))
        path = np.zeros(T, int)
        path[starts] = [ids[unit] for unit in units[: len(starts)]]
        peak = 5 + math.log(A)
        frames[np.arange(T), path] += peak
        doubted = starts[rng.random(len(starts)) < 1 / 3]
        frames[doubted, rng.integers(0, A, len(doubted))] += peak - 2
    return torch.from_numpy(values)
