"""`tritonops.nn` in place of `torch.nn`."""

import pickle

import pytest
import torch
from pytorch_cases import Draws, assert_same
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import tritonops.nn

pytestmark = pytest.mark.unguarded

POOLS = [
    ("MaxPool1d", (3, 2, 1, 2), {"ceil_mode": True}),
    ("MaxPool2d", ((2, 3), None, 0, 1, True), {}),  # return_indices comes before ceil_mode here
    ("MaxPool3d", (2,), {"stride": (1, 2, 2)}),
    ("AvgPool1d", (3, 2, 1), {"count_include_pad": False}),
    ("AvgPool2d", (2,), {"ceil_mode": True, "divisor_override": 3}),
    ("AvgPool3d", ((1, 2, 2),), {"divisor_override": 2}),
]


def test_every_module_is_tested():
    assert {name for name, *_ in POOLS} | {"CTCLoss", "GRU", "LSTM", "RNNTLoss"} == set(tritonops.nn.__all__)


@pytest.mark.parametrize(("name", "args", "options"), POOLS)
def test_pooling_is_torchs(device, name, args, options):
    ours, theirs = (getattr(nn, name)(*args, **options) for nn in (tritonops.nn, torch.nn))
    assert repr(ours) == repr(theirs)
    x = Draws(device, torch.float64, 0)(2, 3, *[7] * int(name[-2])).requires_grad_()
    found = []
    for module in (pickle.loads(pickle.dumps(ours)), theirs):
        results = module(x)
        y = results[0] if isinstance(results, tuple) else results
        found.append((results, torch.autograd.grad(y.square().sum(), x)))
    assert_same(*found)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_the_ctc_loss_is_torchs(device, reduction):
    logits = Draws(device, torch.float64, 0)(6, 3, 4).requires_grad_()
    targets = torch.tensor([[0, 1, 1], [3, 0, 0], [1, 1, 1]], device=device)
    found = []
    for nn in (tritonops.nn, torch.nn):
        loss = nn.CTCLoss(2, reduction, True)(logits.log_softmax(2), targets, (6, 4, 4), (3, 1, 3))
        found.append((loss, torch.autograd.grad(loss.sum(), logits)))
    torch.testing.assert_close(*found)


class Reader(torch.nn.Module):
    def __init__(self, nn, width):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv1d(8, width, 3, padding=1), torch.nn.Tanh(), nn.MaxPool1d(2),
            torch.nn.Conv1d(width, 6, 3, padding=1), nn.AvgPool1d(2),
        )  # fmt: skip
        self.loss = nn.CTCLoss(zero_infinity=True)

    def forward(self, x, labels, frames, counts):
        log_probs = self.layers(x).permute(2, 0, 1).log_softmax(2, x.dtype)
        return self.loss(log_probs, labels, frames, counts)

    def optimiser(self):
        return torch.optim.SGD(self.parameters(), 0.03)


class Listener(torch.nn.Module):
    def __init__(self, nn, width, cell):
        super().__init__()
        self.pool, self.loss = nn.AvgPool1d(4), nn.CTCLoss(zero_infinity=True)
        self.layers = getattr(nn, cell)(8, width, 2, bidirectional=True)
        self.scores = torch.nn.Linear(2 * width, 6)

    def forward(self, x, labels, frames, counts):
        packed = pack_padded_sequence(self.pool(x).permute(2, 0, 1), frames, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.layers(packed)[0])
        return self.loss(self.scores(states).log_softmax(2, x.dtype), labels, frames, counts)

    def optimiser(self):
        return torch.optim.Adam(self.parameters(), 0.05 / self.layers.hidden_size)


def utterances(steps, batch, longest, device):
    """Each symbol sounds for 8 samples, and 4 of silence follow. Batches differ in length, as do examples."""
    rng = torch.Generator().manual_seed(0)
    sounds = torch.randn(6, 8, generator=rng)
    for _ in range(steps):
        most = int(torch.randint(longest - 2, longest + 1, (), generator=rng))
        labels = torch.randint(1, 6, (batch, most), generator=rng)
        counts = torch.randint(1, most + 1, (batch,), generator=rng)
        heard = torch.stack([labels, labels, 0 * labels], 2).flatten(1).repeat_interleave(4, 1)
        x = sounds[heard].mT + torch.randn(batch, 8, 12 * most, generator=rng)
        yield x.to(device), labels.to(device), 3 * counts, counts


def loss_curve(model, batches, device):
    optimiser, losses = model.optimiser(), []
    for batch in batches:
        with torch.autocast(device, torch.bfloat16):
            loss = model(*batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("cell", [None, "GRU", pytest.param("LSTM", marks=pytest.mark.gpu)])
def test_a_ctc_model_under_autocast_follows_torchs_loss_curve(device, cell):
    batch, longest, width = (32, 12, 64) if device == "cuda" else (4, 4, 16)
    torch.manual_seed(0)
    models = (Listener(nn, width, cell) if cell else Reader(nn, width) for nn in (torch.nn, tritonops.nn))
    theirs, ours = (model.to(device) for model in models)
    ours.load_state_dict(theirs.state_dict())
    batches = list(utterances(200, batch, longest, device))
    found, expected = (loss_curve(model, batches, device) for model in (ours, theirs))
    assert expected[-20:].mean() < expected[:20].mean() / 3
    # A weight that rounds the other way moves an activation by bfloat16's last digit, which is 2**-7.
    torch.testing.assert_close(found, expected, rtol=4 * 2**-7, atol=0)


def test_a_ctc_model_compiles_with_its_lengths_on_the_host(device, compiled):
    """It has only our ops, so that Inductor's own rounding stays out of the comparison."""
    nn = tritonops.nn
    pools, loss = torch.nn.Sequential(nn.MaxPool1d(2), nn.AvgPool1d(2)), nn.CTCLoss(zero_infinity=True)

    def model(x, *integers):
        return loss(pools(x).permute(2, 0, 1), *integers)

    function = compiled(model)
    for x, *integers in utterances(2, 4, 5, device):
        x = x.double().requires_grad_()
        assert_same(*(torch.autograd.grad(call(x, *integers), x) for call in (function, model)))
