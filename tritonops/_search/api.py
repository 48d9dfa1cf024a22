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
    """CTC prefix beam search over logits (T, N, A). The softmax happens inside.

    Hypotheses that do not exist have no tokens and a score of -inf. Those of a sequence with a NaN have no
    tokens and a score of NaN. Nothing has a gradient.

    Args:
        activations: Logits or log-probabilities.
        input_lengths: The frames of each sequence, or None for all T.
        beam: The prefixes kept after each frame, up to 256.
        n_best: How many of them are returned.
        blank: The blank's index.
        lm: A language model.
        lm_weight: What its log-probability of a transcript is multiplied by.
        length_bonus: Added for each word with a model over words, and otherwise for each token.
        unknown_penalty: Subtracted for each word or token that the model lacks.
        boost: Phrases to favour.
        tokens_tried: How many of each frame's likeliest tokens may begin there, besides the model's
            delimiter. By default, all that could matter. With `lm` or `boost` and more than 128 symbols, it
            is 32 or `beam + 1`, whichever is more.

    Returns:
        A named tuple of `tokens`, `counts`, `scores` and `frames`.
    """
    scores, blank = checked_scores(lib, OP, activations, blank)
    tables = tables_of(lm, boost, scores.shape[2])
    settings = settings_of(
        scores.shape, beam, n_best, blank, lm, lm_weight, length_bonus, unknown_penalty, boost, tokens_tried
    )
    (frames,) = lib.placed(scores, checked_frames(lib, OP, scores, input_lengths))
    operands = [None if table is None else lib.resident(table, scores) for table in tables]
    return Hypotheses(*lib[operations.beam_search](scores, frames, *operands, settings))
