"""The forward pass, on tensors or on frontend's arrays."""

from typing import Any


def outputs(H: Any, rows: Any, probe: Any) -> tuple[Any, Any, Any]:
    """The chosen outputs, the sums of squares and the sums. See `Factors` for `rows` and `probe`."""
    d, seen = H.shape[1], H @ probe
    return (rows * seen[:, None, : d + 1]).sum(2), (seen[:, d + 1 : -1] * H).sum(1), seen[:, -1]
