"""The activation `x + sin(x)**2` as one op, and a rewrite that finds it in plain NumPy code."""

from typing import Any

import numpy as np

import frontend as fnp

__all__ = ["snake"]

_DTYPES = (np.float32, np.float64)


def _type_rule(x: fnp.ArraySpec) -> fnp.ArraySpec:
    if x.dtype not in _DTYPES:
        raise TypeError(f"snake: takes float32 or float64, got {x.dtype}")
    return x


def _on_gpu(x: Any) -> Any:
    from snake.kernel import run  # only now: every program imports this module, and `cpu` needs no Triton

    return run(x)


snake = fnp.primitive(
    "snake",
    type_rule=_type_rule,
    gpu=_on_gpu,
    reference=lambda x: x + np.sin(x) ** 2,
    vjp=lambda g, inputs, output: [g * (1 + fnp.sin(2 * inputs[0]))],
    saves_outputs=(),
)


@fnp.rewrite("snake")
def _find_snake(e: fnp.Expression) -> fnp.Array | None:
    if e.op != "add" or e.dtype not in _DTYPES:
        return None
    x, square = e.inputs
    if square.op != "fixed_power" or square.static["exponent"] != 2:
        return None
    (sine,) = square.inputs
    return snake(x.array) if sine.op == "sin" and sine.inputs == (x,) else None
