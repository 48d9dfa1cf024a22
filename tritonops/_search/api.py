"""The public beam search."""

from typing import NamedTuple

from torch import Tensor

from tritonops._ctc.arguments import checked_frames, checked_scores
from tritonops._library import public
from tritonops._ngram.model import NGramModel
from tritonops._search import operations
from tritonops._search.arguments import settings_of, tables_of
from tritonops._search.phrases import BoostedPhrases
from tritonops._search.settings import OP
from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import Integers


class Hypotheses(NamedTuple):
    """The best transcripts of each sequence, best first.

    Attributes:
        tokens: int64 (N, n_best, T), padded with -1.
        counts: int64 (N, n_best), the number of tokens.
        scores: (N, n_best), the log-probability in nats, plus what the model, phrases and length add.
        frames: Like `tokens`: where each token begins, in the likeliest alignment that the search kept.
    """

    tokens: Tensor
    counts: Tensor
    scores: Tensor
    frames: Tensor


@public(opaque=("lm", "boost"))
def ctc_beam_search(
    lib: Library,
    activations: Tensor,
    input_lengths: Integers | None = None,
    *,
    beam: int = 16,
    n_best: int = 1,
    blank: int = 0,
    lm: NGramModel | None = None,
    lm_weight: float = 0.5,
    length_bonus: float = 0.0,
    unknown_penalty: float = 10.0,
    boost: BoostedPhrases | None = None,
    tokens_tried: int | None = None,
) -> Hypotheses:
    """CTC prefix beam search over logits (T, N, A), which keeps `beam` prefixes, up to 256.

    Returns the `n_best` best as a named tuple, with no gradient. `tokens` and the `frames` where they begin
    are (N, n_best, T), padded with -1. `counts` and `scores` are (N, n_best). Hypotheses that do not exist
    score -inf, and those of a sequence with a NaN score NaN; neither has tokens.

    A score is the log-probability in nats, plus `lm_weight` times that of the model `lm`, the bonuses of the
    phrases in `boost`, and `length_bonus` for each token, less `unknown_penalty` for each that the model
    lacks. With a model over words, the last two count words.

    Only a frame's `tokens_tried` likeliest tokens, and the model's delimiter, may begin there. By default
    those are all that could matter; but with `lm` or `boost` and more than 128 symbols, they are 32 or
    `beam + 1`, whichever is more.
    """
    scores, blank = checked_scores(lib, OP, activations, blank)
    tables = tables_of(lm, boost, scores.shape[2])
    settings = settings_of(
        scores.shape, beam, n_best, blank, lm, lm_weight, length_bonus, unknown_penalty, boost, tokens_tried
    )
    (frames,) = lib.placed(scores, checked_frames(lib, OP, scores, input_lengths))
    operands = [None if table is None else lib.resident(table, scores) for table in tables]
    return Hypotheses(*lib[operations.beam_search](scores, frames, *operands, settings))
