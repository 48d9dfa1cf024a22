"""Convolutional STDP, through the kernels, the reference and frontend."""

import itertools

import numpy as np
import pytest
import torch
from implementations import on_a_gpu

import frontend as fnp
import tritonops
from frontend.testing import assert_allclose, assert_array_equal, assert_close


def by_definition(spikes, history, weights):
    (B, _, H, W), (kh, kw), w = spikes.shape, weights.shape[2:], weights.astype(np.float64)
    delta = np.zeros((B, *weights.shape))
    for (b, f, y, x), i in itertools.product(np.argwhere(spikes == 1), range(kh)):
        j = np.arange(kw)
        j = j[(x + j >= kw // 2) & (x + j - kw // 2 < W)]
        if 0 <= y + i - kh // 2 < H:
            fired = history[b, :, y + i - kh // 2][:, x + j - kw // 2] != 0
            delta[b, f, :, i][:, j] = np.where(fired, 1, -1) * (w * (1 - w))[f, :, i][:, j]
    return delta


def operands(shape, kernel, rate, dtypes=(np.float32,) * 3):
    (B, F, H, W), rng = shape, np.random.default_rng(0)
    spikes = np.where(rng.random(shape) < rate, 1, 2 * (rng.random(shape) < 0.1) * (dtypes[0] is not bool))
    arrays = spikes, rng.integers(0, 3, (B, 3, H, W)), rng.random((F, 3, *kernel))
    return [x.astype(dtype) for x, dtype in zip(arrays, dtypes)]


def test_the_known_answer(call):
    spikes, history = (
        np.float32([[0, 1, 0], [0, 0, 0], [0, 0, 0]]),
        np.float32([[1, 0, 2], [0, 1, 0], [0, 0, 0]]),
    )
    delta = call("stdp", spikes[None, None], history[None, None], np.full((1, 1, 3, 3), 0.8, np.float32))
    assert_allclose(delta[0, 0, 0], [[0, 0, 0], [0.16, -0.16, 0.16], [-0.16, 0.16, -0.16]], 1e-6)


@pytest.mark.parametrize(
    ("shape", "kernel", "rate"),
    [
        ((2, 3, 9, 11), (3, 4), 0.02),
        ((2, 3, 9, 11), (5, 2), 0.9),
        ((2, 2, 3, 5), (8, 7), 0.3),
        ((1, 2, 70, 37), (6, 7), 0.002),
        ((1, 2, 21, 132), (18, 35), 0.003),
        *on_a_gpu(
            ((3, 4, 300, 400), (10, 10), 1e-5),
            ((1, 1, 900, 1301), (33, 5), 1e-5),
            ((2, 9, 40, 600), (9, 20), 0.01),
            ((35000, 2, 2, 3), (1, 1), 0.02),
        ),
    ],
)
def test_the_last_spike_that_sees_the_image_wins(call, shape, kernel, rate):
    arrays = operands(shape, kernel, rate)
    expected = by_definition(*arrays)
    assert expected.any()
    assert_close(call("stdp", *arrays), expected)


@pytest.mark.parametrize(
    "dtypes",
    [
        [(bool, np.uint16, np.float64)],
        *on_a_gpu([[(fnp.bfloat16, bool, np.float16)]], [[(np.int64, np.float64, fnp.bfloat16)]]),
    ],
)
def test_each_operand_has_its_own_dtype_and_strides(call, dtypes):
    arrays = [np.asfortranarray(x) for x in operands((2, 3, 9, 11), (3, 4), 0.05, dtypes[0])]
    delta = call("stdp", *arrays)
    assert delta.dtype == dtypes[0][2]
    assert_close(delta, by_definition(*arrays))


@pytest.mark.parametrize("shape", [(0, 2, 3, 3), (2, 0, 3, 3), (2, 2, 0, 3)])
def test_empty_arrays(call, shape):
    assert_array_equal(call("stdp", *operands(shape, (2, 2), 1)), np.zeros((*shape[:2], 3, 2, 2)))


def test_mismatched_channels_give_the_numbers(call):
    spikes, history, weights = operands((2, 3, 4, 4), (2, 2), 0.5)
    with pytest.raises(ValueError, match="C is 2 in one and 3 in the other"):
        call("stdp", spikes, history[:, :2], weights)


def test_it_has_no_gradient(ops, on):
    spikes, history, weights = arrays = operands((2, 3, 9, 11), (3, 4), 0.1)
    *fired, w = (torch.tensor(x, device=on, requires_grad=True) for x in arrays)
    delta, constant = ops.stdp(*fired, w), ops.stdp(*fired, w.detach())
    assert torch.equal(delta, constant) and not constant.requires_grad
    with pytest.raises(NotImplementedError, match="stdp has no derivative"):
        (w + delta.mul_(0.1)).sum().backward()
    for _ in range(3):  # a backward walk that comes again takes another way
        with pytest.raises(NotImplementedError, match=r"stdp has no derivative .*test_stdp\.py"):
            fnp.grad(lambda w: fnp.nn.stdp(spikes, history, w))(fnp.array(weights, device="cpu"))


@pytest.mark.slow
def test_compiled_its_gradient_is_nan_only_if_it_is_used(on):
    *fired, w = (torch.tensor(x, device=on) for x in operands((2, 3, 4, 4), (2, 2), 0.5))
    f = torch.compile(lambda w: (2 * w, tritonops.stdp(*fired, w)), backend="aot_eager", fullgraph=True)
    w.requires_grad_()
    assert (torch.autograd.grad(f(w)[0].sum(), w)[0] == 2).all()
    assert torch.autograd.grad(f(w)[1].sum(), w)[0].isnan().all()


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_every_neuron_firing_and_more_than_2_to_the_31_pixels():
    ones = torch.ones(32, 30, 300, 400, device="cuda")
    assert (
        tritonops.stdp(ones, ones[:, :2], ones[0, :, :2, None, :10].expand(-1, -1, 10, -1) / 2) == 0.25
    ).all()
    spikes = torch.zeros(1, 1, 2**15 + 1, 2**16, dtype=torch.bool, device="cuda")
    spikes[0, 0, -1, -2] = True
    delta = tritonops.stdp(spikes, spikes, torch.full((1, 1, 3, 3), 0.5, device="cuda"))
    assert_array_equal(4 * delta[0, 0, 0], [[-1, -1, -1], [-1, 1, -1], [0, 0, 0]])
