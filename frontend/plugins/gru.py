"""The GRU kernels as primitives."""

from typing import Any

from frontend.array.handle import Array
from frontend.graph.dtypes import working_dtype
from frontend.plugins.families import engine, implementations
from frontend.plugins.primitives import ArraySpec, primitive


def _types(
    initial: ArraySpec, xs: ArraySpec, *rest: ArraySpec, return_sequence: bool, **static: Any
) -> list[ArraySpec]:
    (steps, *state), working = xs.shape, working_dtype(xs.dtype)
    result = xs if return_sequence else ArraySpec(tuple(state), xs.dtype)
    return [result, ArraySpec((steps + 1, *state), working), ArraySpec((4, steps, *state), working)]


def _run(ops: Any, *operands: Any, needed: tuple[bool, ...], return_sequence: bool, **static: Any) -> Any:
    from tritonops._gru.results import forward_results

    return forward_results(engine(ops, "_gru"), operands, return_sequence, any(needed[1:]))


def _refuse_second_derivative(*args: Any, **static: Any) -> Any:
    raise NotImplementedError("gru: the second derivative is not implemented; write the step with scan")


def _vjp(g: Any, inputs: Any, outputs: Any, *, shared: bool, **static: Any) -> list[Array]:
    if g[1] is not None or g[2] is not None:
        _refuse_second_derivative()
    _, states, gates = outputs
    for_initial, for_inputs = _backward(g[0], *inputs[4:], states, gates)
    n = states.shape[-1]
    before, gated = states[:-1].reshape(-1, n), gates[3].reshape(-1, n)
    for_weights = [left.T @ right.reshape(-1, n) for left, right in zip((gated, before, before), for_inputs)]
    for_initial = for_initial.sum(0) if shared else for_initial  # before it is rounded
    return [for_initial, *for_inputs, *for_weights]


# The result; and every state and the gates, which only a tape keeps.
result_and_gates = primitive(
    "gru",
    type_rule=_types,
    vjp=_vjp,
    saves_inputs=(4, 5, 6),
    saves_outputs=(1, 2),
    skips_outputs=True,
    **implementations(_run),
)

_backward = primitive(
    "gru_gradient",
    type_rule=lambda g, Ws, Wu, Wr, states, gates: [
        ArraySpec(states.shape[1:], states.dtype),
        ArraySpec((3, *gates.shape[1:]), gates.dtype),
    ],
    vjp=_refuse_second_derivative,
    saves_inputs=(),
    saves_outputs=(),
    **implementations(lambda ops, g, *operands: engine(ops, "_gru").backward(g, operands[:3], *operands[3:])),
)
