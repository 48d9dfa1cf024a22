"""The public alignment functions."""

from typing import NamedTuple

from torch import Tensor

from tritonops._align import operations
from tritonops._align.arguments import Scoring, checked_label, checked_penalty, checked_symbol
from tritonops._ctc.arguments import checked_frames, checked_scores, describe
from tritonops._library import public
from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import Integers, Labels, match_axes
from tritonops.runtime.tracing import is_transformed


class Spans(NamedTuple):
    """The tokens or words of each path. All but `counts` are (N, T), padded with -1, or 0 for `confidences`.

    Attributes:
        tokens: What the path reads as, with repeats merged and blanks dropped. Delimiters stay.
        starts: Each span's first frame.
        ends: The frame after its last.
        confidences: The mean probability of its frames, blanks aside.
        counts: The spans in each sequence, (N,).
        token_starts: Span i of sequence n reads `tokens[n, token_starts[n, i] : token_ends[n, i]]`.
        token_ends: The place in `tokens` after its last token.
    """

    tokens: Tensor
    starts: Tensor
    ends: Tensor
    confidences: Tensor
    counts: Tensor
    token_starts: Tensor
    token_ends: Tensor


@public(reverses=True)
def ctc_align(
    lib: Library,
    activations: Tensor,
    labels: Labels | None = None,
    input_lengths: Integers | None = None,
    label_lengths: Integers | None = None,
    *,
    blank: int = 0,
    normalize: bool = True,
    wildcard: int | None = None,
    wildcard_penalty: float = 0.25,
) -> tuple[Tensor, Tensor]:
    """The likeliest path that reads as the labels: each frame's symbol and log-probability, both (N, T).

    Labels and lengths are as for `ctc`. With no labels, the path has each frame's best symbol. Past a
    sequence's end, and for one that has no alignment, the results are -1 and -inf. The log-probabilities
    have a gradient, with the path held fixed. Without `normalize` they are the activations as given.

    The label `wildcard`, which may lie past the alphabet, matches one or more frames of anything. Each of
    those scores as its best symbol, less `wildcard_penalty`.
    """
    op = "ctc_align"
    scores, blank = checked_scores(lib, op, activations, blank)
    wildcard, penalty = checked_label(op, "wildcard", wildcard, blank), checked_penalty(op, wildcard_penalty)
    if labels is not None:
        symbols, frames, counts, longest = describe(
            lib, op, scores, labels, input_lengths, label_lengths, blank, wildcard
        )
        scoring = Scoring(blank, bool(normalize), wildcard, penalty)
        path, log_probs = lib[operations.forced_path](scores, symbols, frames, counts, longest, scoring)
    elif label_lengths is None:
        integers = lib.placed(scores, checked_frames(lib, op, scores, input_lengths))
        path, log_probs = lib[operations.greedy_path](
            scores, *integers, Scoring(blank, bool(normalize), -1, 0.0)
        )
    else:
        raise ValueError(f"{op}: label_lengths are given, but no labels")
    # The gradient keeps the path, and the caller may edit this one in place.
    is_kept = getattr(log_probs, "requires_grad", False) or is_transformed()
    return lib.copied(path) if is_kept else path, log_probs


@public()
def ctc_spans(
    lib: Library, path: Integers, log_probs: Tensor, *, blank: int = 0, delimiter: int | None = None
) -> Spans:
    """The frames and the confidence of each token in the results of `ctc_align`.

    With a `delimiter`, the spans are words: all from the first token after one delimiter to the last before
    the next. Negative entries of `path` count as blanks. The confidences have no gradient.
    """
    op = "ctc_spans"
    (log_probs,) = lib.alike(op, {"log_probs": log_probs})
    symbols = lib.integers(op, "path", path, log_probs)
    match_axes(op, ("path", symbols.shape, "NT"), ("log_probs", log_probs.shape, "NT"))
    blank = checked_symbol(op, "blank", blank)
    delimiter = checked_label(op, "delimiter", delimiter, blank)
    (path,) = lib.placed(log_probs, symbols)
    return Spans(*lib[operations.spans](path, lib.detached(log_probs), blank, delimiter))
