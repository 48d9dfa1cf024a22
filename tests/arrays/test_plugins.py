"""Users' own ops and rewrites, and `check_op` on them."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import frontend as fnp
import tritonops
from frontend._runtime import plans
from frontend.testing import assert_close, check_op


@triton.jit
def square_kernel(out, total, x, n, stride, FAULT: tl.constexpr):
    places = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    inside = places < n
    offsets = places if FAULT == "stride" else places * stride
    if FAULT == "load mask":
        values = tl.load(x + offsets)
    else:
        values = tl.load(x + offsets, mask=inside, other=0)
    tl.store(out + places, values * values, mask=None if FAULT == "store mask" else inside)
    tl.store(total, tl.sum(values))


def square_and_sum(fault=None):
    def gpu(x):
        out, total = torch.empty(len(x), dtype=x.dtype, device=x.device), x.new_empty(())
        tritonops.launch(square_kernel, (1,), out, total, x, len(x), x.stride(0), FAULT=fault)
        return out, total

    return fnp.primitive(
        "square_and_sum",
        type_rule=lambda x: [x, fnp.ArraySpec((), x.dtype)],
        gpu=gpu,
        reference=lambda x: (x * x, x.sum()),
        vjp=lambda g, inputs, outputs: [(2.1 if fault == "gradient" else 2) * g[0] * inputs[0] + g[1]],
    )


def in_numpy(x):
    return x * x, x.sum()


SHAPES = [[(7,)], [(1031,)]]


def test_check_op_passes_a_right_kernel(device):
    check_op(square_and_sum(), in_numpy, shapes=SHAPES, dtypes=["float32"])


def only_right_on_the_host():
    return fnp.primitive("twice", type_rule=lambda x: x, gpu=torch.zeros_like, reference=lambda x: 2 * x)


@pytest.mark.slow
def test_check_op_runs_the_kernel_unless_a_device_is_chosen(monkeypatch, on_host):
    monkeypatch.delenv("FRONTEND_DEVICE", raising=False)
    arguments = only_right_on_the_host(), lambda x: 2 * x
    with pytest.raises(AssertionError, match=r"(?s)elements are wrong.*device='(interpret|cuda)"):
        check_op(*arguments, shapes=[[(7,)]], gradients=False)
    check_op(*arguments, shapes=[[(7,)]], gradients=False, device="cpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("imports", "outcome"),
    [("torch", "elements are wrong"), ("torch, triton", "only the reference is checked.*TRITON_INTERPRET=1")],
)
def test_check_op_with_no_gpu_interprets_or_says_that_it_could_not(imports, outcome):
    script = f"""
import {imports}, frontend as fnp
op = fnp.primitive("twice", type_rule=lambda x: x, gpu=torch.zeros_like, reference=lambda x: 2 * x)
fnp.testing.check_op(op, lambda x: 2 * x, gradients=False)
"""
    variables = {k: v for k, v in os.environ.items() if k not in ("TRITON_INTERPRET", "FRONTEND_DEVICE")}
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=variables | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert re.search(outcome, done.stderr)


@pytest.mark.slow
def test_check_op_sweeps_by_itself():
    check_op(
        lambda a, b: fnp.tanh(a * b).sum(-1),
        lambda a, b: np.tanh(a * b).sum(-1),
        device="cpu",
        dtypes=["float16", "bfloat16", "float32", "float64", "int32"],
    )
    check_op(fnp.matmul, np.matmul, shapes=lambda n: [(3, n), (n,)], device="cpu")


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("load mask", "elements are wrong"),
        ("store mask", "wrote past the end"),
        ("stride", "stepped"),
        ("gradient", "the gradient for operand 0"),
    ],
)
def test_check_op_catches_a_planted_fault_and_its_reproducer_runs(kernels, fault, symptom):
    op = square_and_sum(fault)
    with pytest.raises(AssertionError, match=symptom) as caught:
        check_op(op, in_numpy, shapes=SHAPES, dtypes=["float32"])
    with pytest.raises(AssertionError, match=symptom):
        exec(
            str(caught.value).splitlines()[-1].strip(),
            {"check_op": check_op, "square_and_sum": op, "in_numpy": in_numpy},
        )


def rows_of(table, rows):
    return table[rows]


def some_rows(rng, shape):
    return rng.integers(5000, size=shape, dtype=np.int32)


def lookup(scale=1, slope=1):
    def type_rule(table, rows):
        assert rows.dtype.kind == "i"
        return fnp.ArraySpec((*rows.shape, *table.shape[1:]), table.dtype)

    def vjp(g, inputs, output):
        total = fnp.zeros_like(inputs[0])
        fnp.add.at(total, inputs[1], slope * g)
        return [total, None]

    def scaled(table, rows):
        return scale * table[rows]

    return fnp.primitive("lookup", type_rule=type_rule, gpu=scaled, reference=scaled, vjp=vjp)


LOOKUP = {"shapes": [[(5000, 3), (7,)]], "sample": [None, some_rows]}


def test_check_op_takes_integer_operands(device):
    check_op(lookup(), rows_of, **LOOKUP, dtypes=["float32"], layouts=["contiguous", "stepped"])


def test_check_op_takes_a_dtype_for_each_operand(on_cpu):
    check_op(lookup(), rows_of, **LOOKUP, dtypes=[("bfloat16", "int64")])
    check_op(fnp.where, lambda c, x, y: np.where(c, x, y), dtypes=[("bool", "float32", "float64")])


def test_one_sample_for_all_operands_takes_the_dtype_of_the_case(on_cpu):
    dtypes = set()
    check_op(lambda x: dtypes.add(x.dtype.name) or -x, np.negative, sample=some_rows)
    assert dtypes == {"float32", "float64"}


@pytest.mark.parametrize(
    ("fault", "options", "symptom"),
    [
        ({"scale": 1.0001}, {}, "elements are wrong"),
        ({"slope": 1.01}, {"dtypes": [("float32", "int32")]}, "the gradient for operand 0"),
        ({"scale": 1.001}, {"rtol": 1e-4}, "Not equal to tolerance"),
        ({"scale": 1.001}, {"atol": 1e-4}, "Not equal to tolerance"),
        ({"scale": 1 + 2**-22}, {"rtol": 0}, "Not equal to tolerance"),
        ({"slope": 1.1}, {"rtol": 1e-3}, "the gradient for operand 0"),
    ],
)
def test_check_op_catches_faults_beside_integers_and_beyond_a_tolerance(on_cpu, fault, options, symptom):
    op = lookup(**fault)
    with pytest.raises(AssertionError, match=symptom) as caught:
        check_op(op, rows_of, **LOOKUP, **options)
    with pytest.raises(AssertionError, match=symptom):
        exec(str(caught.value).splitlines()[-1].strip(), globals() | {"lookup": op})


@pytest.mark.parametrize("tolerance", [{"rtol": 2e-3}, {"atol": 1e-2}])
def test_check_op_allows_a_tolerance(on_cpu, tolerance):
    check_op(lookup(1.001, 1.001), rows_of, **LOOKUP, **tolerance)


def test_a_tolerance_is_not_for_integers(on_cpu):
    with pytest.raises(AssertionError, match="not equal"):
        check_op(lambda x: x + 1, np.positive, sample=some_rows, dtypes=["int32"], rtol=1, atol=5)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sample": [None]}, "sample has 1 entries for 2 operands"),
        ({"dtypes": [("int8",) * 3]}, "dtypes has 3 entries for 2 operands"),
        ({"rtol": -1}, "not negative"),
        ({"atol": np.nan}, "must be finite"),
    ],
)
def test_check_op_refuses_bad_options(on_cpu, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        check_op(fnp.add, np.add, **options)


def test_assert_close_is_tight():
    assert_close(np.float32([1 + 2**-23]), [1.0])
    for actual, expected in [
        (np.float32([1.00001]), [1.0]),
        (np.float32([np.nan]), [1.0]),
        (np.float32([1]), [np.inf]),
        (np.ones(2), np.ones(1)),
    ]:
        with pytest.raises(AssertionError):
            assert_close(actual, expected)


def define(name, function, **options):
    """An op whose one implementation suits both tensors and NumPy arrays."""
    return fnp.primitive(
        name, **{"type_rule": lambda x, *rest, **static: x, "gpu": function, "reference": function, **options}
    )


def test_static_arguments_and_second_derivatives(device):
    scale = define(
        "scale",
        lambda x, by: x * by,
        vjp=lambda g, inputs, output, by: [scale(g, by=by)],
        saves_inputs=(),
        saves_outputs=(),
    )
    x = fnp.array([1.0, 2.0])
    assert [np.signbit(np.asarray(scale(x, by=by)))[0] for by in (0.0, -0.0)] == [False, True]
    assert fnp.grad(fnp.grad(lambda x: scale(x, by=3) ** 2))(x).tolist() == [18, 18]
    with pytest.raises(TypeError, match="scale: keyword arguments must be hashable"):
        scale(x, by=x[0])


def test_an_op_with_no_derivative_is_refused_by_name(device):
    with pytest.raises(NotImplementedError, match="opaque has no derivative"):
        fnp.grad(define("opaque", lambda x: x + 1))(fnp.ones(2))


def test_an_overwritten_input_is_copied_only_if_it_is_needed(device):
    def double(x):
        x *= 2

    op = define("double", double, overwrites=0)
    x = fnp.array([1.0, 2.0])
    assert (op(x).tolist(), x.tolist()) == ([2, 4], [1, 2])
    x = op(x)
    assert [(step.name, step.inplace) for step in fnp.explain(x).steps] == [("double", True)]
    assert x.tolist() == [2, 4]


def test_a_result_that_aliases_its_input_is_copied(device):
    x = fnp.array([1.0, 2.0])
    y = fnp.compute(define("same", lambda x: x)(x))
    y += 1
    assert (y.tolist(), x.tolist()) == ([2, 3], [1, 2])


def test_an_effect_runs_once_at_the_call(device):
    calls = []
    y = define("log", lambda x: calls.append(1) or x + 0, effect=True)(fnp.ones(2))
    assert calls == [1]
    assert (y + 1).tolist() == [2, 2] and calls == [1]


def test_a_failing_effect_is_not_repeated(device):
    calls, w = [], fnp.array(np.ones(8))
    total = w.sum()
    w += 1
    with pytest.raises(ZeroDivisionError):
        define("fails", lambda x: calls.append(1) or 1 / 0, effect=True)(w)
    assert (calls, total) == ([1], 8)


def test_an_implementation_may_not_read_pending_arrays(device):
    w = fnp.array([1.0, 2.0])
    w += 1
    y = define("peeks", lambda x: x * w[0].item())(fnp.ones(2))
    with pytest.raises(RuntimeError, match="cannot read a pending array"):
        (y + w).tolist()
    assert w.tolist() == [2, 3]


def test_a_plugin_may_have_the_name_of_a_built_in_op(device):
    op = define("outer", lambda x, y: x + y, type_rule=lambda x, y: fnp.ArraySpec((2, 2), x.dtype))
    assert op(fnp.full((2, 1), 3.0), fnp.full((1, 2), 4.0)).tolist() == [[7, 7], [7, 7]]


def test_a_wrong_result_is_refused(device):
    with pytest.raises(TypeError, match="total: the type rule declares"):
        define("total", lambda x: x.sum(), overwrites=0)(fnp.ones(3)).tolist()
    with pytest.raises(TypeError, match=r"short: the type rule declares float64\[3\]"):
        define("short", lambda x: x[:2])(fnp.ones(3)).tolist()


def test_a_failure_in_mid_plan_loses_nothing(device):
    failures = [MemoryError("no room")]

    def flaky(x):
        if failures:
            raise failures.pop()
        return x + 0

    w = fnp.array([1.0, 2.0])
    w += 1
    y = define("flaky", flaky)(w)
    with pytest.raises(MemoryError, match=f"while running flaky, recorded at {__file__}"):
        y.tolist()
    assert y.tolist() == w.tolist() == [2, 3]


def test_a_failing_reader_does_not_fail_an_update(device):
    w = fnp.array([1.0, 2.0])
    broken = define("broken", lambda x: 1 / 0)(w)
    w += 1
    assert w.tolist() == [2, 3]
    with pytest.raises(ZeroDivisionError):
        broken.tolist()


def test_an_interrupted_update_raises_when_read(device):
    def half_done(x):
        x[0] = 9
        raise KeyboardInterrupt

    x = define("half_done", half_done, overwrites=0)(fnp.array([1.0, 2.0]))
    with pytest.raises(KeyboardInterrupt):
        x.tolist()
    with pytest.raises(RuntimeError, match="lost"):
        x.tolist()


@pytest.fixture
def own_rewrites(monkeypatch):
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    yield
    plans.forget_plans()


def test_a_rewrite_fires_can_be_excluded_and_follows_redefinition(device, own_rewrites):
    ops = {"fast": define("fast", lambda x: x * 0 + 1)}

    @fnp.rewrite("use_fast")
    def use_fast(e):
        return ops["fast"](e.inputs[0].array) if e.op == "cbrt" else None

    x = fnp.array([8.0])
    assert fnp.cbrt(x).item() == 1
    with fnp.config(exclude="use_fast"):
        assert fnp.cbrt(x).item() == 2
    ops["fast"] = define("fast", lambda x: x * 0 + 5)
    assert fnp.cbrt(x).item() == 5


def test_a_rewrite_may_return_an_input_or_use_constants(device, own_rewrites):
    fnp.rewrite("drop")(lambda e: e.inputs[0].array if e.op == "rint" else None)
    fnp.rewrite("halve")(lambda e: e.inputs[0].array[::-1] * 0.5 if e.op == "floor" else None)
    x = fnp.array([8.0, 2.0])
    y = fnp.compute(fnp.rint(x))
    y += 1
    assert (y.tolist(), x.tolist(), fnp.floor(x).tolist()) == ([9, 3], [8, 2], [1, 4])


def test_a_rewrite_cannot_read_a_number(own_rewrites):
    fnp.rewrite("peek")(
        lambda e: e.inputs[0].array if e.op == "multiply" and float(e.inputs[1].array) else None
    )
    with pytest.raises(RuntimeError, match="cannot read a pending array"):
        (fnp.array([1.0], device="cpu") * 5.0).tolist()


def test_a_rewrite_that_changes_the_type_is_refused(own_rewrites):
    fnp.rewrite("shrink")(lambda e: e.array.sum() if e.op == "rint" else None)
    with pytest.raises(TypeError, match="rewrite 'shrink' replaced rint"):
        fnp.rint(fnp.ones(2, device="cpu")).tolist()


@pytest.mark.filterwarnings("ignore:flipped writes to an input")
def test_a_plugin_cannot_change_how_a_stored_array_is_read(kernels):
    flipped = fnp.primitive(
        "flipped",
        type_rule=lambda x: x,
        gpu=lambda x: x.t_().requires_grad_().clone(),
        reference=np.transpose,
    )
    x = fnp.array([[1.0, 2.0], [3.0, 4.0]])
    for _ in range(2):
        assert flipped(x).tolist() == [[1, 3], [2, 4]]
    assert (x @ x).tolist() == [[7, 10], [15, 22]]


def test_an_implementation_is_told_which_outputs_it_may_skip(device):
    asked = []

    def both(x, needed):
        asked.append(needed)
        return x + 1 if needed[0] else None, x * 2 if needed[1] else None

    op = fnp.primitive("both", type_rule=lambda x: [x, x], gpu=both, reference=both, skips_outputs=True)
    doubled = op(fnp.array([1.0, 2.0]))[1]
    assert doubled.tolist() == [2, 4]
    assert asked == [(False, True)]
