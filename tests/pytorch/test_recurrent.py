"""`tritonops.nn.GRU` and `LSTM` against torch's own in float64."""

import copy
import itertools
import pickle
import random

import numpy as np
import pytest
import torch
from pytorch_cases import Draws, assert_same
from torch.nn.utils.parametrize import register_parametrization
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

import frontend as fnp
import tritonops
from frontend.testing import assert_close

CELLS = ["GRU", "LSTM"]
BOTH_WAYS_WITH_RESETS = {"bidirectional": True, "has_resets": True}
gpu = pytest.mark.gpu
on_cpu_and_gpu = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)], indirect=True)


def twins(cell, device, dtype, *sizes, **options):
    """Ours, and torch's with the same weights in float64 on the CPU."""
    torch.manual_seed(0)
    theirs = getattr(torch.nn, cell)(*sizes, **options).to(dtype).double()
    ours = getattr(tritonops.nn, cell)(*sizes, **options, device=device, dtype=dtype)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def called(module, x, states, **options):
    """The output and the final states, from a stack of initial ones or None."""
    hx = None if states is None else states[0] if module.mode == "GRU" else tuple(states)
    y, finals = module(x, hx, **options)
    return y, finals[None] if module.mode == "GRU" else torch.stack(finals)


def packed(module, x, states, lengths, resets=None):
    x, resets = (
        y if y is None else pack_padded_sequence(y, lengths, module.batch_first, enforce_sorted=False)
        for y in (x, resets)
    )
    y, finals = called(module, x, states, **({} if resets is None else {"resets": resets}))
    return pad_packed_sequence(y, module.batch_first)[0], finals


def piece_by_piece(module, x, states, lengths, resets):
    """torch's module on each stretch between resets. Only the ends of a sequence have the given states."""
    ways, outputs, finals = 1 + module.bidirectional, [], []
    if module.batch_first:
        x, resets = x.swapaxes(0, 1), resets.T
    if states is None:
        states = x.new_zeros(
            1 + (module.mode == "LSTM"), module.num_layers * ways, len(lengths), module.hidden_size
        )
    is_forward = (torch.arange(states.shape[1]) % ways == 0)[:, None]
    for row, length in enumerate(lengths):
        edges = sorted({0, length, *np.flatnonzero(resets[:length, row])})
        pieces = []
        for start, end in itertools.pairwise(edges):
            given = torch.where(is_forward, start == 0 and not resets[0, row], end == length)
            pieces.append(called(module, x[start:end, row], states[:, :, row] * given))
        padding = x.new_zeros(len(x) - length, ways * module.hidden_size)
        outputs.append(torch.cat([*(y for y, _ in pieces), padding]))
        finals.append(torch.where(is_forward, pieces[-1][1], pieces[0][1]) if pieces else states[:, :, row])
    return torch.stack(outputs, 0 if module.batch_first else 1), torch.stack(finals, 2)


def with_gradients(run, module, x, states, *args, **options):
    like = module.weight_ih_l0
    x, states = (y if y is None else y.to(like).detach().requires_grad_() for y in (x, states))
    results = run(module, x, states, *args, **options)
    upstream = [torch.arange(y.numel()).cos().bfloat16().view(y.shape).to(y) for y in results]
    leaves = [x, *([] if states is None else [states]), *module.parameters()]
    return [y.detach() for y in (*results, *torch.autograd.grad(results, leaves, upstream))]


def check(
    cell, device, dtype, T, B, features, n, layers=1, ragged="", has_resets=False, given=True, **options
):
    ours, theirs = twins(cell, device, dtype, features, n, layers, **options)
    r, places = Draws("cpu", dtype, T + B), (B, T) if ours.batch_first else (T, B)
    x, ways = r(*places, features), 1 + ours.bidirectional
    states = r(1 + (cell == "LSTM"), layers * ways, B, n) if given else None
    lengths = [T, *r.integers(int(ragged == "packed"), T + 1, B - 1).tolist()] if ragged else [T] * B
    resets = r.integers(0, 4, *places) == 0 if has_resets else None
    if ragged or has_resets:
        flags = torch.zeros(places, dtype=torch.bool) if resets is None else resets
        expected = with_gradients(piece_by_piece, theirs, x, states, lengths, flags)
    else:
        expected = with_gradients(called, theirs, x, states)

    padding = torch.arange(T)[:, None] >= torch.tensor(lengths)
    x[padding.T if ours.batch_first else padding] = torch.nan
    how = {"lengths": lengths if ragged else None, "resets": resets if resets is None else resets.to(device)}
    run = packed if ragged == "packed" else called
    found = with_gradients(run, ours, x, states, **how)
    for place, (result, wanted) in enumerate(zip(found, expected, strict=True)):
        assert result.dtype == dtype
        # Every element is a sum of terms as large as the largest, and a weight's gradient has T * B of them.
        # In 16 bits the sums are float32, but each term is rounded.
        terms = T * B if place >= 3 + given else 1
        ulps = 4 if dtype.itemsize == 2 else max(16, terms**0.5)
        allowed = ulps * torch.finfo(dtype).eps * wanted.abs().max()
        assert (result.cpu() - wanted).abs().max() <= allowed, f"result {place}"
    return run, ours, x, states, how, found


def random_configuration(seed, most):
    draw = random.Random(seed)
    sizes = [draw.randint(1, limit) for limit in (*most, 3)]
    flags = {
        name: draw.random() < 0.5 for name in ("has_resets", "given", "bias", "batch_first", "bidirectional")
    }
    return draw.choice(CELLS), sizes, flags | {"ragged": draw.choice(["", "lengths", "packed"])}


@pytest.mark.parametrize("seed", range(24))
@on_cpu_and_gpu
def test_random_configurations_are_torchs(device, seed):
    on_gpu = device == "cuda"
    cell, sizes, options = random_configuration(seed, (12, 40, 50, 300) if on_gpu else (6, 4, 4, 5))
    dtype = [torch.float64, torch.float32, torch.float32, torch.bfloat16][seed % 4]
    run, ours, x, states, how, found = check(cell, device, dtype, *sizes, **options)
    with torch.no_grad():  # which keeps less
        bare = run(ours, x.to(device), states if states is None else states.to(device), **how)
    assert all(map(torch.equal, bare, found))


@pytest.mark.parametrize(
    ("cell", "dtype", "sizes", "options"),
    [
        ("GRU", torch.float32, (4, 9, 3, 18), {"ragged": "packed", **BOTH_WAYS_WITH_RESETS}),
        ("LSTM", torch.float32, (4, 9, 3, 18), {"ragged": "lengths", **BOTH_WAYS_WITH_RESETS}),
        ("LSTM", torch.bfloat16, (3, 2, 3, 8, 2), {"given": False}),
    ]
    + [
        pytest.param(cell, dtype, sizes, {"bidirectional": True}, marks=gpu)
        for cell, dtype, sizes in [
            ("GRU", torch.float32, (40, 32, 256, 256, 2)), ("LSTM", torch.float32, (9, 64, 512, 512, 2)),
            ("LSTM", torch.bfloat16, (40, 32, 256, 256, 2)), ("GRU", torch.float16, (9, 64, 512, 512, 2)),
            ("LSTM", torch.float16, (3, 20000, 2, 4)), ("GRU", torch.float32, (2, 700, 9, 520)),
            ("LSTM", torch.bfloat16, (3, 130, 5, 1024)), ("GRU", torch.float64, (3, 130, 5, 771)),
            # These are too large for the processors to hold.
            ("LSTM", torch.float32, (3, 2, 4, 2500)), ("GRU", torch.bfloat16, (3, 1, 4, 5001)),
        ]
    ],
)  # fmt: skip
def test_the_kernels(on, cell, dtype, sizes, options):
    check(cell, on, dtype, *sizes, **options)


def test_the_kernel_keeps_two_steps_when_no_gradient_is_wanted(on):
    ours, theirs = twins("GRU", on, torch.float32, 3, 18, bias=False, bidirectional=True)
    x = Draws(on, torch.float32, 0)(5, 9, 3)
    with torch.no_grad():
        for found, expected in zip(ours(x), theirs(x.cpu().double())):
            assert_close(found, expected, magnitude=1)


@gpu
@pytest.mark.unguarded
@pytest.mark.parametrize(
    ("cell", "dtype", "T", "B", "n"),
    [("LSTM", torch.bfloat16, 40, 32, 256), ("GRU", torch.float32, 6, 700, 520)],
)
def test_programs_do_not_race(cell, dtype, T, B, n):
    ours, _ = twins(cell, "cuda", dtype, 9, n, bidirectional=True)
    x = Draws("cuda", dtype, 0)(T, B, 9).requires_grad_()

    def run():
        y = ours(x)[0]
        with torch.no_grad():
            bare = ours(x)[0]
        return [y, bare, *torch.autograd.grad(y, [x, *ours.parameters()], y.detach())]

    first = run()
    assert torch.equal(first[0], first[1])
    for _ in range(200):
        assert all(map(torch.equal, run(), first))


@pytest.mark.parametrize("cell", CELLS)
def test_no_nan_and_no_gradient_crosses_a_reset(device, cell):
    ours, _ = twins(cell, device, torch.float64, 2, 3, 2, bidirectional=True)
    x, resets = Draws(device, torch.float64, 0)(6, 1, 2), torch.tensor([0, 0, 1, 0, 1, 0]).bool()[:, None]
    alone = ours(x[2:4])[0]
    x[[1, 4]] = torch.nan
    y = ours(x.requires_grad_(), resets=resets)[0]
    assert_same(y[2:4], alone)
    assert y[1].isnan().all() and y[4].isnan().all()
    assert torch.autograd.grad(y, x, y.detach())[0][2:4].isfinite().all()
    x = x.detach().nan_to_num().requires_grad_()
    (gradient,) = torch.autograd.grad(ours(x, resets=resets)[0][2:4].sum(), x)
    assert gradient.flatten(1).ne(0).all(1).tolist() == [False, False, True, True, False, False]
    assert not gradient[[0, 1, 4, 5]].any()


@on_cpu_and_gpu
def test_a_long_memory_has_its_gradient_in_bfloat16(device):
    """The forget gate is 0.9985, which bfloat16 would round to 1."""
    ours, theirs = twins("LSTM", device, torch.bfloat16, 1, 8)
    with torch.no_grad():
        for module in (ours, theirs):
            for weight in module.parameters():
                weight.zero_()
            module.bias_ih_l0[8:16] = 6.5
    x, states = torch.zeros(300, 1, 1), torch.ones(2, 1, 1, 8)
    found, expected = (with_gradients(lambda *a: called(*a)[1:], m, x, states) for m in (ours, theirs))
    for result, wanted in zip(found, expected):
        assert_close(result, wanted, magnitude=wanted.abs().max().item(), ulps=2)


@pytest.mark.parametrize("cell", CELLS)
def test_the_module_is_like_torchs(device, cell):
    options = {"num_layers": 2, "batch_first": True, "bidirectional": True, "dtype": torch.float64}
    torch.manual_seed(0)
    theirs = getattr(torch.nn, cell)(3, 4, **options)
    torch.manual_seed(0)
    ours = getattr(tritonops.nn, cell)(3, 4, **options)
    assert repr(ours) == repr(theirs) and list(ours.state_dict()) == list(theirs.state_dict())
    r = Draws("cpu", torch.float64, 0)
    x, states = r(5, 3), r(1 + (cell == "LSTM"), 4, 4)  # with no batch axis
    expected = with_gradients(called, theirs, x, states)
    for module in (pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours)):
        module.to(device).flatten_parameters()
        assert_same([y.cpu() for y in with_gradients(called, module, x, states)], expected)
    assert ours.to(device)(r(0, 5, 3).to(device))[0].shape == (0, 5, 8)
    bounded = (register_parametrization(m, "weight_hh_l1", torch.nn.Tanh()) for m in (ours, theirs))
    found, expected = (with_gradients(called, module, x, states) for module in bounded)
    assert_same([y.cpu() for y in found], expected)


@on_cpu_and_gpu
def test_dropout_acts_between_layers_in_training(device):
    ours, theirs = twins("GRU", device, torch.float64, 3, 4, 2, dropout=0.4)
    x = Draws(device, torch.float64, 0)(5, 6, 3)
    assert_same(ours.eval()(x)[0].cpu(), theirs.eval()(x.cpu())[0])
    first, second = (
        {k.replace(name, "l0"): w for k, w in ours.state_dict().items() if name in k} for name in ("l0", "l1")
    )
    torch.manual_seed(1)
    expected = tritonops.gru_layers(torch.dropout(tritonops.gru_layers(x, first)[0], 0.4, True), second)[0]
    torch.manual_seed(1)
    assert_same(ours.train()(x)[0], expected)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("how", ["plain", "ragged", "packed"])
@pytest.mark.unguarded
@on_cpu_and_gpu
def test_one_compiled_graph(device, compiled, cell, how):
    ours, _ = twins(cell, device, torch.float64, 2, 3, 2, bidirectional=True)
    function, r = compiled(ours), Draws(device, torch.float64, 0)
    x, options = r(4, 3, 2).requires_grad_(), {}
    if how == "ragged":
        options = {"lengths": [4, 0, 2], "resets": r.integers(0, 3, 4, 3) == 0}
    found = []
    for module in (function, ours):
        given = pack_padded_sequence(x, [2, 4, 1], enforce_sorted=False) if how == "packed" else x
        y, finals = module(given, **options)
        y = y.data if isinstance(y, PackedSequence) else y
        found.append(
            (y, finals, torch.autograd.grad(y.sin().sum() + finals[0].sum(), [x, *ours.parameters()]))
        )
    assert_same(*found)


class Tagger(torch.nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x, lengths):
        output, _ = self.layers(x, lengths=lengths)
        return output.sum(2)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.unguarded
@on_cpu_and_gpu
def test_tracing_and_exporting(device, cell):
    model, r = Tagger(twins(cell, device, torch.float64, 2, 3, 2)[0]), Draws(device, torch.float64, 0)
    example, args = (r(4, 3, 2), r.integers(0, 5, 3)), (r(4, 3, 2), r.integers(0, 5, 3))
    for graph in (torch.fx.symbolic_trace(model), torch.export.export(model, example).module()):
        assert_same(graph(*args), model(*args))
    model.layers.dropout = 0.5
    with pytest.raises(NotImplementedError, match="would fix dropout"):
        torch.fx.symbolic_trace(model)


X = torch.zeros(4, 2, 3)
MISUSES = {
    "no units": lambda make: make(3, 0),
    "no layers": lambda make: make(3, 4, 0),
    "a float size": lambda make: make(3, 4.0),
    "dropout": lambda make: make(3, 4, 2, dropout=1.5),
    "projection": lambda make: make(3, 4, proj_size=9),
    "rank": lambda make: make(3, 4)(X[None]),
    "features": lambda make: make(5, 4)(X),
    "dtype": lambda make: make(3, 4)(X.double()),
    "integers": lambda make: make(3, 4)(X.long()),
    "no steps": lambda make: make(3, 4)(X[:0]),
    "state's batch": lambda make: called(make(3, 4), X, torch.zeros(2, 1, 3, 4)),
    "state's rank": lambda make: called(make(3, 4), X, torch.zeros(2, 2, 4)),
    "state's dtype": lambda make: called(make(3, 4), X, torch.zeros(2, 1, 2, 4).double()),
    "batched state": lambda make: called(make(3, 4), X[0], torch.zeros(2, 1, 1, 4)),
    "three states": lambda make: make(3, 4)(X, (torch.zeros(1, 2, 4),) * 3),
    "packed rank": lambda make: make(3, 4)(pack_padded_sequence(X[..., None], [4, 3])),
    "a list": lambda make: make(3, 4)(X.tolist()),
}


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("name", MISUSES)
def test_what_torch_refuses_is_refused_alike(cell, name):
    with pytest.raises((ValueError, TypeError, RuntimeError, AttributeError)) as theirs:
        MISUSES[name](getattr(torch.nn, cell))
    with pytest.raises(theirs.type):
        MISUSES[name](getattr(tritonops.nn, cell))


def test_a_projection_is_refused_at_construction():
    with pytest.raises(NotImplementedError, match="proj_size"):
        tritonops.nn.LSTM(3, 4, proj_size=2)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"lengths": [4, 5]}, ValueError, "length 5"),
        ({"lengths": [-1, 4]}, ValueError, "length -1"),
        ({"lengths": [4]}, ValueError, r"lengths must be \(B,\)"),
        ({"lengths": [4.0, 2.0]}, TypeError, "lengths must be integers"),
        ({"resets": torch.zeros(4, 2)}, TypeError, "resets must be boolean"),
        ({"resets": torch.zeros(2, 4).bool()}, ValueError, r"resets must be \(T, B\)"),
        ({"x": X[0], "batch_sizes": [2, 1]}, ValueError, "add up to 3"),
        ({"x": X[0], "batch_sizes": [2], "lengths": [1]}, ValueError, "not both"),
        ({"x": X[..., :2]}, ValueError, r"weight_ih_l0 must be \(12, 2\)"),
        ({"h0": torch.zeros(2, 4)}, ValueError, "h0 must be"),
        ({"weights": {}}, ValueError, "lack 'weight_ih_l0'"),
        ({"weights": [X]}, TypeError, "state_dict"),
        ({"weights": torch.nn.LSTM(3, 4).state_dict()}, ValueError, "weight_ih_l0 must be"),
        ({"weights": torch.nn.LSTM(3, 4, proj_size=2).state_dict()}, ValueError, "have 'weight_hr_l0'"),
        ({"dropout": 2}, ValueError, "dropout"),
    ],
)
@pytest.mark.parametrize("library", [tritonops.reference, fnp.nn], ids=["tensors", "arrays"])
def test_bad_arguments_are_named(on_cpu, library, changes, error, message):
    with pytest.raises(error, match=f"gru_layers: .*{message}"):
        library.gru_layers(**{"x": X, "weights": torch.nn.GRU(3, 4).state_dict()} | changes)


def test_a_bad_length_that_only_the_kernel_sees_spoils_its_sequence(on):
    ours, _ = twins("LSTM", on, torch.float32, 3, 18, bidirectional=True)
    x, resets = Draws(on, torch.float32, 0)(2, 9, 3), torch.zeros(2, 9, dtype=torch.bool)
    y, (h, _) = ours(x, lengths=torch.tensor([2, 3, -1, *[1] * 6], device=on), resets=resets)
    with pytest.raises(ValueError, match=r"lstm_layers: length (3|-1)"):
        tritonops.check_errors()
    assert h.isnan().any(2).any(0).tolist() == [False, True, True, *[False] * 6] and y[:, 1].isnan().all()


def test_batch_sizes_that_only_the_kernel_sees_are_checked(on):
    ours, _ = twins("GRU", on, torch.float32, 3, 18, bidirectional=True)
    x, h0 = Draws(on, torch.float32, 0)(10, 3), torch.zeros(2, 9, 18, device=on)
    options = {"batch_sizes": torch.tensor([9, 5], device=on), "resets": torch.zeros(10, dtype=torch.bool)}
    _, h = tritonops.gru_layers(x, dict(ours.named_parameters()), h0, **options)
    with pytest.raises(ValueError, match="add up to 14"):
        tritonops.check_errors()
    assert h.isnan().all()


def test_a_second_derivative_is_refused(on):
    ours, _ = twins("LSTM", on, torch.bfloat16, 3, 8)
    x = torch.ones(2, 2, 3, dtype=torch.bfloat16, device=on, requires_grad=True)
    (first,) = torch.autograd.grad(called(ours, x, None)[0].sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="the second derivative"):
        first.sum().backward()
