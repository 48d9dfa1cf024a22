"""The state of a factored layer, behind ops with effects: each runs at the call, exactly once.

`factors` is a weak reference, as plans keep their keyword arguments and must not keep a layer alive.
"""

from typing import Any

from frontend.graph.dtypes import FLOAT64
from frontend.plugins.families import implementations
from frontend.plugins.primitives import ArraySpec, primitive


def _effect(name: str, type_rule: Any, run: Any, **options: Any) -> Any:
    return primitive(name, type_rule=type_rule, effect=True, **options, **implementations(run))


def _load(ops: Any, W: Any, *, factors: Any) -> Any:
    import tritonops

    factors().load(W, kernels=ops is tritonops)
    return W.new_empty(0)


load = _effect("factored_load", lambda W, factors: ArraySpec((0,), W.dtype), _load)

read = _effect(
    "factored_read",
    lambda idx, factors, d, reports: [
        ArraySpec((*idx.shape, d + 1), FLOAT64),
        ArraySpec((d, 2 * d + 2), FLOAT64),
    ],
    lambda ops, idx, factors, d, reports: (factors().rows(idx, reports), factors().probe.clone()),
)

step = _effect(
    "factored_step",
    lambda H, *rest, factors: H,
    lambda ops, H, idx, gA, gq, gs, rate, factors: factors().step(H, idx, gA, gq, gs, rate),
    numbers=(5,),
)

dense = _effect(
    "factored_dense",
    lambda like, factors, shape: ArraySpec(shape, like.dtype),
    lambda ops, like, factors, shape: factors().dense(like.dtype),
)
