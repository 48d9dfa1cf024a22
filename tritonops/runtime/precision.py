"""Library calls whose precision does not depend on torch's global settings, which are the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_FLAGS = {
    torch.float16: "allow_fp16_reduced_precision_reduction",
    torch.bfloat16: "allow_bf16_reduced_precision_reduction",
}


def matmul(a: torch.Tensor, b: torch.Tensor, tf32: bool = False) -> torch.Tensor:
    """`a @ b` for matrices with equal batch axes, outside autograd."""
    # With `out`, autocast leaves the call alone.
    out = a.new_empty((*a.shape[:-1], b.shape[-1]))
    flags, flag = torch.backends.cuda.matmul, _FLAGS.get(a.dtype, "fp32_precision")
    wanted = False if a.dtype in _FLAGS else "tf32" if tf32 else "ieee"
    if _holds(getattr(flags, flag), wanted):
        return torch.matmul(a, b, out=out)
    with setting(flags, flag, wanted):
        return torch.matmul(a, b, out=out)


@contextmanager
def setting(flags: Any, flag: str, wanted: str | bool) -> Iterator[None]:
    """Change one of torch's global flags for a block."""
    before = getattr(flags, flag)
    if _holds(before, wanted):
        yield
        return
    setattr(flags, flag, wanted)
    try:
        yield
    finally:
        if flag == "fp32_precision":
            flags.fp32_precision = "none"  # it may only have inherited its value, and must go on doing so
        if getattr(flags, flag) != before:
            setattr(flags, flag, before)


def _holds(value: str | bool, wanted: str | bool) -> bool:
    return value == wanted or (value, wanted) == ("none", "ieee")
