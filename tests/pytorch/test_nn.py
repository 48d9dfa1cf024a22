"""`tritonops.nn` in place of `torch.nn`."""

import copy
import pickle

import pytest
import torch
from pytorch_cases import Draws, assert_same
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import tritonops.nn
from tritonops import reference

pytestmark = pytest.mark.unguarded

POOLS = [
    ("MaxPool1d", (3, 2, 1, 2), {"ceil_mode": True}),
    ("MaxPool2d", ((2, 3), None, 0, 1, True), {}),  # return_indices comes before ceil_mode here
    ("MaxPool3d", (2,), {"stride": (1, 2, 2)}),
    ("AvgPool1d", (3, 2, 1), {"count_include_pad": False}),
    ("AvgPool2d", (2,), {"ceil_mode": True, "divisor_override": 3}),
    ("AvgPool3d", ((1, 2, 2),), {"divisor_override": 2}),
    ("AdaptiveAvgPool1d", (3,), {}),
    ("AdaptiveAvgPool2d", ((None, 9),), {}),
    ("AdaptiveAvgPool3d", (1,), {}),
    ("AdaptiveMaxPool1d", (4, True), {}),
    ("AdaptiveMaxPool2d", ((2, None),), {"return_indices": True}),
    ("AdaptiveMaxPool3d", (2,), {}),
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


@pytest.mark.parametrize(("name", "args", "options"), POOLS)
def test_pooling_is_traced_and_exported_as_one_call(device, name, args, options):
    ours, theirs = (getattr(nn, name)(*args, **options) for nn in (tritonops.nn, torch.nn))
    draw, rank = Draws(device, torch.float64, 0), int(name[-2])
    x, larger = draw(2, 3, *[7] * rank), draw(4, 3, *[7] * (rank - 1), 22 if "Adaptive" in name else 7)
    traced = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(ours)))
    sizes = {0: torch.export.Dim("batch")} | (
        {rank + 1: torch.export.Dim.DYNAMIC} if "Adaptive" in name else {}
    )
    program = torch.export.export(ours, (x,), dynamic_shapes=(sizes,))
    assert len(traced.graph.nodes) == 3 and str(program.graph).count("torch.ops.tritonops") == 1
    for module in (traced, program.module()):
        assert_same(module(larger), theirs(larger))


def test_an_axis_that_keeps_its_size_compiles_for_every_size(device, compiled):
    function, draw = (
        compiled(tritonops.nn.AdaptiveMaxPool2d((None, 3)), dynamic=True),
        Draws(device, torch.float64, 0),
    )
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in (draw(2, 4, 5, 7), draw(2, 4, 9, 11)):
            assert_same(function(x), torch.nn.AdaptiveMaxPool2d((None, 3))(x))


@pytest.mark.parametrize("name", ["CTCLoss", "RNNTLoss"])
def test_the_losses_are_traced_and_exported(device, name):
    loss, draw = getattr(tritonops.nn, name)(0), Draws(device, torch.float64, 0)
    scores = (draw(5, 2, 4) if name == "CTCLoss" else draw(2, 5, 3, 4)).requires_grad_()
    first, second = (
        [torch.tensor(x, device=device) for x in integers]
        for integers in (([[1, 2], [3, 3]], [5, 5], [2, 2]), ([[2, 1], [1, 0]], [5, 3], [2, 1]))
    )

    def results(module):
        value = module(scores, *second)
        return value, torch.autograd.grad(value, scores)

    for module in (torch.fx.symbolic_trace(loss), torch.export.export(loss, (scores, *first)).module()):
        torch.testing.assert_close(results(module), results(loss))


def convolution(channels, width, size, stride):
    return torch.nn.Conv2d(channels, width, size, stride, size // 2, bias=False), torch.nn.BatchNorm2d(width)


class Block(torch.nn.Module):
    def __init__(self, channels, width):
        super().__init__()
        stride = width // channels
        first, second = convolution(channels, width, 3, stride), convolution(width, width, 3, 1)
        self.residual = torch.nn.Sequential(*first, torch.nn.ReLU(), *second)
        self.shortcut = torch.nn.Sequential(*convolution(channels, width, 1, 2) if stride > 1 else ())

    def forward(self, x):
        return (self.residual(x) + self.shortcut(x)).relu()


def resnet_18(width):
    nn, widths = torch.nn, [width << (block // 2) for block in range(8)]
    return nn.Sequential(
        *convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1), *map(Block, [width, *widths], widths),
        nn.AdaptiveAvgPool2d((1, 1)), nn.Flatten(), nn.Linear(8 * width, 10),
    )  # fmt: skip


def test_a_resnet_with_our_pooling_gives_the_same_logits(device):
    torch.manual_seed(0)
    width, side = (64, 224) if device == "cuda" else (2, 40)
    theirs = resnet_18(width).to(device, torch.float64).eval()
    ours = copy.deepcopy(theirs)
    ours[3], ours[-3] = tritonops.nn.MaxPool2d(3, 2, 1), tritonops.nn.AdaptiveAvgPool2d((1, 1))
    x = Draws(device, torch.float64, 0)(2, 3, side, side)
    for model in (ours, torch.fx.symbolic_trace(ours), torch.export.export(ours, (x,)).module()):
        for images in (x, x.contiguous(memory_format=torch.channels_last)):
            torch.testing.assert_close(model(images), theirs(images), rtol=1e-12, atol=1e-12)


def assert_refused_alike(run):
    with pytest.raises((RuntimeError, TypeError, ValueError, IndexError)) as expected:
        run(torch.nn)
    with pytest.raises(expected.type) as found:
        run(tritonops.nn)
    assert found.type is expected.type


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "args", "shape", "dtype"),
    [
        ("MaxPool1d", (2, 2, 2), (2, 3, 8), torch.float32),
        ("MaxPool2d", (9,), (2, 3, 8, 8), torch.float32),
        ("MaxPool2d", (2.0,), (2, 3, 8, 8), torch.float32),
        ("MaxPool2d", (2, 2, 0, (1, 1, 1)), (2, 3, 8, 8), torch.float32),
        ("MaxPool3d", (2,), (8, 8), torch.float32),
        ("MaxPool3d", (2,), (1, 8, 8, 8), torch.bool),
        ("AvgPool1d", (2, 0), (3, 8), torch.float32),
        ("AvgPool2d", (2, 2, 0, 1), (3, 8, 8), torch.float32),
        ("AvgPool2d", (2,), (3, 8, 8), torch.int32),
        ("AvgPool3d", (2, 2, 0, False, True, 0), (1, 8, 8, 8), torch.float32),
        ("AdaptiveAvgPool1d", (-1,), (3, 8), torch.float32),
        ("AdaptiveAvgPool2d", ((2,),), (3, 8, 8), torch.float32),
        ("AdaptiveAvgPool3d", (2,), (3, 8, 0, 8), torch.float32),
        ("AdaptiveMaxPool1d", (None,), (3, 8), torch.float32),
        ("AdaptiveMaxPool2d", (2,), (2, 0, 8, 8), torch.float32),
        ("AdaptiveMaxPool3d", (2,), (1, 8, 8, 8), torch.int64),
    ],
)
def test_pooling_refuses_what_torch_does_with_the_same_type(on, name, args, shape, dtype):
    assert_refused_alike(lambda nn: getattr(nn, name)(*args)(torch.ones(shape, dtype=dtype, device=on)))


@pytest.mark.parametrize(
    ("options", "shape", "frames", "counts"),
    [
        ((4,), (5, 2, 4), (5, 5), (2, 2)),
        ((0, "median"), (5, 2, 4), (5, 5), (2, 2)),
        ((), (5, 2, 4), (6, 5), (2, 2)),
        ((), (5, 2, 4), (5, 5), (3, 2)),
        ((), (5, 2, 4), (5, 5), (2, 2, 2)),
        ((), (5, 2, 4), (5.0, 5.0), (2, 2)),
        ((), (5, 3, 4), (5, 5, 5), (2, 2, 2)),
        ((), (0, 2, 4), (0, 0), (2, 2)),
        ((), (5, 2, 4, 1), (5, 5), (2, 2)),
    ],
)
def test_the_ctc_loss_refuses_what_torch_does_with_the_same_type(device, options, shape, frames, counts):
    x, labels = torch.zeros(shape, device=device), torch.ones(2, 2, dtype=torch.int64, device=device)
    assert_refused_alike(lambda nn: nn.CTCLoss(*options)(x, labels, frames, counts))


on_the_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)


@on_the_cpu
def test_on_the_cpu_pooling_is_torchs_operator_where_that_is_sound(device):
    x = torch.randn(1, 2, 2, 2, 2, requires_grad=True)
    assert tritonops.nn.MaxPool3d(2)(x).grad_fn.name() == torch.nn.MaxPool3d(2)(x).grad_fn.name()
    y = tritonops.nn.MaxPool3d(2, 1, 1, 3)(x)  # every window misses every pixel
    assert y.isneginf().all() and not torch.autograd.grad(y.sum(), x)[0].any()
    with torch.autocast("cpu"):
        for name in ("MaxPool3d", "AvgPool3d", "AdaptiveAvgPool3d"):
            assert getattr(tritonops.nn, name)(2)(x.bfloat16()).dtype == torch.bfloat16


@on_the_cpu
@pytest.mark.parametrize("seed", range(24))
def test_on_the_cpu_the_ctc_loss_keeps_its_true_gradient(device, seed):
    """With sequences that are empty or have no alignment, impossible symbols, and NaN beyond the lengths."""
    rng = torch.Generator().manual_seed(seed)
    T, N, L = (int(torch.randint(1, most, (), generator=rng)) for most in (12, 5, 5))
    frames, counts = (torch.randint(most + 1, (N,), generator=rng) for most in (T, L))
    labels, is_used = torch.randint(3, (N, L), generator=rng), torch.arange(L) < counts[:, None]
    labels = labels[is_used].int() if seed % 2 else labels.masked_fill(~is_used, -1)
    x = torch.randn(N, T, 5, dtype=torch.float64, generator=rng).transpose(0, 1)
    x[torch.rand(x.shape, generator=rng) < 0.1] = -torch.inf
    x[torch.arange(T)[:, None] >= frames] = torch.nan
    options = 3, ("none", "mean", "sum")[seed % 3], seed % 4 < 2
    module, g = tritonops.nn.CTCLoss(*options), torch.randn(N, dtype=x.dtype, generator=rng)
    found = [
        (loss, torch.autograd.grad(loss, x, g if loss.ndim else g[0]))
        for loss in (
            module(x.requires_grad_(), labels, frames, counts.tolist()),
            reference.ctc_loss(x, labels, frames, counts, *options),
        )
    ]
    torch.testing.assert_close(*found, rtol=1e-12, atol=1e-12)


@on_the_cpu
def test_on_the_cpu_the_ctc_loss_takes_flat_labels_with_a_stride(device):
    x, labels = torch.randn(4, 2, 5, requires_grad=True), torch.tensor([[1, 4], [2, 4], [3, 4]])[:, 0]
    losses = [f(x, labels, (4, 4), (2, 1)) for f in (tritonops.nn.CTCLoss(), reference.ctc_loss)]
    torch.testing.assert_close(*[(loss, torch.autograd.grad(loss, x)) for loss in losses])


@on_the_cpu
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_on_the_cpu_the_ctc_loss_takes_mapped_gradients(device, reduction):
    x, rest = torch.randn(4, 2, 5, requires_grad=True), (torch.tensor([1, 2, 3]), (4, 3), (2, 1))
    loss = tritonops.nn.CTCLoss(reduction=reduction)(x, *rest)
    gs, exact = torch.randn(3, *loss.shape), reference.ctc_loss(x, *rest, reduction=reduction)
    expected = torch.stack([torch.autograd.grad(exact, x, g, retain_graph=True)[0] for g in gs])
    mapped = torch.vmap(lambda g: torch.autograd.grad(loss, x, g, retain_graph=True)[0])(gs)
    torch.testing.assert_close(mapped, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, x, gs, is_grads_batched=True)[0], expected)


@on_the_cpu
def test_on_the_cpu_the_ctc_loss_keeps_its_other_promises(device):
    x, labels, loss = torch.randn(5, 4, requires_grad=True), torch.tensor([1, 3]), tritonops.nn.CTCLoss()
    narrow = x.bfloat16()
    torch.testing.assert_close(
        loss(narrow, labels, (5,), (2,)), reference.ctc_loss(narrow, labels, (5,), (2,))
    )
    with pytest.raises(ValueError, match="label 4 is outside the alphabet"):
        loss(x, labels + 1, (5,), (2,))
    (gradient,) = torch.autograd.grad(loss(x, labels, (5,), (2,)), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        gradient.sum().backward()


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
