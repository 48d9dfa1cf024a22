"""One way to call an op in every implementation, on NumPy arrays.

`call(name, *operands, g=None, **options)` gives the result, and with `g` the float arrays' gradients.
For an op with several results, `g` has an entry or None for each.
"""

import numpy as np
import pytest
import torch

import frontend as fnp
from frontend._backends.triton.tensors import as_numpy, as_tensor

# For sweeps that generate many kernels and nothing new: each one that is interpreted is then compiled twice.
not_interpreted = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


def through_torch(functions, device):
    def call(name, *operands, g=None, **options):
        operands = [as_tensor(np.array(x)).to(device) if _is_array(x) else x for x in operands]
        floats = [x.requires_grad_(g is not None) for x in operands if _has_a_gradient(x)]
        if _is_array(options.get("resets")):
            options["resets"] = torch.tensor(options["resets"].copy(), device=device)
        y = _called(functions, name, operands, options)
        if g is None:
            return [as_numpy(x.cpu()) for x in y] if isinstance(y, tuple) else as_numpy(y.cpu())
        results, used = _paired(y, g)
        upstream = [as_tensor(np.array(g)).to(device, y.dtype) for y, g in used]
        gradients = torch.autograd.grad([y for y, _ in used], floats, upstream, materialize_grads=True)
        return [as_numpy(x.cpu()) for x in (*results, *gradients)]

    return call


def through_frontend(device):
    def call(name, *operands, g=None, **options):
        operands = [fnp.array(x, device=device) if _is_array(x) else x for x in operands]
        if g is None:
            y = fnp.compute(_called(fnp.nn, name, operands, options))
            return [np.asarray(x) for x in y] if isinstance(y, tuple) else np.asarray(y)
        floats = {
            i: x for i, x in enumerate(operands) if isinstance(x, fnp.Array) and x.dtype.kind not in "biu"
        }
        pairs = []

        def run(floats):
            arguments = [floats.get(i, x) for i, x in enumerate(operands)]
            pairs.extend(_paired(_called(fnp.nn, name, arguments, options), g))
            return [y for y, _ in pairs[1]]

        (gradients,) = fnp.vjp(run, floats)[1]([g for _, g in pairs[1]])
        return [np.asarray(x) for x in fnp.compute(*pairs[0], *gradients.values())]

    return call


def _paired(y, g):
    """Every result, and those that have a gradient together with it."""
    results, upstream = (y, g) if isinstance(y, tuple) else ([y], [g])
    return results, [(y, np.broadcast_to(g, y.shape)) for y, g in zip(results, upstream) if g is not None]


def channels_last(x):
    """The same values, with axis 1 innermost in memory."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


def on_a_gpu(*cases):
    """Parameters that run only there: each new kernel that is interpreted is then compiled twice."""
    return [pytest.param(*case, marks=pytest.mark.gpu) for case in cases]


def _is_array(x):
    return isinstance(x, np.ndarray | np.generic)


def _has_a_gradient(x):
    return torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())


def _called(functions, name, operands, options):
    if name == "linear_recurrence" and len(operands) == 3:
        return functions.linear_recurrence(*operands[:2], initial=operands[2], **options)
    return getattr(functions, name)(*operands, **options)
