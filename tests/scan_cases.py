"""What the scans' tests share: their operands, and loops to judge them by."""

import numpy as np
import torch
from implementations import through_torch

import tritonops
from frontend._core.trees import tree_map
from frontend.testing import assert_close

CUMULATIVE = ["cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"]
SCANS = [*CUMULATIVE, "linear_recurrence"]
_STEPS = {
    "cumsum": (0.0, torch.add),
    "cumprod": (1.0, torch.mul),
    "cummax": (-np.inf, lambda best, x: torch.where(x > best, x, best)),
    "cummin": (np.inf, lambda best, x: torch.where(x < best, x, best)),
    "logcumsumexp": (-np.inf, torch.logaddexp),
}


class Loops:
    """The definitions, one step at a time. torch's autograd gives their gradients."""

    def __getattr__(self, name):
        identity, combine = _STEPS[name]

        def scan(x, axis, reverse=False, exclusive=False, resets=False):
            steps, results = _steps(axis, reverse, x, torch.as_tensor(resets)), []
            state = steps[0][0]
            for t, (step, starts) in enumerate(steps):
                before = torch.where(starts | (t == 0), identity, state)
                state = torch.where(starts, step, combine(state, step)) if t else step
                results.append(before if exclusive else state)
            return torch.stack(results[:: -1 if reverse else 1], axis)

        return scan

    def linear_recurrence(self, a, b, axis=0, initial=0.0, reverse=False, resets=False, return_final=False):
        h, results = initial, []
        for factor, term, starts in _steps(axis, reverse, a, b, torch.as_tensor(resets)):
            results.append(h := torch.where(starts, term, factor * h + term))
        states = torch.stack(results[:: -1 if reverse else 1], axis)
        return (states, h) if return_final else states


def _steps(axis, reverse, *tensors):
    return list(zip(*(x.unbind(axis) for x in torch.broadcast_tensors(*tensors))))[:: -1 if reverse else 1]


by_loops = through_torch(Loops(), "cpu")
# For lengths that loops cannot reach. The tests of short ones hold it to the loops.
by_reference = through_torch(tritonops.reference, "cuda" if torch.cuda.is_available() else "cpu")


def operands(name, shape, dtype=np.float32, seed=0):
    """Data on which the scan neither overflows nor dies out."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    if name == "cumprod":
        x = np.sign(x) * np.exp(rng.standard_normal(shape) / max(shape) ** 0.5)
    if np.dtype(dtype).kind == "c":
        turns = np.exp(2j * np.pi * rng.random((2, *shape)))
        return [(turns[0] * rng.uniform(0.9, 1, shape)).astype(dtype), (turns[1] * x).astype(dtype)]
    if name == "linear_recurrence":
        return [
            (np.sign(x) * rng.uniform(0.9, 1, shape)).astype(dtype),
            rng.standard_normal(shape).astype(dtype),
        ]
    return [x.astype(dtype)]


def _widened(x):
    return x.astype(np.complex128 if np.iscomplexobj(x) else np.float64)


def check_scan(call, name, arrays, axis, judge=by_loops, gradients=True, **options):
    """The result and the gradients, against float64. Rounding is relative to the sum of the terms' sizes."""
    exact = [_widened(x) for x in arrays]
    shape = np.broadcast_shapes(*(x.shape for x in arrays[:2]))
    g, other = np.random.default_rng(1).standard_normal((2, *shape))
    g = (g + 1j * other if np.iscomplexobj(exact[-1]) else g).astype(arrays[-1].dtype)
    upstream = [g, g.take(0, axis)] if options.get("return_final") else g
    expected = judge(name, *exact, g=tree_map(_widened, upstream), axis=axis, **options)
    signed = name in ("cumsum", "cumprod", "linear_recurrence")
    weights = tree_map(lambda x: abs(_widened(x)), upstream)
    sizes = judge(name, *(map(abs, exact) if signed else exact), g=weights, axis=axis, **options)
    ulps = 8
    if name == "cumprod":  # every factor rounds
        ulps += 2 * shape[axis] ** 0.5
    if name == "logcumsumexp":  # and so does every difference with the result
        sizes[0], ulps = 1.0, 8 * (1 + np.log(shape[axis]))

    results = (
        call(name, *arrays, g=upstream, axis=axis, **options)
        if gradients
        else [call(name, *arrays, axis=axis, **options)]
    )
    for place, (result, wanted, size) in enumerate(zip(results, expected, sizes)):
        assert result.dtype == arrays[0].dtype
        if name == "linear_recurrence" and place == 1 and result.itemsize == 2:
            size = size * 2.0**14  # it has the rounded result as a factor: 2**-23 becomes 2**-9
        message = f"{name} {shape} axis {axis} {options}, output {place}"
        assert_close(result, wanted, magnitude=np.nan_to_num(abs(size), posinf=0), ulps=ulps, err_msg=message)
