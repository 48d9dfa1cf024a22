"""Check the arguments of the block-sparse products."""

import numbers
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from tritonops.runtime.declaring import Library
from tritonops.runtime.gradients import needs_autograd
from tritonops.runtime.operands import Placed, match_axes, require_within
from tritonops.runtime.shapes import Shape
from tritonops.runtime.tracing import is_placeholder


class Names(NamedTuple):
    """What a function calls its blocks, its input and output vectors, and their indices."""

    blocks: str
    inputs: str
    outputs: str
    input_indices: str
    output_indices: str


GEMV = Names("W", "h", "o", "iIdx", "oIdx")
OUTER = Names("o", "x", "y", "xIdx", "yIdx")
_AXES = (("I", "O", "P", "Q"), ("B", "nI", "P"), ("B", "nO", "Q"), ("B", "nI"), ("B", "nO"))


def _check_shapes(op: str, names: Names, *shapes: Shape) -> None:
    """The shapes are in the order of `names`."""
    blocks, inputs, outputs, iIdx, oIdx = shapes
    ranks = len(blocks), len(iIdx), len(oIdx)
    if ranks != (4, 2, 2) or (inputs, outputs, iIdx[0]) != ((*iIdx, blocks[2]), (*oIdx, blocks[3]), oIdx[0]):
        match_axes(op, *zip(names, shapes, _AXES))
    if iIdx[0] * iIdx[1] * oIdx[1] and not blocks[0] * blocks[1]:
        raise IndexError(
            f"{op}: every index is out of range, as {names.blocks} {tuple(blocks)} has no blocks"
        )


def check_dot_shapes(W: Shape, h: Shape, iIdx: Shape, b: Shape, oIdx: Shape) -> bool:
    """Returns whether the operands lack their batch axis."""
    single = len(h) == 2
    match_axes(
        "sparse_block_dot", ("W", W, _AXES[0]), ("h", h, _AXES[1][single:]),
        ("iIdx", iIdx, _AXES[3][single:]), ("b", b, ("O", "Q")), ("oIdx", oIdx, _AXES[4][single:]),
    )  # fmt: skip
    return single


def checked_indices(
    lib: Library, op: str, names: Names, blocks: Tensor, inputs: Tensor, outputs: Shape, iIdx: Placed,
    oIdx: Placed,
) -> tuple[Tensor, Tensor, str | None]:  # fmt: skip
    """Both indices on the blocks' device, and the op's name if the kernel has yet to check them."""
    shape, unchecked = blocks.shape, None
    _check_shapes(op, names, shape, inputs.shape, outputs, iIdx.shape, oIdx.shape)
    for name, indices, size in (names.input_indices, iIdx, shape[0]), (names.output_indices, oIdx, shape[1]):
        if isinstance(indices, np.ndarray):
            require_blocks(op, name, indices, size)
        else:
            unchecked = op
    return lib.indices(blocks, iIdx), lib.indices(blocks, oIdx), unchecked


def checked_scale(lib: Library, op: str, alpha: Any, o: Tensor) -> Any:
    """`alpha` as a float, or as a scalar on the device of `o`."""
    if isinstance(alpha, Tensor) and not lib.is_lazy:
        if alpha.ndim or alpha.is_complex() or not (alpha.is_cpu or alpha.device == o.device):
            raise ValueError(
                f"{op}: alpha must be a real scalar, on the host or on {o.device}; "
                f"got {alpha.dtype} {tuple(alpha.shape)} on {alpha.device}"
            )
        if alpha.device != o.device:
            return alpha.to(o.device) if needs_autograd(alpha) or is_placeholder(alpha) else float(alpha)
        return alpha.resolve_neg() if alpha.is_neg() else alpha
    is_array = lib.is_lazy and hasattr(alpha, "dtype")
    if alpha.dtype.kind in "cOSU" if is_array else not isinstance(alpha, numbers.Real):
        raise TypeError(f"{op}: alpha must be a real number or a 0-d array of one, not {alpha!r}")
    if is_array and alpha.shape:
        raise ValueError(f"{op}: alpha must be a scalar, got shape {alpha.shape}")
    return alpha if lib.is_lazy else float(alpha)


def require_blocks(op: str, name: str, indices: np.ndarray, size: int) -> None:
    require_within(op, name, indices, -size, size, "blocks")
