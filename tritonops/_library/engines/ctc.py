"""The launchers of `_ctc` as torch ops."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tritonops._ctc import reference
from tritonops._ctc.arguments import Options, describe
from tritonops._library.launches import launch_op
from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.families import launchers_of
from tritonops.runtime.operands import Placed, index_tensor


class _Plan(NamedTuple):
    """The integers and the options, from which each op finds the engine's own plan as it runs."""

    labels: Tensor
    frames: Tensor
    counts: Tensor | None
    op: str
    blank: int
    zero_infinity: bool
    softmax: bool
    per_label: bool

    def forward(self, scores: Tensor, integers: None, keep: bool) -> tuple[Tensor, Tensor]:
        return _losses(scores, self, keep)

    def backward(self, scores: Tensor, kept: Tensor, g: Tensor) -> Tensor:
        return _gradient(scores, self, kept, g)

    def align(self, scores: Tensor, integers: None) -> tuple[Tensor, Tensor]:
        return _paths(scores, self)

    def of(self, engine: Any, scores: Tensor) -> Any:
        return engine.plan_for(scores, *self[:3], self[3:])


def plan_for(scores: Tensor, labels: Any, frames: Any, counts: Any, options: Options) -> tuple[_Plan, None]:
    problem = describe(scores, labels, frames, counts, options, on_host=False)
    labels, frames, counts = (_beside(scores, integers) for integers in problem[:3])
    return _Plan(labels, frames, counts, *options), None


def greedy_decode(scores: Tensor, lengths: Placed | None, blank: int) -> tuple[Tensor, Tensor]:
    return _tokens(scores, _beside(scores, lengths), blank)


def _beside(scores: Tensor, integers: Any) -> Tensor | None:
    return None if integers is None else index_tensor(integers, scores.device)


def _run_losses(engine: Any, scores: Tensor, call: _Plan, keep: bool) -> tuple[Tensor, Tensor | None]:
    plan, integers = call.of(engine, scores)
    losses, kept = plan.forward(scores, integers, keep)
    return losses, kept if keep else None


@launch_op("_ctc", reference, _run_losses)
def _losses(scores: Tensor, call: _Plan, keep: bool) -> tuple[Tensor, Tensor | None]:
    losses = scores.new_empty(scores.shape[1], dtype=working_dtype(scores.dtype))
    if not keep:
        return losses, None
    if runs_kernels(call.op, scores):
        return losses, losses.new_empty(launchers_of("_ctc").kept_size(scores, call.labels))
    return losses, losses.new_empty(scores.shape)


@launch_op(
    "_ctc", reference, lambda engine, scores, call, *rest: call.of(engine, scores)[0].backward(scores, *rest)
)
def _gradient(scores: Tensor, call: _Plan, kept: Tensor, g: Tensor) -> Tensor:
    return torch.empty_like(scores)


def _run_paths(engine: Any, scores: Tensor, call: _Plan) -> tuple[Tensor, Tensor]:
    plan, integers = call.of(engine, scores)
    return plan.align(scores, integers)


@launch_op("_ctc", reference, _run_paths)
def _paths(scores: Tensor, call: _Plan) -> tuple[Tensor, Tensor]:
    T, N, _ = scores.shape
    return scores.new_empty((N, T), dtype=torch.int64), scores.new_empty(
        (N, T), dtype=working_dtype(scores.dtype)
    )


_DECODER = SimpleNamespace(
    greedy_decode=lambda x, lengths, blank: reference.ctc_greedy_decode(x, lengths, blank=blank)
)


@launch_op("_ctc", _DECODER, lambda engine, *args: engine.greedy_decode(*args))
def _tokens(scores: Tensor, lengths: Tensor | None, blank: int) -> tuple[Tensor, Tensor]:
    T, N, _ = scores.shape
    return scores.new_empty((N, T), dtype=torch.int64), scores.new_empty(N, dtype=torch.int64)
