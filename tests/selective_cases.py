"""Operands for the selective scan, and a float64 loop that autograd differentiates."""

import torch

from frontend.testing import assert_close

STREAMS = ("u", "delta", "B", "C")


def random_operands(batch, T, channels, N, device="cpu", dtype=torch.float32, resets=None):
    """By name, with the results' gradients `g` and `g_final`. `resets` are the first sequence's steps."""
    rng = torch.Generator().manual_seed(T)
    shapes = {
        "u": (batch, T, channels), "delta": (batch, T, channels), "A": (channels, N), "B": (batch, T, N),
        "C": (batch, T, N), "D": (channels,), "initial": (batch, channels, N), "g": (batch, T, channels),
        "g_final": (batch, channels, N),
    }  # fmt: skip
    wide = torch.promote_types(dtype, torch.float32)
    made = {name: torch.randn(shape, generator=rng, dtype=wide) for name, shape in shapes.items()}
    made["delta"], made["A"] = (made["delta"] - 3).exp(), -(made["A"] - 1).exp()
    made |= {name: made[name].to(dtype) for name in (*STREAMS, "g")}
    if resets is not None:
        made["resets"] = torch.zeros((batch, T), dtype=torch.bool)
        made["resets"][0, resets] = True
    return {name: x.to(device) for name, x in made.items()}


def loop(u, delta, A, B, C, D=None, *, initial=None, resets=None, return_final=True):
    h, outputs = u.new_zeros((len(u), *A.shape)) if initial is None else initial, []
    for t, (ut, dt, Bt, Ct) in enumerate(zip(*(x.unbind(1) for x in (u, delta, B, C)))):
        if resets is not None:
            h = torch.where(resets[:, t, None, None], 0, h)
        h = (dt[..., None] * A).exp() * h + (dt * ut)[..., None] * Bt[:, None]
        outputs.append((h * Ct[:, None]).sum(2) + (0 if D is None else D * ut))
    return torch.stack(outputs, 1), h


def with_gradients(scan, operands):
    """y, the final state and the operands' gradients, by name. `g` or `g_final` may be missing."""
    given = {name: x.detach() for name, x in operands.items() if name not in ("g", "g_final")}
    leaves = {name: x.requires_grad_() for name, x in given.items() if name != "resets"}
    y, final = scan(**given, return_final=True)
    used = [(x, operands[name]) for x, name in ((y, "g"), (final, "g_final")) if name in operands]
    results, upstream = zip(*used)
    gradients = torch.autograd.grad(results, [*leaves.values()], upstream, materialize_grads=True)
    return {"y": y.detach(), "final": final.detach(), **dict(zip(leaves, gradients))}


def expected(operands):
    return with_gradients(loop, {name: x if name == "resets" else x.double() for name, x in operands.items()})


def assert_near(found, truth, steps):
    """A GPU's exponential is off by a rounding or two, at each of the steps that a state remembers."""
    assert_close(found, truth, magnitude=truth.abs().max().item(), ulps=16 + min(steps, 200) / 2)


def check(scan, operands):
    found, truth = with_gradients(scan, operands), expected(operands)
    dtypes = {name: x.dtype for name, x in operands.items()}
    dtypes |= {"y": dtypes["u"], "final": torch.promote_types(dtypes["u"], torch.float32)}
    for name, x in found.items():
        assert x.dtype == dtypes[name], name
        assert_near(x, truth[name], operands["u"].shape[1])
    return found
