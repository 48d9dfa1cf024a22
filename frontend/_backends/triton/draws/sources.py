"""A bit generator's next words, on a device. Each class works on a copy of its state."""

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

from frontend._backends.triton.draws.jumps import DEGREE, jump_exponents
from frontend._backends.triton.handwritten import Handwritten, empty
from frontend._core.counts import counts
from tritonops.runtime import devices
from tritonops.runtime.devices import ceil_div, ceil_pow2

_PCG_MULTIPLIER = 0x2360ED051FC65DA4, 0x4385DF649FCCF645
_LANES, _LANES_A_PROCESSOR, _FEWEST_WORDS_A_LANE = 256, 496, 8
_STATE = 624
_SHORTEST_RUN, _MOST_RUNS = 2**15, 256  # a jump reads the first DEGREE + _STATE words of a run
_JUMP_TERMS, _JUMP_WORDS, _TEMPER_TILE = 256, 32, 1024

_pcg64, _twist, _jump, _temper = (
    Handwritten("bit_generators", name) for name in ("pcg64", "twist", "jump", "temper")
)


class Source(Protocol):
    """A dtype says which of NumPy's `next_uint32`, `next_uint64` and `next_double` is meant."""

    state: dict[str, Any]  # in NumPy's form
    device: torch.device

    def peek(self, count: int, dtype: torch.dtype) -> torch.Tensor:
        """The next values, without advancing the stream."""

    def skip(self, count: int, dtype: torch.dtype) -> None:
        """Advance the stream past the first `count` values of the last `peek`."""


class Pcg64:
    def __init__(self, state: dict[str, Any], device: torch.device) -> None:
        self.state, self.device = state, device

    def peek(
        self, count: int, dtype: torch.dtype, ziggurat: str = "", marking: Sequence[torch.Tensor] = ()
    ) -> torch.Tensor:
        """For a `ziggurat` on 64-bit words, `marking` is its coarse bounds and the marks to write."""
        state, in_halves = self.state, dtype == torch.uint32
        size = ceil_div(count, 2) if in_halves else count
        words = empty(size, torch.uint64 if in_halves else dtype, self.device)
        most = _LANES_A_PROCESSOR * devices.multiprocessors(self.device)
        lanes = ceil_pow2(max(min(size // _FEWEST_WORDS_A_LANE, most), _LANES))
        _pcg64(
            lanes // _LANES, [words, *(marking or (words, words))], size, lanes.bit_length() - 1,
            *divmod(state["state"]["state"], 2**64), *_PCG_MULTIPLIER, *divmod(state["state"]["inc"], 2**64),
            int(in_halves and state["has_uint32"]), state["uinteger"],
            LANES=_LANES, ZIGGURAT=ziggurat, num_warps=_LANES // 32,
        )  # fmt: skip
        return words.view(dtype)[:count] if in_halves else words

    def skip(self, count: int, dtype: torch.dtype) -> None:
        state, generator = self.state, _spare_pcg64()
        generator.state = state
        if dtype != torch.uint32:
            generator.advance(count)
        else:
            count, state["has_uint32"] = count - state["has_uint32"], 0
            if count:
                generator.advance((count - 1) // 2)
                state["has_uint32"], state["uinteger"] = count % 2, generator.random_raw() >> 32
        state["state"] = generator.state["state"]  # but not the half word, which `advance` drops


@functools.cache
def _spare_pcg64() -> Any:
    return np.random.PCG64(0)


class Twister:
    """MT19937. The stream is cut into runs, whose starts are found by jumps, and generated in parallel."""

    def __init__(self, state: dict[str, Any], device: torch.device) -> None:
        self.state, self.device = state, device

    def peek(self, count: int, dtype: torch.dtype) -> torch.Tensor:
        self._first = self.state["state"]["pos"]
        size = ceil_div(self._first + count * dtype.itemsize // 4, _STATE) * _STATE
        self._raw = raw = empty(size, torch.uint32, self.device)
        raw[:_STATE].copy_(torch.from_numpy(self.state["state"]["key"]), non_blocking=True)

        run, distance = max(ceil_pow2(size // _MOST_RUNS), _SHORTEST_RUN), ceil_pow2(size) // 2
        while distance >= run:
            starts, exponents = ceil_div(size - distance, 2 * distance), _exponents(distance, self.device)
            _twist(starts, [raw], size, 2 * distance, DEGREE + _STATE, num_warps=8)
            _jump(
                starts * ceil_div(_STATE, _JUMP_WORDS), [raw, exponents], size, len(exponents), distance,
                TERMS=_JUMP_TERMS, WORDS=_JUMP_WORDS, num_warps=8,
            )  # fmt: skip
            distance //= 2
        # A jump gives only the top bit of a run's first word, so the run before it writes that word again.
        _twist(ceil_div(size, run), [raw], size, run, run + 1, num_warps=8)
        words = empty(count, dtype, self.device)
        _temper(ceil_div(count, _TEMPER_TILE), [raw, words], self._first, count, TILE=_TEMPER_TILE)
        return words

    def skip(self, count: int, dtype: torch.dtype) -> None:
        block, last = divmod(self._first + count * dtype.itemsize // 4 - 1, _STATE)
        counts.syncs += 1
        key = self._raw[block * _STATE : (block + 1) * _STATE].cpu().numpy()
        self.state["state"] = {"key": key, "pos": last + 1}


@functools.cache
def _exponents(distance: int, device: torch.device) -> torch.Tensor:
    return devices.upload(torch.from_numpy(jump_exponents(distance)), device)
