"""Make a kernel's stray and missing writes visible."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any
from unittest import mock

if TYPE_CHECKING:
    from torch import Tensor

_POISON, _GUARD = 0xFF, 0xA5  # the first is NaN in every float dtype
_BYTES_BEFORE, _BYTES_AFTER = 2**12, 2**15
_LARGEST_GUARDED = 2**24  # guarded tensors stay alive until the end


@contextmanager
def guarded_memory() -> Iterator[None]:
    """Within the block, torch's empty tensors are filled with NaN, and new buffers lie between guard bands.

    Bands surround empty tensors, results of `new_zeros` and `clone`, and arrays' uploads, up to 16 MB each.
    Leaving the block raises AssertionError if anything wrote to a band. torch.compile cannot trace in it.
    """
    import torch

    from tritonops.runtime import devices

    guard = _Guard()
    empty: list[tuple[Any, str]] = [
        (torch, "empty"),
        (torch, "empty_like"),
        (devices, "empty_on_current_gpu"),
    ]
    empty += [(torch.Tensor, "new_empty"), (torch.Tensor, "new_empty_strided")]
    # Not `torch.zeros` and its kin: torch scripts functions that call them, and could not compile ours.
    filled = [(torch.Tensor, "new_zeros"), (torch.Tensor, "clone"), (devices, "upload")]
    try:
        with ExitStack() as patches:
            for owner, name in (*empty, *filled):
                allocate = guard.around(getattr(owner, name), poisons=(owner, name) in empty)
                patches.enter_context(mock.patch.object(owner, name, allocate))
            yield
        guard.check()
    finally:
        guard.is_open = False  # a module that was imported in the block may have kept a replacement
        guard.buffers.clear()


class _Guard:
    def __init__(self) -> None:
        self.is_open = True
        self.buffers: list[tuple[Tensor, str]] = []  # the bytes with their bands, and the tensor's type

    def around(self, allocate: Callable[..., "Tensor"], poisons: bool) -> Callable[..., "Tensor"]:
        import torch

        def replacement(*args: Any, **kwargs: Any) -> "Tensor":
            tensor = allocate(*args, **kwargs)
            if torch.compiler.is_compiling() or not self.is_open or kwargs.get("pin_memory"):
                return tensor
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if "out" in kwargs or caller.startswith(("torch.", "triton.")):
                return tensor  # torch may resize its own, and an autotuner makes thousands
            return self._moved(tensor, poisons) if _can_guard(tensor) else tensor

        return replacement

    def _moved(self, tensor: "Tensor", poisons: bool) -> "Tensor":
        import torch

        contents = torch.full((0,), 0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
        size = len(contents)
        if poisons:
            contents.fill_(_POISON)
        if size > _LARGEST_GUARDED:
            return tensor
        memory = contents.new_full((_BYTES_BEFORE + size + _BYTES_AFTER,), _GUARD)
        inside = slice(_BYTES_BEFORE, _BYTES_BEFORE + size)
        memory[inside] = contents
        self.buffers.append((memory, f"{tensor.dtype}{list(tensor.shape)}"))
        # A storage of its own, so that the tensor's offset is 0, as it is without bands.
        layout = memory.untyped_storage()[inside], 0, tensor.shape, tensor.stride()
        if not tensor.requires_grad:
            return tensor.set_(*layout)
        tensor.data = tensor.new_full((0,), 0).set_(*layout)  # which autograd does not see
        return tensor

    def check(self) -> None:
        import torch

        for device in {memory.device for memory, _ in self.buffers}:
            buffers = [buffer for buffer in self.buffers if buffer[0].device == device]
            bands = [
                band for memory, _ in buffers for band in (memory[:_BYTES_BEFORE], memory[-_BYTES_AFTER:])
            ]
            spoilt = torch.stack([(band != _GUARD).any() for band in bands]).tolist()  # one wait for all
            if True in spoilt:
                place, is_after = divmod(spoilt.index(True), 2)
                side = "past the end" if is_after else "before the start"
                raise AssertionError(
                    f"a kernel wrote {side} of a {buffers[place][1]}: is a store's mask missing?"
                )


def _can_guard(tensor: "Tensor") -> bool:
    import torch

    is_plain = type(tensor) is torch.Tensor and not tensor.is_meta
    if not (is_plain and tensor.numel() and torch._C._has_storage(tensor)):
        return False
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        return False
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())  # graphs share their memory
