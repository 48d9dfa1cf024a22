"""The GRU and its derivatives. The gates are the update, the reset, the candidate and the reset state."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from torch import Tensor

from tritonops._library import operation
from tritonops.runtime.declaring import Library, Needed, Wanted, refuse_second_derivative
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folding


def _refuse(*args: Any) -> NoReturn:
    refuse_second_derivative("gru", "use tritonops.reference.gru, or write the step with frontend's scan")


def _gradient(lib: Library, g: Any, results: Any, wanted: Wanted, *args: Any) -> Any:
    if g[1] is not None or g[2] is not None:
        _refuse()
    (_, states, gates), (*weights, _, shared) = results, args[4:]
    for_initial, for_inputs = lib[backward](g[0], *weights, states, gates)
    n, for_inputs = states.shape[-1], list(for_inputs)
    before, gated = states[:-1].reshape(-1, n), gates[3].reshape(-1, n)
    for_weights = [
        lib.product(left.T, right.reshape(-1, n)) if want else None
        for left, right, want in zip((gated, before, before), for_inputs, wanted[4:])
    ]
    return for_initial.sum(0) if shared else for_initial, *for_inputs, *for_weights


def _tangents(lib: Library, moved: Any, results: Any, *args: Any) -> Any:
    """Scan the linearised step along the saved states. The weights' tangents enter outside the loop."""
    xp, (_, states, gates), (*weights, return_sequence, _) = lib.xp, results, args[4:]
    dtype, before, driving = lib.dtype(states), states[:-1], []
    Ws, Wu, Wr = (lib.cast(weight, dtype) for weight in weights)
    for left, moved_input, moved_weight in zip((gates[3], before, before), moved[1:4], moved[4:]):
        total = xp.zeros_like(before) if moved_input is None else lib.cast(moved_input, dtype)
        driving.append(total if moved_weight is None else total + left @ moved_weight)

    def step(h: Any, u: Any, r: Any, c: Any, xs: Any, xu: Any, xr: Any, dh: Any) -> list[Any]:
        dr, du = r * (1 - r) * (dh @ Wr + xr), u * (1 - u) * (dh @ Wu + xu)
        dgated = dh * r + h * dr
        dc = (1 - c * c) * (dgated @ Ws + xs)
        return [du * (c - h) + u * dc + (1 - u) * dh, du, dr, dc, dgated]

    first = xp.zeros_like(states[0]) if moved[0] is None else xp.broadcast_to(moved[0], states.shape[1:])
    first = lib.cast(first, dtype)
    later, *of_gates = lib.scan(step, [before, *gates[:3], *driving], [first, *[None] * 4])
    return later if return_sequence else later[-1], xp.concatenate([first[None], later]), xp.stack(of_gates)


def _batch(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], initial: Any, *args: Any) -> Any:
    *operands, return_sequence, shared, needed = args
    if shared:
        initial = lib.xp.broadcast_to(initial[..., None, :], (*initial.shape[:-1], *operands[0].shape[-2:]))
    fold = folding((0, 1, 1, 1, None, None, None), (int(return_sequence), 1, 2))
    return fold(lib, run, mapped, initial, *operands, return_sequence, False, needed)


@operation(
    "gru",
    gradient=_gradient,
    reads=dict.fromkeys(("initial", "xs", "xu", "xr", "Ws", "Wu", "Wr"), "Ws Wu Wr"),
    saves=(1, 2),
    tangents=_tangents,
    batch=_batch,
    plain=True,
)
def forward(
    initial: Tensor, xs: Tensor, xu: Tensor, xr: Tensor, Ws: Tensor, Wu: Tensor, Wr: Tensor,
    return_sequence: bool, shared: bool, needed: Needed,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    """The result, all states from the initial one on, and the gates. `shared`: `initial` is (n,)."""
    (steps, *state), dtype = xs.shape, working_dtype(xs.dtype)
    result = xs.new_empty(xs.shape if return_sequence else state)
    if not any(needed[1:]):
        return result, None, None
    return (
        result,
        xs.new_empty((steps + 1, *state), dtype=dtype),
        xs.new_empty((4, steps, *state), dtype=dtype),
    )


def _batch_gradient(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], g: Any, *args: Any) -> Any:
    return folding((g.ndim - mapped[0] - 2, None, None, None, 1, 2), (0, 2))(lib, run, mapped, g, *args)


@operation("gru_gradient", gradient=_refuse, batch=_batch_gradient)
def backward(
    g: Tensor, Ws: Tensor, Wu: Tensor, Wr: Tensor, states: Tensor, gates: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients for the initial states and the inputs. `g` is for the last state, or for all."""
    return states.new_empty(states.shape[1:]), states.new_empty((3, *gates.shape[1:]))
