"""`check_nan`, FRONTEND_DEBUG, and what `explain` says of bytes and copies."""

import re

import numpy as np
import pytest

import frontend as fnp
from frontend._runtime import debug
from frontend.testing import assert_close


def run(*lines, **scope):
    exec(compile("\n".join(lines), "user.py", "exec"), scope := {"fnp": fnp, "np": np, **scope})
    return scope


@pytest.mark.parametrize(
    ("line", "culprit"),
    [
        ("z = fnp.log(y - 2)", "log"),
        ("z = (y / 0 * fnp.array([1, -1])).sum()", "sum"),
        ("y[1:] /= y[1:] * 0; y[1:] *= 0", "multiply"),
        ("z = fnp.sqrt(fnp.array([np.nan, -1]))", "sqrt"),
        ("z = fnp.scan(lambda x: (x + 1, fnp.log(-x)), sequences=[y])", "scan"),
        ("z = fnp.jit(lambda y: fnp.sqrt(-y))(y)", "sqrt"),
    ],
)
def test_check_nan_names_the_op_and_its_line(device, line, culprit):
    with fnp.config(check_nan=True), pytest.raises(FloatingPointError, match=f"{culprit}.* at user.py:2"):
        run("y = fnp.array([0.0, 1]) + 1", line, "z = z + 1")


def test_check_nan_names_the_forward_line_of_a_gradient(device):
    lines = [
        "def f(x):",
        "    zero = (x - 1) * (x - 1)",
        "    return fnp.sqrt(zero)",
        "fnp.grad(f)(fnp.array([1.0]))",
    ]
    with fnp.config(check_nan=True):
        with pytest.raises(FloatingPointError, match=r"gradient of multiply made a NaN at user.py:2"):
            run(*lines)


def test_check_nan_lets_pass_what_was_given_and_infinities(device):
    with fnp.config(check_nan=True):
        x = fnp.array([np.nan, 1, 0])
        assert fnp.where(fnp.isnan(x), np.nan, 1 / x).tolist()[1:] == [1, np.inf]
        assert np.isnan(x.sum().item())
        assert fnp.grad(lambda x: fnp.exp(x) * x)(fnp.array([0.0])).tolist() == [1]


def test_check_nan_passes_the_inner_results_of_kernels(device):
    def loss(x):
        pooled = fnp.nn.max_pool1d(fnp.nn.logcumsumexp(x, 0), 2)
        return fnp.nn.ctc(pooled, [[1], [1]], [3, 2]).sum() + fnp.nn.softmax(x).var()

    x = np.random.default_rng(0).standard_normal((3, 2, 4))
    with fnp.config(check_nan=True):
        checked = fnp.grad(loss)(fnp.array(x))
    assert_close(checked, fnp.grad(loss)(fnp.array(x)), magnitude=1)


def test_explain_counts_bytes_and_says_why_it_copies(device):
    a = fnp.array(np.ones((10, 10), np.float32))
    assert [step.nbytes for step in fnp.explain(a + fnp.array(np.ones(10, np.float32))).steps] == [840]
    before = a.copy()
    a[0] = 2
    copy, write = fnp.explain(a).steps
    assert (copy.nbytes, write.nbytes) == (800, 40)
    assert "old value is still needed" in copy.reason and copy.reason in str(copy)
    assert before.sum() == 100


@pytest.mark.parametrize("level", [1, 2, 3])
def test_debug_tells_what_ran_and_why(device, fresh_plans, debug_level, capsys, level):
    debug_level(level)
    run(
        "a = fnp.array(np.ones(5)); kept = a.copy()",
        "a[1] = 2",
        "a.tolist()",
        "for _ in range(600): kept = -kept",
        "f = fnp.jit(lambda x, c: x * c); f(a, 2.0); f(a, 3.0)",
    )
    told = capsys.readouterr().err
    assert re.search(r"flush at user.py:3, as .* read: 2 steps, new plan", told)
    assert "copy of float64[5] for user.py:2, as the old value is still needed" in told
    assert re.search(r"flush at user.py:4, as a pending chain is \d+ ops deep", told)
    assert told.count("jit records <lambda>, as this is its first call") == 1
    assert bool(re.search(r"multiply: \d+ us, \S+ MB, \S+ GB/s  user.py:5", told)) == (level > 1)
    assert ("tl.store" in told) == (level > 2 and device != "cpu")


def test_debug_says_why_it_compiles(kernels, debug_level, monkeypatch, capsys, tmp_path):
    debug_level(1)
    monkeypatch.setenv("TRITONOPS_CACHE_DIR", str(tmp_path))
    run("fnp.compute(~(~fnp.array(np.ones(3, np.uint16)) ^ 5))")
    assert re.search(r"compiled .*not in the cache", told := capsys.readouterr().err)
    assert "invert+bitwise_xor (user.py:1)" in told


def test_a_bad_debug_level_is_refused(monkeypatch):
    monkeypatch.setenv("FRONTEND_DEBUG", "yes")
    with pytest.raises(ValueError, match="FRONTEND_DEBUG must be 0, 1, 2 or 3, got 'yes'"):
        debug._level()
