"""Work that shares a kernel or a launch, by the counts, and that it gives NumPy's values."""

import itertools

import numpy as np
import pytest

import frontend as fnp
from asv_benchmarks import bench_programs, programs
from frontend.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.usefixtures("kernels")
RNG = np.random.default_rng(0)


def counted(code, **shapes):
    """The counts of running `code` on arrays of these shapes, all of which must then be as in NumPy."""
    theirs = {name: RNG.standard_normal(shape) for name, shape in shapes.items()}
    ours = {name: fnp.array(values) for name, values in theirs.items()}
    exec(code, {"xp": np}, theirs)
    exec(code, {"xp": fnp}, ours)
    results = {name: ours[name] for name in shapes}
    del ours
    fnp.stats(reset=True)
    fnp.compute(results)
    counts = fnp.stats()
    for name, result in results.items():
        assert_allclose(result, theirs[name], 1e-12, 1e-12, err_msg=name)
    return counts["launches"], counts["copies"]


def test_adam_on_fifty_arrays():
    sizes = [2 ** (3 + i % 9) + i % 2 for i in range(50)]
    theirs = [[RNG.random(size, np.float32) for size in sizes] for _ in range(4)]
    ours = [[*map(fnp.array, arrays)] for arrays in theirs]
    expected = programs.adam(programs.Library(np, None, None, None), *theirs)
    got = programs.adam(bench_programs.library("frontend"), *ours)
    fnp.stats(reset=True)
    fnp.compute(got)
    assert fnp.stats()["launches"] <= 3 and fnp.stats()["copies"] == 0
    for actual, wanted in zip(itertools.chain(*got), itertools.chain(*expected)):
        assert_allclose(actual, wanted, 1e-5, 1e-7)


def test_a_sweep_of_a_cavity_with_its_four_edges():
    sweep = """
last = p.copy()
p[1:-1, 1:-1] = (last[1:-1, 2:] + last[1:-1, :-2] + last[2:, 1:-1] + last[:-2, 1:-1] - .1 * source) / 4
p[:, 0] = p[:, 1]
p[:, -1] = p[:, -2]
p[0, :] = p[1, :]
p[-1, :] = 0
"""
    assert counted(sweep, p=(100, 100), source=(98, 98)) == (2, 0)


@pytest.mark.parametrize(
    "code",
    [
        "a[1:-1, 1:-1] = a[2:, 1:-1] + a[1:-1, :-2]; a[0] = 1; a[:, -1] = b[:, 0]",
        "w = xp.pad(b, 1); a = w[2:, 1:-1] - w[1:-1, :-2]",
        "a = xp.roll(b, 1, 0) * xp.roll(b, (-2, 3), (0, 1))",
        "a = xp.concatenate([b[:, 3:], -b[:, :3]], 1) + b",
        "a = xp.stack([b, 2 * b, xp.sin(b)], -1).sum(-1)",
        "out = xp.zeros_like(b); out[1:] += b[:-1]; out[:, :-1] -= b[:, 1:]; a += out",
        "a[b > 0] *= 2",
        "a = xp.exp(1j * xp.cumsum(b, 1))",
        "a = xp.tanh(xp.cumsum(b * b, 1)) - b",
        "a = xp.cumsum(b, 0); b = a / (1 + b * b)",
        "a[:, 3] = a[:, 7]",
        "a = xp.tanh(b @ b[0])[:, None] * b",
    ],
)
def test_one_launch_and_no_copy(code):
    assert counted(code, a=(30, 20), b=(30, 20)) == (1, 0)


@pytest.mark.parametrize(
    "code",
    [
        "for q in range(3): f[:, :, q] = xp.roll(f[:, :, q], (q, 1), (0, 1))",
        "for q in range(3): f[..., q] = g * q + 1",
        "out = xp.zeros_like(f)\nfor q in (0, 1, 1, 2): out[1:, :, q] += g[:-1] * q\nf += out",
    ],
)
def test_components_are_written_together(as_if_large, code):
    assert counted(code, f=(12, 10, 3), g=(12, 10)) == (1, 0)


def test_a_sweep_along_the_last_axis_is_one_launch():
    sweep = "for z in range(1, 12): a[..., z] -= b[..., z] * a[..., z - 1]"
    assert counted(sweep, a=(70, 70, 40), b=(70, 70, 40)) == (1, 0)


def test_a_sweep_whose_lanes_meet_takes_a_launch_a_turn():
    sweep = "for i in range(1, 5): a[i] = xp.roll(b[i], 1) * a[i - 1, ::-1]"
    assert counted(sweep, a=(5, 5000), b=(5, 5000))[0] >= 4


def test_windows_share_their_launches():
    windows = "for i in range(16): out[:, i] = abs(a[:, i : i + 9] - b).sum(1)"
    assert counted(windows, a=(600, 30), b=(9,), out=(600, 16)) == (4, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_many_terms_for_few_places_go_to_copies_of_those(as_if_large, dtype, monkeypatch):
    monkeypatch.setattr("frontend._backends.triton.private_bins.BYTES", 0)  # as if too many for those
    places, terms = RNG.integers(1, 5, 3000), RNG.integers(-9, 9, 3000).astype(dtype)
    expected = np.array([-0.0, 1, 2, 3, 4, 5]).astype(dtype)
    got = fnp.array(expected)
    np.add.at(expected, places, terms)
    fnp.add.at(got, places, terms)
    assert fnp.explain(got).steps[-1].source.count("def fused") == 2
    assert_array_equal(got, expected)
    assert np.signbit(np.asarray(got)[0]) == np.signbit(expected[0])
