"""The other ranks, reached through torch.distributed.

Before each collective the hosts compare their requests: NCCL would hang on unequal ones, or give rubbish.
Whether a kernel has met bad input is known only later, so a thread passes that on, in a group of its own.
"""

import atexit
import contextlib
import os
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from frontend._backends.devices import resolve
from frontend._core.buffers import Fault, Verdict
from frontend._core.counts import counts
from frontend._core.location import warning_level
from frontend._core.types import Type
from frontend._transforms.config import config
from frontend.distributed._buckets import Bucket, grouped
from frontend.distributed._requests import Request, description, digest, disagreement

_SOUND, _SUSPECT, _FAILED = range(3)  # a rank's operands: fine, perhaps faulty, or not computed
_gather_into = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor  # older torch


class Peers:
    def __init__(self, timeout: float) -> None:
        self._gpu = _own_gpu()
        if self._gpu is not None:
            self._use_own_gpu()
            config.set(device=self._gpu)
        limit = timedelta(seconds=timeout)
        self._owns_the_world = not dist.is_initialized()
        if self._owns_the_world:
            dist.init_process_group("gloo" if self._gpu is None else "nccl", timeout=limit)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._hosts, self._fault_group = (dist.new_group(backend="gloo", timeout=limit) for _ in range(2))
        self._gpus = dist.new_group(backend="nccl", timeout=limit) if self._each_has_a_gpu() else None
        # A new thread starts on GPU 0, where waiting for an event could make a context.
        self._fault_thread = ThreadPoolExecutor(1, "frontend faults", self._use_own_gpu)
        self._is_in_step = True
        self.meetings = 0
        atexit.register(self._leave)

    def _use_own_gpu(self) -> None:
        if self._gpu is not None:
            torch.cuda.set_device(self._gpu)

    def _each_has_a_gpu(self) -> bool:
        mine = None if self._gpu is None else str(torch.cuda.get_device_properties(self._gpu).uuid)
        cards = self._objects(self._hosts, mine)
        is_each = None not in cards and len(set(cards)) == self.size
        if any(cards) and not is_each and self.rank == 0:
            warnings.warn(
                f"init: {self.size} ranks have {len(set(cards) - {None})} GPUs, and NCCL needs one for each. "
                "Arrays will travel through the host, which is slow",
                RuntimeWarning,
                warning_level(),
            )
        return is_each

    def _leave(self) -> None:
        self._fault_thread.shutdown()
        if dist.is_initialized():
            for group in self._groups_to_end():
                with contextlib.suppress(ValueError):  # it went with a world that the user has replaced
                    dist.destroy_process_group(group)
        self._hosts = self._fault_group = self._gpus = None  # a gloo thread that outlives Python can abort it
        self._is_in_step = False

    def _groups_to_end(self) -> list[Any]:
        """The groups to destroy. After an interrupted collective, destroying NCCL's would hang."""
        if self._gpu is not None and not self._is_in_step:
            return [self._hosts, self._fault_group]
        if self._owns_the_world:
            return [dist.group.WORLD]
        return [group for group in (self._hosts, self._fault_group, self._gpus) if group is not None]

    def packed(self, request: Request, data: Sequence[Any], types: Sequence[Type]) -> list[Bucket]:
        if (device := types[0].device).startswith("cuda"):
            if device != self._gpu and self._gpus is not None:
                raise ValueError(f"{request.call}: this rank's GPU is {self._gpu}, but x is on {device}")
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError(f"{request.call}: a collective cannot be captured in a CUDA graph")
        ranks = self.size if request.exchange == "gather" else None
        return [Bucket(places, data, types, ranks) for places in grouped(tuple(types))]

    def withdraw(self, request: Request, error: Exception) -> None:
        """Call this in place of `exchange` after a local error. The other ranks' `exchange` then raises."""
        self._agree(request, _FAILED, error)
        self._is_in_step = True

    def exchange(
        self, request: Request, buckets: Sequence[Bucket], faults: Sequence[Fault]
    ) -> tuple[list[Any], Verdict | None]:
        """Each result's data, and a verdict if any rank's operands may have a fault."""
        state = self._agree(request, _SUSPECT if faults else _SOUND, None)
        for bucket in buckets:
            if len(bucket.sent):
                self._send(request, bucket)
        verdict = None
        if state == _SUSPECT:
            verdict = _SharedVerdict(self._fault_thread.submit(self._first_fault, request.call, faults))
        self._is_in_step = True
        results = {place: x for bucket in buckets for place, x in zip(bucket.places, bucket.results())}
        return [results[place] for place in range(len(results))], verdict

    def _agree(self, request: Request, state: int, failure: Exception | None) -> int:
        """Compare requests, and return the ranks' worst state. The caller must then set `_is_in_step`."""
        self.meetings += 1
        if not self._is_in_step:
            raise RuntimeError(f"{request.call}: the ranks are out of step, as a collective broke off")
        self._is_in_step = False
        try:
            digests, states = self._numbers(self._hosts, [digest(request), state])
        except RuntimeError as error:
            raise RuntimeError(
                f"{request.call}: another rank has ended, or did not make this call in time"
            ) from error
        if _FAILED in states:
            rank = states.index(_FAILED)
            cause = self._objects(self._hosts, repr(failure))[rank]
            refusal: Exception = RuntimeError(f"{request.call}: rank {rank} failed with {cause}")
        elif len(set(digests)) > 1:
            refusal = disagreement(request.call, self._objects(self._hosts, description(request)))
        else:
            return max(states)
        if failure is not None:
            return _FAILED
        self._is_in_step = True
        raise refusal

    def _send(self, request: Request, bucket: Bucket) -> None:
        sent, received = bucket.sent, bucket.received
        counts.launches += 1
        if sent.is_cuda and self._gpus is None:
            counts.syncs += 1
            sent = sent.cpu()
            received = sent.new_empty(len(received)) if request.exchange == "gather" else sent
        group = self._gpus if sent.is_cuda else self._hosts
        if request.exchange == "sum":
            dist.all_reduce(sent.view(bucket.summed_as), group=group)
        elif request.exchange == "gather":
            _gather_into(received, sent, group=group)
        else:
            dist.broadcast(sent, request.root, group=group)
        if received is not bucket.received:
            bucket.received.copy_(received)

    def _first_fault(self, call: str, faults: Sequence[Fault]) -> Exception | None:
        """The error of the first rank with a fault, if any. Every rank runs this on its fault thread."""
        for fault in faults:
            fault.verdict.wait()
        mine = next((fault.verdict.error for fault in faults if fault.verdict.error is not None), None)
        (flags,) = self._numbers(self._fault_group, [mine is not None])
        if not any(flags):
            return None
        if mine is not None and not hasattr(mine, "rank"):  # else it has been passed round before
            mine = type(mine)(f"{call}: on rank {self.rank}, {mine}")
            mine.rank = self.rank  # type: ignore[attr-defined]
        return self._objects(self._fault_group, mine)[flags.index(True)]

    def _numbers(self, group: Any, mine: list[int]) -> list[list[int]]:
        """All-gather integers: for each of `mine`, its value on every rank."""
        table = torch.zeros(self.size * len(mine), dtype=torch.int64, device="cpu")
        _gather_into(table, torch.tensor(mine, dtype=torch.int64, device="cpu"), group=group)
        return table.view(self.size, -1).T.tolist()

    def _objects(self, group: Any, mine: Any) -> list[Any]:
        found = [None] * self.size
        dist.all_gather_object(found, mine, group=group)
        return found


class _SharedVerdict:
    """Whether a launch on any rank met bad input."""

    def __init__(self, future: Future[Exception | None]) -> None:
        self.settled = False
        self.error: Any = None
        self._done = threading.Event()
        future.add_done_callback(self._settle)

    def _settle(self, future: Future[Any]) -> None:
        self.error = future.exception() or future.result()
        self.settled = True
        self._done.set()

    def wait(self) -> None:
        self._done.wait()


def _own_gpu() -> str | None:
    """None unless arrays go to a GPU by default."""
    if not (default := resolve()).startswith("cuda"):
        return None
    place = os.environ.get("LOCAL_RANK")
    return default if place is None else f"cuda:{int(place) % torch.cuda.device_count()}"
