"""NumPy's streams, drawn by kernels: its numbers, and its state afterwards."""

import contextvars
import random
import threading

import numpy as np
import pytest
import torch

import frontend as fnp
from frontend._backends.triton.draws import jumps, sampling, sources
from frontend.random import _large
from frontend.testing import assert_array_equal

_MAKERS = {
    "default_rng": lambda xp, seed: xp.random.default_rng(seed),
    "RandomState": lambda xp, seed: xp.random.RandomState(seed),
    "seed": lambda xp, seed: xp.random.seed(seed) or xp.random,
    "Generator(MT19937)": lambda xp, seed: xp.random.Generator(np.random.MT19937(seed)),
    "RandomState(PCG64)": lambda xp, seed: xp.random.RandomState(np.random.PCG64(seed)),
}
_BOUNDS = [
    "0, 2, dtype=bool", "-100, 29, dtype='i1'", "0, 256, dtype='u1'", "3, 40000, dtype='u2'", "1000",
    "-2**31, 2**31, dtype='i4'", "0, 2**31 + 1, dtype='u4'", "-5, 2**32 - 5", "0, 2**32 + 1", "-2**63, 2**63",
    "7, 2**63 + 9, dtype='u8'",
]  # fmt: skip
_SHARED = [
    "random({n})", "uniform(-3, 0.7, ({n}, 1))", "standard_normal({n})", "normal(2, 3, size=[{n}])",
    "lognormal(0.5, 0.25, {n})", "exponential(3, {n})", "standard_exponential({n})", "choice(77, {n})",
    "normal(xp.arange({n}), [[1], [2]])", "uniform(np.arange(3), 4, ({n}, 3))", "exponential(xp.ones({n}))",
]  # fmt: skip
_NEW = [
    *_SHARED, "random({n}, 'f')", "standard_normal({n}, np.float32)", "standard_exponential({n}, 'f')",
    "standard_normal(out=xp.zeros({n}))", "integers(-2, 2, {n}, endpoint=True)",
    *(f"integers({bounds}, size={{n}})" for bounds in _BOUNDS),
]  # fmt: skip
_LEGACY = [
    *_SHARED, "rand({n}, 2)", "randn({n})", "random_sample({n})",
    *(f"randint({bounds}, size={{n}})" for bounds in _BOUNDS),
]  # fmt: skip
# These leave a half word or a spare normal behind, or take one.
_ON_THE_HOST = [
    "choice(5)",
    "standard_normal()",
    "random()",
    "gamma(2, size=3)",
    "bytes(3)",
    "permutation(4)",
]


def _calls_of(maker):
    return _NEW if maker.startswith(("default_rng", "Generator")) else _LEGACY


def _state(rng):
    return rng.get_state(legacy=False) if hasattr(rng, "get_state") else rng.bit_generator.state


def _check(maker, seed, calls):
    """One library after the other, as they share the global stream."""
    theirs = _MAKERS[maker](np, seed)
    wanted = [(eval(f"rng.{call}", {"rng": theirs, "xp": np, "np": np}), _state(theirs)) for call in calls]
    ours = _MAKERS[maker](fnp, seed)
    for call, (values, state) in zip(calls, wanted):
        drawn = eval(f"rng.{call}", {"rng": ours, "xp": fnp, "np": np})
        np.testing.assert_equal(_state(ours), state, call)
        if isinstance(values, np.ndarray) and any(
            name in call for name in ("normal", "exponential", "randn")
        ):
            assert (drawn.shape, drawn.dtype, drawn.strides) == (values.shape, values.dtype, values.strides)
            # Adding a location can cancel all but the error of the last place.
            eps, has_loc = np.finfo(values.dtype).eps, call.startswith("normal")
            np.testing.assert_allclose(drawn, values, 4 * eps, 64 * eps * has_loc, err_msg=call)
        elif isinstance(values, np.ndarray):
            assert_array_equal(drawn, values, call, strict=True)
        else:
            assert drawn == values, call


@pytest.fixture
def small_draws(monkeypatch, kernels):
    monkeypatch.setattr(_large, "LEAST", 40)
    monkeypatch.setattr(_large, "LEAST_FOR_THE_TWISTER", 40)


@pytest.fixture
def kernel_draws(monkeypatch):
    """Has an entry for each draw that kernels make."""
    made, drawn = [], sampling.drawn
    monkeypatch.setattr(sampling, "drawn", lambda *args: made.append(1) or drawn(*args))
    return made


@pytest.mark.parametrize(
    ("maker", "call"),
    [
        pytest.param(maker, call, marks=[pytest.mark.seldom_interpreted] * ("(" in maker or maker == "seed"))
        for maker in _MAKERS
        for call in _calls_of(maker)
    ],
)
def test_each_method_gives_numpys_numbers_and_state(small_draws, kernel_draws, maker, call):
    _check(maker, 1, [call.format(n=1101), "choice(5)", "standard_normal()", call.format(n=50), "random()"])
    assert len(kernel_draws) == 2


@pytest.mark.parametrize("maker", _MAKERS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.gpu) for n in range(1, 8))])
def test_any_mixture_of_draws(small_draws, maker, seed):
    pick, digits = random.Random(f"{maker}{seed}"), 6.3 if seed else 3.6
    calls = [pick.choice(pick.choice([_calls_of(maker), _ON_THE_HOST])) for _ in range(40 if seed else 16)]
    _check(maker, seed, [call.format(n=int(10 ** pick.uniform(1, digits))) for call in calls])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("maker", "call"),
    [
        *[("default_rng", call) for call in (_SHARED[0], _SHARED[2], _SHARED[6], *_NEW[12:14], _NEW[17])],
        *[("RandomState", call) for call in (_SHARED[0], _SHARED[2], "randint(1000, size={n})")],
    ],
)
def test_a_draw_of_a_hundred_million(kernels, one_huge_test_at_a_time, maker, call):
    _check(maker, 8, ["choice(5)", call.format(n=10**8), "random(3)"])


@pytest.mark.parametrize("dtype", ["d", "f"])
@pytest.mark.parametrize("method", ["standard_normal", "standard_exponential"])
def test_the_ziggurats_are_exact_but_for_their_tails(small_draws, method, dtype):
    ours, theirs = (getattr(xp.random.default_rng(2), method)(30000, dtype) for xp in (fnp, np))
    in_tail = abs(theirs) > (3.654 if "normal" in method else 7.697)
    assert in_tail.sum() > 3
    assert_array_equal(np.asarray(ours)[~in_tail], theirs[~in_tail])
    np.testing.assert_allclose(ours, theirs, 2 * np.finfo(dtype).eps)


def _from_words(words):
    """A generator whose next 64-bit words are these."""
    key = np.array([half for word in words for half in divmod(word, 2**32)], np.uint32)
    for shift, mask in ((-18, 2**32 - 1), (15, 0xEFC60000), (7, 0x9D2C5680), (-11, 2**32 - 1)):
        tempered = key.copy()
        for _ in range(5):
            key = tempered ^ (key << shift if shift > 0 else key >> -shift) & mask
    bits = np.random.MT19937(0)
    state = bits.state
    state["state"]["key"][: len(key)], state["state"]["pos"] = key, 0
    bits.state = state
    return bits


_IN_A_WEDGE, _IN_THE_TAIL, _ALMOST_ONE = 1 | 2**60, 2**61 - 256, 2**64 - 2**20


@pytest.mark.parametrize(
    "words",
    [
        [_IN_A_WEDGE] * 7,
        [_IN_A_WEDGE] * 300,
        [2, *[_IN_A_WEDGE] * 300],  # where a lane takes the wrong word for a start
        [2] * 123 + [_IN_THE_TAIL, *[_ALMOST_ONE, 0] * 3],  # into the next lane's places
        [_IN_THE_TAIL, _IN_A_WEDGE, _IN_THE_TAIL, _IN_THE_TAIL, _IN_A_WEDGE, _IN_THE_TAIL],
        [_IN_THE_TAIL, *[_ALMOST_ONE, 0] * 3],
        [_IN_THE_TAIL, *[_ALMOST_ONE, 0] * 40],  # longer than a kernel follows
    ],
)
def test_unlikely_words(small_draws, monkeypatch, words):
    ours, theirs = (xp.random.Generator(_from_words(words)) for xp in (fnp, np))
    np.testing.assert_allclose(ours.standard_normal(400), theirs.standard_normal(400), 1e-15)
    np.testing.assert_equal(_state(ours), _state(theirs))


@pytest.mark.parametrize("maker", ["default_rng", "RandomState"])
def test_a_draw_of_several_rounds(small_draws, monkeypatch, maker):
    monkeypatch.setattr(sampling, "_MOST_ATTEMPTS", 128)
    calls = [call for call in _calls_of(maker) if "standard" in call or "'i1'" in call or "'u4'" in call]
    _check(maker, 3, [call.format(n=301) for call in calls])


@pytest.mark.parametrize("distance", [2**14, 2**15, 2**19])
def test_a_jump_polynomial(distance):
    words = np.random.MT19937(0).random_raw(distance + 2)
    assert np.bitwise_xor.reduce(words[1 + jumps.jump_exponents(distance)]) == words[1 + distance]


def test_the_twister_jumps_from_a_seeded_state(small_draws, monkeypatch):
    monkeypatch.setattr(sources, "_JUMP_TERMS", 256 if torch.cuda.is_available() else 2048)
    _check("RandomState", 4, ["rand(50001)", "random()"])


@pytest.mark.parametrize(
    "call",
    [
        "normal(0, -1, 99)", "normal(0, -0.0, 99)", "exponential(-xp.ones(99))", "normal(xp.ones(5), 1, 99)",
        "uniform(0, np.inf, 99)", "uniform(1, 0, 99)", "integers(5, 5, 99)",
        "integers(300, size=99, dtype='u1')", "random(out=xp.zeros(99, 'f'))",
        "random(99, 'e')", "random((-9, -11))", "random(99, out=xp.zeros(98))",
        "random(99, 'd', None, 1)", "random(99.0)", "normal(1j, 1, 99)", "random((True, 99))",
    ],
)  # fmt: skip
def test_a_bad_draw_raises_as_numpys_does_and_leaves_the_stream(small_draws, call):
    with pytest.raises((TypeError, ValueError, OverflowError)) as theirs:
        eval(f"rng.{call}", {"rng": np.random.default_rng(0), "xp": np, "np": np})
    rng = fnp.random.default_rng(0)
    with pytest.raises(theirs.type):
        eval(f"rng.{call}", {"rng": rng, "xp": fnp, "np": np})
    assert rng.random() == np.random.default_rng(0).random()


def test_a_draw_that_fails_on_the_device_leaves_the_stream(small_draws, monkeypatch):
    def fail(*args, **options):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(sampling, "_keep", fail)
    rng = fnp.random.default_rng(0)
    with pytest.raises(torch.OutOfMemoryError):
        rng.standard_normal(99)
    assert rng.random() == np.random.default_rng(0).random()


def test_a_loop_of_draws_keeps_few_and_has_the_same_plans_at_any_length(small_draws):
    def walk(xp, steps):
        rng, x, total = xp.random.default_rng(0), xp.zeros(2000), xp.zeros(2000)
        for _ in range(steps):
            x += rng.random(2000)
            total += x
        return np.asarray(total)

    walk(fnp, 7)
    fnp.stats(reset=True)
    held = fnp.stats()["peak_bytes"]
    assert_array_equal(walk(fnp, 20), walk(np, 20))
    assert fnp.stats()["plans"] == 0 and fnp.stats()["peak_bytes"] - held < 8 * 16000


def test_other_bit_generators_and_array_bounds_stay_with_numpy(small_draws, kernel_draws):
    ours, theirs = (xp.random.Generator(np.random.SFC64(0)) for xp in (fnp, np))
    assert_array_equal(ours.random(99), theirs.random(99))
    _check("default_rng", 0, ["integers(xp.arange(99), 200)", "standard_exponential(99, method='inv')"])
    assert not kernel_draws


def test_a_draw_that_waits_for_the_generator_lets_its_holder_use_arrays(small_draws):
    """As when NumPy shuffles one of ours."""
    rng, drawn = fnp.random.default_rng(0), []
    draw = contextvars.copy_context().run, (lambda: drawn.append(rng.random(99)),)
    thread = threading.Thread(target=draw[0], args=draw[1], daemon=True)
    with rng.bit_generator.lock:
        thread.start()
        thread.join(0.2)
        other = threading.Thread(target=lambda: fnp.compute(fnp.ones(3, device="cpu") + 1), daemon=True)
        other.start()
        other.join(20)
        assert not other.is_alive() and not drawn
    thread.join()
    assert_array_equal(drawn[0], np.random.default_rng(0).random(99))


@pytest.mark.parametrize("size", [2, _large.LEAST])
def test_a_watched_parameter_is_refused_at_any_size(kernels, size):
    for wrapped in (lambda x: x, lambda x: [x, x]):
        with pytest.raises(TypeError, match="watched value"):
            fnp.grad(lambda x, wrapped=wrapped: fnp.random.default_rng(0).normal(wrapped(x)).sum())(
                fnp.ones(size)
            )
