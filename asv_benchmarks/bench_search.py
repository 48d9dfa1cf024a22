"""CTC beam search on speech-like logits, beside its peers.

The peers keep their own ways of saving work: torchaudio skips frames that are nearly sure blanks, and
pyctcdecode skips unlikely tokens and prefixes. So only the lengths of their transcripts are checked.
"""

import functools
import math
import multiprocessing
import os
import weakref
from typing import Any

import torch

from frontend.benchmark import Benchmark, require

from . import speech
from .common import Call, is_quick, our_op
from .torchaudio_process import Decoder

_SHAPES = [(32, 500, 32), (32, 250, 1024)]  # N, T, A
_BEAM = 16
_CHECKED = 2  # sequences, as the reference is slow
# pyctcdecode's defaults.
_WEIGHTS = {"lm_weight": 0.5, "length_bonus": 1.5, "unknown_penalty": 5 * math.log(10)}


def _sentences() -> int:
    """For a model of a million n-grams."""
    return 300 if is_quick() else 33_000


@functools.cache
def _model(A: int) -> Any:
    return require("tritonops.NGramModel").from_arpa(speech.arpa_file(_sentences()), *speech.ALPHABETS[A])


def _ours(implementation: str, N: int, T: int, A: int, **options: Any) -> Call:
    search, logits = our_op(implementation, "ctc_beam_search"), speech.logits(N, T, A, _sentences())
    logits = logits[:_CHECKED] if implementation == "reference" else logits.cuda()
    scores, lengths = logits.transpose(0, 1), torch.full((len(logits),), T, device=logits.device)
    return lambda: search(scores, lengths, beam=_BEAM, **options)


class BeamSearch(Benchmark):
    workloads = {f"ctc_beam_search {str(shape)[1:-1]}": shape for shape in _SHAPES}
    implementations, peers = ["tritonops"], ["torchaudio"]
    reference = "reference"

    def compared(self, implementation: str, result: Any, N: int, T: int, A: int) -> Any:
        """The letters in each transcript, and its score."""
        if implementation.startswith("pyctcdecode"):
            return torch.tensor([sum(map(str.isalpha, text)) for text in result[:_CHECKED]]), NotImplemented
        is_ours, tokens = implementation != "torchaudio", speech.ALPHABETS[A][0]
        rows = (result.tokens[:, 0].tolist() if is_ours else result)[:_CHECKED]
        letters = [sum(x.isalpha() for token in row if token >= 0 for x in tokens[token]) for row in rows]
        return torch.tensor(letters), result.scores[:_CHECKED] if is_ours else NotImplemented

    def tolerance(self, implementation: str, *shape: int) -> float | None:
        return 0.1 if implementation in self.peers else None

    def prepare(self, implementation: str, N: int, T: int, A: int) -> Call:
        if implementation != "torchaudio":
            return _ours(implementation, N, T, A)
        require("torchaudio")
        return Decoder(speech.logits(N, T, A, _sentences()), _BEAM)


class BeamSearchWithModel(BeamSearch):
    """A 4-gram model over words, which letters spell in one shape and word pieces in the other."""

    workloads = {f"ctc_beam_search, 4-gram {str(shape)[1:-1]}": shape for shape in _SHAPES}
    peers = ["pyctcdecode", "pyctcdecode on all cores"]

    def prepare(self, implementation: str, N: int, T: int, A: int) -> Call:
        if implementation not in self.peers:
            return _ours(implementation, N, T, A, lm=_model(A), **_WEIGHTS)
        require("kenlm")
        build = require("pyctcdecode.build_ctcdecoder")
        decoder = build(speech.ALPHABETS[A][0], speech.arpa_file(_sentences()))
        batch = list(speech.logits(N, T, A, _sentences()).numpy())
        if implementation == "pyctcdecode":
            return functools.partial(decoder.decode_batch, None, batch, beam_width=_BEAM)
        # Its workers get the model by being forked.
        pool = multiprocessing.get_context("fork").Pool(min(len(os.sched_getaffinity(0)), N))
        call = functools.partial(decoder.decode_batch, pool, batch, beam_width=_BEAM)
        weakref.finalize(call, pool.terminate)
        return call
