"""Library calls whose precision does not depend on torch's global settings, which are the user's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
    multiply = torch.mm if out.ndim == 2 else torch.bmm if out.ndim == 3 else torch.matmul
    if _holds(getattr(flags, flag), wanted):
        return multiply(a, b, out=out)
    with setting(flags, flag, wanted):
        return multiply(a, b, out=out)


@contextmanager
def for_convolutions(on_gpu: bool, tf32: bool) -> Iterator[None]:
    """The precision of float32 convolutions within a block."""
    library: Any = torch.backends.cudnn if on_gpu else torch.backends.mkldnn
    wanted = "tf32" if tf32 else "ieee"
    with ExitStack() as changes:
        # cuDNN's flag follows its parent until it is set, which cannot be undone. So the parent goes first.
        for flags in (library, library.conv) if on_gpu else (library.conv,):
            if not _holds(library.conv.fp32_precision, wanted):
                changes.enter_context(setting(flags, "fp32_precision", wanted))
        yield


@contextmanager
def setting(flags: Any, flag: str, wanted: str | bool) -> Iterator[None]:
    """Change one of torch's global flags for a block."""
    before = getattr(flags, flag)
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
