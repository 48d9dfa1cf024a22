"""The beam search, which has no gradient."""

import torch
from torch import Tensor

from tritonops._library import operation
from tritonops._search.settings import OP, Settings
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folding


@operation(OP, constants=(2,), batch=folding((1, 0, None, None, None, None, None), (0, 0, 0, 0)))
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
    """The fields of `Hypotheses`. Three tables come from `NGramModel`, and two from `BoostedPhrases`."""
    T, N, _ = scores.shape
    tokens = scores.new_empty((N, settings.n_best, T), dtype=torch.int64)
    totals = scores.new_empty((N, settings.n_best), dtype=working_dtype(scores.dtype))
    return tokens, tokens.new_empty(totals.shape), totals, torch.empty_like(tokens)
