"""One call of each kernel family, for the `call` fixture. A `scale` of 1 suits the interpreter.

Sizes are odd, so that the last tiles are partial, and indices repeat, so that many terms meet in each sum.
"""

import numpy as np
import pytest

from _tritonops.triton_mode import interpreting

compiled_or_on_cpu = pytest.mark.parametrize(
    "call", ["cpu", *(pytest.param(x, marks=pytest.mark.gpu) for x in ("kernels", "frontend"))], indirect=True
)


def _table(floats, below, k):
    """By op: its operands, and its options. `g` is the gradient of its results."""
    rows, batch, steps, image = 5 * k, k, 2 + 2 * k, 4 + 2 * k
    blocks, into = floats(3, 2, 9, 7), (below(3, rows, 2), below(2, rows, 2))
    frames, labels, target = np.full(batch, steps), 1 + below(4, batch, steps // 2), below(15, rows)
    return {
        "sparse_block_gemv": ([floats(rows, 2, 7), blocks, floats(rows, 2, 9), *into], {}),
        "sparse_block_outer": ([blocks, floats(rows, 2, 9), floats(rows, 2, 7), *into], {}),
        "h_softmax": (
            [floats(rows, 9), rows, 15, 3, 5, floats(9, 3), floats(3), floats(3, 9, 5), floats(3, 5), target],
            {},
        ),
        "max_pool2d": ([floats(2, 3, image + 1, image + 1), 3, 2], {}),
        "avg_pool2d": ([floats(2, 3, image + 1, image + 1), 3, 2], {}),
        "prob_max_pool": ([floats(2, 3, image, image), (2, 2)], {"g": (1.5, 0.3)}),
        "cumsum": ([floats(37 * k**3), 0], {}),
        "linear_recurrence": ([floats(7 * k**2, 3) / 3, floats(7 * k**2, 3)], {}),
        "selective_scan": (
            [*abs(floats(2, batch, steps, rows)), -abs(floats(rows, 3)), *floats(2, batch, steps, 3)],
            {},
        ),
        "ctc": ([floats(steps, batch, 5), labels, frames], {}),
        "gru": ([floats(rows, 5), *floats(3, 3, rows, 5), *floats(3, 5, 5)], {}),
        "crop": (
            [floats(2, 1, image, image), None, None, image / 2 + floats(2, 2) / 4, 1 + floats(2, 2) ** 2, 3],
            {},
        ),
        "row_switch": ([below(2, rows), floats(rows, 7), floats(rows, 7)], {}),
        "masked_careduce": ([below(2, 5 * k**2), *floats(2, 5 * k**2, 7)], {}),
        "stdp": (
            [floats(2, 3, image, image) > 1, floats(2, 1, image, image) > 0, abs(floats(3, 1, 3, 3)) / 4],
            {"g": None},
        ),
    }


def family_call(name, scale=None):
    """The operands and the options. The default scale keeps many programs of a GPU busy at once."""
    scale = scale or (2 if interpreting() else 31)
    rng = np.random.default_rng(0)
    operands, options = _table(
        lambda *shape: rng.standard_normal(shape, np.float32),
        lambda n, *shape: rng.integers(0, n, shape),
        scale,
    )[name]
    return operands, {"g": 0.7} | options


FAMILIES = list(_table(lambda *shape: np.ones(shape), lambda n, *shape: np.zeros(shape, int), 1))
