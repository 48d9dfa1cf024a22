"""A loss and two optimisers. Their state is plain containers of arrays, so `jit` and `dump` take it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from frontend._array.atomic import atomic
from frontend._array.conversion import convert, convert_all
from frontend._array.handle import require_writeable
from frontend._core.array import Array
from frontend._core.dtypes import INT64, kind, part_dtype, working_dtype
from frontend._core.structures import leaves_like
from frontend._core.trees import leaves, tree_map
from frontend._core.types import require_same_device
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import refuse_if
from frontend.nn._operands import float_dtype


@atomic
def mse(x: Any, y: Any) -> Array:
    """Half the mean of the squared differences, so that the gradient for x is `(x - y) / x.size`."""
    x, y = convert_all(x, y)
    if x.shape != y.shape:
        raise ValueError(f"mse: the shapes differ: {x.shape} and {y.shape}")
    dtype = float_dtype([x, y])
    return convert((xp.subtract(x, y, dtype=working_dtype(dtype)) ** 2).mean() / 2, dtype)[()]


def _matched(op: str, params: Any, **others: Any) -> list[tuple[Any, ...]]:
    """Each parameter with its leaves of `others`. All are checked first, so an error changes nothing."""
    columns = [leaves(params), *(leaves_like(f"{op}: {name}", params, tree) for name, tree in others.items())]
    for p, *parts in zip(*columns):
        if not isinstance(p, Array) or kind(p.dtype) not in "fc" or p._is_scalar:
            given = "a scalar" if xp.isscalar(p) else p.dtype if isinstance(p, Array) else type(p).__name__
            raise TypeError(f"{op}: parameters must be floating-point frontend arrays, got {given}")
        require_writeable(p)
        for name, part in zip(others, parts):
            if part is not None and xp.shape(part) != p.shape:
                raise ValueError(
                    f"{op}: a parameter has shape {p.shape}, its part of {name} {xp.shape(part)}"
                )
            if xp.iscomplexobj(part) and p.dtype.kind != "c":
                raise TypeError(f"{op}: a parameter is real, but its part of {name} is complex")
            require_same_device(op, p.device, part.device if isinstance(part, Array) else p.device)
    if len({id(p) for p in columns[0]}) < len(columns[0]):
        raise ValueError(f"{op}: a parameter stands twice; give it once, with the sum of its gradients")
    return [
        (p, convert(g, None, p.device).copy("K"), *rest) for p, g, *rest in zip(*columns) if g is not None
    ]


def _require_state(optimiser: str, state: Any, *keys: str) -> None:
    if not isinstance(state, Mapping) or not state.keys() >= set(keys):
        raise TypeError(f"{optimiser}_step: state must come from {optimiser}_state")


def _zeros(params: Any, dtype_of: Any = lambda dtype: dtype) -> Any:
    return tree_map(lambda p: xp.zeros_like(p, dtype_of(working_dtype(p.dtype))), params)


@atomic
def sgd_state(params: Any) -> dict[str, Any]:
    """What `sgd_step` needs for momentum."""
    return {"velocity": _zeros(params)}


@atomic
def sgd_step(
    params: Any,
    grads: Any,
    state: Any = None,
    *,
    lr: Any = 0.01,
    momentum: Any = None,
    weight_decay: Any = None,
) -> None:
    """`p -= lr * g` for each array in nested containers, in place. A gradient of None leaves it be.

    With `momentum`, `state` from `sgd_state` keeps `v = momentum * v + g`, which takes the place of g.
    `weight_decay * p` is added to g. With neither, a sparse gradient touches only its rows.
    """
    if (momentum is None) != (state is None):
        raise ValueError("sgd_step: momentum and a state from sgd_state go together")
    if state is not None:
        _require_state("sgd", state, "velocity")
    kept = {} if state is None else {"velocity": state["velocity"]}
    for p, g, *velocity in _matched("sgd_step", params, grads=grads, **kept):
        g = g if weight_decay is None else g + weight_decay * p
        for v in velocity:
            g = v[...] = momentum * v + g
        p -= lr * g


@atomic
def adam_state(params: Any) -> dict[str, Any]:
    """The count of steps and the running moments, which for 16-bit parameters are float32."""
    device = leaves(params)[0].device if leaves(params) else None
    return {
        "step": xp.zeros((), INT64, device=device),
        "mean": _zeros(params),
        "square": _zeros(params, part_dtype),
    }


@atomic
def adam_step(
    params: Any, grads: Any, state: dict[str, Any], *, lr: Any = 1e-3, betas: Any = (0.9, 0.999),
    eps: Any = 1e-8, weight_decay: Any = None,
) -> None:  # fmt: skip
    """One step of Adam, in place, on `params` and on `state` from `adam_state`. `weight_decay` is AdamW's."""
    _require_state("adam", state, "step", "mean", "square")
    if len(betas) != 2:
        raise ValueError(f"adam_step: betas must be a pair, got {len(betas)} of them")
    for beta in betas:
        if not isinstance(beta, Array):
            refuse_if(np.logical_or(beta < 0, beta >= 1), ValueError, "adam_step: betas must lie in [0, 1)")
    rows = _matched("adam_step", params, grads=grads, mean=state["mean"], square=state["square"])
    if len(rows) < len(leaves(params)):  # its moments would lag behind the count
        raise ValueError("adam_step: a gradient is None; leave frozen parameters out")
    state["step"] += 1
    first, second = (1 - beta ** state["step"] for beta in betas)
    for p, g, mean, square in rows:
        g, real = convert(g, mean.dtype), square.dtype
        mean[...] = betas[0] * mean + (1 - betas[0]) * g
        square[...] = betas[1] * square + (1 - betas[1]) * (g * g.conj()).real
        change = mean / convert(first, real) / (xp.sqrt(square / convert(second, real)) + eps)
        p -= lr * (change if weight_decay is None else change + weight_decay * convert(p, mean.dtype))
