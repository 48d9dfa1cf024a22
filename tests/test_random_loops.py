"""Random loops agree with NumPy, wherever they are cut, and at sizes that their plans were not made for."""

import numpy as np
import pytest
import random_loops

import frontend as fnp
from frontend._core.buffers import growth
from frontend.testing import assert_allclose

BATCHES = 5
LOOPS = {"cpu": 60, "interpret": 5, "cuda": 20}
# Plans get their symbols while the sizes are equal and multiples of 8. Then each of those stops being so.
SIZES = [(8, 8), (16, 16), (24, 24), (8, 16), (7, 9), (9, 7), (2, 3), (1, 5), (5, 1), (0, 4), (4, 0), (6, 6)]


def seeds(request, device, batch):
    return range(batch, request.config.getoption("--programs") or LOOPS[device.split(":")[0]], BATCHES)


def check(seed, n, m, turns):
    expected, got = (random_loops.run(seed, xp, n, m, turns) for xp in (np, fnp))
    if seed % 2:
        fnp.compute(got)
    for place, (actual, wanted) in enumerate(zip(got, expected, strict=True)):
        about = (
            f"result {place} for n, m, turns = {n}, {m}, {turns} of loop {seed}:{random_loops.source(seed)}"
        )
        assert_allclose(actual, wanted, 1e-7, 1e-7, err_msg=about)


def batches(interpreted):
    marks = [
        [pytest.mark.slow] * bool(n) + [pytest.mark.seldom_interpreted] * (n >= interpreted)
        for n in range(BATCHES)
    ]
    return pytest.mark.parametrize("batch", [pytest.param(n, marks=marks[n]) for n in range(BATCHES)])


@batches(interpreted=2)
@pytest.mark.parametrize("size", ["small", "large"])
def test_one_loop_at_many_sizes(request, device, fresh_plans, size, batch):
    if size == "large":
        request.getfixturevalue("as_if_large")
    for seed in seeds(request, device, batch):
        for n, m in SIZES:
            check(seed, n, m, 2)


@batches(interpreted=2)
@pytest.mark.parametrize("limit", [0, 256], ids=["recorded", "partly on the host"])
def test_long_loops_in_pieces(request, device, as_if_large, monkeypatch, limit, batch):
    monkeypatch.setattr(growth, "depth_limit", 24)
    monkeypatch.setattr("frontend._runtime.seams._MOST_NODES", 48)
    with fnp.config(host_limit=limit):
        for seed in seeds(request, device, batch):
            check(seed + 1000, 11, 9, 16)
