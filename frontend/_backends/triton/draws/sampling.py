"""Draw from one of NumPy's bit generators on a device, and leave it in the state that NumPy would."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from frontend._backends.triton.draws import ziggurats
from frontend._backends.triton.draws.sources import Pcg64, Source, Twister
from frontend._backends.triton.handwritten import Handwritten, empty, spans
from frontend._backends.triton.tensors import torch_dtype
from frontend._core.counts import counts
from tritonops.runtime import devices

_TILE, _WARPS, _HALO, _PROGRAMS_A_PROCESSOR, _MOST_PROGRAMS = 512, 4, 32, 15, 2048
_MOST_ATTEMPTS = 2**25 + 2**21  # in a round, which bounds the memory for their words
_SUCCESSES = {"normal": 0.978, "exponential": 0.966, "polar": math.pi / 4}  # for each place in the stream

_judge, _keep = Handwritten("rejection", "judge"), Handwritten("rejection", "keep")


class _Method(NamedTuple):
    name: str
    words: torch.dtype
    bits: int  # of the stream, for an attempt that succeeds at once
    successes: float
    choices: int = 0
    limit: int = 0
    low: int = 0


@functools.cache
def _private(kind: type) -> Any:
    return kind(0)


@contextlib.contextmanager
def source_for(generator: Any, device: torch.device) -> Iterator[Source]:
    """If the block fails, the generator has not moved. The caller holds our lock."""
    kind: Any = type(generator)
    private = _private(kind)
    with generator.lock:
        private.state = generator.state
        yield (Pcg64 if kind is np.random.PCG64 else Twister)(private, device)
        generator.state = private.state


def plain(source: Source, count: int, dtype: np.dtype) -> torch.Tensor:
    """Words as uint32, or float64 in [0, 1)."""
    values = source.peek(count, torch_dtype(dtype))
    source.skip(count, values.dtype)
    return values


def ziggurat(source: Source, count: int, dtype: np.dtype, name: str) -> torch.Tensor:
    words = torch.uint64 if dtype.itemsize == 8 else torch.uint32
    out = empty(count, torch_dtype(dtype), source.device)
    _fill(out, count, source, _Method(name, words, 8 * dtype.itemsize, _SUCCESSES[name]))
    return out


def polar(source: Source, count: int, dtype: np.dtype) -> torch.Tensor:
    """`count` is even."""
    out = empty(count, torch_dtype(dtype), source.device)
    _fill(out, count // 2, source, _Method("polar", torch.float64, 128, _SUCCESSES["polar"]))
    return out


def integers(
    source: Source, count: int, dtype: np.dtype, low: int, choices: int, masks: bool
) -> torch.Tensor:
    bits = 1 if dtype.kind == "b" else min(8 * dtype.itemsize, 32 if choices <= 2**32 else 64)
    words = torch.uint64 if bits == 64 else torch.uint32
    if masks or choices == 2**bits:
        covering = devices.ceil_pow2(choices)
        method = _Method("masked", words, bits, choices / covering, covering % 2**64, choices - 1)
    else:
        method = _Method("lemire", words, bits, 1 - 2**bits % choices / 2**bits, choices, 2**bits % choices)
    out = empty(count, torch_dtype(dtype), source.device)
    _fill(out, count, source, method._replace(low=low % 2**64))
    return out


def _fill(out: torch.Tensor, wanted: int, source: Source, method: _Method) -> None:
    """A round makes enough attempts to be the last, all but surely, unless that would be too many."""
    done = 0
    while (left := wanted - done) > 0:
        attempts = _attempts_for(left, method.successes)
        found, end = _round(out, done, min(left, attempts), attempts, source, method)
        if found < 0:
            found = min(left, attempts)
            draw = getattr(np.random.Generator(source.generator), f"standard_{method.name}")
            out[done : done + found].copy_(torch.from_numpy(draw(found, f"f{out.itemsize}")))
        else:
            # A draw drops what is left of its last word, so a round that is not the last must use whole ones.
            used = end if found == left or (found and method.name in ziggurats.METHODS) else attempts
            source.skip(_words_for(used, method), method.words)
        done += found


def _attempts_for(count: int, successes: float) -> int:
    enough = (count + 6 * math.sqrt(count)) / successes
    return min(devices.ceil_div(int(enough), _HALO) * _HALO + _HALO, _MOST_ATTEMPTS)


def _words_for(attempts: int, method: _Method) -> int:
    return devices.ceil_div(attempts * method.bits, 8 * method.words.itemsize)


def _round(
    out: torch.Tensor, done: int, wanted: int, attempts: int, source: Source, method: _Method
) -> list[int]:
    """How many results it has stored, or -1 for a doubt; and the place after the last of them."""
    device, halo = source.device, _HALO * (method.name in ziggurats.METHODS)
    words = source.peek(_words_for(attempts + halo, method), method.words)
    table = ziggurats.table(method.name, out.dtype, device) if halo else words
    most = min(_PROGRAMS_A_PROCESSOR * devices.multiprocessors(device), _MOST_PROGRAMS)
    programs, span = spans(attempts, _TILE - halo, most)
    shared = [words, table, empty(attempts, torch.int8, device), empty(programs, torch.int32, device)]
    outcome = empty(2, torch.int32, device)
    numbers = attempts, span, method.choices, method.limit
    is_twister = bool(halo) and isinstance(source, Twister)
    options = {"METHOD": method.name, "BITS": method.bits, "IS_TWISTER": is_twister, "TILE": _TILE}
    options["num_warps"] = _WARPS
    _judge(programs, shared, *numbers, **options, HALO=halo)
    _keep(
        programs, [*shared, out, outcome], *numbers, method.low, done, wanted,
        **options, PROGRAMS=_MOST_PROGRAMS,
    )  # fmt: skip
    counts.syncs += 1
    return outcome.tolist()
