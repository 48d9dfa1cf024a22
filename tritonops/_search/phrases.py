"""Boosted phrases, as an Aho-Corasick automaton over characters that takes a whole token in one step."""

import numbers
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tritonops._ngram.alphabets import characters_of, texts_of
from tritonops._search.settings import LARGEST_WEIGHT

_OP = "BoostedPhrases"
MOST_ENTRIES = 2**26  # the phrases' characters times the tokens


class BoostedPhrases:
    """Phrases that `ctc_beam_search` favours: each occurrence adds its bonus to a hypothesis's score.

    Args:
        phrases: Strings, or a mapping from each to a bonus of its own. One that the tokens cannot spell as
            it is, is tried in lower and in upper case.
        tokens: The string of each symbol of the alphabet, the blank included.
        delimiter: What a space in a phrase stands for, as in `NGramModel.from_arpa`. With one, phrases match
            whole words. With None, they match anywhere.
        bonus: In nats.
    """

    def __init__(
        self,
        phrases: Iterable[str] | Mapping[str, float],
        tokens: Sequence[str],
        delimiter: str | None = None,
        *,
        bonus: float = 10.0,
    ) -> None:
        if isinstance(phrases, str):
            raise TypeError(f"{_OP}: phrases must be a list of strings, not one string")
        texts = texts_of(_OP, tokens, delimiter)
        pairs = list(phrases.items()) if isinstance(phrases, Mapping) else [(x, bonus) for x in phrases]
        edge, characters = "" if delimiter is None else " ", characters_of(texts)
        bonuses = {
            edge + _spelt(phrase, characters, delimiter) + edge: _checked_bonus(phrase, bonus)
            for phrase, bonus in pairs
        }
        self.phrases, self.tokens, self.delimiter = dict(pairs), tuple(tokens), delimiter
        if (length := sum(map(len, bonuses))) * len(texts) > MOST_ENTRIES:
            raise ValueError(
                f"{_OP}: {length:,} characters times {len(texts):,} tokens is past the limit "
                f"of {MOST_ENTRIES:,}"
            )
        self._transitions, self._gains = _Automaton(bonuses, edge).by_token(texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.phrases, self.tokens, self.delimiter)


def _spelt(phrase: str, characters: set[str], delimiter: str | None) -> str:
    if not isinstance(phrase, str):
        raise TypeError(f"{_OP}: phrases must be strings, not {type(phrase).__name__}")
    text = phrase if delimiter is None else " ".join(phrase.replace(delimiter, " ").split())
    if not text:
        raise ValueError(f"{_OP}: a phrase is empty")
    cases = text, text.lower(), text.upper()
    best = min(cases, key=lambda case: len(set(case) - characters))
    if missing := set(best) - characters:
        raise ValueError(f"{_OP}: no token has {min(missing)!r}, which the phrase {phrase!r} needs")
    return best


def _checked_bonus(phrase: str, bonus: float) -> float:
    if not isinstance(bonus, numbers.Real) or not abs(bonus) <= LARGEST_WEIGHT:
        raise ValueError(
            f"{_OP}: the bonus of {phrase!r} must be a number within ±{LARGEST_WEIGHT}, got {bonus!r}"
        )
    return float(bonus)


class _Automaton:
    """A state is the longest suffix of the text that is a prefix of a phrase. State 0 is the empty text's."""

    def __init__(self, bonuses: dict[str, float], edge: str) -> None:
        self._edge = edge
        self._columns = {
            character: n for n, character in enumerate(sorted(set(edge.join(["", "", *bonuses]))))
        }
        # With a delimiter, a text starts as if after one. So the root, where nothing matches, is state 1.
        children: list[dict[str, int]] = [{}, {edge: 0}] if edge else [{}]
        root = len(edge)
        credits, earnings = np.zeros((2, sum(map(len, bonuses)) + 2))
        for phrase, bonus in bonuses.items():
            state, rest = 0, phrase.removeprefix(edge)
            for matched, character in enumerate(rest):
                credits[state] = max(credits[state], bonus * matched / len(rest))
                state = children[state].setdefault(character, len(children))
                if state == len(children):
                    children.append({})
            earnings[state] = bonus

        # The last column is for characters of no phrase.
        self._moves = np.full((len(children), len(self._columns) + 1), root, np.int32)
        self._after_edge = np.zeros(len(children), bool)
        queue = deque([(root, root)])
        while queue:
            state, fallback = queue.popleft()
            if state != root:
                self._moves[state] = self._moves[fallback]
                credits[state] = max(credits[state], credits[fallback])
                earnings[state] += earnings[fallback]
            for character, child in children[state].items():
                queue.append((child, self._moves[state, self._columns[character]]))
                self._moves[state, self._columns[character]] = child
                self._after_edge[child] = character == edge
        self._credits, self._earnings = credits[: len(children)], earnings[: len(children)]

    def by_token(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The next state (S, A), and what the step adds to a score (S, A + 2).

        A partial match has a share of its bonus as credit, which a step that fails takes back. The last two
        columns are for the end of the text, and the most that any token adds.
        """
        transitions = np.empty((len(self._moves), len(texts)), np.int32)
        gains = np.empty((len(self._moves), len(texts) + 2), np.float32)
        for token, text in enumerate(texts):
            transitions[:, token], earned = self._read(text)
            gains[:, token] = earned + self._credits[transitions[:, token]] - self._credits
        gains[:, -2] = self._read(self._edge)[1] - self._credits
        gains[:, -1] = gains[:, :-2].max(1, initial=0)
        return transitions, gains

    def _read(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """From every state: where `text` leads, and the bonuses on the way."""
        states, earned = np.arange(len(self._moves)), np.zeros(len(self._moves))
        for character in text:
            moves = ~self._after_edge[states] | (character != self._edge)  # two delimiters are as one
            states = np.where(moves, self._moves[states, self._columns.get(character, -1)], states)
            earned += moves * self._earnings[states]
        return states, earned
