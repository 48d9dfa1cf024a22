"""A write reaches its array, or raises."""

import operator

import numpy as np
import numpy.lib.recfunctions
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.sparse
import scipy.spatial.distance

import frontend as fnp


@pytest.mark.parametrize(
    "statement",
    [
        "numpy.asarray(x)[0] = 1",
        "numpy.asanyarray(x).T[0] = 1",
        "numpy.asarray(x.flat)[0] = 1",
        "x.to_numpy()[0] = 1",
        "x.data[0, 0] = 1",
        "x.view('>f8')[0] = 1",
        "x.view(numpy.matrix)[0] = 1",
        "np.asmatrix(x)[0] = 1",
        "np.ma.array(x)[0] = 1",
        "numpy.lib.recfunctions.unstructured_to_structured(x)[0] = 1",
        "scipy.ndimage.gaussian_filter(numpy.ones((2, 2)), 1, output=x)",
        "scipy.sparse.eye(2).tocsr().toarray(out=x)",
        "scipy.spatial.distance.cdist(numpy.eye(2), numpy.eye(2), out=x)",
        "numpy.random.default_rng(0).random(out=x)",
    ],
)
@pytest.mark.filterwarnings("ignore:the matrix subclass", "ignore:.*runs on the host")
def test_a_write_to_a_copy_on_the_host_is_refused(device, statement):
    x = fnp.zeros((2, 2))
    with pytest.raises((ValueError, TypeError, RuntimeError), match=r"read-only|ndarray|writ"):
        exec(statement, {"np": fnp, "numpy": np, "scipy": scipy, "x": x})
    assert x.tolist() == [[0, 0], [0, 0]]


def test_blas_returns_its_result_as_it_does_for_a_list(device):
    """It ignores that an array is read-only, so it must never be given the array's own memory."""
    x = fnp.zeros(2)
    assert scipy.linalg.blas.daxpy(np.ones(2), x).tolist() == [1, 1] and x.tolist() == [0, 0]


def test_what_numpy_would_copy_can_be_written(device):
    x = fnp.zeros(2)
    for copy in (np.array(x), np.asarray(x, "f4"), x.to_numpy(copy=True), np.asarray(x[0]), x.astype(">f8")):
        copy[...] = 1
    assert x.tolist() == [0, 0]
    with pytest.raises(ValueError, match="without a copy"):
        x.__array__(copy=False)


@pytest.mark.parametrize(
    "statement",
    """np.ravel(h)[0] = 1; np.reshape(h, -1)[0] = 1; np.transpose(a=h)[0, 0] = 1
    np.split(h, x[:1].astype(int) + 1)[0][0, 0] = 1
    np.atleast_3d(x, h)[1][0, 0] = 1; np.broadcast_arrays(h, x)[0][0, 0] = 1; np.einsum('ii->i', h)[0] = 1
    np.real(h)[0, 0] = 1; np.astype(h, float, copy=False)[0, 0] = 1; np.frombuffer(h)[0] = 1
    np.ndarray(4, buffer=h)[0] = 1; np.meshgrid(h[0], x, copy=False, sparse=True)[0][0, 0] = 1
    np.lib.stride_tricks.sliding_window_view(h[0], 2, writeable=True)[0, 0] = 1
    next(np.nditer(h, op_flags=['readwrite']))[...] = 1; np.put(h, 0, x[0] + 1)
    np.fill_diagonal(h[:1], x[0] + 1)
    np.add.at(h, (0, 0), x[0] + 1); np.copyto(h[0, :1], x[0] + 1); np.exp(x[:1], out=h[0, :1])
    np.nan_to_num(h.__setitem__((0, 0), np.nan) or h, False, 1)""".replace("\n    ", "; ").split("; "),
)  # fmt: skip
def test_a_write_reaches_numpys_array(device, statement):
    h = np.zeros((2, 2))
    exec(statement, {"np": fnp, "h": h, "x": fnp.zeros(2)})
    assert h.tolist() == [[1, 0], [0, 0]]


def test_numpys_array_as_an_option_leaves_a_view_ours(on_cpu):
    x = fnp.zeros((1, 2))
    fnp.transpose(a=x, axes=np.array([1, 0]))[1] = 1
    assert x.tolist() == [[0, 1]]


def test_asarray_of_numpys_array_is_a_copy_on_the_device(device):
    h = np.zeros(2)
    assert fnp.asarray(h).device == device and not fnp.shares_memory(fnp.asarray(h), h)
    with pytest.raises(ValueError, match="unable to avoid a copy"):
        fnp.asarray(h, copy=False)


def test_the_conjugate_of_real_numbers_is_the_array_itself(device):
    x, z = fnp.zeros(2), fnp.zeros(2, complex)
    x.conj()[0] = x.conjugate()[1] = z.conj()[0] = 1
    fnp.conj(x)[0] = 2
    assert (x.tolist(), z.tolist()) == ([1, 1], [0, 0])


def test_what_numpy_writes_beside_a_foreign_operand_reaches_our_array(device):
    x = same = fnp.ones(2)
    x += np.array([1, 2], ">f8")
    assert x is same and fnp.multiply(x, np.array([2, 2], ">f8"), out=x) is x and x.tolist() == [4, 6]
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        x += np.array([1, 2], ">f8")


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_numpys_shuffle_permutes_or_refuses(device, make):
    matrix, vector, expected = fnp.arange(10).reshape(5, 2), fnp.arange(5), np.arange(5)
    with pytest.raises(TypeError, match="a swap would lose one"):
        make(0).shuffle(matrix)
    assert matrix.ravel().tolist() == list(range(10))
    make(0).shuffle(vector), make(0).shuffle(expected)
    assert vector.tolist() == expected.tolist()


def test_a_program_may_assign_one_row_to_another(on_cpu):
    x = fnp.arange(8).reshape(4, 2)
    x[0] = x[3]
    x[1] += 10
    operator.setitem(x, 2, x[1])
    assert x.tolist() == [[6, 7], [12, 13], [12, 13], [6, 7]]
