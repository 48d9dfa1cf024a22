"""The public model: an ARPA file's tables, tied to an alphabet."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tritonops._ngram import arpa, lexicon, tables
from tritonops._ngram.alphabets import CASES, characters_of, texts_of
from tritonops._ngram.scoring import History, followed, start

_OP = "NGramModel.from_arpa"
# The pickle format. It covers this module's path, the attributes, and the tables' layout and hashes.
# A change to any of them needs a migration in `__setstate__`.
_FORMAT = 1
# The share of the unigrams' probability that the tokens must cover. Letters mistaken for words cover less.
_LEAST_COVERAGE = 0.2


class NGramModel:
    """A back-off n-gram language model for `ctc_beam_search`. Make one with `from_arpa`.

    Its tables go to a device at their first use there. It pickles, which loads much faster than ARPA.

    Attributes:
        order: The number of words in its longest n-grams.
        tokens: The alphabet.
        delimiter: What separates words, or None for a model over tokens.
    """

    order: int
    tokens: tuple[str, ...]
    delimiter: str | None
    _case: str
    _ngrams: np.ndarray
    _lexicon: np.ndarray
    # For a model over tokens, each token's id. For one over words, the factor and the term that append the
    # token to a hash (see `lexicon`); the factor 0 starts a word.
    _spellings: np.ndarray
    _separator: int  # the token that is just the delimiter, or -1
    _unknown_unigram: float

    def __init__(self) -> None:
        raise TypeError("NGramModel: make one with NGramModel.from_arpa(path, tokens)")

    @classmethod
    def from_arpa(
        cls, path: str | os.PathLike[str], tokens: Sequence[str], delimiter: str | None = None
    ) -> "NGramModel":
        """Read an ARPA file, plain or gzipped, of order up to 6 and with up to 500 million n-grams.

        Args:
            path: The file, in UTF-8.
            tokens: The string of each symbol of the alphabet, the blank included. They are taken in lower
                or upper case if that matches more of the file.
            delimiter: None if the file's words are the tokens themselves. Otherwise tokens spell the
                words, and a token that is or starts with this string, such as "|" or "▁", ends one.

        Raises:
            ValueError: The file is malformed, or the tokens match too little of it.
        """
        texts = texts_of(_OP, tokens, delimiter)
        order, words, keys, values = arpa.read(path)
        model = cls.__new__(cls)
        model.order, model.tokens, model.delimiter = order, tuple(tokens), delimiter
        model._ngrams = tables.build(keys, values)
        ids = np.arange(len(words))
        unigrams = tables.look_up(model._ngrams, tables.chained(np.zeros(len(ids), np.uint64), ids))[1]
        model._lexicon, model._unknown_unigram = (
            lexicon.build(words, unigrams),
            float(unigrams[lexicon.UNKNOWN]),
        )
        model._case = model._best_case(os.fspath(path), texts, words, unigrams)

        texts = list(map(CASES[model._case], texts))
        if delimiter is None:
            model._spellings, model._separator = lexicon.ids_of(model._lexicon, texts).astype(np.int64), -1
        else:
            steps = np.array(
                [lexicon.appending(text.removeprefix(" ").encode()) for text in texts], np.uint64
            )
            steps[[text.startswith(" ") for text in texts], 0] = 0
            model._spellings, model._separator = (
                steps.view(np.int64),
                texts.index(" ") if " " in texts else -1,
            )
        return model

    def _best_case(self, name: str, texts: list[str], words: list[bytes], unigrams: np.ndarray) -> str:
        first = len(lexicon.MARKS)
        vocabulary = [word.decode(errors="replace") for word in words[first:]]
        if (
            self.delimiter is not None
            and self.delimiter in vocabulary
            and set(vocabulary) <= set(self.tokens)
        ):
            raise ValueError(f"{_OP}: the words of {name} are the tokens themselves, so give no delimiter")
        shares = 10 ** unigrams[first:].astype(np.float64)
        coverage = {}
        for case, fold in CASES.items():
            folded = set(map(fold, texts))
            is_reached = folded.__contains__ if self.delimiter is None else characters_of(folded).issuperset
            coverage[case] = shares[np.fromiter(map(is_reached, vocabulary), bool)].sum()
        case = max(coverage, key=coverage.__getitem__)
        if not coverage[case] > _LEAST_COVERAGE * shares.sum():
            likeliest = [vocabulary[number] for number in np.argsort(-shares)[:5]]
            hint = "; for a model over words, give the delimiter" if self.delimiter is None else ""
            raise ValueError(
                f"{_OP}: the tokens match too little of {name}, whose likeliest words are {likeliest}{hint}"
            )
        return case

    def score(self, sentence: str | Iterable[str], *, bos: bool = True, eos: bool = True) -> float:
        """The natural logarithm of a sentence's probability: KenLM's score times ln 10.

        Args:
            sentence: The model's words, or a string of them with spaces between. One that the model lacks
                is tried in the case that the tokens are taken in, and is otherwise `<unk>`.
            bos: Whether `<s>` comes before them.
            eos: Whether `</s>` comes after them.
        """
        words = sentence.split() if isinstance(sentence, str) else list(sentence)
        exact, folded = (lexicon.ids_of(self._lexicon, list(map(f, words))) for f in (str, CASES[self._case]))
        history, total = start(self._ngrams, self.order) if bos else History.empty(self.order), 0.0
        for word in [*np.where(exact == lexicon.UNKNOWN, folded, exact), *[lexicon.END] * eos]:
            log10, history = followed(self._ngrams, history, np.array([word]))
            total += log10.item()
        return total * math.log(10)

    def __repr__(self) -> str:
        over = "tokens" if self.delimiter is None else f"words, delimiter {self.delimiter!r}"
        return f"<NGramModel of order {self.order} over {over}>"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _FORMAT, vars(self)

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        if state[0] != _FORMAT:
            raise ValueError(
                f"NGramModel: this pickle has format {state[0]}, not {_FORMAT}; upgrade tritonops"
            )
        vars(self).update(state[1])
