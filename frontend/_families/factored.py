"""The state of a factored layer, behind ops with effects: each runs at the call, exactly once.

`factors` is a weak reference, as plans keep their keyword arguments and must not keep a layer alive.
"""

from typing import Any

from frontend._array.conversion import convert
from frontend._core.array import Array
from frontend._core.dtypes import FLOAT64
from frontend._families.lookup import implementations, is_reference
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._transforms.tape import stop_gradient


def _effect(name: str, type_rule: Any, run: Any, **options: Any) -> Any:
    return primitive(
        name, type_rule=type_rule, effect=True, **options, **implementations(run, replayable=False)
    )


def _load(ops: Any, W: Any, *, factors: Any) -> Any:
    factors().load(W, kernels=not is_reference(ops))
    return W.new_empty(0)


load = _effect("factored_load", lambda W, factors: ArraySpec((0,), W.dtype), _load)


def _output_types(H: ArraySpec, idx: ArraySpec, *, dtype: Any, **static: Any) -> list[ArraySpec]:
    (m, K), d = idx.shape, H.shape[1]
    results = [ArraySpec(shape, dtype) for shape in ((m, K), (m,), (m,))]
    return [*results, ArraySpec((m, K, d + 1), FLOAT64), ArraySpec((d, 2 * d + 2), FLOAT64)]


def _outputs(ops: Any, H: Any, idx: Any, *, factors: Any, reports: bool, dtype: Any) -> Any:
    from frontend._backends.triton.tensors import torch_dtype

    return *factors().outputs(H, idx, torch_dtype(dtype), reports), factors().probe.clone()


def _outputs_vjp(g: Any, inputs: Any, results: Any, **static: Any) -> list[Array | None]:
    from tritonops._factored.formulas import input_gradient

    # The last two results are the layer's state, which does not vary with H.
    return [input_gradient(convert(inputs[0], FLOAT64), *stop_gradient(results[3:]), *g[:3]), None]


# Gives the layer's A, q and s. The gradient also needs the chosen rows and the probe, as they are now.
outputs = _effect(
    "factored_outputs", _output_types, _outputs, vjp=_outputs_vjp, saves_inputs=(0,), saves_outputs=(3, 4)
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
