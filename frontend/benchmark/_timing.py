"""Clocks for work that the host queues and a GPU runs. Times are in seconds."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from frontend._core.trees import leaves

Call = Callable[[], Any]

_WARM_UP_CALLS = 20  # by which a flush that repeats has become a CUDA graph
_TURNS = 5
_ROUND_SECONDS = 0.03
_PATIENCE_SECONDS = 0.5  # to warm one implementation up, and again to time it: some peers are slow
_MOST_QUEUED_CALLS = 16
_FASTEST_CLOCK = 3e9  # cycles a second


def finish(result: Any) -> None:
    for leaf in leaves(result):
        if hasattr(leaf, "block_until_ready"):  # JAX queues work from a thread of its own
            leaf.block_until_ready()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _round(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        result = call()
    finish(result)
    return (time.perf_counter() - start) / count


def _warm_up(call: Call) -> float:
    """Returns a rough time of one call."""
    times: list[float] = []
    while len(times) < _WARM_UP_CALLS and sum(times[1:]) < _PATIENCE_SECONDS:  # the first may compile
        times.append(_round(call, 1))
    return min(times)


def wall_times(calls: Sequence[Call], quick: bool = False) -> list[float]:
    """Medians over rounds of back-to-back calls that end in one synchronisation, so host time counts.

    The calls take turns, as the speed of a host wanders.
    """
    if quick:
        return [_round(call, 1) for call in calls]
    counts = [math.ceil(_ROUND_SECONDS / _warm_up(call)) for call in calls]
    rounds: list[list[float]] = [[] for _ in calls]
    for _ in range(_TURNS):
        for call, count, times in zip(calls, counts, rounds):
            if count * sum(times) < _PATIENCE_SECONDS:
                times.append(_round(call, count))
    return [statistics.median(times) for times in rounds]


def device_time(call: Call, wall_time: float) -> float:
    """The time on the GPU alone. A spinning kernel holds the GPU back while the host queues the calls.

    It is NaN if the host cannot get ahead: the call waits for the GPU, or overfills its queue.
    """
    if wall_time > _ROUND_SECONDS:
        return math.nan
    for count in min(math.ceil(0.1 * _ROUND_SECONDS / wall_time), _MOST_QUEUED_CALLS), 1:
        head_start = 2 * count * wall_time + 0.002
        times = [_queued_round(call, count, head_start) for _ in range(_TURNS)]
        if times := [seconds for seconds in times if not math.isnan(seconds)]:
            return statistics.median(times)
    return math.nan


def _queued_round(call: Call, count: int, head_start: float) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(int(head_start * _FASTEST_CLOCK))
    start.record()
    for _ in range(count):
        result = call()
    end.record()
    overtaken = start.query()
    finish(result)
    return math.nan if overtaken else start.elapsed_time(end) / 1000 / count


@functools.cache
def copy_bandwidth() -> float:
    """The bytes that a large copy reads and writes in a second."""
    source = torch.randn(2**28, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / wall_times([lambda: target.copy_(source)])[0]
