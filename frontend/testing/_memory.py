"""Make a kernel's stray and missing writes visible."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

_POISON = 0xFF  # NaN in every float dtype
_GUARD, _GUARD_BYTES = 0xA5, 2**15
_LARGEST_GUARDED = 2**24  # guarded tensors stay alive until the end


@contextmanager
def guarded_memory() -> Iterator[None]:
    """Within the block, torch's empty tensors are filled with NaN and followed by a guard band.

    Leaving it raises AssertionError if anything wrote to a band.
    """
    import torch

    bands: list[tuple[torch.Tensor, str]] = []

    def guarded(allocate: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        def replacement(*args: Any, **kwargs: Any) -> torch.Tensor:
            tensor = allocate(*args, **kwargs)
            plain = type(tensor) is torch.Tensor and not (tensor.is_meta or tensor.requires_grad)
            is_captured = tensor.is_cuda and torch.cuda.is_current_stream_capturing()  # graphs share memory
            if not plain or is_captured or kwargs.get("pin_memory") or not tensor.numel():
                return tensor
            size = tensor.nbytes
            if size > _LARGEST_GUARDED:
                tensor.new_zeros(0, dtype=torch.uint8).set_(tensor.untyped_storage()).fill_(_POISON)
                return tensor
            memory = torch.full((size + _GUARD_BYTES,), _POISON, dtype=torch.uint8, device=tensor.device)
            bands.append((memory[size:].fill_(_GUARD), f"{tensor.dtype}{list(tensor.shape)}"))
            return tensor.set_(memory.untyped_storage(), 0, tensor.shape, tensor.stride())

        return replacement

    with ExitStack() as patches:
        for owner, name in (
            (torch, "empty"), (torch, "empty_like"),
            (torch.Tensor, "new_empty"), (torch.Tensor, "new_empty_strided"),
        ):  # fmt: skip
            patches.enter_context(mock.patch.object(owner, name, guarded(getattr(owner, name))))
        yield
    for band, description in bands:
        if not bool((band == _GUARD).all()):
            raise AssertionError(
                f"a kernel wrote past the end of a {description}: is a store's mask missing?"
            )
