"""One way to call an op in every implementation, on NumPy arrays.

`call(name, *operands, g=None, **options)` gives the result, and with `g` the float arrays' gradients.
"""

import numpy as np
import pytest
import torch

import frontend as fnp
from frontend.backends.tensors import as_numpy, as_tensor

# For sweeps that generate many kernels and nothing new: each one that is interpreted is then compiled twice.
not_interpreted = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


def through_torch(functions, device):
    def call(name, *operands, g=None, **options):
        operands = [as_tensor(np.array(x)).to(device) if _is_array(x) else x for x in operands]
        floats = [
            x.requires_grad_(g is not None) for x in operands if torch.is_tensor(x) and x.is_floating_point()
        ]
        y = _called(functions, name, operands, options)
        if g is None:
            return as_numpy(y.cpu())
        g = as_tensor(np.array(np.broadcast_to(g, y.shape))).to(device, y.dtype)
        gradients = torch.autograd.grad(y, floats, g, materialize_grads=True)
        return [as_numpy(x.cpu()) for x in (y, *gradients)]

    return call


def through_frontend(device):
    def call(name, *operands, g=None, **options):
        operands = [fnp.array(x, device=device) if _is_array(x) else x for x in operands]
        if g is None:
            return np.asarray(_called(fnp.nn, name, operands, options))
        floats = {
            i: x for i, x in enumerate(operands) if isinstance(x, fnp.Array) and x.dtype.kind not in "biu"
        }
        y, pull_back = fnp.vjp(
            lambda floats: _called(fnp.nn, name, [floats.get(i, x) for i, x in enumerate(operands)], options),
            floats,
        )
        (gradients,) = pull_back(np.broadcast_to(g, y.shape))
        return [np.asarray(x) for x in fnp.compute(y, *gradients.values())]

    return call


def _is_array(x):
    return isinstance(x, np.ndarray | np.generic)


def _called(functions, name, operands, options):
    if name == "linear_recurrence" and len(operands) == 3:
        return functions.linear_recurrence(*operands[:2], initial=operands[2], **options)
    return getattr(functions, name)(*operands, **options)
