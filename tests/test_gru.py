"""The GRU, through tritonops' kernels and reference and through frontend on each device."""

import numpy as np
import pytest
import torch
from implementations import through_torch
from torch.utils.checkpoint import checkpoint

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal, assert_close


class Definition:
    @staticmethod
    def gru(h, xs, xu, xr, Ws, Wu, Wr, return_sequence=False):
        states = []
        for t in range(len(xs)):
            r, u = torch.sigmoid(h @ Wr + xr[t]), torch.sigmoid(h @ Wu + xu[t])
            h = u * torch.tanh((h * r) @ Ws + xs[t]) + (1 - u) * h
            states.append(h)
        return torch.stack(states) if return_sequence else h


def operands(steps, batch, n, dtype=np.float32, shared=True):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(-1, 1, n if shared else (batch, n)), *rng.standard_normal((3, steps, batch, n))]
    return [x.astype(dtype) for x in (*arrays, *rng.standard_normal((3, n, n)) / n**0.5)]


def check(call, arrays, **options):
    g = np.random.default_rng(1).standard_normal(arrays[1].shape[not options.get("return_sequence") :])
    g = g.astype(arrays[0].dtype)
    exact = [x.astype(np.float64) for x in (g, *arrays)]
    expected = through_torch(Definition, "cpu")("gru", *exact[1:], g=exact[0], **options)
    for place, (result, wanted) in enumerate(zip(call("gru", *arrays, g=g, **options), expected)):
        assert result.dtype == arrays[0].dtype
        # Every element is a sum of terms as large as the largest.
        assert_close(result, wanted, magnitude=abs(wanted).max(), ulps=16, err_msg=f"output {place}")
    assert_close(call("gru", *arrays, **options), expected[0], magnitude=1, ulps=16)


def test_the_known_answer(call):
    inputs = [[[[1, 0]], [[0, 1]]], [[[0, 1]], [[1, 0]]], [[[1, -1]], [[-1, 1]]]]
    weights = [[[0.1, 0.2], [0.3, 0.4]], [[0.5, 0], [0, -0.5]], [[0, 1], [1, 0]]]
    h, for_initial, *_ = call("gru", *map(np.float32, ([0.5, -0.5], *inputs, *weights)), g=1)
    np.testing.assert_allclose(h, [[0.123369, 0.331376]], atol=1e-6)
    np.testing.assert_allclose(for_initial, [0.125865, 0.214684], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "return_sequence"),
    [((3, 9, 11), True), ((2, 17, 68), False)]
    + [
        pytest.param(shape, sequence, marks=pytest.mark.gpu)
        for shape, sequence in [
            ((1, 3, 512), False), ((40, 32, 256), True), ((9, 1, 301), True), ((7, 64, 512), False),
            ((3, 130, 771), True), ((2, 700, 520), False), ((5, 70000, 4), True),
        ]
    ],
)  # fmt: skip
def test_values_and_gradients(call, shape, return_sequence):
    check(call, operands(*shape, shared=not return_sequence), return_sequence=return_sequence)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        (fnp.bfloat16, (3, 2, 8)),
        (fnp.float64, (2, 17, 36)),
        pytest.param(fnp.float16, (9, 64, 300), marks=pytest.mark.gpu),
        pytest.param(fnp.float64, (9, 8, 300), marks=pytest.mark.gpu),
        pytest.param(fnp.float64, (2, 300, 600), marks=pytest.mark.gpu),
    ],
)
def test_dtypes(call, dtype, shape):
    check(call, operands(*shape, dtype), return_sequence=True)


def test_strided_operands(on):
    h, *rest = (torch.tensor(x, device=on) for x in operands(3, 9, 11))
    batch_first = torch.cat(rest[:3], 2).transpose(0, 1).contiguous()
    strided = [*batch_first.transpose(0, 1).chunk(3, 2), *(W.T.contiguous().T for W in rest[3:])]
    assert_close(tritonops.gru(h, *strided), Definition.gru(*(x.double() for x in (h, *rest))), magnitude=1)


def test_no_steps(call):
    arrays = operands(0, 3, 4)
    h, for_initial, *rest = call("gru", *arrays, g=1)
    assert_array_equal(h, np.tile(arrays[0], (3, 1)))
    assert_array_equal(for_initial, [3] * 4)
    assert [x.shape for x in rest] == [x.shape for x in arrays[1:]] and not any(x.any() for x in rest)
    assert call("gru", *arrays, return_sequence=True).shape == (0, 3, 4)


@pytest.mark.parametrize(
    ("place", "name"), [(0, "initial_state"), (1, "inp_state"), (3, "inp_reset"), (5, "state_to_update")]
)
def test_a_bad_shape_is_named(call, place, name):
    arrays = operands(2, 3, 4)
    arrays[place] = arrays[place][0] if place == 1 else arrays[place][1:]
    with pytest.raises(ValueError, match=f"gru: {name} must be"):
        call("gru", *arrays)


def test_tensors_must_agree_in_dtype(on):
    tensors = [torch.tensor(x, device=on) for x in operands(2, 3, 4)]
    with pytest.raises(TypeError, match=r"state_to_reset is torch\.float64"):
        tritonops.gru(*tensors[:-1], tensors[-1].double())


def test_checkpointing_with_a_graph_of_the_gradient(on):
    tensors = [torch.tensor(x, device=on, requires_grad=True) for x in operands(2, 1, 2)]
    h = checkpoint(tritonops.gru, *tensors, use_reentrant=False)
    gradients = torch.autograd.grad(h.sum(), tensors, create_graph=True)
    assert all(map(torch.equal, gradients, torch.autograd.grad(tritonops.gru(*tensors).sum(), tensors)))


def test_a_second_derivative_is_refused(on, device):
    arrays = operands(2, 1, 2)
    tensors = [torch.tensor(x, device=on, requires_grad=True) for x in arrays]
    (first,) = torch.autograd.grad(tritonops.gru(*tensors).sum(), tensors[0], create_graph=True)
    with pytest.raises(NotImplementedError, match="gru: the second derivative"):
        (first.sum() + tensors[0].sum()).backward()
    with pytest.raises(NotImplementedError, match="gru: the second derivative"):
        fnp.grad(fnp.grad(lambda h: fnp.nn.gru(h, *arrays[1:])))(arrays[0])


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize("shape", [(30, 32, 256), (8, 300, 520)])
def test_programs_do_not_race(on, shape):
    tensors = [torch.tensor(x, device=on, requires_grad=True) for x in operands(*shape)]

    def run():
        h = tritonops.gru(*tensors)
        with torch.no_grad():
            bare = tritonops.gru(*tensors)
        return [h, bare, *torch.autograd.grad(h, tensors, h.detach())]

    first = run()
    assert torch.equal(first[0], first[1])
    for _ in range(200):
        assert all(map(torch.equal, run(), first))


def test_lazily_negated_operands(ops, on):
    tensors = [torch.tensor(x, device=on) for x in operands(2, 2, 4)]
    assert_array_equal(ops.gru(*(torch._neg_view(-x) for x in tensors)), ops.gru(*tensors))
