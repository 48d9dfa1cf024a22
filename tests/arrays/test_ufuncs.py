"""Every ufunc against NumPy: dtypes, values at the edges, and derivatives."""

import itertools

import numpy as np
import pytest

import frontend as fnp
from frontend.testing import assert_array_equal, assert_close

UFUNCS = sorted(
    {getattr(np, name).__name__ for name in fnp.__all__ if isinstance(getattr(np, name, None), np.ufunc)}
    - {"matmul", "matvec", "vecdot", "vecmat"}
)
DTYPES = [
    np.dtype(name)
    for name in "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64".split()
]
# These must give the very bits that NumPy gives in the same dtype.
EXACT = {
    "floor_divide",
    "remainder",
    "divmod",
    "fmod",
    "add",
    "subtract",
    "multiply",
    "divide",
    "sqrt",
    "square",
    "nextafter",
    "spacing",
}


def edge_values(dtype):
    if dtype == np.bool_:
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 12, 64, info.bits, info.max, info.min, -1, -2, -7]
        return np.array([value for value in values if value >= info.min], dtype)
    info = fnp.finfo(dtype)
    magnitudes = [0, 0.3, 0.5, 1, 1.5, 2.5, 3, 11, 1e-3, info.smallest_subnormal, info.max, np.inf]
    return np.array([*magnitudes, *(-float(value) for value in magnitudes), np.nan], dtype)


def supports(name, *dtypes):
    try:
        with np.errstate(all="ignore"):
            getattr(np, name)(*(np.ones(1, dtype) for dtype in dtypes))
    except TypeError:
        return False
    return True


def as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def expectations(name, operands):
    ufunc = getattr(np, name)
    is_bfloat16 = operands[0].dtype == fnp.bfloat16
    with np.errstate(all="ignore"):
        plain = as_tuple(ufunc(*(x.astype(np.float32) if is_bfloat16 else x for x in operands)))
        dtypes = [operands[0].dtype if is_bfloat16 and x.dtype == np.float32 else x.dtype for x in plain]
        if name in (*EXACT, "ldexp") or plain[0].dtype.kind != "f":
            return zip(plain, dtypes)
        return zip(as_tuple(ufunc(*(x.astype(dtypes[0]).astype(np.float64) for x in operands))), dtypes)


@pytest.mark.parametrize("dtype", [*DTYPES, np.dtype(fnp.bfloat16)], ids=str)
def test_values_at_the_edges(device, dtype):
    """All of a dtype's ufuncs are computed together, so that they share a few kernels."""
    grid = [values.ravel() for values in np.meshgrid(edge_values(dtype), edge_values(dtype))]
    arrays = [fnp.array(values) for values in grid]
    results = {}
    for name in UFUNCS:
        arity = getattr(np, name).nin
        if supports(name, *[np.float32 if dtype == fnp.bfloat16 else dtype] * arity):
            if name in ("nextafter", "spacing") and dtype == fnp.bfloat16:  # its reference here is float32
                continue
            exact, lazy = grid[:arity], arrays[:arity]
            if name == "power" and dtype.kind == "i":
                exact, lazy = [grid[0], np.maximum(grid[1], 0)], [arrays[0], fnp.maximum(arrays[1], 0)]
            if name == "reciprocal" and dtype.kind == "i":  # NumPy's 1 // 0 depends on the processor
                exact, lazy = [grid[0] | 1], [arrays[0] | 1]
            results[name] = as_tuple(getattr(fnp, name)(*lazy)), exact
    fnp.compute([actual for actual, _ in results.values()])
    for name, (actuals, exact) in results.items():
        for actual, (expected, expected_dtype) in zip(actuals, expectations(name, exact), strict=True):
            assert actual.dtype == expected_dtype, name
            # logaddexp adds a logarithm to its larger operand, and the two may cancel.
            assert_close(
                actual,
                expected,
                ulps=0 if name in EXACT else 4,
                magnitude=float("logadd" in name),
                err_msg=name,
            )
            # Between two zeros, NumPy's nextafter for float16 gives the first, and its others the second.
            is_either = name in ("maximum", "minimum", "fmax", "fmin") or (name, dtype) == (
                "nextafter",
                "float16",
            )
            if expected.dtype.kind == "f" and not is_either:
                zero = expected == 0
                assert_array_equal(
                    np.signbit(np.asarray(actual)[zero]), np.signbit(expected[zero]), err_msg=name
                )


@pytest.mark.parametrize("name", UFUNCS)
def test_result_dtypes_and_refusals_are_numpys(name):
    arity = getattr(np, name).nin
    operands = [np.ones(1, dtype) for dtype in DTYPES] + [True, 1, 1.0, np.float32(1), np.int16(1)]
    with fnp.config(device="cpu"), np.errstate(all="ignore"):
        for given in itertools.product(operands, repeat=arity):
            lazy = [fnp.array(x) if isinstance(x, np.ndarray) else x for x in given]
            try:
                expected = getattr(np, name)(*given)
            except TypeError:
                with pytest.raises(TypeError):
                    getattr(fnp, name)(*lazy)
            else:
                assert [x.dtype for x in as_tuple(getattr(fnp, name)(*lazy))] == [
                    x.dtype for x in as_tuple(expected)
                ], given


def test_bfloat16_ranks_as_float16():
    assert fnp.result_type(fnp.bfloat16, 1.0, np.int8) == fnp.bfloat16
    assert fnp.result_type(fnp.bfloat16, np.float16) == fnp.result_type(fnp.bfloat16, np.int16) == np.float32


@pytest.mark.parametrize("source", [*DTYPES, np.dtype(fnp.bfloat16)], ids=str)
def test_casts(device, source):
    values = (
        np.array([0, 1, 2.5, 3.5, 100.7, -0.5, -3.7, 1 + 2**-11 + 2**-30])
        if source.kind in "fV"
        else edge_values(source)
    )
    values = values.astype(source)
    array = fnp.array(values)
    targets = [*DTYPES, fnp.bfloat16]
    for target, actual in zip(targets, fnp.compute([array.astype(target) for target in targets])):
        with np.errstate(all="ignore"):
            # Negative floats wrap into unsigned types, by way of int64.
            via = values.astype(np.int64) if source.kind in "fV" and np.dtype(target).kind == "u" else values
            assert_array_equal(actual, via.astype(target), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_exponents_behave_as_pow(device, dtype):
    values = edge_values(np.dtype(dtype))
    values = values[~np.isin(abs(values), [np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal])]
    array, exponents = fnp.array(values), [n / 2 for n in range(-8, 10)]
    for exponent, actual in zip(exponents, fnp.compute([array**exponent for exponent in exponents])):
        with np.errstate(all="ignore"):
            assert_close(actual, values.astype(np.float64) ** exponent, err_msg=str(exponent))


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in UFUNCS
        if name != "ldexp"
        and "d" in getattr(np, name).types[-1] + "".join(t[-1] for t in getattr(np, name).types)
    ],
)
def test_derivatives_to_second_order(name):
    rng = np.random.default_rng(0)
    x = rng.uniform(1.1, 3, 6) if name == "arccosh" else rng.uniform(0.1, 0.9, 6)
    if not any(part in name for part in ("log", "sqrt", "power", "arccosh")):
        x[::2] *= -1
    with fnp.config(device="cpu"):
        fnp.check_grads(getattr(fnp, name), [x, rng.uniform(0.2, 2, (2, 1))][: getattr(np, name).nin])


def test_python_scalars_keep_float64_precision(device):
    assert (fnp.array([10.0]) * 0.1).item() == 1.0
    assert (fnp.array([1.0]) * 1e-60).item() == 1e-60
    assert np.signbit((fnp.array([1.0]) * -0.0).item())
    assert (fnp.array([1], np.uint64) * (2**64 - 1)).item() == 2**64 - 1
    assert (fnp.array([1]) * (2**31 + 5)).item() == 2**31 + 5


def test_integers_compare_exactly(device):
    assert (fnp.array([-1, 2**63 - 1]) < fnp.array([2**64 - 1, 2**63], np.uint64)).tolist() == [True, True]
    assert (fnp.array([0, 255], np.uint8) > -1).tolist() == [True, True]
    assert (fnp.array([44], np.int8) == 300).tolist() == [False]
    with pytest.raises(OverflowError):
        fnp.array([1], np.int8) + 300


def test_negative_integer_powers_are_refused(device):
    with pytest.raises(ValueError, match="power: integers to negative"):
        fnp.array([2]) ** -1
    with pytest.raises(ValueError, match="power: integers to negative"):
        print(2 ** fnp.array([1, -1]))


def test_products_are_not_contracted(device):
    x = fnp.array([0.7, 1.3, 2.9], np.float32)
    assert fnp.nn.softmax(x * np.float32(1e10)).tolist() == [0, 0, 1]


def test_out_dtype_and_in_place_casting(device):
    x, out = fnp.array([1, 2], np.int32), fnp.zeros((2, 2))
    assert fnp.add(x, 1, out=out) is out
    assert out.tolist() == [[2, 3], [2, 3]]
    assert fnp.divide(x, 2, dtype=np.float32).dtype == np.float32
    with pytest.raises(TypeError, match="add: cannot cast from float64 to int32"):
        x += 0.5
    with pytest.raises(ValueError, match=r"shape \(2, 2\) does not fit an output of shape \(2,\)"):
        x += fnp.zeros((2, 2), np.int32)
    with pytest.raises(ValueError, match=r"multiply: .* shapes \(2,\) \(3,\)"):
        x * fnp.ones(3)
    assert x.tolist() == [1, 2]


def test_float32_tanh_is_within_two_roundings_everywhere(kernels):
    stride = 61 if "cuda" in kernels else 2**17 + 61
    x = np.arange(0, 0x7F800001, stride, dtype=np.uint32).view(np.float32)
    assert_close(fnp.tanh(fnp.array(-x)), -np.tanh(x.astype(float)), ulps=2)
