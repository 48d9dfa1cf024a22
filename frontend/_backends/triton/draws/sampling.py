"""Draw from one of NumPy's bit generators on a device, and leave it in the state that NumPy would."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from frontend._backends.triton.draws import ziggurats
from frontend._backends.triton.draws.sources import Pcg64, Source, Twister
from frontend._backends.triton.handwritten import Handwritten, empty
from frontend._backends.triton.tensors import torch_dtype
from frontend._core.counts import counts
from tritonops.runtime import devices

_THREADS, _ITEMS = 128, 4
_PART, _GROUP, _MOST_GROUPS = 128, 63 * 128, 4096  # attempts per lane and per program of `count`
_MOST_ATTEMPTS = _MOST_GROUPS * _GROUP - _PART  # in a round, which bounds the memory for their words
_SUCCESSES = {"normal": 0.978, "exponential": 0.966, "polar": math.pi / 4}  # for each place in the stream

_mark, _count, _conclude, _keep = (
    Handwritten("rejection", name) for name in ("mark", "count", "conclude", "keep")
)


class _Method(NamedTuple):
    name: str
    words: torch.dtype
    bits: int  # of the stream, for an attempt that succeeds at once
    successes: float
    choices: int = 0
    limit: int = 0
    low: int = 0


def drawn(
    generator: Any, device: torch.device, draw: Callable[..., torch.Tensor], *args: Any
) -> torch.Tensor:
    """`draw(source, *args)`. If that fails, the generator has not moved. The caller holds both locks."""
    source = (Pcg64 if type(generator) is np.random.PCG64 else Twister)(generator.state, device)
    values = draw(source, *args)
    generator.state = source.state
    return values


def plain(source: Source, count: int, dtype: np.dtype) -> torch.Tensor:
    """The stream's own values: uint32 words, or float64 in [0, 1)."""
    values = source.peek(count, torch_dtype(dtype))
    source.skip(count, values.dtype)
    return values


def ziggurat(source: Source, count: int, dtype: np.dtype, name: str) -> torch.Tensor:
    words = torch.uint64 if dtype.itemsize == 8 else torch.uint32
    out = empty(count, torch_dtype(dtype), source.device)
    _fill(out, count, source, _Method(name, words, 8 * dtype.itemsize, _SUCCESSES[name]))
    return out


def polar(source: Source, count: int, dtype: np.dtype) -> torch.Tensor:
    """Normal values by the polar method, which gives pairs, so `count` is even."""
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
    """Fill `out` in rounds. One almost surely suffices, unless it would exceed `_MOST_ATTEMPTS`."""
    done = 0
    while (left := wanted - done) > 0:
        attempts = _attempts_for(left, method.successes)
        found, end = _round(out, done, min(left, attempts), attempts, source, method)
        if found < 0:
            found = min(left, attempts)
            _by_numpy(out[done : done + found], source, method)
        else:
            # A draw drops what is left of its last word, so a round that is not the last must use whole ones.
            used = end if found == left or (found and method.name in ziggurats.METHODS) else attempts
            source.skip(_words_for(used, method), method.words)
        done += found


def _by_numpy(out: torch.Tensor, source: Source, method: _Method) -> None:
    """Redo a ziggurat's round on the host, as a decision in it was too close to call."""
    generator = getattr(np.random, source.state["bit_generator"])(0)
    generator.state = source.state
    draw = getattr(np.random.Generator(generator), f"standard_{method.name}")
    out.copy_(torch.from_numpy(draw(len(out), f"f{out.itemsize}")))
    source.state = generator.state


def _attempts_for(count: int, successes: float) -> int:
    enough = (count + 6 * math.sqrt(count)) / successes
    return min(devices.ceil_div(int(enough), _PART) * _PART, _MOST_ATTEMPTS)


def _words_for(attempts: int, method: _Method) -> int:
    return devices.ceil_div(attempts * method.bits, 8 * method.words.itemsize)


@functools.cache
def _mailbox(device: torch.device) -> tuple[torch.Tensor, np.ndarray, Any]:
    """Pinned memory for a round's outcome, as a tensor and an array, and the event that says it is there."""
    is_gpu = device.type == "cuda"
    outcome = torch.zeros(4, dtype=torch.int32, device="cpu", pin_memory=is_gpu)
    return outcome, outcome.numpy()[:2], torch.cuda.Event() if is_gpu else None


def _round(out: torch.Tensor, done: int, wanted: int, attempts: int, source: Source, method: _Method) -> Any:
    """Launch one round, and return the number of results and the stream position after the last.

    The number is -1 if rounding could have changed a decision. The host waits for these two only, not for the
    results.
    """
    device, name, is_ziggurat = source.device, method.name, method.name in ziggurats.METHODS
    size = attempts + _PART * is_ziggurat
    groups, programs = devices.ceil_div(size, _GROUP), devices.ceil_div(size, _THREADS * _ITEMS)
    scratch = empty(4 * size // 32 + groups, torch.int32, device)
    table, coarse_bounds = ziggurats.tables(name, out.dtype, device) if is_ziggurat else (scratch, scratch)
    options = {
        "METHOD": name,
        "BITS": method.bits,
        "THREADS": _THREADS,
        "ITEMS": _ITEMS,
        "num_warps": _THREADS // 32,
    }
    if is_ziggurat and method.bits == 64 and isinstance(source, Pcg64):
        words = source.peek(size, method.words, name, (coarse_bounds, scratch))
    else:
        words = source.peek(_words_for(size, method), method.words)
        _mark(programs, [words, coarse_bounds, scratch], size, method.choices, method.limit, **options)

    is_twister, (outcome, on_host, is_known) = is_ziggurat and isinstance(source, Twister), _mailbox(device)
    _count(groups, [words, table, scratch], size, METHOD=name, IS_TWISTER=is_twister, num_warps=2)
    _conclude(1, [scratch, outcome], size, wanted, IS_ZIGGURAT=is_ziggurat, GROUPS=_MOST_GROUPS, num_warps=8)
    if is_known is not None:
        is_known.record(devices.current_stream(device))
    _keep(
        programs, [words, table, scratch, out], size, method.choices, method.limit, method.low, done, wanted,
        IS_TWISTER=is_twister, **options,
    )  # fmt: skip
    counts.syncs += 1
    if is_known is not None:
        is_known.synchronize()
    return on_host.tolist()
