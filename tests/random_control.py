"""Seeded programs of nested loops and branches. Each runs on `frontend`'s, or on Python's with NumPy."""

import random
import types

import numpy as np

import frontend as fnp

ROWS, WIDTH = 16, 3


def _copied(state):
    return {name: np.array(x)[()] for name, x in state.items()}


def _fori_loop(start, stop, body, state, checkpoint):
    for i in range(start, stop):
        state = body(i, _copied(state))
    return state


def _while_loop(cond, body, state, checkpoint):
    while cond(state):
        state = body(_copied(state))
    return state


def _scan(fn, sequences, outputs_info, checkpoint):
    (state, fed), stacks = outputs_info, ([], [*outputs_info[1]["initial"]])
    for row in sequences:
        state, made, *stop = fn(row, _copied(state), *(stacks[1][tap] for tap in fed["taps"]))
        stacks[0].append(state), stacks[1].append(made)
        if any(stop):
            break
    return {name: np.array([x[name] for x in stacks[0]]) for name in state}, np.array(stacks[1][2:])


PYTHON = types.SimpleNamespace(
    **{name: getattr(np, name) for name in ("asarray", "cos", "sin", "sqrt", "stack", "tanh")},
    cond=lambda pred, if_true, if_false, state: (if_true if pred else if_false)(_copied(state)),
    fori_loop=_fori_loop,
    while_loop=_while_loop,
    scan=_scan,
    until=bool,
)


def inputs(seed, *batch):
    rng = np.random.default_rng(seed)
    shapes = {"v": (WIDTH,), "A": (ROWS, WIDTH), "s": (), "W": (WIDTH, WIDTH)}
    return {name: rng.uniform(-1, 1, (*batch, *shape)) for name, shape in shapes.items()}


def _mixed(xp, x, i, W, draw):
    return x | {"v": xp.tanh(W @ x["v"] + x["s"])}


def _turned(xp, x, i, W, draw):
    return x | {"v": x["v"] * xp.cos(x["s"]) + 0.3 * W[0], "s": xp.sin(x["v"].sum() + 0.5 * i)}


def _swapped(xp, x, i, W, draw):
    return x | {"v": x["u"], "u": x["v"]}


def _divided(xp, x, i, W, draw):
    return x | {"s": x["v"][0] / xp.sqrt(x["u"] @ x["u"] + x["s"] + 3)}


def _row_written(xp, x, i, W, draw):
    x["A"][i] = xp.sin(x["A"][i - 1] * x["v"])
    return x


def _rows_read(xp, x, i, W, draw):
    x["A"][2, 1] += x["s"] * 0.1
    return x | {"u": 0.5 * (x["A"][i] * x["A"][5] + x["u"])}


def _shaken(xp, x, i, W, draw):
    return x | {"v": 0.9 * x["v"] + 0.1 * xp.asarray(draw(WIDTH))}


def _steps(xp, x):
    """From 0 to 3, as the values have it."""
    return (abs(x["v"][1]) * 37).astype(int) % 4


def _block(choose, depth):
    """A function from a state to the next."""
    kinds = ["plain", "plain"] + ["fori", "counted", "while", "cond", "scan", "until"] * (depth > 0)
    parts = [_statement(choose, choose.choice(kinds), depth) for _ in range(choose.randint(1, 3))]

    def block(xp, x, i, W, draw):
        for part in parts:
            x = part(xp, x, i, W, draw)
        return x

    return block


def _statement(choose, kind, depth):
    if kind == "plain":
        return choose.choice([_mixed, _turned, _swapped, _divided, _row_written, _rows_read, _shaken])
    inner, other = _block(choose, depth - 1), _block(choose, depth - 1)
    count, checkpoint = choose.choice([0, 1, 2, 5, 7]), choose.random() < 0.3
    taps, reads_all = choose.choice([[-2, -1], [-2]]), choose.random() < 0.5

    def fori(xp, x, i, W, draw):
        stop = 1 + (count if kind == "fori" else _steps(xp, x) * 2)
        return xp.fori_loop(1, stop, lambda j, x: inner(xp, x, j, W, draw), x, checkpoint=checkpoint)

    def while_(xp, x, i, W, draw):
        def body(y):
            n = y.pop("n")
            return inner(xp, y, n + ROWS - 4, W, draw) | {"n": n + 1}  # one more step would be out of range

        limit = _steps(xp, x) + count % 2
        found = xp.while_loop(lambda y: y["n"] < limit, body, x | {"n": 0}, checkpoint=checkpoint)
        return {name: found[name] for name in x}

    def cond(xp, x, i, W, draw):
        row = _steps(xp, x) + ROWS - 2  # out of range unless the first branch is taken
        return xp.cond(
            row < ROWS, lambda x: inner(xp, x, row, W, draw), lambda x: other(xp, x, i, W, draw), x
        )

    def scan(xp, x, i, W, draw):
        def step(row, y, *earlier):
            y = inner(xp, y | {"u": y["u"] * row}, i, W, draw)
            made = xp.sin(sum(earlier) + y["v"])
            return y, made, *[xp.until(made[0] > 0.5)] * (kind == "until")

        fed = {"initial": xp.stack([x["v"], x["u"]]), "taps": taps}
        states, made = xp.scan(step, x["A"][: count + 1], [x, fed], checkpoint=checkpoint)
        y = {name: stack[-1] for name, stack in states.items()}
        return y | {"v": (made**2).mean(0) + states["u"][0] if reads_all and kind == "scan" else made[-1]}

    return {"fori": fori, "counted": fori, "while": while_, "cond": cond, "scan": scan, "until": scan}[kind]


def program(seed, xp, draws=True):
    """A function from `inputs` to a number."""
    choose = random.Random(seed)
    block = _statement(choose, choose.choice(["fori", "counted", "while", "cond", "scan", "until"]), 2)

    def function(given):
        rng = fnp.random.device_rng(seed, device="cpu" if xp is PYTHON else None)
        start = {"v": given["v"], "u": xp.cos(given["v"]), "A": given["A"].copy(), "s": given["s"]}
        x = block(xp, start, 1, given["W"], rng.random if draws else np.ones)
        return x["v"].sum() * x["s"] + (x["u"] ** 2).sum() + xp.sin(x["A"]).sum() + xp.asarray(rng.random())

    return function
