"""Seeded loops as scripts have them: stencils, edges, components, sweeps, and sizes that change by the turn.

One loop runs at any `n` and `m`, so its plans are tried at other sizes than they were made for.
"""

import functools
import random

import numpy as np

START = """
a, b = (xp.asarray(np.sin(np.arange(n * m) * k).reshape(n, m)) for k in (1.3, 2.1))
c = xp.asarray(np.cos(np.arange(n * m * 3) * 0.7).reshape(n, m, 3))
r, log, grown, kept = xp.asarray(np.cos(np.arange(m))), xp.zeros(turns), xp.zeros((0, m)), []
for t in range(turns):
    i, j = t % max(n, 1), t % max(m, 1)
"""

# These hold at any size. {x} and {y} are matrices, perhaps the same one, and {p} and {q} are components.
ANYWHERE = [
    "{x} = xp.tanh({x} + .3 * {y})",
    "{x} *= .9",
    "{x} = {y}.copy()",
    "{x}[1:-1, 1:-1] = .25 * ({y}[2:, 1:-1] + {y}[:-2, 1:-1] + {y}[1:-1, 2:] + {y}[1:-1, :-2])",
    "{x}[1:-1, 1:-1] += .1 * ({y}[2:, 1:-1] - {x}[1:-1, 1:-1])",
    "{x}[1:] = .5 * ({x}[1:] - {y}[:-1])",
    "{x}[::2, 1:] = .5 * {y}[::2, :-1]",
    "{x}[:1] = .5",
    "{x}[:, -1:] = {y}[:, :1]",
    "{x}[t:, t:] -= .1 * xp.tanh(xp.outer({x}[t:].sum(1), r[t:]))",
    "{x} = .3 * (xp.pad({y}, 1)[2:, 1:-1] + xp.pad({x}, 1)[1:-1, :-2])",
    "{x} = .5 * (xp.roll({y}, 1, 0) - xp.roll({x}, t, 1))",
    "{x} = xp.concatenate([{y}[:, j:], -{x}[:, :j]], 1)",
    "{x} = xp.stack([{x}, xp.sin({y})]).mean(0)",
    "{x} = .5 * c[..., {p}] + .1 * c.sum(2)",
    "{x} = xp.tanh({y}.T.reshape(n, m))",
    "{x} = xp.sin(xp.cumsum({y}, 1))",
    "{x} = xp.cumsum({x}, 0) / xp.arange(1, n + 1)[:, None] - .1 * {y}[::-1]",
    "{x}[{y} > .1234] *= -.5",
    "c[..., {p}] = .5 * (c[..., {q}] + {x})",
    "c[:, :, {p}] = xp.roll(c[:, :, {q}], 1, 1)",
    "c[1:, :, {p}] += .1 * xp.tanh(c[:-1, :, {q}])",
    "d = xp.zeros_like(c); d[:-1, :, {p}] += {x}[1:]; d[:, 1:, {q}] -= c[:, :-1, 0]; c = .5 * c + .2 * d",
    "c = xp.stack([c[..., {p}], {x}, -c[..., {q}]], -1)",
    "r = xp.tanh(({x} @ r) @ {y})",
    "r = xp.tanh(r + {x}[t:].sum(0))",
    "r[j:] = .5 * r[j:] + xp.tanh(r[:j].sum())",
    "log[t] = ({x}[t:] * {y}[: max(n - t, 0)]).sum()",
    "log[t] += xp.vdot(r, r)",
    "grown = xp.concatenate([grown, r[None]]); r = xp.tanh((xp.exp(-grown * grown) * grown).sum(0) + .1)",
    "kept.append(({x} * {y}).sum())",
    "kept.append(2 * {x})",
    "if t % 5 == 4: {x} = -{y}",
]
# These need an element on each axis.
INSIDE = [
    "{x}[:, j] = .5 * ({x}[:, j - 1] + {y}[:, j])",
    "{x}[i] -= .3 * xp.tanh({x}[i - 1] * r)",
    "step = {x}[:, j] / (2 + {y}[:, j - 1] ** 2); {y}[:, j] = .5 * step; {x}[:, j] -= step",
    "{x}[i, j] = {y}[-1, 0] * .5",
    "{x}[0] = {x}[-1]; {x}[:, 0] = {x}[:, -1]",
    "c[i, :, {p}] = c[i - 1, :, {q}]",
    "r[0] += .1 * xp.tanh(xp.linalg.norm(r))",
    "{x} = xp.minimum({x}, {x}[:, j, None] + .5 * {x}[i] + .5) * .5",
    "{x} = xp.exp({x} - {x}.max(1, keepdims=True)); {x} /= {x}.sum(1, keepdims=True)",
    "xp.add.at(r, xp.arange(n * m) % m, .01 * xp.tanh({x}.ravel()))",
]
READS = ["kept.append(float({x}.sum()))", "if float(r.sum()) > 1e9: break"]


@functools.cache
def source(seed):
    rng = random.Random(seed)
    lines = rng.choices(ANYWHERE + INSIDE, k=rng.randint(1, 6)) + rng.choices(READS, k=seed % 4 == 0)
    body = []
    for line in rng.sample(lines, len(lines)):
        x, y, p, q = *rng.choices("ab", k=2), *rng.choices(range(3), k=2)
        body.append(f"    {'if n and m: ' * (line in INSIDE)}{line.format(x=x, y=y, p=p, q=q)}\n")
    return START + "".join(body)


@functools.cache
def _compiled(seed):
    return compile(source(seed), f"<loop {seed}>", "exec")


def run(seed, xp, n, m, turns):
    scope = {"xp": xp, "np": np, "n": n, "m": m, "turns": turns}
    exec(_compiled(seed), scope)
    return [*(scope[name] for name in ("a", "b", "c", "r", "log", "grown")), *scope["kept"]]
