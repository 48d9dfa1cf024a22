"""The benchmarks' programs give what torch gives in float64, and keep the plans that make them fast."""

import functools

import numpy as np
import pytest
import torch
from implementations import not_interpreted

import frontend as fnp
from asv_benchmarks.bench_programs import library, placed
from asv_benchmarks.programs import PROGRAMS
from frontend._core.trees import leaves
from frontend.testing import assert_close

MOST_STEPS = {
    "layer norm, GELU": 1, "softmax": 1, "stencil": 1, "n-body": 1, "chain of 100 ops": 1,
    "Black-Scholes": 1, "k-means step": 4, "Mandelbrot": 2, "attention": 10, "Adam": 50, "batch norm": 5,
    "logistic regression": 40,
}  # fmt: skip
CHAOTIC = ("chain of 100 ops", "Mandelbrot", "k-means step")  # rounding decides what happens next


def widened(x):
    return x.astype(np.float64) if x.dtype.kind == "f" else x.copy()


@pytest.mark.unguarded
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("name", PROGRAMS)
@not_interpreted
def test_values(device, name, wrap):
    program = PROGRAMS[name]
    inputs = program.inputs(np.random.default_rng(0), 32 if device == "cpu" else 4)
    ours = placed(inputs, lambda x: fnp.array(widened(x) if name in CHAOTIC else x))
    theirs = placed(inputs, lambda x: torch.from_numpy(widened(x)))
    function = wrap(functools.partial(program.function, library("frontend")))
    for call in range(4):  # the later ones replay a graph
        results = leaves(function(*ours))
        if call == 0 or program.updates:
            expected = [x.numpy() for x in leaves(program.function(library("eager"), *theirs))]
        for got, wanted in zip(results, expected, strict=True):
            # Rounding builds up over tens of ops, and a chaotic program doubles it at each step.
            assert_close(got, wanted, magnitude=abs(wanted).max(), ulps=2**24 if name in CHAOTIC else 32)


@pytest.mark.parametrize("name", MOST_STEPS)
def test_plans(kernels, as_if_large, monkeypatch, name):
    # A loop starts to run while it is recorded, which takes the interpreter minutes. No value is read here.
    monkeypatch.setattr("tritonops.runtime.launcher._interpret", lambda *args: None)
    program = PROGRAMS[name]
    inputs = placed(program.inputs(np.random.default_rng(0), 8), fnp.array)
    results = program.function(library("frontend"), *inputs)
    steps = fnp.explain(results).steps
    assert 0 < len(steps) <= MOST_STEPS[name]
    assert len(steps) > 1 or len(steps[0].results) == len(leaves(results))
