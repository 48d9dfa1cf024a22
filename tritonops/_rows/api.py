"""The public row selection. In `frontend` it is a `where`, which fuses and loads only the chosen rows."""

import math
from typing import Any

from torch import Tensor

from tritonops._library import autocast, public
from tritonops._rows.operations import switch, total
from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import REALS, Reals


@public(autocast.widest)
def row_switch(lib: Library, cond: Reals, ift: Tensor, iff: Tensor) -> Tensor:
    """Row b of `ift` where `cond[b]` is not 0, else row b of `iff`."""
    operands = _checked(lib, "row_switch", cond, ift, iff)
    return lib.xp.where(*operands) if lib.is_lazy else lib[switch](*operands)


@public(autocast.float32)
def masked_careduce(lib: Library, cond: Reals, ift: Tensor, iff: Tensor) -> Tensor:
    """`row_switch(cond, ift, iff).sum(0)`, with nothing stored in between."""
    operands = _checked(lib, "masked_careduce", cond, ift, iff)
    return lib.xp.where(*operands).sum(0) if lib.is_lazy else lib[total](*operands)


def _checked(lib: Library, op: str, cond: Any, ift: Tensor, iff: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    if lib.is_lazy:  # `where` promotes, and takes complex numbers too
        cond, ift, iff = lib.arrays(cond, ift, iff)
    else:
        ift, iff = lib.alike(op, {"ift": ift, "iff": iff}, REALS)
        cond = lib.reals(op, "cond", cond, ift).detach()
    shape = ift.shape
    if shape != iff.shape:
        raise ValueError(
            f"{op}: ift {tuple(shape)} and iff {tuple(iff.shape)} must have one shape; they do not broadcast"
        )
    if not shape:
        raise ValueError(f"{op}: ift and iff must have rows, got shape ()")
    if math.prod(cond.shape) != shape[0]:
        raise ValueError(
            f"{op}: cond {tuple(cond.shape)} must have one entry for each of the {shape[0]} rows"
        )
    if lib.is_lazy:
        return cond.reshape(shape[0], *[1] * (len(shape) - 1)), ift, iff
    return cond if cond.ndim == 1 else cond.reshape(-1), ift, iff
