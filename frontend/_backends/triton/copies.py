"""One launch that copies many buffers, between fixed addresses and those that each call gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from frontend._backends.triton.arguments import Given
from frontend._backends.triton.drafts import KERNEL_NAME, Kernel
from frontend._backends.triton.launches import Launch, make_ready
from frontend._core.counts import counts
from frontend._core.launch import UNSIGNED
from tritonops.runtime import devices

MOST_ARGUMENTS = 256
_WORDS_A_PROGRAM = 2048
_SOURCE = """import triton
import triton.language as tl

from frontend._backends.triton.kernels.copying import copy_piece, is_chosen


@triton.jit(do_not_specialize={names})
def {kernel}(table, {parameters}, OUTWARD: tl.constexpr, WORDS: tl.constexpr):
    given = tl.cast(a0, tl.int64)
{choices}    copy_piece(table, given, OUTWARD, WORDS)
"""


class Copy(NamedTuple):
    argument: int  # which of a call's arguments is the other end
    offset: int  # in bytes, from the address in that argument
    address: int
    nbytes: int  # 0 for an argument that is itself the value, to be stored as 8 bytes


class Copier:
    """Called with `arguments` unsigned integers. If `outward`, it copies from the fixed addresses."""

    def __init__(self, copies: Sequence[Copy], arguments: int, outward: bool, device: torch.device) -> None:
        step = 8 * _WORDS_A_PROGRAM
        rows = [
            (argument, offset + start, address + start, min(nbytes - start, step))
            for argument, offset, address, nbytes in copies
            for start in range(0, max(nbytes, 1), step)
        ]
        self._table = (devices.upload(torch.tensor(rows, dtype=torch.int64, device="cpu"), device),)
        names = [f"a{place}" for place in range(next(n for n in (16, 64, MOST_ARGUMENTS) if n >= arguments))]
        source = _SOURCE.format(
            names=names,
            kernel=KERNEL_NAME,
            parameters=", ".join(f"{name}: tl.int64" for name in names),
            choices="".join(
                f"    given = tl.where(is_chosen(table, {place}), tl.cast({name}, tl.int64), given)\n"
                for place, name in enumerate(names)
            ),
        )
        numbers = [Given(UNSIGNED, place) if place < arguments else 0 for place in range(len(names))]
        options = {"OUTWARD": outward, "WORDS": _WORDS_A_PROGRAM, "num_warps": 8}
        self._launch = Launch(Kernel(source, len(rows), (0,), ("int64",), (*numbers,), options))
        make_ready([self._launch], device)

    def __call__(self, arguments: list[Any]) -> None:
        counts.launches += 1
        self._launch.run(self._table, arguments)
