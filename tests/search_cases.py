"""For the beam search's tests: random ARPA files, and oracles that work on strings and whole paths."""

import itertools
import math
import random
from collections import defaultdict

import numpy as np

LETTERS = ["<pad>", "|", "a", "b"]
PIECES = ["<blk>", "▁a", "▁", "b", "ab"]
WORDS = ["a", "b", "ab", "ba", "abb", "aab"]


def random_ngrams(words, order, seed=0, count=40):
    """For each n-gram, its log10 probability and back-off weight. Some lack a suffix, as if pruned."""
    rng = random.Random(seed)
    layer = [(word,) for word in ["<unk>", "<s>", "</s>", *words]]
    ngrams = {}
    for length in range(1, order + 1):
        for ngram in layer:
            backoff = round(rng.uniform(-1, 0.3), 3) if length < order and rng.random() < 0.8 else 0
            ngrams[ngram] = round(rng.uniform(-2, -0.1), 3), backoff
        starts = [ngram for ngram in layer if ngram[-1] != "</s>"]
        layer = sorted({(*rng.choice(starts), rng.choice([*words, "</s>"])) for _ in range(count)})
    return ngrams


def arpa_text(ngrams):
    orders = range(1, max(map(len, ngrams)) + 1)
    lines = ["\\data\\", *(f"ngram {n}={sum(len(ngram) == n for ngram in ngrams)}" for n in orders)]
    for n in orders:
        lines += ["", f"\\{n}-grams:"]
        for ngram, (log10, backoff) in ngrams.items():
            if len(ngram) == n:
                lines.append(f"{log10}\t{' '.join(ngram)}" + (f"\t{backoff}" if backoff else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def sentence_score(ngrams, words):
    """In nats, by the definition of back-off."""

    def log10(ngram):
        return ngrams[ngram][0] if ngram in ngrams else ngrams.get(ngram[:-1], (0, 0))[1] + log10(ngram[1:])

    words = ("<s>", *(word if (word,) in ngrams else "<unk>" for word in words), "</s>")
    return sum(log10(words[:end]) for end in range(2, len(words) + 1)) * math.log(10)


def text_score(tokens, delimiter, ngrams=None, phrases=(), lm_weight=0.5, length_bonus=0, unknown_penalty=10):
    """A function from token ids to what the documentation says is added to their log-probability."""

    def score(ids):
        units = [tokens[token] for token in ids]
        text = "".join(units)
        if delimiter:
            words = text.replace(delimiter, " ").split()
            text, units = f" {' '.join(words)} ", words if ngrams else units
        total = length_bonus * len(units)
        if ngrams:
            total += lm_weight * sentence_score(ngrams, units)
            total -= unknown_penalty * sum((unit,) not in ngrams for unit in units)
        for phrase, bonus in dict(phrases).items():
            wanted = f" {phrase} " if delimiter else phrase
            total += bonus * sum(text.startswith(wanted, start) for start in range(len(text)))
        return total

    return score


def enumerated(log_probs, blank=0, added=lambda ids: 0):
    """From all paths: each transcript's score, tokens and frames, best first."""
    paths = defaultdict(list)
    for path in itertools.product(range(log_probs.shape[1]), repeat=len(log_probs)):
        frames = [t for t, symbol in enumerate(path) if symbol != blank and (t == 0 or symbol != path[t - 1])]
        level = sum(log_probs[t, symbol] for t, symbol in enumerate(path))
        if level > -math.inf:
            paths[tuple(path[t] for t in frames)].append((level, frames))
    return sorted(
        (
            (np.logaddexp.reduce([level for level, _ in found]) + added(ids), list(ids), max(found)[1])
            for ids, found in paths.items()
        ),
        reverse=True,
    )


def textbook_search(log_probs, beam, blank=0):
    """Prefix beam search that tries every token: each prefix's score and tokens, best first."""
    prefixes = {(): (0.0, -math.inf)}
    for levels in log_probs:
        masses = defaultdict(lambda: [-math.inf, -math.inf])
        for prefix, (of_blank, of_token) in prefixes.items():
            both = np.logaddexp(of_blank, of_token)
            for symbol, level in enumerate(levels):
                if symbol == blank:
                    steps = [(prefix, 0, both)]
                elif prefix[-1:] == (symbol,):
                    steps = [(prefix, 1, of_token), ((*prefix, symbol), 1, of_blank)]
                else:
                    steps = [((*prefix, symbol), 1, both)]
                for target, end, mass in steps:
                    masses[target][end] = np.logaddexp(masses[target][end], mass + level)
        prefixes = dict(sorted(masses.items(), key=lambda item: -np.logaddexp(*item[1]))[:beam])
    return [(np.logaddexp(*masses), list(prefix)) for prefix, masses in prefixes.items()]
