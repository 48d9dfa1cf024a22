"""A bit generator's next words, on a device. Each class works on a private generator of NumPy's."""

import functools
from typing import Any, Protocol

import numpy as np
import torch

from frontend._backends.triton.draws.jumps import DEGREE, jump_exponents
from frontend._backends.triton.handwritten import Handwritten, empty
from frontend._core.counts import counts
from tritonops.runtime import devices
from tritonops.runtime.devices import ceil_div, ceil_pow2

_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_LANES, _LANES_A_PROCESSOR, _FEWEST_WORDS_A_LANE = 256, 768, 8
_STATE = 624
_SHORTEST_RUN, _MOST_RUNS = 2**15, 256  # a jump reads the first DEGREE + _STATE words of a run
_JUMP_TERMS, _JUMP_WORDS, _TEMPER_TILE = 256, 32, 1024

_pcg64, _twist, _jump, _temper = (
    Handwritten("bit_generators", name) for name in ("pcg64", "twist", "jump", "temper")
)


class Source(Protocol):
    """A dtype says which of NumPy's `next_uint32`, `next_uint64` and `next_double` is meant."""

    generator: Any
    device: torch.device

    def peek(self, count: int, dtype: torch.dtype) -> torch.Tensor:
        """The next values, which stay in the stream."""

    def skip(self, count: int, dtype: torch.dtype) -> None:
        """Move past some of those that were last peeked at."""


class Pcg64:
    def __init__(self, generator: np.random.PCG64, device: torch.device) -> None:
        self.generator, self.device = generator, device

    def peek(self, count: int, dtype: torch.dtype) -> torch.Tensor:
        state, in_halves = self.generator.state, dtype == torch.uint32
        size = ceil_div(count, 2) if in_halves else count
        words = empty(size, torch.uint64 if in_halves else dtype, self.device)
        most = _LANES_A_PROCESSOR * devices.multiprocessors(self.device)
        lanes = ceil_pow2(max(min(size // _FEWEST_WORDS_A_LANE, most), _LANES))
        wide = state["state"]["state"], _PCG_MULTIPLIER, state["state"]["inc"]
        _pcg64(
            lanes // _LANES, [words], size, lanes.bit_length() - 1,
            *[part for number in wide for part in divmod(number, 2**64)],
            int(in_halves and state["has_uint32"]), state["uinteger"], LANES=_LANES, num_warps=_LANES // 32,
        )  # fmt: skip
        return words.view(dtype)[:count] if in_halves else words

    def skip(self, count: int, dtype: torch.dtype) -> None:
        state = self.generator.state
        if dtype != torch.uint32:
            self.generator.advance(count)
        else:
            count, state["has_uint32"] = count - state["has_uint32"], 0
            if count:
                self.generator.advance((count - 1) // 2)
                state["has_uint32"], state["uinteger"] = count % 2, self.generator.random_raw() >> 32
        state["state"] = self.generator.state["state"]
        self.generator.state = state  # `advance` has dropped the half word


class Twister:
    """The stream is cut into runs. Jumps find their starts, halving the distance, and then all go at once."""

    def __init__(self, generator: np.random.MT19937, device: torch.device) -> None:
        self.generator, self.device = generator, device

    def peek(self, count: int, dtype: torch.dtype) -> torch.Tensor:
        state = self.generator.state["state"]
        self._first = state["pos"]
        size = ceil_div(self._first + count * dtype.itemsize // 4, _STATE) * _STATE
        self._raw = raw = empty(size, torch.uint32, self.device)
        raw[:_STATE].copy_(torch.from_numpy(state["key"]), non_blocking=True)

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
        self.generator.state = {"bit_generator": "MT19937", "state": {"key": key.tolist(), "pos": last + 1}}


@functools.cache
def _exponents(distance: int, device: torch.device) -> torch.Tensor:
    return devices.upload(torch.from_numpy(jump_exponents(distance)), device)
