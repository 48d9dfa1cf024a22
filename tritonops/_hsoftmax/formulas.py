"""The gradients for the logits of both levels, on tensors or on frontend's arrays."""

from collections.abc import Callable, Sequence
from typing import Any


def logit_gradients(
    g: Sequence[Any], results: Sequence[Any], target: Any, one_hot: Callable[[Any, int], Any]
) -> list[Any]:
    """`results` are the probability and the two slopes, each `one_hot - softmax(logits)`.

    `g` has their gradients, or None. Only a second derivative has any for the slopes.
    """
    probability, *slopes = results
    weight = (probability * (0 if g[0] is None else g[0]))[:, None]
    gradients = [weight * slope for slope in slopes]
    R, target = slopes[1].shape[1], target.reshape(target.shape[0], 1)
    for level, (slope, for_slope) in enumerate(zip(slopes, g[1:3])):
        if for_slope is not None:
            softmax = one_hot(target % R if level else target // R, slope.shape[1]) - slope
            gradients[level] = gradients[level] + softmax * (
                (for_slope * softmax).sum(1)[:, None] - for_slope
            )
    return gradients
