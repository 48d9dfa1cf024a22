"""On the host: what the model, the phrases and the bonus for length add to a prefix's score.

A model over words can score one only at its end. Until then it has an outlook: a look-ahead estimate of
the most that it will add, so that prefixes inside a word compete fairly with those past one. At the word's
end, its score replaces the outlook.
"""

from typing import NamedTuple

import numpy as np

from tritonops._ngram import lexicon, scoring
from tritonops._search.settings import Settings

# The share of the penalty that each further token takes from the outlook of an unknown word. If tokens were
# free, a prefix could escape the model by never ending the word.
RUN_ON = 0.1


class Context(NamedTuple):
    """One row for each prefix."""

    contexts: np.ndarray
    backoffs: np.ndarray
    spelt: np.ndarray  # the hash of the unfinished word
    word: np.ndarray  # its id
    outlook: np.ndarray
    phrase: np.ndarray  # the state of `BoostedPhrases`

    def rows(self, rows: np.ndarray) -> "Context":
        return Context(*(values[rows] for values in self))


class Fusion:
    def __init__(self, tables: list[np.ndarray], settings: Settings) -> None:
        """The tables that are absent are None."""
        self._ngrams, self._lexicon, self._spellings, self._transitions, self._gains = tables
        self._settings = settings

    def first_context(self) -> Context:
        order = self._settings.order
        history = scoring.start(self._ngrams, order) if order else scoring.History.empty(1)
        return Context(
            *history, *(np.zeros(1, dtype) for dtype in (np.uint64, np.int32, np.float64, np.int32))
        )

    def extended(self, context: Context, rows: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, Context]:
        """What each token adds to the prefix in its row, and the context after it."""
        before, gain = context.rows(rows), np.zeros(len(rows))
        if self._gains is not None:
            gain += self._gains[before.phrase, tokens]
            before = before._replace(phrase=self._transitions[before.phrase, tokens])
        if self._lexicon is not None:
            ending, ended = self._word_ending(context)
            factor, term = self._spellings[tokens].view(np.uint64).T
            ends = factor == 0
            spelt = before.spelt * factor + term
            word, outlook = self._outlook(before, spelt, ends, in_phrase=gain > 0)
            contexts, backoffs = (np.where(ends[:, None], new[rows], old) for new, old in zip(ended, before))
            gain += outlook + np.where(ends, ending[rows], -before.outlook)
            return gain, Context(contexts, backoffs, spelt, word, outlook, before.phrase)
        if self._ngrams is not None:
            score, longer = self._word_score(before, self._spellings[tokens])
            return gain + score, before._replace(contexts=longer.contexts, backoffs=longer.backoffs)
        return gain + self._settings.length_bonus, before

    def last_gain(self, context: Context) -> np.ndarray:
        """What the end of the input adds."""
        gain, history = np.zeros(len(context.word)), scoring.History(*context[:2])
        if self._lexicon is not None:
            gain, history = self._word_ending(context)
        if self._ngrams is not None:
            gain += (
                self._settings.weight
                * scoring.followed(self._ngrams, history, np.full(len(gain), lexicon.END))[0]
            )
        return gain if self._gains is None else gain + self._gains[context.phrase, -2]

    def _word_score(self, context: Context, words: np.ndarray) -> tuple[np.ndarray, scoring.History]:
        settings = self._settings
        log10, history = scoring.followed(self._ngrams, scoring.History(*context[:2]), words)
        penalty = settings.unknown_penalty * (words == lexicon.UNKNOWN)
        return settings.weight * log10 + settings.length_bonus - penalty, history

    def _word_ending(self, context: Context) -> tuple[np.ndarray, scoring.History]:
        score, longer = self._word_score(context, context.word)
        has_word = context.spelt != 0
        history = (np.where(has_word[:, None], new, old) for new, old in zip(longer, context))
        return np.where(has_word, score - context.outlook, 0), scoring.History(*history)

    def _outlook(
        self, context: Context, spelt: np.ndarray, ends: np.ndarray, in_phrase: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The id and the outlook of what is now spelt. Within a word, the outlook never rises."""
        settings = self._settings
        is_known, best, word = lexicon.look_up(self._lexicon, spelt)
        before = np.where(ends | (context.spelt == 0), settings.length_bonus, context.outlook)
        known = np.minimum(before, settings.weight * best.astype(np.float64) + settings.length_bonus)
        run_on = before - RUN_ON * settings.unknown_penalty
        unknown = np.where(in_phrase, before, np.minimum(run_on, settings.unknown_outlook))
        return word, np.where(spelt == 0, 0, np.where(is_known, known, unknown))
