"""The Triton kernel and its launch."""

import torch
import triton
import triton.language as tl

import tritonops

_BLOCK = 1024


@triton.jit
def _snake(out, x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, mask=i < n, other=0)
    sines = tl.sin(values)
    tl.store(out + i, values + sines * sines, mask=i < n)


def run(x: torch.Tensor) -> torch.Tensor:
    out, n = x.new_empty(x.shape), x.numel()
    tritonops.launch(_snake, (triton.cdiv(n, _BLOCK),), out, x.contiguous(), n, BLOCK=_BLOCK)
    return out
