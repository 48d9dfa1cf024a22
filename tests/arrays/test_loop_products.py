"""The gradient of a scan forms the products of all its states at once, and not again at each step."""

import numpy as np
import pytest
from sparse_models import Growth

import frontend as fnp
from frontend.testing import assert_allclose

STEPS = {
    "rows": lambda x, h, W: fnp.tanh(x + h @ W),
    "columns": lambda x, h, W: fnp.tanh(x + (W @ h.T).T),
    "vectors": lambda x, h, W: fnp.tanh(x + h[0] @ W) * fnp.special.expit(x @ W),
    "maximum": lambda x, h, W: fnp.maximum(x + h @ W, 0),
}


def _operands(steps, dtype):
    rng = np.random.default_rng(0)
    return [fnp.array(0.2 * rng.standard_normal(shape), dtype) for shape in ((steps, 3, 24), (24, 24))]


def _scanned(step):
    return lambda xs, W: (fnp.scan(lambda x, h: step(x, h, W), xs, fnp.ones_like(xs[0])) ** 2).sum()


@pytest.fixture
def little_room(monkeypatch):
    """As in a long loop, no stack may be made just to save time."""
    monkeypatch.setattr("frontend._ir.control.step_sums._FEW_BYTES", 0)
    monkeypatch.setattr("frontend._ir.control.step_sums._TIMES_THE_WEIGHT", 0)


@pytest.fixture(params=[False, True], ids=["short", "long"])
def is_long(request):
    if request.param:
        request.getfixturevalue("little_room")
    return request.param


@pytest.mark.parametrize("name", STEPS)
def test_the_gradients_are_those_of_a_python_loop(device, name, is_long):
    def looped(xs, W):
        states = [fnp.ones_like(xs[0])]
        for x in xs:
            states.append(STEPS[name](x, states[-1], W))
        return (fnp.stack(states[1:]) ** 2).sum()

    operands = _operands(4, np.float32)
    for found, expected in zip(*(fnp.grad(f, (0, 1))(*operands) for f in (_scanned(STEPS[name]), looped))):
        assert_allclose(found, expected, 1e-4, 1e-5)


def test_second_derivatives_pass_through_the_products(on_cpu, is_long):
    fnp.check_grads(_scanned(STEPS["rows"]), _operands(3, np.float64))


def test_a_backward_step_makes_one_product(on_cpu, monkeypatch, is_long):
    """A long loop also repeats the forward product, and has a product for each piece of the states."""
    calls, matmul = [], np.matmul
    monkeypatch.setattr(np, "matmul", lambda a, b: calls.append(a) or matmul(a, b))
    fnp.compute(fnp.grad(_scanned(STEPS["rows"]), (0, 1))(*_operands(20, np.float32)))
    assert len(calls) == (3 if is_long else 2) * 20 + 2


@pytest.mark.parametrize("shape", [(6, 4), (6, 1, 4), (6, 3, 4), (6, 2, 3, 4), (2, 3, 4)])
@pytest.mark.parametrize("options", [{}, {"go_backwards": True}, {"truncate_gradient": 4}])
def test_the_products_of_a_states_pieces_add_up(request, on_cpu, shape, options):
    def loss(xs, early, W):
        def step(x, older, h):
            return fnp.tanh(x + h @ W + older @ W.T)

        return (fnp.scan(step, xs, {"initial": early, "taps": [-3, -1]}, **options) ** 2).sum()

    rng = np.random.default_rng(0)
    operands = [fnp.array(0.4 * rng.standard_normal(x)) for x in (shape, (3, *shape[1:]), (4, 4))]
    expected = fnp.compute(fnp.grad(loss, (0, 1, 2))(*operands))
    request.getfixturevalue("little_room")
    for found, right in zip(fnp.grad(loss, (0, 1, 2))(*operands), expected):
        assert_allclose(found, right, 1e-12, 1e-13)
    if "truncate_gradient" not in options:
        fnp.check_grads(loss, operands)


@pytest.mark.parametrize(
    "product", [lambda x, h, W: h @ W, lambda x, h, W: W @ h, lambda x, h, W: h / 2 + W @ x]
)
def test_no_long_stack_is_copied_for_a_product(on_cpu, long_loops, product):
    xs, W = fnp.compute(fnp.ones((200, 24, 24)) / 9, fnp.eye(24) / 9)
    growth = Growth()
    fnp.compute(fnp.grad(_scanned(lambda x, h, W: fnp.tanh(x + product(x, h, W))), (0, 1))(xs, W))
    assert growth.nbytes < 2.2 * xs.nbytes  # the states, and the gradient for xs
