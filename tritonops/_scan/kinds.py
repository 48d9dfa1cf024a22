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


def kind_for(kind: str, is_float: bool) -> str:
    """Integers have no exponent to keep apart."""
    return "integer_prod" if kind == "prod" and not is_float else kind


def state_words(kind: str, is_float: bool, itemsize: int) -> int:
    """The size of a state in 32-bit words. Floats are widened to 32 bits, and integers to 64."""
    values = 1 if kind in ("sum", "integer_prod", "max", "min") else 2
    return values * (1 if is_float and itemsize <= 4 else 2)
