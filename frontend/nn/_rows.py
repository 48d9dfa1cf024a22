"""Row selection. Composed, it fuses, and generated kernels load only the rows that are chosen."""

from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import convert_all
from frontend._core.array import Array
from frontend._numpy.logic import where


@atomic
def row_switch(cond: Any, ift: Any, iff: Any) -> Array:
    """Row b of `ift` where `cond[b]` is not 0, else row b of `iff`."""
    return _switched("row_switch", cond, ift, iff)


@atomic
def masked_careduce(cond: Any, ift: Any, iff: Any) -> Array:
    """`row_switch(cond, ift, iff).sum(0)`, with nothing stored in between."""
    return _switched("masked_careduce", cond, ift, iff).sum(0)


def _switched(op: str, cond: Any, ift: Any, iff: Any) -> Array:
    from tritonops._rows.arguments import check_shapes

    cond, ift, iff = convert_all(cond, ift, iff)
    check_shapes(op, cond.shape, ift.shape, iff.shape)
    return where(cond.reshape(cond.size, *[1] * (ift.ndim - 1)), ift, iff)
