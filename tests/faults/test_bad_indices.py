"""Bad indices, labels and lengths on the device: the guard bands stay whole, and only the results raise."""

import contextlib

import numpy as np
import pytest
from family_calls import family_call
from implementations import on_a_gpu

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal

START = np.arange(12.0).reshape(4, 3)
# Just outside, far enough to leave all memory, and good if it were cut to 32 bits.
BAD = pytest.mark.parametrize("bad", [4, -(2**45), *on_a_gpu([-5], [2**32 + 1])])


def assigned(x, i):
    x = x.copy()
    x[i] = 1
    return x


def added(x, i):
    x = x.copy()
    fnp.add.at(x, i, 1.0)
    return x


def added_in_order(x, i):
    with fnp.config(deterministic=True):
        return added(x, i)


PROGRAMS = {
    "gather": lambda x, i: x[i],
    "reduced gather": lambda x, i: x[i].sum(),
    "assignment": assigned,
    "add.at": added,
    "sorted add.at": added_in_order,
    "gradient": lambda x, i: fnp.grad(lambda x: x[i])(x),
    "update by a gradient": lambda x, i: x - 0.5 * fnp.grad(lambda x: x[i])(x),
    "loop": lambda x, i: fnp.scan(lambda j: x[j], sequences=[i]),
}


@BAD
@pytest.mark.parametrize("name", PROGRAMS)
def test_in_a_generated_kernel(kernels, name, bad):
    program, x = PROGRAMS[name], fnp.array(START)
    spoilt, sound = fnp.compute(program(x, fnp.array([1, bad, 1])), program(x, fnp.array([1, -4, 1])))
    for result in (spoilt, spoilt, spoilt * 0):
        with pytest.raises(IndexError, match=f"{bad}"):
            result.tolist()
    with fnp.config(device="cpu"):
        assert_array_equal(sound, program(fnp.array(START), fnp.array([1, -4, 1])))
    assert_array_equal(x, START)
    tritonops.check_errors()


@pytest.mark.parametrize("call", ["kernels", "frontend"], indirect=True)
@pytest.mark.parametrize("bad", [2**32 + 1, *on_a_gpu([-(2**45)])])
@pytest.mark.parametrize(
    ("name", "place", "error"),
    [
        ("sparse_block_gemv", 3, IndexError),
        ("sparse_block_outer", 4, IndexError),
        ("h_softmax", 9, IndexError),
        ("ctc", 1, ValueError),
        ("ctc", 2, ValueError),
    ],
)
def test_in_a_family_and_its_gradient(call, name, place, error, bad):
    operands, options = family_call(name, 1)
    if name == "ctc":
        operands.append(np.array([2]))  # with these lengths, a negative label is no padding
    expected, spoilt = call(name, *operands, **options), list(operands)
    spoilt[place] = operands[place].copy()
    spoilt[place].flat[0] = bad
    with pytest.raises(error, match=f"{bad}"):
        call(name, *spoilt, **options)
        tritonops.check_errors()
    with contextlib.suppress(error):  # the backward pass may have reported it again
        tritonops.check_errors()
    for result, wanted in zip(call(name, *operands, **options), expected, strict=True):
        assert_array_equal(result, wanted)
    tritonops.check_errors()
