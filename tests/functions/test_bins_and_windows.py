"""Private bins, the sliding kernel of `convolve` and `correlate`, and large transfers."""

import numpy as np
import pytest

import frontend as fnp
from frontend._backends.triton import correlation
from frontend.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    ("bins", "dtype"),
    [
        (3, "f8"), (1000, "i8"), (8192, "f4"), (77, "i4"),
        *(pytest.param(bins, dtype, marks=pytest.mark.gpu) for bins in (1, 4096) for dtype in ("i8", "f8")),
    ],
)  # fmt: skip
def test_private_bins_add_every_term_once(kernels, as_if_large, bins, dtype):
    rng, count = np.random.default_rng(0), 9001 if kernels == "interpret" else 2**21 + 1
    places = rng.integers(bins, size=count) // rng.choice([1, 100], count)
    # Sums of these are exact, and those of int64 carry between its halves.
    terms = (
        rng.integers(-(2**40), 2**40, count) if dtype == "i8" else rng.integers(-9, 9, count).astype(dtype)
    )
    wanted = np.arange(bins).astype(dtype)
    ours, operands = fnp.compute(fnp.asarray(wanted), (fnp.asarray(places), fnp.asarray(terms)))
    np.add.at(wanted, places, terms), fnp.add.at(ours, *operands)
    assert "bx.add" in fnp.explain(ours).steps[-1].source
    assert_array_equal(ours, wanted, strict=True)


def test_private_bins_serve_rows_and_views_and_leave_other_places(kernels, as_if_large):
    places, wanted = np.arange(600) % 7, np.full((9, 4), -0.0)
    ours = fnp.compute(fnp.asarray(wanted))
    for xp, a in ((np, wanted), (fnp, ours)):
        xp.add.at(a[::-1, 1:], xp.asarray(places), xp.arange(3.0))
    assert_array_equal(ours, wanted)
    assert_array_equal(fnp.signbit(ours), np.signbit(wanted))


def test_private_bins_leave_a_subnormal_that_gets_no_term(kernels, as_if_large):
    ours, places = fnp.compute(fnp.asarray(np.float32([0, 1e-40, -1e-44])), fnp.asarray(np.zeros(600, int)))
    fnp.add.at(ours, places, np.float32(1))
    assert "bx.add" in fnp.explain(ours).steps[-1].source
    assert_array_equal(ours, np.float32([600, 1e-40, -1e-44]))


def test_private_bins_keep_their_own_launch_among_tiny_loops(kernels, as_if_large):
    totals, places = fnp.compute(fnp.asarray(np.zeros(3)), fnp.asarray(np.arange(3000) % 3))
    fnp.add.at(totals, places, 1.0)
    shares = totals[::-1] / 4
    assert "in one program" in str(fnp.explain(shares))
    assert_array_equal(shares, [250] * 3)


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize(
    ("length", "taps", "dtype"),
    [
        (200, 17, "f4"), (131, 18, "f8"), (67, 67, "f8"), (45, 20, "c16"), (300, 290, "f8"),
        *(pytest.param(length, taps, dtype, marks=pytest.mark.gpu)
          for length, taps in [(2**20 + 3, 65), (30001, 9999)] for dtype in ("f4", "f8")),
    ],
)  # fmt: skip
def test_long_taps(kernels, monkeypatch, length, taps, dtype, mode):
    monkeypatch.setattr(correlation, "_LANES", 8 if kernels == "interpret" else correlation._LANES)
    rng = np.random.default_rng(0)
    a, v = (rng.standard_normal(2 * n + 2).view("c16") for n in (length, taps))
    a, v = ((x if dtype == "c16" else x.real).astype(dtype) for x in (a, v))
    ours = fnp.correlate(fnp.asarray(a)[1:], fnp.asarray(v)[1:], mode)
    wanted = np.correlate(a[1:].astype("c16"), v[1:], mode)
    assert ours.dtype == dtype
    assert_allclose(ours, wanted, 0, 10 * np.finfo(dtype).eps * abs(wanted).max())


@pytest.mark.parametrize("taps", [3, 18, 21])
def test_an_infinity_reaches_only_the_sums_that_have_it(device, monkeypatch, taps):
    monkeypatch.setattr(correlation, "_LANES", 8 if device == "interpret" else correlation._LANES)
    for spoilt, place in [(0, 0), (0, 50), (0, -1), (1, 0), (1, -1)]:
        operands = [np.ones(101), np.ones(taps)]
        operands[spoilt][place] = np.inf
        assert_array_equal(fnp.convolve(*map(fnp.asarray, operands)), np.convolve(*operands))


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
def test_gradients_of_long_taps(device, monkeypatch, mode):
    monkeypatch.setattr(correlation, "_LANES", 8 if device == "interpret" else correlation._LANES)
    a, v = np.sin(np.arange(40.0)), np.cos(np.arange(19.0))
    sums, pull_back = fnp.vjp(lambda a, v: fnp.convolve(a, v, mode), a, v)
    for_a, for_v = pull_back(g := np.sqrt(np.arange(sums.size)))
    assert_allclose(for_a, [g @ np.convolve(unit, v, mode) for unit in np.eye(40)], 1e-13, 1e-13)
    assert_allclose(for_v, [g @ np.convolve(a, unit, mode) for unit in np.eye(19)], 1e-13, 1e-13)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["?", "f2", "c16"])
@pytest.mark.parametrize("nbytes", [2**22, 2**25 + 48, 11 * 2**23])
def test_a_large_transfer_has_read_its_source_when_it_returns(kernels, dtype, nbytes):
    octets = np.random.default_rng(0).integers(2 if dtype == "?" else 100, size=nbytes, dtype="u1")
    source = octets.copy().view(dtype).reshape(-1, 1)
    first = fnp.asarray(source)
    source[...] = 0
    second = fnp.asarray(source)
    assert np.array_equal(np.asarray(first).view("u1").ravel(), octets) and not np.asarray(second).any()
