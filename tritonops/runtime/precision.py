"""Library calls whose precision does not depend on torch's global settings, which are the user's."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch

_Change = tuple[Any, str, str | bool]  # a group of flags, one of them, and the value that it must have

# By dtype, the flags that let cuBLAS sum in 16 bits.
_SHORTCUTS = {
    torch.float16: ("allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation"),
    torch.bfloat16: ("allow_bf16_reduced_precision_reduction",),
}


def matmul(a: torch.Tensor, b: torch.Tensor, tf32: bool = False) -> torch.Tensor:
    """`a @ b` for matrices with equal batch axes, outside autograd."""
    # With `out`, autocast leaves the call alone.
    out = a.new_empty((*a.shape[:-1], b.shape[-1]))
    multiply = torch.mm if out.ndim == 2 else torch.bmm if out.ndim == 3 else torch.matmul
    if not (changes := _changes_for(a.dtype, a.is_cuda, tf32)):
        return multiply(a, b, out=out)
    with _changed(changes):
        return multiply(a, b, out=out)


def for_products(dtype: torch.dtype, on_gpu: bool, tf32: bool = False) -> AbstractContextManager[Any]:
    """The precision of matrix products within a block."""
    return _changed(_changes_for(dtype, on_gpu, tf32))


def _changes_for(dtype: torch.dtype, on_gpu: bool, tf32: bool) -> list[_Change]:
    flags: Any = torch.backends.cuda.matmul if on_gpu else torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    if on_gpu and dtype in _SHORTCUTS:
        return [(flags, flag, False) for flag in _SHORTCUTS[dtype] if getattr(flags, flag)]
    wanted = "tf32" if tf32 and on_gpu else "ieee"
    return [] if _holds(flags.fp32_precision, wanted) else [(flags, "fp32_precision", wanted)]


def _changed(changes: list[_Change]) -> AbstractContextManager[Any]:
    # One change is usual for 16-bit products, and an `ExitStack` would cost each of them microseconds.
    return setting(*changes[0]) if len(changes) == 1 else _all_changed(changes)


@contextmanager
def _all_changed(changes: list[_Change]) -> Iterator[None]:
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(setting(*change))
        yield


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
            flags.fp32_precision = "none"  # if the value was inherited, it must be inherited again
        if getattr(flags, flag) != before:
            setattr(flags, flag, before)


def _holds(value: str | bool, wanted: str | bool) -> bool:
    return value == wanted or (value, wanted) == ("none", "ieee")
