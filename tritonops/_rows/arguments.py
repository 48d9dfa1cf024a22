"""Check the arguments of row selection, and lay out its results."""

import math

from tritonops.runtime.shapes import Shape


def check_shapes(op: str, cond: Shape, ift: Shape, iff: Shape) -> None:
    if ift != iff:
        raise ValueError(
            f"{op}: ift {tuple(ift)} and iff {tuple(iff)} must have one shape; they do not broadcast"
        )
    if not ift:
        raise ValueError(f"{op}: ift and iff must have rows, got shape ()")
    if math.prod(cond) != ift[0]:
        raise ValueError(f"{op}: cond {tuple(cond)} must have one entry for each of the {ift[0]} rows")


def memory_order(strides: Shape) -> list[int]:
    """The rows, then the other axes from the outermost in. Flattened so, a dense tensor needs no copy."""
    return [0, *sorted(range(1, len(strides)), key=lambda axis: (bool(strides[axis]), -strides[axis]))]
