"""A benchmark gives no figure for an implementation that is wrong, or that does no work."""

import itertools

import numpy as np
import pytest
import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

SIZE = 40_000  # more than a sample holds


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setenv("FRONTEND_BENCHMARK_QUICK", "1")
    monkeypatch.delenv("FRONTEND_BENCHMARK_PEERS", raising=False)


def doubling(x):
    return lambda: 2 * x


def benchmark(ours, peer=doubling, **attributes):
    """`ours` and `peer` take the input, a tensor, and give the call."""

    def prepare(self, implementation):
        return (ours if implementation == "ours" else peer)(torch.randn(SIZE // 100, 100))

    return type(
        "Doubling", (Benchmark,), {"prepare": prepare, "peers": ["peer"], "needs_gpu": False} | attributes
    )


def lazy(x):
    return fnp.compute(fnp.array(x.numpy()))


def lazily(call):
    def prepare(x):
        array = lazy(x)
        return lambda: call(array)

    return prepare


def ahead_of_time(x):
    result = 2 * lazy(x)
    return lambda: fnp.compute(result)


def right_at_first(x):
    factors = itertools.chain([2, 2], itertools.repeat(3))
    return lambda: next(factors) * x


def with_last(value):
    return lambda x: lambda: torch.cat([2 * x.flatten()[:-1], torch.tensor([value])]).view_as(x)


def test_work_on_the_host_counts_as_work(on_cpu):
    with fnp.config(host_limit=2**20):
        figures = benchmark(lazily(lambda x: x + x)).measure("")
    assert figures["ours"]["launches"] == 0 and figures["ours"]["time"] > 0


def test_the_same_inputs_are_drawn_for_all_and_libraries_are_compared_with_each_other(device):
    figures = benchmark(lazily(lambda x: fnp.compute(x + x))).measure("")
    assert figures["ours"]["launches"] == 1 and figures["peer"]["time"] > 0


@pytest.mark.parametrize(
    ("ours", "symptom"),
    [
        (lambda x: lambda: 2.01 * x, "differs from 'peer' at the first call: array 0 .* error of 0.005"),
        (lambda x: lambda: torch.zeros_like(x), "error of 1,"),
        (lambda x: lambda: 2 * x.T, r"shape \(100, 400\), not \(400, 100\)"),
        (lambda x: lambda: (2 * x, x), "2 arrays, not 1"),
        (with_last(9.0), "relative error"),
        (with_last(np.nan), "error of inf"),
        (right_at_first, "after the timed calls"),
        (lambda x: lambda: None, "returns nothing"),
        (lazily(lambda x: 2 * x), "leaves its work pending"),
        (ahead_of_time, "launches nothing"),
    ],
)
def test_a_wrong_or_idle_implementation_gets_no_figure(on_cpu, ours, symptom):
    with pytest.raises(AssertionError, match=f"Doubling, : 'ours' .*{symptom}"):
        benchmark(ours).measure("")


def test_the_reference_runs_even_if_no_peer_is_timed(monkeypatch):
    monkeypatch.setenv("FRONTEND_BENCHMARK_PEERS", "")
    assert benchmark(doubling).measure("").keys() == {"ours"}
    with pytest.raises(AssertionError, match="differs from 'peer'"):
        benchmark(lambda x: lambda: x).measure("")


def test_an_update_in_place_is_compared_after_one_step():
    def adding(amount):
        return lambda x: lambda: x.add_(amount)

    assert benchmark(adding(1), adding(1)).measure("").keys() == {"ours", "peer"}
    with pytest.raises(AssertionError, match="at the first call"):
        benchmark(adding(0), adding(1)).measure("")


def test_a_wrong_peer_fails_only_its_own_ratio(tmp_path):
    suite = benchmark(doubling, lambda x: lambda: x, reference="ours")()
    assert suite.track_time(tmp_path, "", "ours") > 0
    with pytest.raises(AssertionError, match="'peer' differs from 'ours'"):
        suite.track_ratio_to_peer(tmp_path, "", "ours", "peer")


def test_the_tolerance_follows_the_coarser_dtype_unless_it_is_given():
    def rounded(x):
        return lambda: (2 * x).bfloat16()

    def widened(x):
        return lambda: rounded(x)().float()

    assert benchmark(rounded).measure("")
    assert benchmark(widened, tolerance=lambda self, implementation: 0.01).measure("")
    with pytest.raises(AssertionError, match=r"0\.0003 is allowed"):
        benchmark(widened).measure("")
    with pytest.raises(AssertionError, match="where 0 is allowed"):
        benchmark(lambda x: lambda: x > 0, lambda x: lambda: x > 0.01).measure("")


def test_compared_turns_a_result_round_or_leaves_a_part_out():
    def compared(self, implementation, result):
        return (result[0].T, NotImplemented) if implementation == "ours" else result

    def peer(x):
        return lambda: (2 * x, x)

    assert benchmark(lambda x: lambda: (2 * x.T, -x), peer, compared=compared).measure("")
    with pytest.raises(AssertionError, match="array 0"):
        benchmark(lambda x: lambda: (3 * x.T, x), peer, compared=compared).measure("")


def test_it_says_so_if_there_is_nothing_to_compare_with():
    with pytest.warns(UserWarning, match="unchecked"):
        assert benchmark(doubling, lambda x: require("no_such_library")).measure("").keys() == {"ours"}
