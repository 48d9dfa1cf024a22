"""The two signatures of probabilistic pooling and their autograd, over the kernels or the reference."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tritonops._probpool.arguments import AXES, Problem, describe
from tritonops.runtime.devices import upload
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.families import EngineChooser, exported
from tritonops.runtime.gradients import apply, final, needs_autograd
from tritonops.runtime.operands import check_alike, resolved
from tritonops.runtime.remembering import Check, remembered
from tritonops.runtime.shapes import PerAxis

Generator = torch.Generator | np.random.Generator


def probabilistic_functions(module: str, engine_for: EngineChooser) -> list[Callable[..., Any]]:
    def prob_max_pool(
        z: Tensor, pool_shape: PerAxis, top_down: Tensor | None = None, *, rng: Generator | None = None
    ) -> tuple[Tensor, ...]:
        """(p, h) for logits z (N, C, H, W): the probability that each pool is on, and each unit.

        At most one unit of a pool is on, and "off" has the logit `-top_down`. With `rng`, one outcome is
        drawn for each pool, and the result is (p, h, p_sample, h_sample).
        """
        return _pooled("prob_max_pool", engine_for, z, pool_shape, top_down, rng)

    def prob_max_pool_c01b(
        z: Tensor, pool_shape: PerAxis, top_down: Tensor | None = None, *, rng: Generator | None = None
    ) -> tuple[Tensor, ...]:
        """`prob_max_pool` for z (C, H, W, B), with the batch last."""
        return _pooled("prob_max_pool_c01b", engine_for, z, pool_shape, top_down, rng)

    return exported(module, prob_max_pool, prob_max_pool_c01b)


def _checker(op: str) -> Check[Problem]:
    def check(z: Tensor, top_down: Tensor | None, pool_shape: tuple[Any, ...]) -> Problem:
        check_alike(op, {"z": z} if top_down is None else {"z": z, "top_down": top_down}, resolves_neg=True)
        return describe(op, z.shape, z.stride(), pool_shape[0], None if top_down is None else top_down.shape)

    return remembered(check)


_checks = {op: _checker(op) for op in AXES}


def _pooled(
    op: str, engine_for: EngineChooser, z: Tensor, pool_shape: Any, top_down: Tensor | None, rng: Any
) -> tuple[Tensor, ...]:
    problem, engine = _checks[op](z, top_down, (pool_shape,)), engine_for(op, z)
    z, top_down = z.resolve_neg(), None if top_down is None else top_down.resolve_neg()
    uniform = None if rng is None else _draws(rng, z, problem)
    if needs_autograd(z, top_down):
        return apply(_Pool, z, top_down, (uniform, problem, engine))
    return engine.forward(z, top_down, uniform, problem)


def _draws(rng: Any, z: Tensor, problem: Problem) -> Tensor:
    dtype = working_dtype(z.dtype)
    if isinstance(rng, torch.Generator):
        draws = torch.rand(problem.pooled, generator=rng, dtype=dtype, device=rng.device)
    elif isinstance(rng, np.random.Generator):
        draws = torch.from_numpy(
            rng.random(problem.pooled, np.float64 if dtype.itemsize == 8 else np.float32)
        )
    else:
        raise TypeError(f"{problem.op}: rng must be torch's or NumPy's Generator, not {type(rng).__name__}")
    return upload(draws, z.device) if draws.is_cpu and z.is_cuda else draws.to(z.device)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, top_down: Tensor | None, call: tuple[Any, ...]) -> tuple[Tensor, ...]:
        uniform, problem, engine = call
        results = engine.forward(z, top_down, uniform, problem)
        ctx.call = problem, engine
        ctx.save_for_backward(z, top_down)
        ctx.set_materialize_grads(False)
        if uniform is not None:
            ctx.mark_non_differentiable(*results[2:])
        return results

    @staticmethod
    def backward(ctx: Any, gp: Tensor | None, gh: Tensor | None, *for_samples: None) -> tuple[Any, ...]:
        problem, engine = ctx.call
        operands = *ctx.saved_tensors, *resolved(gp, gh), problem, ctx.needs_input_grad[:2]
        return *final(problem.op, engine.backward, *operands), None
