"""What the host must know of the built-in kinds of scan, which `kernels.combiners` defines."""

# The gradient of each kind is a scan of this kind, in the opposite direction.
GRADIENT_KINDS = {
    "prod": "adjoint",
    "max": "segmented_sum",
    "min": "segmented_sum",
    "logsumexp": "decayed_sum",
    "recurrence": "adjoint",
    "adjoint": "adjoint",
}
# A lane of these kinds is recomputed in order if consecutive coefficients multiply past LARGEST_GROWTH.
RECURRENCES, LARGEST_GROWTH = ("recurrence", "adjoint"), 2.0**10

_STATE_VALUES = {
    "sum": 1, "integer_prod": 1, "max": 1, "min": 1, "recurrence": 3, "adjoint": 3, "product_tangent": 4,
}  # fmt: skip


def kind_for(kind: str, is_float: bool) -> str:
    """Integers wrap alike in any order, so they need neither an exponent nor a check."""
    return f"integer_{kind}" if kind in ("prod", "recurrence") and not is_float else kind


def state_words(kind: str, is_float: bool, itemsize: int, parts: int, has_resets: bool) -> int:
    """The size of a state in 32-bit words. Floats are widened to 32 bits, and integers to 64.

    A complex number has two `parts`, and only a recurrence takes it.
    """
    values = _STATE_VALUES.get(kind, 2) + 2 * (parts - 1)
    return values * (1 if is_float and itemsize <= 4 * parts else 2) + has_resets
