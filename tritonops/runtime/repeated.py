"""Repeat a planned launch through the CUDA driver, rewriting only the arguments that change."""

import ctypes
import itertools
import struct
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tritonops.runtime import driver
from tritonops.runtime.launcher import DirectCall, counts, launch_on, three_axes

# By Triton's name for a number's type, how it fills a word of 8 bytes.
_FORMATS = {"constexpr": "", "u1": "?7x", "i32": "i4x", "i64": "q", "fp64": "d"}
_SPECIAL_NEEDS = "global_scratch_size", "profile_scratch_size", "launch_cooperative_grid", "launch_pdl"


class RepeatedLaunch:
    """A launch that is repeated on other tensors, which come before `numbers` in the kernel's arguments.

    The caller promises that the specialisation never changes: tensors keep their dtype, device and
    alignment, and the kernel does not specialise on the numbers that a call gives afresh.
    """

    def __init__(
        self, kernel: Any, grid: Sequence[int], numbers: Sequence[float] = (), **options: Any
    ) -> None:
        self._kernel, self._grid, self._numbers, self._options = kernel, three_axes(grid), numbers, options
        # A pool of argument buffers. A call takes one, as other threads run while the driver reads it.
        self._idle: list[_Packed] = []

    def __call__(self, *tensors: Tensor | None, numbers: Sequence[float] = ()) -> None:
        numbers = numbers or self._numbers
        try:
            packed = self._idle.pop()
        except IndexError:
            packed = None
        if packed is None:
            direct = launch_on(self._kernel, self._grid, (*tensors, *numbers), self._options)
            if direct is not None and _is_plain(direct.binary, len(tensors)):
                self._idle.append(_Packed(direct, self._grid, len(tensors)))
            return

        counts.launches += 1
        call, words = packed.call, packed.words
        for word, place in packed.pointers:
            words[word] = tensors[place].data_ptr()  # type: ignore[union-attr]
        if numbers is not packed.numbers:
            packed.write(numbers)
        packed.stream.value = call.current_stream(call.device)
        # A thread that has not used the device yet has no context, so a failure is tried again with one.
        if call.current_device() != call.device or call.launch():
            call.launch_in_context()
        self._idle.append(packed)


def _is_plain(binary: Any, tensors: int) -> bool:
    """Whether the kernel can be launched through the driver, with nothing from Triton's launcher."""
    facts, kinds = binary.metadata, list(binary.src.signature.values())
    if facts.num_ctas > 1 or any(getattr(facts, need, False) for need in _SPECIAL_NEEDS):
        return False
    return all(kind in _FORMATS for kind in kinds[tensors:])


class _Packed:
    """A compiled kernel's arguments as the driver reads them. Triton has left out those that are constant."""

    def __init__(self, direct: DirectCall, grid: Sequence[int], tensors: int) -> None:
        self._binary = binary = direct.binary  # from Triton 3.8, collecting it unloads the function
        kinds, facts = list(binary.src.signature.values()), binary.metadata
        self.pointers = list(enumerate(i for i in range(tensors) if kinds[i] != "constexpr"))
        self._formats = [_FORMATS[kind] for kind in kinds[tensors:]]
        self._layout = struct.Struct("<" + "".join(self._formats))
        self.numbers: Sequence[float] | None = None

        words = (ctypes.c_uint64 * (len(self.pointers) + self._layout.size // 8))()
        function = ctypes.c_void_p(binary.function), direct.device, 32 * facts.num_warps, facts.shared
        self.call = driver.Call(driver.Function(*function), ctypes.addressof(words), len(words))
        self.words, self.stream = words, ctypes.c_void_p.from_address(self.call.stream_address)
        (ctypes.c_uint * 3).from_address(self.call.grid_address)[:] = [*grid]

    def write(self, numbers: Sequence[float]) -> None:
        passed = itertools.compress(numbers, self._formats)
        self._layout.pack_into(self.words, 8 * len(self.pointers), *passed)
        self.numbers = numbers
