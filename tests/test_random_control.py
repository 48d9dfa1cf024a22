"""Random loops and branches give Python's values, and its finite differences, under every transform."""

import numpy as np
import pytest
from random_control import PYTHON, inputs, program

import frontend as fnp
from frontend.testing import assert_allclose

pytestmark = pytest.mark.unguarded
PROGRAMS = {"cpu": 12, "interpret": 1, "cuda": 6}


def moved(x, direction, step):
    return {name: x[name] + step * direction[name] for name in x}


def slope(f, x, direction):
    return (f(moved(x, direction, 1e-6)) - f(moved(x, direction, -1e-6))) / 2e-6


def along(gradient, direction):
    return sum((np.asarray(gradient[name]) * direction[name]).sum() for name in direction)


def examples(batch):
    return [{name: x[row] for name, x in batch.items()} for row in range(3)]


def ours(x):
    return {name: fnp.asarray(values) for name, values in x.items()}


def plain(seed, x, direction):
    return program(seed, fnp)(ours(x)), program(seed, PYTHON)(x)


def replayed(seed, x, direction):
    f = fnp.jit(program(seed, fnp))
    return [f(ours(point)) for point in (x, direction)], [*map(program(seed, PYTHON), (x, direction))]


def reverse(seed, x, direction):
    return along(fnp.grad(program(seed, fnp))(x), direction), slope(program(seed, PYTHON), x, direction)


def reverse_replayed(seed, x, direction):
    gradient = fnp.jit(fnp.grad(program(seed, fnp)))
    pairs = (x, direction), (direction, x)
    return [along(gradient(a), b) for a, b in pairs], [slope(program(seed, PYTHON), *pair) for pair in pairs]


def forward(seed, x, direction):
    return fnp.jvp(program(seed, fnp), [x], [direction])[1], slope(program(seed, PYTHON), x, direction)


def second_order(seed, x, direction):
    gradient, other = fnp.grad(program(seed, fnp)), inputs(seed + 2)
    if seed % 2:
        found = fnp.jvp(gradient, [x], [other])[1]
    else:
        found = fnp.vjp(gradient, x)[1](other)[0]
    return along(found, direction), slope(lambda point: along(gradient(point), direction), x, other)


def mapped(seed, x, direction):
    batch, f = inputs(seed, 3), program(seed, PYTHON, draws=False)
    axes = dict.fromkeys(x, 0) | {"W": None}
    got = fnp.vmap(program(seed, fnp, draws=False), (axes,))(ours(batch | {"W": x["W"]}))
    return got, [f(one | {"W": x["W"]}) for one in examples(batch)]


def mapped_reverse(seed, x, direction):
    batch, f = inputs(seed, 3), program(seed, fnp, draws=False)
    found = fnp.vmap(fnp.grad(f))(batch) if seed % 2 else fnp.grad(fnp.vmap(f))(batch)
    expected = [slope(program(seed, PYTHON, draws=False), one, direction) for one in examples(batch)]
    return [along(one, direction) for one in examples(found)], expected


def mapped_forward(seed, x, direction):
    batch, f = inputs(seed, 3), program(seed, fnp, draws=False)
    found = fnp.vmap(lambda one: fnp.jvp(f, [one], [direction])[1])(batch)
    return found, [slope(program(seed, PYTHON, draws=False), one, direction) for one in examples(batch)]


CHECKS = [
    plain,
    replayed,
    reverse,
    reverse_replayed,
    forward,
    second_order,
    mapped,
    mapped_reverse,
    mapped_forward,
]


def run(request, device, check):
    first = 100 * CHECKS.index(check)
    for seed in range(
        first, first + (request.config.getoption("--programs") or PROGRAMS[device.split(":")[0]])
    ):
        got, expected = check(seed, inputs(seed), inputs(seed + 1))
        assert_allclose(fnp.asarray(got), np.asarray(expected), 2e-6, 2e-6, err_msg=f"program {seed}")


@pytest.mark.seldom_interpreted
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_random_control(request, device, check):
    run(request, device, check)


@pytest.mark.parametrize("check", [forward, mapped_forward], ids=lambda check: check.__name__)
def test_jvp_may_carry_its_tangents_forward_at_any_op(request, on_cpu, monkeypatch, check):
    monkeypatch.setattr("frontend._transforms.forward_tape._MOST_ENTRIES", 1)
    monkeypatch.setattr("frontend._transforms.forward_tape._FEWEST_ENTRIES", 1)
    run(request, "cpu", check)


@pytest.mark.slow
@pytest.mark.parametrize("check", [plain, reverse, second_order], ids=lambda check: check.__name__)
def test_as_if_long_and_large(request, on_cpu, long_loops, on_host, check):
    run(request, "cpu", check)
