"""What our arrays cannot stand for goes to NumPy, and comes back as NumPy's."""

import collections
import datetime
import math
import numbers
import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import torch
import xarray as xr
from function_cases import flattened

import frontend as fnp
from frontend._core import COMPILED
from frontend.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")


def test_xarray_keeps_its_dimensions(device):
    lat = xr.DataArray([0.0, 60.0], dims="lat")
    T = xr.DataArray(np.ones((2, 2)), dims=("lat", "lon"))
    weighted = T * fnp.cos(fnp.deg2rad(lat))
    assert weighted.dims == ("lat", "lon")
    assert_allclose(weighted.values, [[1, 1], [0.5, 0.5]])
    assert type((T * fnp.ones(2)).data) is type((fnp.ones(2) * T).data) is np.ndarray


def test_pandas_keeps_its_index_and_skips_nan(device):
    series = pd.Series([1, np.nan, 3], index=list("abc"))
    assert fnp.mean(series) == 2
    pd.testing.assert_series_equal(fnp.log(series), np.log(series))
    pd.testing.assert_series_equal(fnp.maximum(fnp.full(3, 2.0), series), np.maximum(2.0, series))
    pd.testing.assert_series_equal(fnp.special.erf(series), scipy.special.erf(series))


def test_a_matrix_multiplies_as_a_matrix(device):
    matrix = fnp.matrix([[1, 2], [3, 4]])
    product = fnp.ones((2, 2)) * matrix
    assert type(product) is np.matrix and product.tolist() == [[4, 6], [4, 6]]
    assert (matrix * fnp.ones((2, 2))).tolist() == [[3, 3], [7, 7]]


def test_bmat_takes_an_array_for_a_block(on_cpu):
    x = fnp.eye(2)
    assert fnp.bmat([x, x]).tolist() == fnp.bmat("x x").tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]]


def test_numpys_polynomials_are_right_or_refuse(on_cpu):
    x, P = fnp.array([1.0, 2.0]), fnp.polynomial
    assert fnp.grad(lambda x: P.polynomial.polyval(x, [0, 0, 1]).sum())(x).tolist() == [2, 4]
    assert P.polynomial.polyval(x, np.eye(2), tensor=False).tolist() == [1, 2]
    for call in (
        lambda: P.polynomial.polyval(x, np.eye(2)),
        lambda: P.chebyshev.chebgrid2d(x, x, np.eye(2)),
        lambda: P.legendre.legval(x, np.ones((3, 2))),
        lambda: P.polynomial.polyvalfromroots(x, [3, 4]),
    ):
        with pytest.raises(TypeError, match="would take x for a scalar"):
            call()


def test_a_mask_is_kept(device):
    x = fnp.array([1.0, 100.0, 3.0])
    masked = fnp.ma.array(x, mask=x > 50)
    assert fnp.mean(masked) == 2 and (x + masked).tolist() == [2, None, 6]
    assert fnp.asanyarray(masked) is masked and type(fnp.array(masked, subok=True)) is type(masked)
    x[...] = masked * 2  # as in NumPy, square brackets take the data
    assert x.tolist() == [2, 100, 6] and x[np.ma.array([True, True, False], mask=[0, 1, 0])].size == 2


def test_a_byte_order_is_kept(device, tmp_path):
    assert fnp.array([0, 0, 1, 2], "u1").view(">u4").tolist() == [258]
    fnp.arange(3).astype(">i2").tofile(tmp_path / "raw")
    assert np.fromfile(tmp_path / "raw", ">i2").tolist() == [0, 1, 2]
    big = np.arange(3, dtype=">i2")
    assert fnp.asarray(big) is big and fnp.zeros(1, ">f4").dtype == ">f4"
    for ours in (fnp.asarray(big, "i2"), fnp.asarray(big, device=device)):
        assert isinstance(ours, fnp.ndarray) and ours.dtype.isnative and ours.tolist() == [0, 1, 2]


def test_a_memory_map_is_written_through(device, tmp_path):
    mapped = fnp.memmap(tmp_path / "raw", "f8", "w+", shape=(2, 2))
    fnp.ravel(mapped)[0] = 1
    fnp.add(mapped, fnp.ones(2), out=mapped)
    mapped.flush()
    assert np.fromfile(tmp_path / "raw").tolist() == [2, 1, 1, 1]


def test_an_override_runs(device):
    class Duck:
        def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
            return ufunc.__name__, inputs[0].tolist()

        def __array_function__(self, function, types, args, kwargs):
            return function.__name__

    x = fnp.arange(2)
    assert fnp.add(x, Duck()) == np.add(x, Duck()) == x + Duck() == ("add", [0, 1])
    assert fnp.concatenate([x, Duck()]) == np.concatenate([x, Duck()]) == "concatenate"


@pytest.mark.parametrize("opts_out", [False, True])
def test_a_class_made_of_our_arrays_gets_them_lazily(on_cpu, opts_out):
    class Doubling:
        def __rmul__(self, x):
            return 2 * x

        def sum(self):
            raise NotImplementedError

    if opts_out:
        Doubling.__array_ufunc__ = None
    assert fnp.grad(lambda x: (x * Doubling()).sum())(fnp.ones(2)).tolist() == [2, 2]


def test_an_object_may_give_our_array_for_its_own(device):
    class Wrapper:
        values = fnp.arange(3.0)

        def __array__(self, dtype=None, copy=None):
            return fnp.asarray(self.values, dtype)

    assert fnp.sum(Wrapper()) == 3 and (fnp.ones(3) + Wrapper()).tolist() == [1, 2, 3]
    fnp.array(Wrapper())[0] = 7
    assert Wrapper.values[0] == 0


def test_a_method_runs_where_numpy_would_call_it(on_cpu):
    class Readings:
        def __array__(self, dtype=None, copy=None):
            return np.array([1.0, -999.0])

        def min(self, axis=None, out=None):
            return "ignores the fill value"

    assert fnp.min(Readings()) == "ignores the fill value" and isinstance(fnp.max(Readings()), fnp.ndarray)
    assert fnp.sum(scipy.sparse.eye(2)) == 2


@pytest.mark.parametrize(
    "case",
    """np.array([[None]]); np.where(k > 1, 'hi', 'lo'); np.where(k > 1, None, k)
    np.choose(k, ['f', 'd', 'e']); np.full(2, 'a'); np.empty(2, object); np.zeros(2, 'i,f')
    np.zeros_like(k, str); np.select([k > 1], ['f'], 'd'); np.r_[k, [None]]
    k.astype(str); k.astype('M8[D]'); k.view('S8'); k.view(np.matrix); k.sum(dtype=object); np.array([2**70])
    np.arange('2020-01', '2020-03', dtype='M8[M]'); np.datetime64('2020') + k; k + np.datetime64('2020')
    k * timedelta(1); timedelta(1) * k; k * Fraction(1, 3); k == Fraction(1); np.sum([Fraction(1, 2)])
    np.unique(['b', 'a']); np.array(['a', 'b', 'c'])[k]; np.column_stack([k, ['a', 'b', 'c']])
    np.r_['r', k]; np.char.mod('%d', k); np.rec.fromarrays([k, k]); np.longdouble(1) + k; np.vectorize(str)(k)
    np.finfo(np.longdouble).eps; np.result_type('U1', k); np.broadcast(['a'], k).shape; np.ndarray(2, object)
    np.apply_along_axis(lambda row: str(row[0]), 0, k); np.random.default_rng(0).choice(['a', 'b'], 3)
    np.trim_zeros([0, 1, 2, 0]) + [5]; np.trim_zeros((0, 1)); '-' * k[2]; k[2] * deque([1]); [0] * k[2]
    bytes(k.astype('i2')); bytes(k[2]); bytearray(k.astype('u1')); bytes(k.data); math.trunc((k / -0.8)[2])
    (k / 2)[0].is_integer(); (k / 2)[1].is_integer(); (k / 2)[1].as_integer_ratio(); k[2].bit_count()
    hasattr(k, 'is_integer'); k == ['a'] * 3
    k.view(type=np.recarray); k.view('i4', np.matrix)""".replace("\n    ", "; ").split("; "),
)  # fmt: skip
def test_strings_objects_dates_and_records_are_numpys(device, case):
    names = {"Fraction": Fraction, "timedelta": datetime.timedelta, "deque": collections.deque, "math": math}
    ours, theirs = (eval(case, {"np": xp, "k": xp.arange(3), **names}) for xp in (fnp, np))
    assert (type(ours), repr(ours)) == (type(theirs), repr(theirs))


@pytest.mark.parametrize("make", [fnp.random.default_rng, fnp.random.RandomState, fnp.random.device_rng])
def test_generators_draw_from_what_is_not_ours(on_cpu, make):
    order, letters = np.asarray(make(0).permutation(5)), np.array(list("abcde"))
    assert make(0).permutation(list(letters)).tolist() == letters[order].tolist()
    assert type(make(0).permutation(pd.Series(range(5)))) is np.ndarray
    assert make(0).choice(letters, 9).tolist() == letters[make(0).choice(5, 9)].tolist()
    make(0).shuffle(letters)
    assert letters.tolist() == ["abcde"[place] for place in order]


@pytest.mark.filterwarnings("ignore:jit")
def test_jit_gives_what_the_function_does(on_cpu):
    series, host = pd.Series([1, np.nan, 3]), np.ones((1, 3))

    def f(x, rate):
        return x * fnp.mean(series) * fnp.sqrt(rate) * fnp.ravel(host)

    quick, x = fnp.jit(f), fnp.ones(3)
    for rate in (1.0, 4.0, 9.0):
        assert quick(x, rate).tolist() == f(x, rate).tolist()
        series[0], host[0, 0] = rate, rate + 1
    with pytest.raises(RuntimeError, match=r"cannot be read.*go to NumPy"):
        fnp.jit(lambda x: x * series)(x)


def test_our_arrays_inside_an_array_of_objects(on_cpu):
    ragged = fnp.array([fnp.ones(1), fnp.zeros(2)], object)
    ragged[0] = fnp.ones(1)
    assert fnp.concatenate(ragged).tolist() == [1, 0, 0]


def test_bytearray_never_takes_an_element_for_a_byte(on_cpu):
    if COMPILED or sys.version_info >= (3, 12):
        assert bytearray(fnp.array([1, 2], "<i2")) == b"\1\0\2\0"
    else:
        with pytest.raises(BufferError, match="tobytes"):
            bytearray(fnp.array([1, 2], "i2"))


@pytest.mark.parametrize(
    "case",
    """np.sqrt(4.0); np.add(1, 2); np.less(1, 2.5); np.exp(1j); np.sqrt(np.float32(2)); np.sqrt(4, dtype='f4')
    np.divmod(7, 2); np.log(0.0); np.round(2.55, 1); np.clip(3, None, 1); np.power(2, 70.0)
    special.gamma(5.0); special.beta(2, 3.0)""".replace("\n    ", "; ").split("; "),
)  # fmt: skip
@pytest.mark.filterwarnings("error")
def test_a_ufunc_of_plain_numbers_gives_numpys_scalar(device, case):
    ours = flattened(eval(case, {"np": fnp, "special": fnp.special}))
    with np.errstate(all="ignore"):
        theirs = flattened(eval(case, {"np": np, "special": scipy.special}))
    assert [(type(x), x) for x in ours] == [(type(x), x) for x in theirs]


def test_a_lazy_scalar_is_no_float(device):
    total = fnp.ones(2).sum()
    assert isinstance(fnp.sqrt(4.0), float) and not isinstance(fnp.sqrt(total), numbers.Number)
    assert isinstance(fnp.add(1, 2, out=fnp.zeros(())), fnp.ndarray)
    sparse = scipy.sparse.csr_matrix(np.eye(2))
    assert (sparse * fnp.sqrt(4.0)).sum() == (total * sparse).sum() == 4


@pytest.mark.parametrize(
    "source",
    [
        pd.Series([1.0, 2.0]),
        xr.DataArray([1.0, 2.0]),
        np.ma.array([1.0, 2.0]),
        np.array([1.0, 2.0]).view(np.memmap),
        np.array([1, 2], object),
        np.array([1, 2], ">f8"),
        torch.tensor([1.0, 2.0]),
    ],
    ids=lambda source: type(source).__name__,
)
def test_asarray_and_array_are_the_way_onto_the_device(device, source):
    for enter in (fnp.asarray, fnp.array, fnp.ascontiguousarray):
        x = enter(source, float)
        assert isinstance(x, fnp.ndarray) and (x.device, x.tolist()) == (device, [1, 2])


@pytest.mark.parametrize(
    "leave",
    [
        lambda w: w * pd.Series([1.0, 2.0]),
        lambda w: pd.Series([1.0, 2.0]) * w,
        lambda w: fnp.dot(w, np.matrix([[1.0], [2.0]])),
        lambda w: np.multiply(w, xr.DataArray([1.0, 2.0])),
        lambda w: fnp.ma.array(w),
        lambda w: fnp.concatenate([w, np.ma.array([1.0])]),
        lambda w: w.astype(object),
        lambda w: w.astype(">f8"),
        lambda w: w.to_numpy(),
        lambda w: fnp.copyto(np.zeros(2), w),
        lambda w: bytes(w),
    ],
)
def test_a_watched_value_refuses_to_leave(on_cpu, leave):
    with pytest.raises(TypeError, match="of a watched value would drop its gradient"):
        fnp.grad(lambda w: fnp.asarray(leave(w)).sum())(fnp.ones(2))


def test_comparing_with_an_option_reads_nothing(on_cpu):
    def f(x):
        return fnp.where((x == "auto") | (x == None) | ~(x != object()), 0, x).sum()  # noqa: E711

    assert fnp.vmap(fnp.grad(f))(fnp.ones((2, 2))).tolist() == [[1, 1], [1, 1]]


def test_numpys_arrays_beside_ours_still_join_the_device(device):
    host = np.array([1.0, 2.0])

    def f(w):
        row, column = fnp.atleast_2d(w, host)
        return (row * fnp.transpose(column)).sum() + fnp.concatenate([host, w]).sum()

    assert fnp.grad(f)(fnp.ones(2)).tolist() == [4, 4]


@pytest.mark.parametrize(
    "case",
    """x.flatten('f'); x.T.ravel('k'); np.reshape(x, 6, 'f'); x.ravel(None); x.copy('f').strides
    np.zeros((2, 3), order='f').strides; np.negative(x, order='f').strides; np.unravel_index(4, (2, 3), 'f')
    np.fft.fftn(x, axes=(1, 1)); np.fft.ifftn(x, (2, 4), (1, 1)); np.fft.rfftn(x, axes=(1, 0, 1))
    np.fft.irfftn(x, (3, 6), (1, 1)); np.einsum('...i,...j->ij', x, x, optimize=True)""".replace(
        "\n    ", "; "
    ).split("; "),
)
def test_arguments_that_numpy_takes(device, case):
    ours, theirs = (eval(case, {"np": xp, "x": xp.arange(6.0).reshape(2, 3) ** 2}) for xp in (fnp, np))
    assert_allclose(ours, theirs, 1e-12, 1e-12)


def test_nditer_allocates_its_output(device):
    with fnp.nditer([fnp.arange(3), None]) as both:
        for x, y in both:
            y[...] = x * x
    assert isinstance(both.operands[1], fnp.ndarray)
    assert_array_equal(both.operands[1], np.array([0, 1, 4]), strict=True)


@pytest.mark.slow
def test_the_rule_imports_no_library():
    script = """
import sys, frontend as np
np.where(np.arange(2) > 0, "a", "b"), np.sqrt(4.0), np.ones(2) * 2
assert not {"pandas", "xarray", "scipy.special", "numpy.ma", "PIL"} & set(sys.modules)
"""
    subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"FRONTEND_DEVICE": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
    )
