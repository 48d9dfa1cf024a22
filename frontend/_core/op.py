"""The fields of a primitive that the core reads at every op, in a base class that Cython compiles."""

from collections.abc import Callable
from typing import Any

# Values of `Op.on_host`: how the host evaluates a primitive on small values.
NEVER, AS_VIEW, BY_FORM, BY_GATHER, BY_UPDATE, AS_PART = range(6)


class Op:
    on_host: int
    on_floats: Callable[..., float] | None  # its NumPy form, for float64 scalars given as Python's floats
    known_types: dict[tuple[Any, ...], Any]  # by parameters and operands' types
    known_signatures: dict[tuple[Any, ...], Any]  # of tape entries
