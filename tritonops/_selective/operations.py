"""The selective scan and its derivatives."""

from typing import Any, NoReturn

from torch import Tensor

from tritonops._library import operation
from tritonops._selective.tiling import SPAN
from tritonops.runtime.declaring import Library, Needed, Wanted, refuse_second_derivative
from tritonops.runtime.devices import ceil_div
from tritonops.runtime.folding import folding

OP = "selective_scan"
_INPUTS = "u delta A B C D"


def _refuse(*args: Any) -> NoReturn:
    refuse_second_derivative(OP, "write the step with frontend's scan")


def _gradient(lib: Library, g: Any, results: Any, wanted: Wanted, *operands: Any) -> Any:
    u, _, _, B, C, *_ = inputs = operands[:7]
    made = lib[backward](*inputs, results[2], lib.xp.zeros_like(u) if g[0] is None else g[0], g[1])
    for_u, for_delta, for_A, for_BC, for_D, for_initial = made
    for_B, for_C = lib.cast(for_BC[:, 0], lib.dtype(B)), lib.cast(for_BC[:, 1], lib.dtype(C))
    for_A, for_D = for_A.sum(0) if wanted[2] else None, for_D.sum(0) if wanted[5] else None
    return for_u, for_delta, for_A, for_B, for_C, for_D, None, for_initial if wanted[7] else None


def _tangents(lib: Library, moved: Any, results: Any, *operands: Any) -> Any:
    """A loop that carries the state and its tangent."""
    xp, (u, delta, A, B, C, D, resets, initial) = lib.xp, operands
    dtype, zeros = lib.dtype(A), xp.zeros_like(xp.broadcast_to(A, (u.shape[0], *A.shape)))
    streams = [xp.moveaxis(lib.cast(x, dtype), 1, 0) for x in (u, delta, B, C)]
    for x, tangent in zip(list(streams), (*moved[:2], *moved[3:5])):
        streams.append(xp.zeros_like(x) if tangent is None else xp.moveaxis(lib.cast(tangent, dtype), 1, 0))
    cuts = xp.zeros_like(streams[0][..., 0], bool) if resets is None else resets.T

    def step(cut: Any, *values: Any) -> list[Any]:
        *rows, h, dh = values
        u, delta, du, ddelta = (x[:, :, None] for x in (*rows[:2], *rows[4:6]))
        B, C, dB, dC = (x[:, None] for x in (*rows[2:4], *rows[6:]))
        h, dh = (xp.where(cut[:, None, None], 0, x) for x in (h, dh))
        decay, dexponent = (
            xp.exp(delta * A),
            ddelta * A if moved[2] is None else ddelta * A + delta * moved[2],
        )
        dh = decay * (dh + dexponent * h) + (ddelta * u + delta * du) * B + delta * u * dB
        h = decay * h + delta * u * B
        return [(dh * C + h * dC).sum(-1), h, dh]

    first = [zeros if x is None else x for x in (initial, moved[7])]
    dy, _, dstates = lib.scan(step, [cuts, *streams], [None, *first])
    if D is not None:
        dy = dy + D * streams[4] + (0 if moved[5] is None else moved[5] * streams[0])
    return xp.moveaxis(dy, 0, 1), dstates[-1]


@operation(
    OP,
    gradient=_gradient,
    # Only the tangents read `initial`, so it is named for an operand that never has a gradient.
    reads=dict.fromkeys(f"{_INPUTS} initial".split(), f"{_INPUTS} resets") | {"resets": "initial"},
    saves=(2,),
    hidden=1,
    batch=folding((0, 0, None, 0, 0, None, 0, 0), (0, 0, 0)),
    tangents=_tangents,
)
def forward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, resets: Tensor | None,
    initial: Tensor | None, needed: Needed,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    """y, the last state, and the state before every SPAN steps. A, D and states have the working dtype."""
    batch, T, _ = u.shape
    final = A.new_empty((batch, *A.shape)) if needed[1] else None
    return (
        u.new_empty(u.shape),
        final,
        A.new_empty((batch, ceil_div(T, SPAN), *A.shape)) if needed[2] else None,
    )


@operation(f"{OP}_gradient", gradient=_refuse, batch=folding((0, 0, None, 0, 0, None, 0, 0, 0, 0), (0,) * 6))
def backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, resets: Tensor | None,
    checkpoints: Tensor, g: Tensor, g_final: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """Each sequence's own gradients for u, delta, A, B and C together, D, and the initial state."""
    (batch, T, channels), N = u.shape, A.shape[1]
    shapes = (channels, N), (2, T, N), (channels,), (channels, N)
    for_A, for_BC, for_D, for_initial = (A.new_empty((batch, *shape)) for shape in shapes)
    return u.new_empty(u.shape), delta.new_empty(u.shape), for_A, for_BC, for_D, for_initial
