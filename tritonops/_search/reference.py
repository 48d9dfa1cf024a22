"""The beam search in NumPy, in float64, one sequence at a time."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tritonops._ctc.reference import fetched_frames
from tritonops._search.fusion import Context, Fusion
from tritonops._search.settings import OP, Settings
from tritonops.runtime.dtypes import working_dtype


def beam_search(
    scores: Tensor,
    input_lengths: Tensor | None,
    ngrams: Tensor | None,
    lexicon: Tensor | None,
    spellings: Tensor | None,
    transitions: Tensor | None,
    gains: Tensor | None,
    settings: Settings,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    T, N, _ = scores.shape
    lengths = fetched_frames(OP, scores, input_lengths)
    tables: list[Any] = [
        x if x is None else x.cpu().numpy() for x in (ngrams, lexicon, spellings, transitions, gains)
    ]
    fusion = Fusion(tables, settings)
    tokens, frames = np.full((2, N, settings.n_best, T), -1)
    counts, totals = np.zeros((N, settings.n_best), np.int64), np.full((N, settings.n_best), -np.inf)
    for sequence, length in enumerate(lengths):
        log_probs = scores[:length, sequence].detach().double().log_softmax(1).cpu().numpy()
        if np.isnan(log_probs).any():
            totals[sequence] = np.nan
            continue
        for rank, (total, begun) in enumerate(_Search(fusion, settings).best_of(log_probs)):
            totals[sequence, rank], counts[sequence, rank] = total, len(begun)
            tokens[sequence, rank, : len(begun)], frames[sequence, rank, : len(begun)] = begun.T
    results = [torch.tensor(values, device=scores.device) for values in (tokens, counts, totals, frames)]
    return results[0], results[1], results[2].to(working_dtype(scores.dtype)), results[3]


class _Beam(NamedTuple):
    """Prefixes, best first. The first three fields have a column for paths that end in a blank, or not."""

    mass: np.ndarray  # the log of the paths' summed probability, plus what `Fusion` has added
    peak: np.ndarray  # the log-probability of the likeliest path
    node: np.ndarray  # where that path began the last token
    prefix: np.ndarray  # a number for each distinct prefix
    parent: np.ndarray  # the number of the prefix without its last token
    last: np.ndarray
    gain: np.ndarray  # what `Fusion` added for the last token


class _Search:
    def __init__(self, fusion: Fusion, settings: Settings) -> None:
        self._fusion, self._settings = fusion, settings
        self._prefixes: dict[tuple[int, int], int] = {}
        self._nodes: list[np.ndarray] = []  # for each frame and rank: a token, and the node before

    def best_of(self, log_probs: np.ndarray) -> list[tuple[float, np.ndarray]]:
        """For each hypothesis, its score and its rows of a token and a frame."""
        start, none = np.array([[0, -np.inf]]), np.array([-1])
        beam = _Beam(start, start, np.array([[-1, -1]]), np.array([0]), none, none, np.zeros(1))
        context = self._fusion.first_context()
        for levels in log_probs:
            beam, context = self._step(beam, context, levels)
        totals = np.logaddexp(*beam.mass.T) + self._fusion.last_gain(context)
        nodes = np.where(beam.peak[:, 1] > beam.peak[:, 0], beam.node[:, 1], beam.node[:, 0])
        best = np.argsort(-totals, kind="stable")[: self._settings.n_best]
        return [(totals[rank], self._spelt_out(nodes[rank])) for rank in best]

    def _spelt_out(self, node: int) -> np.ndarray:
        begun = []
        while node >= 0:
            frame, rank = divmod(node, self._settings.beam)
            token, node = self._nodes[frame][rank]
            begun.append((token, frame))
        return np.array(begun[::-1], np.int64).reshape(-1, 2)

    def _shortlist(self, levels: np.ndarray) -> np.ndarray:
        order = np.argsort(-levels, kind="stable")
        tokens = order[order != self._settings.blank][: self._settings.tried]
        if self._settings.separator >= 0 and self._settings.separator not in tokens:
            tokens[-1] = self._settings.separator
        return tokens

    def _step(self, beam: _Beam, context: Context, levels: np.ndarray) -> tuple[_Beam, Context]:
        size, ranks = len(beam.last), np.arange(len(beam.last))
        likelier = (beam.peak[:, 1] > beam.peak[:, 0]).astype(int)
        mass, peak, node = np.logaddexp(*beam.mass.T), beam.peak[ranks, likelier], beam.node[ranks, likelier]

        # The candidates are the prefixes themselves, and then each listed token after each of them.
        shortlist = self._shortlist(levels)
        rows, listed = np.tile(ranks, len(shortlist)), shortlist.repeat(size)
        gains, longer = self._fusion.extended(context, rows, listed)
        is_parent = beam.parent[:, None] == beam.prefix
        sources, tokens = np.concatenate([is_parent.argmax(1), rows]), np.concatenate([beam.last, listed])
        gains = np.concatenate([beam.gain, gains])
        is_held = np.zeros((len(shortlist), size), bool)
        places, children = np.nonzero((shortlist[:, None] == beam.last) & is_parent.any(1))
        is_held[places, sources[children]] = True
        enters = np.concatenate([is_parent.any(1), ~is_held.ravel()])

        # A repeated token needs a blank between.
        repeats = tokens == beam.last[sources]
        entering = np.where(enters, np.where(repeats, beam.mass[sources, 0], mass[sources]) + gains, -np.inf)
        entering_peak = np.where(enters, np.where(repeats, beam.peak[sources, 0], peak[sources]), -np.inf)
        earlier = np.where(repeats, beam.node[sources, 0], node[sources])
        masses, peaks = np.full((2, len(tokens), 2), -np.inf)
        masses[:size], peaks[:size] = (
            np.stack([mass, beam.mass[:, 1]], 1),
            np.stack([peak, beam.peak[:, 1]], 1),
        )
        begins = entering_peak > peaks[:, 1]
        masses[:, 1], peaks[:, 1] = (
            np.logaddexp(masses[:, 1], entering),
            np.maximum(peaks[:, 1], entering_peak),
        )
        emitted = np.stack([np.full(len(tokens), levels[self._settings.blank]), levels[tokens]], 1)
        masses, peaks = masses + emitted, peaks + emitted

        totals = np.logaddexp(*masses.T)
        kept = np.argsort(-totals, kind="stable")[: self._settings.beam]
        kept = kept[totals[kept] > -np.inf]
        is_new, own = kept >= size, kept % size
        here = len(self._nodes) * self._settings.beam + np.arange(len(kept))
        self._nodes.append(np.stack([tokens[kept], earlier[kept]], 1))
        nodes = np.stack([node[own], np.where(begins[kept], here, beam.node[own, 1])], 1)
        prefixes, parents = beam.prefix[own], np.where(is_new, beam.prefix[own], beam.parent[own])
        for rank in np.flatnonzero(is_new):
            prefixes[rank] = self._prefixes.setdefault(
                (parents[rank], tokens[kept[rank]]), len(self._prefixes) + 1
            )
        contexts = Context(*map(np.concatenate, zip(context, longer))).rows(kept)
        return _Beam(masses[kept], peaks[kept], nodes, prefixes, parents, tokens[kept], gains[kept]), contexts
