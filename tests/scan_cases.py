"""What the scans' tests share: their operands, and loops to judge them by."""

import numpy as np
import torch
from implementations import through_torch

import tritonops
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

        def scan(x, axis, reverse=False, exclusive=False):
            steps = list(x.unbind(axis))[:: -1 if reverse else 1]
            results = [steps[0] * 0 + identity, steps[0]]
            for step in steps[1:]:
                results.append(combine(results[-1], step))
            return torch.stack((results[:-1] if exclusive else results[1:])[:: -1 if reverse else 1], axis)

        return scan

    def linear_recurrence(self, a, b, axis=0, initial=0.0, reverse=False):
        a, b = torch.broadcast_tensors(a, b)
        results = [initial]
        for factor, term in list(zip(a.unbind(axis), b.unbind(axis)))[:: -1 if reverse else 1]:
            results.append(factor * results[-1] + term)
        return torch.stack(results[1:][:: -1 if reverse else 1], axis)


by_loops = through_torch(Loops(), "cpu")
# For lengths that loops cannot reach. The tests of short ones hold it to the loops.
by_reference = through_torch(tritonops.reference, "cuda" if torch.cuda.is_available() else "cpu")


def operands(name, shape, dtype=np.float32, seed=0):
    """Data on which the scan neither overflows nor dies out."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    if name == "cumprod":
        x = np.sign(x) * np.exp(rng.standard_normal(shape) / max(shape) ** 0.5)
    if name == "linear_recurrence":
        return [
            (np.sign(x) * rng.uniform(0.9, 1, shape)).astype(dtype),
            rng.standard_normal(shape).astype(dtype),
        ]
    return [x.astype(dtype)]


def check_scan(call, name, arrays, axis, judge=by_loops, gradients=True, **options):
    """The result and the gradients, against float64. Rounding is relative to the sum of the terms' sizes."""
    exact = [x.astype(np.float64) for x in arrays]
    shape = np.broadcast_shapes(*(x.shape for x in arrays[:2]))
    g = np.random.default_rng(1).standard_normal(shape).astype(arrays[0].dtype)
    expected = judge(name, *exact, g=g.astype(np.float64), axis=axis, **options)
    signed = name in ("cumsum", "cumprod", "linear_recurrence")
    sizes = judge(
        name, *(map(abs, exact) if signed else exact), g=abs(g.astype(np.float64)), axis=axis, **options
    )
    ulps = 8
    if name == "cumprod":  # every factor rounds
        ulps += 2 * shape[axis] ** 0.5
    if name == "logcumsumexp":  # and so does every difference with the result
        sizes[0], ulps = 1.0, 8 * (1 + np.log(shape[axis]))

    results = (
        call(name, *arrays, g=g, axis=axis, **options)
        if gradients
        else [call(name, *arrays, axis=axis, **options)]
    )
    for place, (result, wanted, size) in enumerate(zip(results, expected, sizes)):
        assert result.dtype == arrays[0].dtype
        if name == "linear_recurrence" and place == 1 and result.itemsize == 2:
            size = size * 2.0**14  # it has the rounded result as a factor: 2**-23 becomes 2**-9
        message = f"{name} {shape} axis {axis} {options}, output {place}"
        assert_close(result, wanted, magnitude=np.nan_to_num(abs(size), posinf=0), ulps=ulps, err_msg=message)
