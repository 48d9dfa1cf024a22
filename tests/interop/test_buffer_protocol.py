"""An array's buffer is a read-only snapshot, although host values are written in place."""

import hashlib
import io
import struct
import sys

import numpy as np
import pytest
import torch

import frontend as fnp
from frontend._core import COMPILED
from frontend._core.settings import DEFAULT_HOST_LIMIT

HAS_BUFFER = COMPILED or sys.version_info >= (3, 12)
needs_buffer = pytest.mark.skipif(not HAS_BUFFER, reason="before 3.12 a Python class cannot have a buffer")
VALUES = np.arange(1.0, 13).reshape(3, 4)
DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
VIEWS = {
    "whole": lambda x: x,
    "row": lambda x: x[1],
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, 1::2],
    "0-d": lambda x: x[1, 2, ...],
    "scalar": lambda x: x[1, 2],
    "empty": lambda x: x[:0],
    "real": lambda x: x.real,
    "pending": lambda x: x * x,
}


@pytest.fixture(autouse=True, params=[0, 32, DEFAULT_HOST_LIMIT], ids=["recorded", "split", "on_host"])
def _host_limit(request, on_cpu):
    with fnp.config(host_limit=request.param):
        yield


@needs_buffer
@pytest.mark.parametrize("dtype", DTYPES.split())
def test_it_is_numpys_but_read_only(dtype):
    for name, view in VIEWS.items():
        ours, theirs = (memoryview(view(xp.array(VALUES.astype(dtype)))) for xp in (fnp, np))
        assert (ours.format, ours.itemsize, ours.shape) == (theirs.format, theirs.itemsize, theirs.shape), (
            name
        )
        assert ours.tobytes() == theirs.tobytes(), name
        assert ours.readonly or name == "scalar"  # `numpy.asarray` of a scalar is a copy to write to


@needs_buffer
@pytest.mark.parametrize("name", VIEWS)
def test_a_request_to_write_is_refused(name):
    x = fnp.array(VALUES)
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(bytes(96)).readinto(VIEWS[name](x))
    with pytest.raises(TypeError, match="read-write"):
        struct.pack_into("", VIEWS[name](x), 0)
    assert x.tolist() == VALUES.tolist()


@needs_buffer
def test_what_has_no_buffer_says_why():
    with pytest.raises(BufferError, match=r"numpy\.array"):
        memoryview(fnp.ones(2, "bfloat16"))
    with pytest.raises(TypeError, match="gradient"):
        fnp.grad(lambda x: memoryview(x))(fnp.ones(2))
    with pytest.raises(IndexError):
        memoryview(fnp.ones(2)[fnp.array([2])])


def write_in_every_way(x):
    for _ in range(40):  # enough for a large array to move to the host
        x[1, 2] += 1.0
    x[1] = 0
    x[[0, 2], 1] = -1
    x.T[3] *= 2
    x += 1
    fnp.negative(x, out=x)
    fnp.compute(x)


def worked_through(x):
    for _ in range(40):
        x[0, 0] = 1.0
    return x


EXPORTS = [
    pytest.param(memoryview, marks=needs_buffer),
    np.asarray,
    pytest.param(lambda x: x.data, id="data"),
    pytest.param(lambda x: x.to_numpy(), id="to_numpy"),
    pytest.param(lambda x: np.from_dlpack(x, copy=True), id="dlpack"),
    pytest.param(lambda x: x.copy(), id="copy"),
    pytest.param(lambda x: x + 0, id="reader"),
    fnp.array,
]
STATES = [fnp.array, lambda x: fnp.compute(fnp.array(x) * 1), lambda x: worked_through(fnp.array(x))]


@pytest.mark.parametrize("export", EXPORTS)
def test_later_writes_do_not_change_an_export(export):
    for make in STATES:
        for name in ("whole", "row", "transposed", "0-d", "scalar"):
            x = make(VALUES)
            taken = export(VIEWS[name](x))
            write_in_every_way(x)
            assert x[1, 2] == -1
            del x
            np.testing.assert_array_equal(np.asarray(taken), VIEWS[name](VALUES), name)


def test_writing_to_a_copy_does_not_change_the_array():
    for make in STATES:
        x = make(VALUES)
        scalar = x[1, 2]
        for copy in (np.array(x), np.array(x[1]), np.asarray(scalar), np.from_dlpack(x, copy=True)):
            copy[...] = 0
        assert x.tolist() == VALUES.tolist() and scalar == 7


def test_dlpack_shares_the_array_and_nothing_that_was_made_from_it():
    for make in STATES:
        x = make(VALUES)
        row, earlier = x[1], [x.copy(), x + 0, np.asarray(x), x.astype(float), fnp.array(x)]
        shared = np.from_dlpack(x)
        shared[1, 0] = -1
        row[1] = -2.0
        assert x[1].tolist() == row.tolist() == shared[1].tolist() == [-1, -2, 7, 8]
        assert all(y.tolist() == VALUES.tolist() for y in earlier)


@pytest.mark.parametrize(
    "take",
    [
        fnp.array,
        fnp.asarray,
        fnp.copy,
        fnp.ascontiguousarray,
        lambda h: fnp.asarray(h, float),
        lambda h: fnp.asarray(memoryview(h)),
        lambda h: fnp.zeros((3, 4)) + h,
        lambda h: fnp.stack([h])[0],
    ],
)
def test_a_users_array_shares_nothing(take):
    given = VALUES.copy()
    x, y = take(given), take(given)
    write_in_every_way(x)
    assert given.tolist() == VALUES.tolist()
    given[...] = 0
    assert y.tolist() == VALUES.tolist()


def written(x):
    file = io.BytesIO()
    file.write(x)
    return file.getvalue()


@pytest.mark.parametrize(
    "consume",
    [
        bytes,
        pytest.param(bytearray, marks=needs_buffer),
        pytest.param(written, marks=needs_buffer),
        pytest.param(lambda x: hashlib.sha256(x).digest(), marks=needs_buffer, id="hashlib"),
        pytest.param(lambda x: np.frombuffer(x, x.dtype).tolist(), marks=needs_buffer, id="frombuffer"),
    ],
)
def test_a_consumer_of_bytes_gets_numpys(consume):
    for dtype in ("float64", "int32", "uint8"):
        x, values = fnp.array(VALUES, dtype), VALUES.astype(dtype)
        assert consume(x) == consume(values) and consume(x[1]) == consume(values[1])
        try:
            turned = consume(x.T)
        except (BufferError, ValueError, TypeError) as error:
            assert "contiguous" in str(error) or "buffer" in str(error)
        else:
            assert turned == consume(values.T.copy())


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
@pytest.mark.parametrize("convert", [np.array, torch.as_tensor, torch.tensor, torch.asarray])
def test_a_consumer_of_values_never_takes_them_for_bytes(convert, dtype):
    for name in ("whole", "row", "transposed", "0-d", "scalar", "pending"):
        x, wanted = (VIEWS[name](xp.array(VALUES.astype(dtype))) for xp in (fnp, np))
        if convert is torch.asarray and HAS_BUFFER:  # it would read any buffer as float32
            with pytest.raises(RuntimeError, match="buffer"):
                convert(x)
        else:
            made = np.asarray(convert(x))
            assert made.dtype == dtype and made.tolist() == wanted.tolist(), name


def test_pandas_gets_a_copy_of_its_own():
    pandas = pytest.importorskip("pandas")
    x = fnp.array(VALUES)
    frame, series = pandas.DataFrame(x), pandas.Series(x[1])
    frame.iloc[0, 0] = series[0] = 0.0
    assert x.tolist() == VALUES.tolist()
    write_in_every_way(x)
    assert frame.to_numpy().sum() == VALUES.sum() - 1 and series.tolist() == [0, 6, 7, 8]


def test_pillow_gets_the_pixels():
    image = pytest.importorskip("PIL.Image")
    for name in ("whole", "transposed", "reversed"):
        x = fnp.array(VALUES, np.uint8)
        picture = image.fromarray(VIEWS[name](x))
        x[...] = 0
        assert np.asarray(picture).tolist() == VIEWS[name](VALUES).tolist()
