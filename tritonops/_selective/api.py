"""The public selective scan."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from tritonops._library import public
from tritonops._selective.operations import OP, forward
from tritonops.runtime.declaring import Library
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.operands import match_axes, require_same_device

_AXES = {
    "u": ("batch", "T", "channels"), "delta": ("batch", "T", "channels"), "A": ("channels", "N"),
    "B": ("batch", "T", "N"), "C": ("batch", "T", "N"), "D": ("channels",), "resets": ("batch", "T"),
    "initial": ("batch", "channels", "N"),
}  # fmt: skip


def _float32_unless_matched(operands: Mapping[str, Tensor]) -> torch.dtype | None:
    """The autocast rule: never round, and widen only if the kernels cannot take the dtypes as they are."""
    allowed = torch.float32, operands["u"].dtype if "u" in operands else None
    return None if all(x.dtype in allowed for x in operands.values()) else torch.float32


@public(_float32_unless_matched, adds="return_final")
def selective_scan(
    lib: Library, u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None = None, *,
    initial: Tensor | None = None, resets: Tensor | None = None, return_final: bool = False,
) -> Any:  # fmt: skip
    """The outputs y (batch, T, channels) of a selective state-space layer, as in Mamba.

        h[t] = exp(delta[t] * A) * h[t - 1] + delta[t] * u[t] * B[t]
        y[t] = (C[t] * h[t]).sum(-1) + D * u[t]

    `u` and `delta` are (batch, T, channels), `A` is (channels, N), `B` and `C` are (batch, T, N), and `D` is
    (channels,). The state (batch, channels, N) starts as `initial` or zero, and is dropped before each step
    at which the boolean `resets` (batch, T) is true. `return_final` gives `(y, last state)`.

    y has the dtype of `u`. If that has 16 bits, the state is float32, and so may any other operand be.
    """
    optional = {name: x for name, x in (("D", D), ("initial", initial)) if x is not None}
    operands = _floats(lib, {"u": u, "delta": delta, "A": A, "B": B, "C": C} | optional)
    if resets is not None:
        operands["resets"] = lib.booleans(OP, "resets", resets, operands["u"])
    u = operands["u"]
    for name, x in operands.items():
        require_same_device(OP, "u", u, name, x)
    match_axes(OP, *[(name, x.shape, _AXES[name]) for name, x in operands.items()])
    if 0 in u.shape or 0 in operands["A"].shape:
        y, final = _without_a_step(lib, operands)
    else:
        y, final = lib[forward](*map(operands.get, _AXES), (True, bool(return_final), False))
    return (y, final) if return_final else y


def _floats(lib: Library, given: Mapping[str, Any]) -> dict[str, Tensor]:
    """The operands in the dtype of u or of the state. Those with no time axis always get the state's."""
    operands = {name: lib.alike(OP, {name: x})[0] for name, x in given.items()}
    is_narrow = lib.dtype(operands["u"]).itemsize == 2
    like_u = {name: x for name, x in operands.items() if not (is_narrow and lib.dtype(x) is torch.float32)}
    operands.update(zip(like_u, lib.alike(OP, like_u)))
    dtype = working_dtype(lib.dtype(operands["u"]))
    return {
        name: x if name in like_u and "T" in _AXES[name] else lib.cast(x, dtype)
        for name, x in operands.items()
    }


def _without_a_step(lib: Library, operands: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """For an empty axis. A sum of nothing ties every operand to the results, so that each gets a gradient."""
    u, A = operands["u"], operands["A"]
    zero = sum(lib.cast(x[:0], lib.dtype(A)).sum() for x in operands.values())
    y = u * operands["D"] + zero if "D" in operands else lib.xp.zeros_like(u) + zero
    final = lib.xp.zeros_like(lib.xp.broadcast_to(A, (u.shape[0], *A.shape))) + operands.get("initial", 0)
    return lib.cast(y, lib.dtype(u)), final + zero
