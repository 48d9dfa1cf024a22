"""What the host must know of the built-in kinds of scan, which `kernels.combiners` defines."""

# The kind of scan that each one's gradient is, the other way.
GRADIENT_KINDS = {
    "prod": "product_adjoint",
    "max": "segmented_sum",
    "min": "segmented_sum",
    "logsumexp": "decayed_sum",
    "recurrence": "adjoint",
    "adjoint": "adjoint",
    "product_adjoint": "adjoint",
}


def state_words(kind: str, itemsize: int) -> int:
    """The size of a state in 32-bit words. Narrower values are widened."""
    return (1 if kind in ("sum", "integer_prod", "max", "min") else 2) * (2 if itemsize == 8 else 1)
