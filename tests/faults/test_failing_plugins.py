"""A plugin that fails takes down only what depends on it, and only while it fails."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import frontend as fnp
import tritonops
from frontend._runtime import plans
from frontend.testing import assert_array_equal

pytestmark = pytest.mark.usefixtures("fresh_plans")
START, SHUFFLE = np.arange(16.0).reshape(4, 4), np.eye(4)[[1, 2, 3, 0]]


@triton.jit
def miswritten_kernel(x):
    tl.store(x + tl.arange(0, 3), 0)  # not a power of two


def launches_a_miswritten_kernel(x):
    tritonops.launch(miswritten_kernel, (1,), torch.as_tensor(x))


# The error, and the implementation that causes it.
FAILURES = {
    "raises": (ZeroDivisionError, lambda x: 1 / 0),
    "returns nothing": (TypeError, lambda x: None),
    "wrong shape": (TypeError, lambda x: x[1:]),
    "does not compile": (triton.TritonError, launches_a_miswritten_kernel),
}


def doubling(failures, **options):
    """An op that does as the last of `failures` says, while there is one."""

    def form(x):
        return failures[-1](x) if failures else 2 * x

    return fnp.primitive("doubling", type_rule=lambda x: x, gpu=form, reference=form, **options)


@pytest.mark.parametrize("name", FAILURES)
def test_in_the_middle_of_a_plan(device, name):
    if name == "does not compile" and device == "cpu":
        pytest.skip("cpu runs no kernels")
    error, failure = FAILURES[name]
    w, v, failures = fnp.array(START), fnp.array(START), [failure]
    before = w.sum(0)
    w += 1
    v += doubling(failures)(w)
    for _ in range(2):
        with pytest.raises(error) as caught:
            fnp.compute(before, w, v)
        assert f"while running doubling, recorded at {__file__}" in caught.value.__notes__[0]
    assert_array_equal(before, START.sum(0))
    assert_array_equal(w, START + 1)
    failures.clear()
    assert_array_equal(v, 3 * START + 2)


@pytest.mark.parametrize(
    "wrap",
    [
        fnp.jit,
        lambda f: lambda x: fnp.vmap(f)(x),
        lambda f: lambda x: fnp.scan(f, sequences=[x]),
        lambda f: lambda x: fnp.grad(lambda y: f(y) * x)(x),
    ],
    ids=["jit", "vmap", "scan", "grad"],
)
def test_inside_a_transform(device, wrap):
    failures, x = [FAILURES["raises"][1]], fnp.array(START)
    op = doubling(failures, vjp=lambda g, inputs, output: [op(g)])
    f = wrap(lambda x: op(x))
    with pytest.raises(ZeroDivisionError):
        f(x).tolist()
    failures.clear()
    assert_array_equal(f(x), 2 * START)
    assert_array_equal(x, START)


def test_in_its_rules(device):
    x = fnp.array(START)
    with pytest.raises(ZeroDivisionError):
        fnp.primitive("untyped", type_rule=lambda x: 1 / 0, gpu=abs, reference=abs)(x)
    with pytest.raises(ZeroDivisionError):
        fnp.grad(doubling([], vjp=lambda g, inputs, output: 1 / 0))(x)
    assert float(x.sum()) == START.sum()  # which a tape left open would refuse
    assert_array_equal(fnp.grad(lambda x: x * x)(x), 2 * START)


def test_in_a_rewrite(device, monkeypatch):
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    fnp.rewrite("broken")(lambda e: 1 / 0 if e.op == "negative" else None)
    w = fnp.array(START)
    w += 1
    y = -w
    with pytest.raises(ZeroDivisionError, match="in the rewrite 'broken'"):
        y.tolist()
    assert_array_equal(w, START + 1)
    fnp.rewrite("broken")(lambda e: None)
    assert_array_equal(y, -1 - START)


@pytest.mark.unguarded
@pytest.mark.filterwarnings("ignore:capturing a CUDA graph failed")
def test_one_that_waits_for_the_device_runs_without_a_graph(kernels):
    op, shuffle = doubling([lambda x: x * x.max().item()]), fnp.array(SHUFFLE)
    jitted = fnp.jit(lambda x: op(x @ shuffle) @ shuffle.T)
    for scale in range(1, 6):
        assert_array_equal(jitted(fnp.array(scale * START)), 15 * scale**2 * START)
