"""`nn.gru_layers` and `nn.lstm_layers` on the weights of torch's modules."""

import numpy as np
import pytest
import torch
from implementations import not_interpreted
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import frontend as fnp
from frontend.testing import assert_allclose, assert_array_equal

LENGTHS = [2, 5, 3]


def network(cell, layers=2):
    torch.manual_seed(0)
    module = getattr(torch.nn, cell)(3, 4, layers, batch_first=True, bidirectional=True).double()
    weights = {name: fnp.array(x.numpy()) for name, x in module.state_dict().items()}
    return module, weights, np.random.default_rng(0).standard_normal((3, 5, 3))


@pytest.mark.parametrize("cell", ["GRU", "LSTM"])
@not_interpreted
def test_values_and_gradients_are_torchs(device, cell):
    module, weights, x = network(cell)
    y, h = module(pack_padded_sequence(torch.tensor(x), LENGTHS, True, False))
    y, h = pad_packed_sequence(y, True)[0], h if cell == "GRU" else h[1]
    expected = torch.autograd.grad(y.sin().sum() + h.cos().sum(), module.parameters())

    def loss(weights, x, lengths):
        y, *finals = getattr(fnp.nn, f"{cell.lower()}_layers")(x, weights, lengths=lengths, batch_first=True)
        return fnp.sin(y).sum() + fnp.cos(finals[-1]).sum()

    replayed = fnp.jit(fnp.grad(loss))
    for gradient in (fnp.grad(loss), replayed, replayed, replayed):
        for found, wanted in zip(gradient(weights, fnp.array(x), fnp.array(LENGTHS)).values(), expected):
            assert_allclose(found, wanted.numpy(), 1e-11, 1e-13)


@not_interpreted
def test_packed_rows_have_a_gradient_but_no_tangent(device):
    module, weights, x = network("GRU")
    data, sizes, *_ = packed = pack_padded_sequence(torch.tensor(x, requires_grad=True), [5, 3, 2], True)
    (expected,) = torch.autograd.grad(module(packed)[0].data.sum(), data)
    rows = fnp.array(data.detach().numpy())

    def output(rows):
        return fnp.nn.gru_layers(rows, weights, batch_sizes=sizes.tolist())[0]

    assert_allclose(fnp.grad(lambda rows: output(rows).sum())(rows), expected.numpy(), 1e-11, 1e-13)
    with pytest.raises(NotImplementedError, match="batch_sizes"):
        fnp.jvp(output, [rows], [rows])


@not_interpreted
def test_dropout_draws_from_the_given_generator(device):
    _, weights, x = network("LSTM")
    first, second = (
        {k.replace(name, "l0"): w for k, w in weights.items() if name in k} for name in ("l0", "l1")
    )
    kept = np.random.default_rng(1).random((3, 5, 8)) >= 0.25
    expected = fnp.nn.lstm_layers(fnp.nn.lstm_layers(x, first)[0] * kept / 0.75, second)[0]
    assert_allclose(
        fnp.nn.lstm_layers(x, weights, dropout=0.25, rng=fnp.random.default_rng(1))[0], expected, 1e-12
    )
    with pytest.raises(TypeError, match="lstm_layers: rng"):
        fnp.nn.lstm_layers(x, weights, dropout=0.25)


@not_interpreted
def test_no_steps_give_the_state_back(device):
    _, weights, x = network("GRU", 1)
    h0 = np.random.default_rng(1).standard_normal((2, 5, 4))
    (y, h), pull_back = fnp.vjp(lambda weights, h0: fnp.nn.gru_layers(x[:0], weights, h0), weights, h0)
    for_weights, for_h0 = pull_back((y, h))
    assert y.shape == (0, 5, 8) and not any(w.any() for w in for_weights.values())
    assert_array_equal(h, h0)
    assert_array_equal(for_h0, h0)
