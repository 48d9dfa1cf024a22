"""Forward mode and vmap through every kernel family."""

import numpy as np
import pytest

import frontend as fnp
from frontend import nn
from frontend.testing import assert_allclose

LABELS, PLACES, OUTS = np.array([[1, 2], [2, 2]]), np.array([[0, 2], [1, 1]]), np.array([[1], [0]])
CENTRES, ZOOMS = np.array([[2.2, 2.7], [3.1, 1.4]]), np.array([[0.8, 1.3], [1.6, 0.7]])
RESETS = np.array([[False, False], [False, True], [True, False]])


def last_channels(x):
    return x.transpose(0, 3, 1, 2)


def both_ways(**pairs):
    return {f"{kind}_l0{way}": x for kind, pair in pairs.items() for way, x in zip(("", "_reverse"), pair)}


# A function, and the shapes of its arguments.
FAMILIES = {
    "gemv": (lambda A, x: A @ x, (3, 4), (4,)),
    "outer": (fnp.outer, (3,), (4,)),
    "sparse_block_gemv": (
        lambda o, W, h: nn.sparse_block_gemv(o, W, h, PLACES, OUTS),
        (2, 1, 3),
        (3, 2, 4, 3),
        (2, 2, 4),
    ),
    "sparse_block_outer": (
        lambda o, x, y, a: nn.sparse_block_outer(o, x, y, PLACES, OUTS, a),
        (3, 2, 4, 3),
        (2, 2, 4),
        (2, 1, 3),
        (),
    ),
    "h_softmax": (
        lambda *a: nn.h_softmax(a[0], 2, 6, 2, 3, *a[1:], [4, 1]),
        (2, 3),
        (3, 2),
        (2,),
        (2, 3, 3),
        (2, 3),
    ),
    "max_pool": (lambda x: nn.max_pool2d(x, 2, 1, return_indices=True), (2, 2, 3, 4)),
    "max_pool, channels last": (lambda x: nn.max_pool2d(last_channels(x), 2), (2, 4, 4, 3)),
    "max_pool, no batch": (lambda x: nn.max_pool1d(x, 2), (3, 6)),
    "avg_pool": (lambda x: nn.avg_pool2d(last_channels(x), 2, 1, 1), (2, 3, 3, 2)),
    "prob_max_pool": (lambda z, t: nn.prob_max_pool(z, (2, 2), t), (2, 2, 4, 2), (2, 2, 2, 1)),
    "prob_max_pool_c01b": (lambda z: nn.prob_max_pool_c01b(z, (2, 1)), (2, 4, 2, 3)),
    "conv2d": (lambda x, k, b: nn.conv2d(x, k, b, stride=2, padding=1), (2, 2, 4, 4), (3, 2, 2, 2), (3,)),
    "ctc": (lambda x: nn.ctc(x, LABELS, [4, 3]), (4, 2, 3)),
    "ctc_loss": (lambda x: nn.ctc_loss(nn.log_softmax(x), [1, 2, 1], [4, 3], [2, 1]), (4, 2, 3)),
    "ctc_align": (lambda x: (*nn.ctc_align(x, LABELS, [4, 3]), *nn.ctc_greedy_decode(x, [4, 3])), (4, 2, 3)),
    "gru": (lambda *a: nn.gru(*a, return_sequence=True), (2, 3), *[(3, 2, 3)] * 3, *[(3, 3)] * 3),
    "gru, one initial state": (nn.gru, (3,), *[(3, 2, 3)] * 3, *[(3, 3)] * 3),
    "gru_layers": (
        lambda x, U, W, h: nn.gru_layers(x, both_ways(weight_ih=U, weight_hh=W), h),
        (3, 2, 2),
        (2, 9, 2),
        (2, 9, 3),
        (2, 2, 3),
    ),
    "lstm_layers": (
        lambda x, U, W, b, c: nn.lstm_layers(
            x,
            both_ways(weight_ih=U, weight_hh=W, bias_ih=b, bias_hh=2 * b),
            c0=c,
            lengths=[2, 3],
            resets=RESETS,
        ),
        (3, 2, 2),
        (2, 12, 2),
        (2, 12, 3),
        (2, 12),
        (2, 2, 3),
    ),
    "crop": (
        lambda x, c, s: nn.crop(x, l=CENTRES + c / 20, s=ZOOMS + s / 50, patch_shape=(2, 3)),
        (2, 2, 6, 5),
        (2, 2),
        (2, 2),
    ),
    "crop, given window": (
        lambda x, c: nn.crop(x, np.ones((2, 2)), np.full((2, 2), 4), CENTRES + c / 20, ZOOMS, 2),
        (2, 1, 6, 5),
        (2, 2),
    ),
    "scans": (
        lambda x: [
            f(x, 1, reverse=True, exclusive=f is nn.cumprod) for f in (nn.cumprod, nn.cummax, nn.logcumsumexp)
        ],
        (2, 5),
    ),
    "linear_recurrence": (lambda a, b, h: nn.linear_recurrence(a, b, initial=h), (4, 2), (4, 2), (2,)),
    "row_switch": (lambda a, b: nn.masked_careduce([1, 0, 1], a, b), (3, 2), (3, 2)),
}


def results(f, args):
    made = f(*args)
    return [fnp.where(fnp.isfinite(x), x, 0) for x in (made if isinstance(made, list | tuple) else [made])]


def on_cpu(f, args):
    return [np.asarray(x) for x in results(f, [fnp.array(x, device="cpu") for x in args])]


def draw(shapes, seed, *batch):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.standard_normal((*batch, *shape))) for shape in shapes]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("moved", [slice(None), slice(-1, None)], ids=["all", "last"])
def test_tangents_match_differences(device, name, moved):
    f, *shapes = FAMILIES[name]
    args, tangents = draw(shapes, 0), [None] * len(shapes)
    tangents[moved] = draw(shapes, 1)[moved]
    above, below = (
        on_cpu(f, [x if t is None else x + h * t for x, t in zip(args, tangents)]) for h in (1e-6, -1e-6)
    )
    for got, a, b in zip(
        fnp.jvp(lambda *args: results(f, args), args, tangents)[1], above, below, strict=True
    ):
        assert_allclose(got, (a - b) / 2e-6, 1e-6, 1e-8)


def mappings():
    for name, (_, *shapes) in FAMILIES.items():
        yield pytest.param(name, slice(None), id=f"all-{name}")
        if len(shapes) > 1:
            for label, mapped in (("first", slice(1)), ("last", slice(-1, None))):
                yield pytest.param(name, mapped, id=f"{label}-{name}", marks=pytest.mark.seldom_interpreted)


@pytest.mark.parametrize(("name", "mapped"), list(mappings()))
def test_vmap_and_its_gradients_match_a_loop(device, name, mapped):
    f, *shapes = FAMILIES[name]
    args, axes = draw(shapes, 0), [None] * len(shapes)
    args[mapped], axes[mapped] = draw(shapes, 1, 3)[mapped], [0] * len(axes[mapped])
    examples = [[x if axis is None else x[row] for x, axis in zip(args, axes)] for row in range(3)]

    def loss(*args, f=f):
        return sum((x**2).sum() for x in results(f, args) if x.dtype.kind == "f")

    def with_gradients(*args):
        return [*results(f, args), *fnp.grad(loss, range(len(args)))(*args)]

    expected = [np.stack(parts) for parts in zip(*(on_cpu(with_gradients, example) for example in examples))]
    arrays = [fnp.array(x) for x in args]
    for got, wanted in zip(fnp.vmap(with_gradients, axes)(*arrays), expected, strict=True):
        assert_allclose(got, wanted, 1e-10, 1e-12)
    of_the_sum = fnp.grad(lambda *args: loss(*args, f=fnp.vmap(f, axes)), range(len(args)))(*arrays)
    for got, wanted, axis in zip(of_the_sum, expected[-len(args) :], axes):
        assert_allclose(got, wanted.sum(0) if axis is None else wanted, 1e-10, 1e-12)


@pytest.mark.parametrize(
    "name",
    ["max_pool", "avg_pool", "prob_max_pool", "conv2d", "ctc", "gru", "lstm_layers", "crop", "h_softmax"],
)
def test_a_mapped_input_joins_the_kernels_own_batch(device, name):
    f, *shapes = FAMILIES[name]
    first, *rest = (fnp.array(x) for x in [*draw(shapes[:1], 0, 5), *draw(shapes[1:], 0)])
    made = fnp.vmap(lambda first: results(f, (first, *rest)))(first)
    assert "scan" not in [step.name for step in fnp.explain(*made).steps]


@pytest.mark.parametrize("name", ["ctc", "gru", "lstm_layers", "crop", "prob_max_pool"])
def test_missing_second_derivatives_are_refused_in_forward_mode_too(device, name):
    f, *shapes = FAMILIES[name]
    first, *rest = draw(shapes, 0)
    gradient = fnp.grad(lambda first, *rest: results(f, (first, *rest))[0], range(len(shapes)))
    with pytest.raises(NotImplementedError, match=f"{name}: the second derivative"):
        fnp.jvp(lambda first: gradient(first, *rest), [first], [first])


def test_stdp_is_mapped_and_has_no_tangent(device):
    rng = np.random.default_rng(0)
    spikes, history, weights = (
        rng.integers(0, 2, (3, 2, 2, 3, 3)) * 1.0,
        rng.integers(0, 2, (2, 1, 3, 3)) * 1.0,
        rng.random((2, 1, 2, 2)),
    )
    assert_allclose(
        fnp.vmap(lambda s: nn.stdp(s, history, weights))(spikes),
        [nn.stdp(s, history, weights) for s in spikes],
    )
    with pytest.raises(NotImplementedError, match="stdp has no derivative"):
        fnp.jvp(lambda w: nn.stdp(spikes[0], history, w), [weights], [weights])
