"""NumPy's streams, and `device_rng`."""

import numpy as np
import pytest
import scipy.stats

import frontend as fnp
from frontend.random import _philox, device_rng
from frontend.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    "make",
    [
        "xp.random.seed(3) or xp.random",
        "xp.random.RandomState(3)",
        "xp.random.Generator(xp.random.Philox(3))",
    ],
)
def test_the_host_streams_are_numpys(device, make):
    def draws(xp):
        rng, x = eval(make, {"xp": xp}), xp.arange(12.0).reshape(6, 2)
        rng.shuffle(x)
        return [
            x,
            rng.normal(x, 2),
            rng.random(),
            rng.choice(x[:, 0], 3, False, xp.ones(6) / 6),
            rng.choice(x[:, 1]),
            rng.choice(5, (2, 2)),
            rng.permutation(x),
            rng.permutation(4),
            rng.multivariate_normal(x[0], xp.eye(2), 2),
        ]

    for ours, theirs in zip(draws(fnp), draws(np)):
        assert isinstance(ours, fnp.ndarray) or not isinstance(theirs, np.ndarray)
        assert_array_equal(ours, theirs, strict=True)


def test_the_hash_is_philox():
    # Random123's known answer for a counter and a key of zeros.
    assert _philox._numpy_philox((), np.zeros(1, np.uint64), np.zeros(1, np.uint64)) == 0xE169C58D6627E8D5


def some_of_each(rng):
    return [
        rng.random((3, 5)),
        rng.random(7, "float32"),
        rng.integers(-5, 10**12, 9),
        rng.permutation(20),
        rng.choice(9, 4, False),
    ]


def test_the_stream_is_the_same_on_every_device(kernels):
    ours, hosts = device_rng(2**70), device_rng(2**70, device="cpu")
    ours.position = hosts.position = 2**32 - 5
    for got, wanted in zip(some_of_each(ours), some_of_each(hosts)):
        assert_array_equal(got, wanted, strict=True)
    assert_allclose(ours.standard_normal(99), hosts.standard_normal(99), 1e-14)
    assert_allclose(ours.standard_normal(99, "float32"), hosts.standard_normal(99, "float32"), 1e-6)


def test_a_draw_is_fixed_at_the_call_and_fuses(kernels):
    rng = device_rng(0)
    first, second = rng.random(4), rng.random((2, 2))
    assert second.ravel().tolist() + first.tolist() == np.roll(device_rng(0).random(8).tolist(), 4).tolist()
    for turn in range(12):
        fnp.stats(reset=True)
        assert 0 < (rng.random(50) ** 2 + rng.random(50) ** 2 < 1).mean() <= 1
        assert turn == 0 or (fnp.stats()["plans"], fnp.stats()["launches"]) == (0, 2)


def test_it_advances_under_jit_as_without(device):
    class Model:
        rng = None

    model, plain = Model(), device_rng(1)
    noisy = fnp.jit(lambda x: x + model.rng.random(3) * model.rng.random())
    model.rng, x = device_rng(1), fnp.ones(3)
    for turn in range(8):
        assert_array_equal(noisy(x), x + plain.random(3) * plain.random())
        if turn % 3 == 0:
            assert model.rng.random() == plain.random()
    assert model.rng.position == 35
    old, model.rng, plain = model.rng, device_rng(2), device_rng(2)
    assert_array_equal(noisy(x), x + plain.random(3) * plain.random())
    assert old.position == 35


@pytest.mark.parametrize(
    ("method", "args", "law"),
    [
        ("uniform", (np.int8(-100), np.int8(100)), scipy.stats.uniform(-100, 200)),
        ("normal", (1, 3), scipy.stats.norm(1, 3)),
        ("lognormal", (0, 0.5), scipy.stats.lognorm(0.5)), ("exponential", (2,), scipy.stats.expon(0, 2)),
        ("standard_exponential", (), scipy.stats.expon()), ("laplace", (1, 2), scipy.stats.laplace(1, 2)),
        ("logistic", (1, 2), scipy.stats.logistic(1, 2)), ("gumbel", (1, 2), scipy.stats.gumbel_r(1, 2)),
    ],
)  # fmt: skip
def test_distributions(device, method, args, law):
    drawn = np.asarray(getattr(device_rng(5), method)(*args, size=20000))
    assert scipy.stats.kstest(drawn, law.cdf).pvalue > 0.01
    assert abs(np.corrcoef(law.cdf(drawn[1:]), law.cdf(drawn[:-1]))[0, 1]) < 0.03


def test_integers_choices_and_children(device):
    rng = device_rng(0)
    assert (
        scipy.stats.chisquare(np.bincount(np.asarray(rng.integers(-3, 3, 7000, "int8", True)) + 3)).pvalue
        > 0.01
    )
    counts = np.bincount(np.asarray(rng.choice(4, 8000, p=[0.5, 0, 0.125, 0.375])))
    assert counts[1] == 0 and scipy.stats.chisquare(counts[[0, 2, 3]], [4000, 1000, 3000]).pvalue > 0.01
    assert sorted(rng.choice([5, 6, 7], 2, False, [0.5, 0, 0.5]).tolist()) == [5, 7]
    assert len({child.random().item() for child in [rng, *rng.spawn(3)]}) == 4


def test_a_draw_has_gradients_for_its_location_and_scale(device):
    gradients = fnp.grad(lambda loc, scale: device_rng(0).normal(loc, scale).sum(), (0, 1))(0.0, np.ones(3))
    assert gradients[0] == 3
    assert_allclose(gradients[1], device_rng(0).standard_normal(3))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda rng, x: rng.normal(0, 2 * x, 3), "must not be negative"),
        (lambda rng, x: rng.uniform(0, x, 3), "below low"),
    ],
)
def test_jit_checks_a_parameter_at_every_call(device, draw, message):
    rng, plain = device_rng(0), device_rng(0)
    replayed = fnp.jit(lambda x: draw(rng, x))
    for _ in range(2):  # while it records, and when it replays
        with pytest.raises(ValueError, match=message):
            replayed(-1.0)
        assert_array_equal(replayed(0.5), draw(plain, 0.5))
    with pytest.raises(ValueError, match=message):
        replayed(fnp.array(-1.0)).tolist()


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda rng: rng.normal(np.ones(3), size=2), ValueError, "broadcast"),
        (lambda rng: rng.normal(scale=-1), ValueError, "must not be negative"),
        (lambda rng: rng.exponential(np.array([-1.0])), ValueError, "must not be negative"),
        (lambda rng: rng.lognormal(0, -1), ValueError, "lognormal: the scale"),
        (lambda rng: rng.normal(0, 1j), TypeError, "must be real"),
        (lambda rng: rng.uniform([0, 2], 1), ValueError, "below low"),
        (lambda rng: rng.permutation([1, 2], 1), np.exceptions.AxisError, "permutation"),
        (lambda rng: rng.choice([], 2), ValueError, "needs items"),
        (lambda rng: fnp.vmap(lambda x: rng.spawn(1))(np.ones(2)), RuntimeError, "spawn"),
        (lambda rng: fnp.vmap(lambda x: device_rng())(np.ones(2)), RuntimeError, "new seed"),
        (lambda rng: rng.random(2, "int32"), ValueError, "dtype"),
        (lambda rng: rng.integers(300, dtype="uint8"), ValueError, "does not fit"),
        (lambda rng: rng.choice(3, 4, False), ValueError, "without replacement"),
        (lambda rng: rng.choice(2, p=[0.5, 0.6]), ValueError, "sum to 1"),
        (
            lambda rng: fnp.scan(lambda x: (x + rng.random(), None), fnp.ones(2)),
            TypeError,
            "an array for each",
        ),
        (
            lambda rng: fnp.associative_scan(lambda x, y: x + y + rng.random(), fnp.ones(2)),
            RuntimeError,
            "associative_scan: .* random numbers",
        ),
    ],
)
def test_a_refused_draw_leaves_the_stream(device, draw, error, message):
    with pytest.raises(error, match=message):
        draw(rng := device_rng(0))
    assert rng.position == 0
