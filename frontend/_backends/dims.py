"""A loop's axes in memory order, merged wherever they are contiguous in all its addresses."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from frontend._compiler import linear
from frontend._compiler.linear import Linear
from frontend._compiler.plan import Load, Nest
from frontend._compiler.sizes import hint
from frontend._compiler.values import form_of


class Dim(NamedTuple):
    size: int
    strides: dict[Linear, int]  # for each form in the loop


def extent(dims: Sequence[Dim]) -> int:
    return math.prod(dim.size for dim in dims)


def long_axes(loop: Nest) -> tuple[dict[int, Dim], list[Linear], list[Linear]]:
    """The axes that are longer than one, the address forms of the loads, and all forms in the loop."""
    loads = [value.address.form for value in loop.body if isinstance(value, Load)]
    forms = [
        *loads,
        *(form for x in loop.body if not isinstance(x, Load) and (form := form_of(x)) is not None),
    ]
    forms += [store.address.form for store in loop.stores]
    strides = {form: linear.strides(form, len(loop.shape)) for form in forms}
    dims = {
        axis: Dim(size, {form: by_axis[axis] for form, by_axis in strides.items()})
        for axis, size in enumerate(loop.shape)
        if size > 1
    }
    return dims, loads, forms


def scan_dims(loop: Nest) -> tuple[list[Dim], list[Dim], int]:
    """A scan's lanes, its steps, and how many lanes lie side by side in its result."""
    assert loop.scan is not None
    dims, lead = long_axes(loop)[0], loop.stores[0].address.form
    steps = [dims.pop(loop.scan.axis)] if loop.scan.axis in dims else []
    lanes = collapsed(list(dims.values()), lead)
    return lanes, steps, lanes[-1].size if lanes and lanes[-1].strides[lead] == 1 else 1


def map_dims(loop: Nest) -> list[Dim]:
    """An elementwise loop's dims, in the memory order of its first result."""
    return collapsed(list(long_axes(loop)[0].values()), loop.stores[0].address.form)


def distance(dim: Dim, form: Linear) -> float:
    return abs(hint(dim.strides[form])) or math.inf


def collapsed(dims: list[Dim], lead: Linear) -> list[Dim]:
    """The dims sorted into the memory order of the form `lead`, and merged."""
    return merged(sorted(dims, key=lambda dim: -distance(dim, lead)))


def merged(dims: Iterable[Dim]) -> list[Dim]:
    """Merge neighbouring dims wherever they are contiguous in every form."""
    found: list[Dim] = []
    for dim in dims:
        strides = dim.strides.items()
        if found and all(hint(found[-1].strides[form]) == hint(x) * hint(dim.size) for form, x in strides):
            if all(found[-1].strides[form] == stride * dim.size for form, stride in strides):
                dim = Dim(found.pop().size * dim.size, dim.strides)
        found.append(dim)
    return found
