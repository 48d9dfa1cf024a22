"""The gradient of the forward pass, on tensors or on frontend's arrays."""

from typing import Any


def input_gradient(H: Any, rows: Any, probe: Any, gA: Any, gq: Any, gs: Any) -> Any:
    """The gradient for H, in float64. See `Factors` for `rows` and `probe`. None stands for zero."""
    d, terms = H.shape[1], []
    if gA is not None:
        terms.append((gA[:, :, None] * rows).sum(1) @ probe[:, : d + 1].T)
    if gq is not None:
        terms.append(2 * gq[:, None] * (H @ probe[:, d + 1 : -1]))
    if gs is not None:
        terms.append(gs[:, None] * probe[:, -1])
    return sum(terms[1:], terms[0]) if terms else None
