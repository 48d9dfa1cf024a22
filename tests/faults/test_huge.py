"""Arrays past 2^31 elements, for the families and paths whose own test files have none.

On the interpreter each runs at a small size, which checks the test itself.
"""

import numpy as np
import pytest
import torch

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal, assert_close
from tritonops import reference

pytestmark = [pytest.mark.unguarded, pytest.mark.usefixtures("one_huge_test_at_a_time")]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def rows(on):
    """So many rows of `width` that the last ones start past element 2^31."""
    return lambda width: 2**31 // width + 3 if on.type == "cuda" else 5


def in_float64(tensors):
    return [x.detach().double().requires_grad_(x.requires_grad) for x in tensors]


def test_gru_states(on, rows):
    steps, n = (33, 32) if on.type == "cuda" else (3, 4)
    batch = rows((steps - 1) * n)
    x = torch.zeros(steps, batch, n, device=on)  # 9 GB, and the states as much
    x[:, -2:].normal_()
    initial, weights = torch.randn(n, device=on), torch.randn(3, n, n, device=on) / n
    states = tritonops.gru(initial, x, x, x, *weights, return_sequence=True)
    few = x[:, [0, -2, -1]]
    wanted = reference.gru(*in_float64([initial, few, few, few, *weights]), return_sequence=True)
    assert_close(states[:, [0, -2, -1]], wanted, magnitude=steps)
    assert torch.equal(states[-1, :-2], states[-1, :1].expand(batch - 2, n))


def test_gru_gradient_of_steps_that_lie_far_apart(on):
    far = torch.empty(3, 2**30 + 32 if on.type == "cuda" else 32, device=on)[:, :32].normal_()
    x, g = far.unflatten(1, (2, 2, 8)).unbind(1)
    operands = [torch.randn(8, device=on), x, x, x, *torch.randn(3, 8, 8, device=on) / 8]
    results = []
    for gru, given in (
        (tritonops.gru, [x.detach() for x in operands]),
        (reference.gru, in_float64(operands)),
    ):
        states = gru(*[x.requires_grad_() for x in given], return_sequence=True)
        results.append([states, *torch.autograd.grad(states, given, g.to(states.dtype))])
    for result, wanted in zip(*results):
        assert_close(result.detach(), wanted.detach(), magnitude=16)


def test_h_softmax(on, rows):
    d, R = (64, 1024) if on.type == "cuda" else (4, 3)
    C = rows(d * R)
    x, W2 = torch.randn(2, d, device=on), torch.zeros(C, d, R, device=on)
    W1, b1, b2 = torch.randn(d, C, device=on) / d, torch.zeros(C, device=on), torch.zeros(C, R, device=on)
    W2[-2:].normal_(std=1 / d)
    target = torch.tensor([(C - 1) * R - 1, C * R - 1], device=on)  # the last slots of the last two classes

    wide_x, blocks = (tensor.requires_grad_() for tensor in in_float64([x, W2[-2:]]))
    of_class = (wide_x @ W1.double()).log_softmax(1)[:, -2:].diagonal()
    wanted = -of_class - torch.einsum("bd,bdr->br", wide_x, blocks).log_softmax(1)[:, -1]
    wanted.sum().backward()

    losses, for_x = tritonops.h_softmax_step_(x, 2, C * R, C, R, W1, b1, W2, b2, target, 0.5)
    assert_close(losses, wanted.detach(), magnitude=1)
    assert_close(for_x, wide_x.grad, magnitude=1)
    assert_close(W2[-2:], (blocks - 0.5 * blocks.grad).detach(), magnitude=1)
    assert W2[:-2].amax() == W2[:-2].amin() == 0


def test_factored_layer(on, rows):
    """Rows of zeros add nothing to a squared error, and stay zero. So the rest are a layer by themselves."""
    d = 64 if on.type == "cuda" else 4
    W, H = torch.zeros(rows(d), d, device=on), torch.randn(2, d, device=on) / d
    few, idx = W[-3:].normal_().double(), torch.tensor([[2], [1]], device=on)
    layer, far_idx = tritonops.FactoredLayer(W), idx + len(W) - 3
    del W
    errors = H.double() @ few.T - torch.nn.functional.one_hot(idx[:, 0], 3)
    losses, for_H = layer.step(H, far_idx, layer.squared_error(far_idx), 0.25)
    assert_close(losses, (errors**2).sum(1), magnitude=4)
    assert_close(for_H, 2 * errors @ few, magnitude=16)
    W = layer.dense()
    assert_close(W[-3:], few - 0.5 * errors.T @ H.double(), magnitude=4)
    assert W[:-3].amax() == W[:-3].amin() == 0


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("avg_pool2d", (4, 32, 32), (3, 2)),
        ("max_pool2d", (4, 32, 32), (3, 2)),
        ("prob_max_pool", (4, 32, 32), ((2, 2),)),
        ("cumsum", (4096,), (1,)),
        ("linear_recurrence", (4096,), (1,)),
    ],
)
def test_gradients(on, rows, name, shape, options):
    def with_gradient(ops, x):
        y = getattr(ops, name)(*[x.requires_grad_()] * (2 if name == "linear_recurrence" else 1), *options)
        y = y[0] if isinstance(y, tuple) else y
        return y.detach(), torch.autograd.grad(y, x, y.detach())[0]

    shape = shape if on.type == "cuda" else tuple(min(size, 6) for size in shape)
    x = torch.zeros(rows(np.prod(shape)), *shape, dtype=torch.float16, device=on)
    x[-2:].uniform_(-0.1, 0.1)
    # The same kernels, which their own tests compare with float64, on the last rows alone.
    for result, wanted in zip(with_gradient(tritonops, x), with_gradient(tritonops, x[-2:].detach().clone())):
        assert wanted.any()
        torch.testing.assert_close(result[-2:], wanted, rtol=2**-9, atol=2**-9 * wanted.abs().max().item())


def test_generated_kernels(kernels, rows):
    """Strided and reversed loads, both reductions, a gather, scatters and an update, all on whole numbers."""
    width = 2**16 if kernels != "interpret" else 8
    n, last = rows(width), np.arange(width) % 7
    x = fnp.compute((fnp.arange(n)[:, None] == n - 1) * fnp.array(last, fnp.float16))
    turned = fnp.compute(fnp.ascontiguousarray(x.T[::-1]))
    assert_array_equal(turned[:, -2:], np.stack([0 * last, last[::-1]], 1))
    del turned
    assert_array_equal(x.sum(0), last)
    assert_array_equal(x.max(1), [0] * (n - 1) + [6])
    assert_array_equal((x - x.max(1, keepdims=True))[-1], last - 6)

    ends = fnp.array([n - 1, 0, n - 1])
    assert_array_equal(x[ends], [last, 0 * last, last])
    x -= 0.25 * fnp.grad(lambda x: x[ends] ** 2)(x)  # which leaves zeros
    x[ends[:1], fnp.array([width - 1])] = 3
    x += 1
    fnp.compute(x)
    assert x[-1, -2:].tolist() == [1, 4] and x.min() == 1 and int(x.argmax()) == n * width - 1


def test_families_through_frontend(kernels, rows):
    width = 2**16 if kernels != "interpret" else 8
    n, last = rows(width), (np.arange(width) >= width - 2).astype(np.float16)
    A, ends = fnp.compute(fnp.zeros((n, width), fnp.float16)), fnp.arange(n) >= n - 2
    A += fnp.outer(ends.astype(fnp.float16), last)
    fnp.compute(A)
    assert (A @ last)[-3:].tolist() == [0, 2, 2]
    assert_array_equal(fnp.nn.max_pool1d(A, 2)[-1, -2:], [0, 1])
    assert_array_equal(fnp.nn.masked_careduce(ends, A, -A), 2 * last)
