"""The GRU kernels as primitives."""

from collections.abc import Callable
from typing import Any

from frontend._core.array import Array
from frontend._core.dtypes import working_dtype
from frontend._families.folding import folded
from frontend._families.lookup import engine, implementations, no_second_derivative
from frontend._numpy.creation.arrays import zeros_like
from frontend._numpy.manipulation.shaping import broadcast_to, concatenate, stack
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._transforms.scan import scan

_refuse_second_derivative = no_second_derivative("gru", "write the step with scan")


def _types(
    initial: ArraySpec, xs: ArraySpec, *rest: ArraySpec, return_sequence: bool, **static: Any
) -> list[ArraySpec]:
    (steps, *state), working = xs.shape, working_dtype(xs.dtype)
    result = xs if return_sequence else ArraySpec(tuple(state), xs.dtype)
    return [result, ArraySpec((steps + 1, *state), working), ArraySpec((4, steps, *state), working)]


def _run(ops: Any, *operands: Any, needed: tuple[bool, ...], return_sequence: bool, **static: Any) -> Any:
    from tritonops._gru.results import forward_results

    return forward_results(engine(ops, "_gru"), operands, return_sequence, any(needed[1:]))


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


def _jvp(tangents: Any, inputs: Any, outputs: Any, *, return_sequence: bool, shared: bool) -> list[Array]:
    """The step's linear part, along the saved states. What moved weights add needs no loop."""
    _, states, gates = outputs
    Ws, Wu, Wr = (weight.astype(states.dtype) for weight in inputs[4:])
    before, driving = states[:-1], []
    for left, moved, moved_weights in zip((gates[3], before, before), tangents[1:4], tangents[4:]):
        total = zeros_like(before) if moved is None else moved.astype(states.dtype)
        driving.append(total if moved_weights is None else total + left @ moved_weights)

    def step(
        h: Array, u: Array, r: Array, c: Array, xs: Array, xu: Array, xr: Array, dh: Array
    ) -> list[Array]:
        dr, du = r * (1 - r) * (dh @ Wr + xr), u * (1 - u) * (dh @ Wu + xu)
        dgated = dh * r + h * dr
        dc = (1 - c * c) * (dgated @ Ws + xs)
        return [du * (c - h) + u * dc + (1 - u) * dh, du, dr, dc, dgated]

    first = zeros_like(states[0]) if tangents[0] is None else broadcast_to(tangents[0], states.shape[1:])
    first = first.astype(states.dtype)
    moved, *moved_gates = scan(step, [before, *gates[:3], *driving], [first, *[None] * 4])
    return [moved if return_sequence else moved[-1], concatenate([first[None], moved]), stack(moved_gates)]


def _batched(inputs: Any, mapped: Any, *, return_sequence: bool, shared: bool) -> Any:
    initial, xs = inputs[:2]
    if shared:
        initial = broadcast_to(initial[..., None, :], (*initial.shape[:-1], *xs.shape[-2:]))
    axes = (0, 1, 1, 1, None, None, None), (int(return_sequence), 1, 2)
    return folded(
        result_and_gates, (initial, *inputs[1:]), mapped, *axes, return_sequence=return_sequence, shared=False
    )


# The result; and every state and the gates, which only a tape keeps.
result_and_gates: Callable[..., Any] = primitive(
    "gru",
    type_rule=_types,
    vjp=_vjp,
    jvp=_jvp,
    batch=_batched,
    saves_inputs=(4, 5, 6),
    saves_outputs=(1, 2),
    skips_outputs=True,
    **implementations(_run),
)

_backward: Callable[..., Any] = primitive(
    "gru_gradient",
    type_rule=lambda g, Ws, Wu, Wr, states, gates: [
        ArraySpec(states.shape[1:], states.dtype),
        ArraySpec((3, *gates.shape[1:]), gates.dtype),
    ],
    vjp=_refuse_second_derivative,
    batch=lambda inputs, mapped: folded(
        _backward, inputs, mapped, (inputs[0].ndim - mapped[0] - 2, None, None, None, 1, 2), (0, 2)
    ),
    saves_inputs=(),
    saves_outputs=(),
    **implementations(lambda ops, g, *operands: engine(ops, "_gru").backward(g, operands[:3], *operands[3:])),
)
