"""The factored layer has state and waits for the device, so it stays outside graphs of either kind."""

import pytest
import torch
from pytorch_cases import Draws, assert_same

import tritonops

pytestmark = pytest.mark.unguarded


def layer_and_batch(device):
    r = Draws(device, torch.float64, 0)
    return tritonops.FactoredLayer(r(20, 3)), r(4, 3), r.integers(0, 20, 4, 2)


def train(layer, H, idx):
    loss, gradient = layer.step(H.tanh(), idx, layer.squared_error(idx), 0.01)
    return 2 * loss, gradient, layer(H, idx), layer.dense()


def test_gradcheck(device):
    layer, H, idx = layer_and_batch(device)
    assert torch.autograd.gradcheck(layer, (H.requires_grad_(), idx))


def test_compiled_code_around_it(device, compiled):
    ours, theirs, function = (
        layer_and_batch(device),
        layer_and_batch(device),
        compiled(train, fullgraph=False),
    )
    for _ in range(2):
        assert_same(function(*ours), train(*theirs))


@pytest.mark.gpu
def test_a_side_stream():
    (layer, H, idx), theirs, side = layer_and_batch("cuda"), layer_and_batch("cuda"), torch.cuda.Stream()
    for _ in range(4):  # the later steps are replayed graphs
        late, expected = torch.zeros_like(H), train(*theirs)
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(10**8)
            found = train(layer, late.copy_(H), idx)
        torch.cuda.synchronize()
        assert_same(found, expected)


@pytest.mark.gpu
def test_a_cuda_graph_is_refused():
    layer, H, idx = layer_and_batch("cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="cannot hold the layer"):
        layer(H + 1, idx)
