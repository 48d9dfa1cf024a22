"""The block-sparse products in plain torch. 16-bit floats are computed in float32 and rounded once."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from tritonops._blocksparse.arguments import require_blocks
from tritonops.runtime.dtypes import working_dtype

_MOST_ELEMENTS_AT_ONCE = 2**22


def add_products(o: Tensor, W: Tensor, h: Tensor, iIdx: Tensor | None, oIdx: Tensor, op: str | None) -> None:
    o.copy_(products(o, W, h, iIdx, oIdx, op))


def products(
    o: Tensor | None, W: Tensor, h: Tensor, iIdx: Tensor | None, oIdx: Tensor, op: str | None
) -> Tensor:
    rows, columns = _blocks_of_pairs(op, W, iIdx, oIdx)
    working = working_dtype(h.dtype)
    if W.dtype != working:  # each block is widened once, so that its gradient is rounded once
        touched, columns = _touched(W, rows, columns)
        W, rows = W[touched].to(working)[None], torch.zeros_like(rows)
    with torch.autocast(W.device.type, enabled=False):
        parts = [
            (h[part, :, None, None].to(working) @ W[rows[part], columns[part]]).sum((1, 3))
            for part in _parts(rows, W)
        ]
    return (torch.cat(parts) if o is None else o + torch.cat(parts)).to(h.dtype)


def add_outer_products(
    o: Tensor, x: Tensor | None, y: Tensor, xIdx: Tensor | None, yIdx: Tensor, alpha: float | Tensor,
    op: str | None,
) -> None:  # fmt: skip
    touched, sums = _sums_by_block(op, o, x, y, xIdx, yIdx)
    o[touched] = (o[touched] + alpha * sums).to(o.dtype)


def prepare_outer_products(
    o: Tensor, x: Tensor | None, y: Tensor, xIdx: Tensor | None, yIdx: Tensor, alpha: float | Tensor,
    op: str | None,
) -> Callable[[], None]:  # fmt: skip
    touched, sums = _sums_by_block(op, o, x, y, xIdx, yIdx)
    blocks = o.new_empty(sums.shape)
    widened, change = blocks.to(sums.dtype), sums.mul_(alpha)

    def add() -> None:
        torch.ops.aten.index.Tensor_out(o, touched, out=blocks)
        o[touched] = blocks.copy_(widened.copy_(blocks).add_(change))

    return add


def _sums_by_block(
    op: str | None, o: Tensor, x: Tensor | None, y: Tensor, xIdx: Tensor | None, yIdx: Tensor
) -> tuple[tuple[Tensor, Tensor], Tensor]:
    rows, columns = _blocks_of_pairs(op, o, xIdx, yIdx)
    touched, place = _touched(o, rows, columns)
    y = y.to(working_dtype(y.dtype))
    sums = y.new_zeros((len(touched[0]), *o.shape[2:]))
    for part in _parts(rows, o):
        terms = y[part] if x is None else x[part, :, None, :, None] * y[part, None, :, None, :]
        sums.index_add_(0, place[part].flatten(), terms.reshape(place[part].numel(), *o.shape[2:]))
    return touched, sums.to(torch.promote_types(o.dtype, sums.dtype))


def _touched(blocks: Tensor, rows: Tensor, columns: Tensor) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """The indices of the distinct blocks, and each pair's place among those."""
    width = max(blocks.shape[1], 1)
    keys, place = torch.unique(rows * width + columns, return_inverse=True)
    return (keys // width, keys % width), place


def _blocks_of_pairs(op: str | None, blocks: Tensor, iIdx: Tensor | None, oIdx: Tensor) -> list[Tensor]:
    """Two indices (B, nI, nO), neither of them negative."""
    iIdx = oIdx.new_zeros((len(oIdx), 1)) if iIdx is None else iIdx
    indices = []
    for given, size in zip((iIdx[:, :, None], oIdx[:, None, :]), blocks.shape):
        if op is not None:
            require_blocks(op, "an index", given.cpu().numpy(), size)
        indices.append(given.long() % max(size, 1))
    return list(torch.broadcast_tensors(*indices))


def _parts(pairs: Tensor, blocks: Tensor) -> Iterator[slice]:
    """Stretches of the batch whose gathered blocks stay small."""
    an_example = pairs.shape[1] * pairs.shape[2] * blocks.shape[2] * blocks.shape[3]
    step = max(1, _MOST_ELEMENTS_AT_ONCE // max(an_example, 1))
    return (slice(start, start + step) for start in range(0, max(len(pairs), 1), step))
