"""Small work runs on the host at its call, and only speed may show it."""

import operator
import re
import warnings

import numpy as np
import pytest
from function_cases import CASES, ERRORS, FLOATS, evaluate, inputs_of
from numpy.testing import assert_allclose, assert_array_equal
from scripts import run_script

import frontend as fnp
from asv_benchmarks.small_programs import SMALL

LIMIT = 256


@pytest.fixture
def limited(kernels):
    """32 doubles are small, on the device that runs kernels."""
    with fnp.config(host_limit=LIMIT):
        fnp.stats(reset=True)
        yield kernels


def counts(*names):
    found = fnp.stats(reset=True)
    return tuple(found[name] for name in names)


def computed(size=64):
    """An array that only the device has."""
    with fnp.config(host_limit=0):
        array = fnp.compute(fnp.array(np.arange(float(size))) * 2)
    fnp.stats(reset=True)
    return array, np.arange(float(size)) * 2


def outcome(case, dtype, limit):
    """What the case gives or raises, and what it warns of."""
    with fnp.config(device="cpu", host_limit=limit), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        scale = 4 if dtype == "int64" else 1
        inputs = {
            name: fnp.array(np.asarray(x * scale, dtype)) for name, x in inputs_of(case, FLOATS).items()
        }
        try:
            made = [
                ((x.shape, x.dtype, x.strides * (x.size > 1), x._is_scalar, x.flags.writeable), np.array(x))
                if isinstance(x, fnp.Array)
                else (type(x), x)
                for x in evaluate(case, fnp, inputs)
            ]
        except Exception as error:
            made = type(error), str(error).partition(" (recorded at")[0]
    return made, {warning.category for warning in caught}


@pytest.mark.parametrize("part", range(8))
@pytest.mark.parametrize(
    "dtype, limit",
    [
        ("float64", 2**16),
        *(
            pytest.param(*pair, marks=pytest.mark.slow)
            for pair in [("float64", 64), ("float32", 2**16), ("int64", 2**16), ("complex128", 2**16)]
        ),
    ],
)
def test_every_function_does_as_it_does_when_recorded(dtype, limit, part):
    unlike = []
    for case in (CASES + ERRORS)[part::8]:
        if dtype != "float64" and not inputs_of(case, FLOATS):
            continue
        (got, warned), (wanted, should_warn) = outcome(case, dtype, limit), outcome(case, dtype, 0)
        try:
            assert warned == should_warn
            if isinstance(wanted, tuple) or isinstance(got, tuple):
                assert got == wanted
                continue
            for (form, values), (wanted_form, expected) in zip(got, wanted, strict=True):
                assert form == wanted_form
                if isinstance(values, np.ndarray) and values.dtype.kind in "fc":
                    eps = max(np.finfo(values.dtype).eps, np.finfo("f4" if dtype == "float32" else "f8").eps)
                    assert_allclose(values, expected, 100 * eps, 1000 * eps)
                else:
                    assert_array_equal(values, expected)
        except AssertionError as error:
            unlike.append(f"{case}: {str(error).strip()[:300]}")
    assert not unlike, "\n".join(unlike)


@pytest.mark.quick
@pytest.mark.parametrize("program", SMALL)
def test_small_programs_give_numpys_numbers_with_no_plan(kernels, on_host, program):
    fnp.stats(reset=True)
    result = program(fnp, small=True)
    assert result.device == kernels
    assert_allclose(np.asarray(result), program(np, small=True), 1e-13)
    assert counts("launches", "plans", "syncs", "moves") == (0, 0, 0, 0)


@pytest.mark.quick
def test_the_gradient_of_small_work_needs_no_plan(limited):
    x = fnp.array([1.0, 2.0, 3.0])
    gradient = fnp.grad(lambda x: (fnp.array([x[0] * x[1], fnp.sin(x[2])]) ** 2).sum())(x)
    assert_allclose(gradient, [8, 4, np.sin(6)], 1e-15)
    assert counts("launches", "plans") == (0, 0)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint8", "bool", "complex128"])
def test_elements_of_any_view_are_read_and_written(on_cpu, on_host, dtype):
    expected = np.arange(60).reshape(3, 4, 5).astype(dtype)
    ours, rng = fnp.array(expected), np.random.default_rng(0)
    views = [lambda a: a, lambda a: a.T, lambda a: a[::-1, 1:, ::-2], lambda a: a[1].T, lambda a: a.T.T[2, 3]]
    for turn in range(200):
        got, wanted = (views[turn % 5](a) for a in (ours, expected))
        place = tuple(int(rng.integers(-size, size)) for size in wanted.shape)
        place = place[0] if len(place) == 1 else place
        assert (got[place].dtype, got[place].item()) == (wanted.dtype, wanted[place].item())
        got[place] = wanted[place] = [2.5, 7, np.float64(1.5), True][turn % 4]
        if turn % 7 == 0:
            with fnp.config(host_limit=0):  # views that were made of the old value must follow
                ours[0] = expected[0] = 1
            fnp.compute(ours)
    assert_array_equal(ours, expected)


@pytest.mark.parametrize("key", [(3, 0), (0, -5), (0, 2**63), (-(2**70), 0), (0, 0, 0)])
def test_a_bad_index_raises_what_it_raises_when_recorded(on_cpu, key):
    said = set()
    for limit in (0, LIMIT):
        with fnp.config(host_limit=limit):
            x = fnp.ones((3, 4))
            for use in (x.__getitem__, lambda key, x=x: x.__setitem__(key, 2.0)):
                with pytest.raises(IndexError) as caught:
                    use(key)
                said.add(str(caught.value))
            assert_array_equal(x, np.ones((3, 4)))
    assert len(said) == 1


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne"])
def test_scalars_meet_numbers_on_either_side(on_cpu, on_host, name):
    apply = getattr(operator, name)
    numbers = [0.0, -1.5, np.inf, np.nan, 0, 3, 2**31, 2**53 + 1, -(2**62)]
    for x in map(np.array, numbers):
        for y in (*numbers, *(np.array(y)[()] for y in numbers), np.float32(0.1)):
            with np.errstate(all="ignore"):
                expected = apply(x[()], y), apply(y, x[()])
            ours = fnp.array(x)[()]
            for got, wanted in zip((apply(ours, y), apply(y, ours)), expected):
                assert_array_equal(np.asarray(got), wanted, strict=True)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
def test_arithmetic_on_short_arrays_has_numpys_bits(on_cpu, on_host, name):
    apply = getattr(operator, name)
    x = np.array([[0.0, -0.0, 0.1, 5e-324], [np.inf, np.nan, -1e308, 3]])
    others = [
        x,
        x[::-1].copy(),
        x[0],
        x.clip(-9, 9).astype("f4"),
        np.arange(8).reshape(2, 4),
        np.array(0.3),
        np.float64(7),
    ]
    for y in (*others, np.int64(3), 0, 0.0, 1e308, 2**53 + 1, True):
        for ours in (y, fnp.array(y)[()] if isinstance(y, np.generic) else fnp.array(y)):
            with np.errstate(all="ignore"):
                expected = apply(x, y), apply(y, x)
            for got, wanted in zip((apply(fnp.array(x), ours), apply(ours, fnp.array(x))), expected):
                assert_array_equal(np.asarray(got), wanted, strict=True)
                assert_array_equal(
                    np.signbit(np.asarray(got)) | np.isnan(wanted), np.signbit(wanted) | np.isnan(wanted)
                )


def test_an_op_that_is_recorded_again_takes_its_new_operands(on_cpu):
    x, y = np.arange(1.0, 7).reshape(2, 3), np.arange(3.0, 9).reshape(2, 3)
    calls = [
        (x, 0.5),
        (x, y),
        (x, x),
        (0.5, x),
        (x, 0.0),
        (x, -0.0),
        (x, 2.5),
        (x, 0.5),
        (x.astype("f4"), 0.1),
    ]
    arrays = {
        id(value): fnp.array(value) for pair in calls for value in pair if isinstance(value, np.ndarray)
    }
    for apply in ("subtract", "multiply", "copysign", "less"):
        made = [
            getattr(fnp, apply)(*(arrays.get(id(v), v) for v in pair)) for pair in calls * 3 for _ in range(2)
        ]
        for got, pair in zip(made, (pair for pair in calls * 3 for _ in range(2))):
            assert_array_equal(np.asarray(got), getattr(np, apply)(*pair), strict=True)


def test_a_write_does_not_reach_what_was_read_before(limited):
    small, (large, values) = fnp.zeros(4), computed()
    pending, element, copy, given = large + small[:1], small[0], small.copy(), np.asarray(small)
    small[0] = 5.0
    small += 1
    assert_array_equal(pending, values)
    assert (element.item(), copy.tolist(), given.tolist()) == (0, [0] * 4, [0] * 4)


def test_a_small_operand_is_uploaded_once(limited):
    small, (large, values) = fnp.arange(4.0), computed()
    result = large.reshape(-1, 4) * small
    assert fnp.explain(result).placements == (f"float64[4] moves to {limited}, as these steps read it",)
    assert fnp.explain(small).placements == ("float64[4] is on the host",)
    fnp.compute(result)
    fnp.compute(large.reshape(-1, 4) + small)
    assert counts("moves") == (1,)
    assert_array_equal(result, values.reshape(-1, 4) * np.arange(4))


def test_a_loop_over_elements_moves_the_array_once(limited, debug_level, capsys):
    ours, expected = computed()
    debug_level(1)
    for x in (ours, expected):
        for i in range(500):
            x[i % 64] = x[(i - 1) % 64] * 0.5 + 1
    launches, moves, host_ops = counts("launches", "moves", "host_ops")
    assert (launches, moves) == (0, 1) and host_ops >= 1000
    why = "as Python works through it in small steps"
    assert str(fnp.explain(ours)) == f"nothing to run\nfloat64[64] moved to the host, {why}"
    said = "".join(capsys.readouterr())
    assert "float64[64] moves to the host at" in said and __file__ in said and why in said
    assert_array_equal(ours * 2, expected * 2)
    assert counts("launches", "moves") == (1, 1)


def test_a_loop_that_alternates_leaves_the_array_on_its_device(limited, debug_level, capsys):
    ours, expected = computed()
    debug_level(1)
    for x in (ours, expected):
        for _ in range(20):
            x[0] = float(x[1]) + 1
            x *= 0.5
    assert set(re.findall(r"(\S+) moves to", "".join(capsys.readouterr()))) == {"float64[1]"}
    assert_array_equal(ours, expected)


def test_debug_level_2_names_each_op_on_the_host(on_cpu, on_host, debug_level, capsys):
    x = fnp.ones(3)
    debug_level(2)
    fnp.exp(x)
    said = "".join(capsys.readouterr())
    assert "exp" in said and "host" in said and __file__ in said


def test_the_limit_is_in_bytes_and_counts_the_result(on_cpu):
    with fnp.config(host_limit=LIMIT):
        at, over, half = fnp.array(np.ones(32)), fnp.array(np.ones(33)), fnp.array(np.ones(64, "f4"))
        results = at + 1, half + 1, over + 1, at[:, None] * at, half.astype("f8")
        assert [bool(fnp.explain(x).steps) for x in results] == [False, False, True, True, True]


@pytest.mark.parametrize("value, error", [(-1, ValueError), (1.5, TypeError), (True, TypeError)])
def test_a_bad_limit_is_refused(value, error):
    with pytest.raises(error, match="host_limit"):
        fnp.config(host_limit=value)


_ONLY_SMALL = """
import sys, frontend as np
x = np.arange(100.0)
x[3] = np.linalg.det(np.eye(2)) + np.random.default_rng(0).random() * 0
slope = np.grad(lambda x: (x * x).sum())(x)
print(x.sum(), slope[5], {"torch", "triton"} & {*sys.modules}, np.stats()["plans"])
"""


def test_small_work_imports_neither_torch_nor_triton():
    assert run_script(_ONLY_SMALL, FRONTEND_HOST_LIMIT="") == "4948.0 10.0 set() 0\n"
