"""row_switch and masked_careduce, through the kernels, the reference and frontend."""

from unittest import mock

import numpy as np
import pytest
import torch
from implementations import on_a_gpu

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal, assert_close


def test_the_known_answer(call):
    ift = np.float32([[[3, 1], [4, 8]], [[9, 4], [3, 6]], [[5, 2], [6, 2]]])
    iff = np.float32([[[10, 3], [3, 5]], [[2, 1], [5, 9]], [[0, 6], [3, 4]]])
    assert_array_equal(call("masked_careduce", [0, 1, 0], ift, iff), [[19, 13], [9, 15]])
    assert_array_equal(call("row_switch", [[0], [0.5], [0]], ift, iff), [iff[0], ift[1], iff[2]])


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((200, 3, 24), np.float32),
        ((7,), np.float16),
        *on_a_gpu(
            *(
                (shape, dtype)
                for shape in ((3000, 1024), (5, 70001), (700000, 3))
                for dtype in (np.float32, fnp.bfloat16)
            ),
            ((300, 9, 11), np.float64),
        ),
    ],
)
def test_values_and_gradients_ignore_a_nan_that_is_not_chosen(call, shape, dtype):
    rng = np.random.default_rng(0)
    cond, (rows, g) = rng.integers(-1, 2, shape[0]), rng.standard_normal((2, *shape)).astype(dtype)
    takes = (cond != 0).reshape(-1, *[1] * (len(shape) - 1))
    ift, iff, exact = (
        np.where(takes, rows, dtype(np.nan)),
        np.where(takes, dtype(np.nan), rows),
        rows.astype(np.float64),
    )
    for op, upstream, wanted in (("row_switch", g, exact), ("masked_careduce", g[0], exact.sum(0))):
        y, for_ift, for_iff = call(op, cond, ift, iff, g=upstream)
        assert y.dtype == dtype
        assert_close(y, wanted, magnitude=abs(exact).sum(0) * (op != "row_switch"))
        assert_array_equal(for_ift, takes * upstream)
        assert_array_equal(for_iff, ~takes * upstream)


@pytest.mark.parametrize("dtype", [np.uint16, *on_a_gpu([bool], [np.int8], [np.uint64])])
def test_integers_are_summed_as_in_numpy(call, dtype):
    rng = np.random.default_rng(0)
    cond, (ift, iff) = rng.random(70) < 0.5, rng.integers(0, 2**16, (2, 5, 70)).astype(dtype).mT
    wanted = np.where(cond[:, None], ift, iff)
    assert_array_equal(call("row_switch", cond, ift, iff), wanted, strict=True)
    assert_array_equal(call("masked_careduce", cond, ift, iff), wanted.sum(0), strict=True)


@pytest.mark.parametrize("shape", [(0, 2, 2), (3, 0)])
def test_empty_arrays(call, shape):
    x = np.ones(shape, np.float32)
    assert call("row_switch", [1] * len(x), x, x).shape == shape
    assert_array_equal(call("masked_careduce", [1] * len(x), x, x), x.sum(0), strict=True)


def test_second_derivatives(on):
    sides = torch.randn(2, 3, 4, dtype=torch.float64, device=on, requires_grad=True)
    for op in (tritonops.reference.row_switch, tritonops.reference.masked_careduce):
        assert torch.autograd.gradgradcheck(lambda sides, op=op: op([1, 0, 1], *sides) ** 2, [sides])


def test_broadcasting_is_refused(call):
    x = np.ones((3, 4), np.float32)
    with pytest.raises(ValueError, match=r"ift \(3, 4\) and iff \(1, 4\) must have one shape"):
        call("row_switch", [0, 1, 0], x, x[:1])
    with pytest.raises(ValueError, match=r"cond \(1,\) must have one entry for each of the 3 rows"):
        call("masked_careduce", [1], x, x)


def test_frontend_makes_one_pass_and_guards_loads_only_where_rows_are_skipped(kernels):
    cond, ift, iff = fnp.compute(*(fnp.array(np.ones(shape, np.float32)) for shape in (8, (8, 64), (8, 64))))

    def guarded_loads(result):
        (step,) = fnp.explain(result).steps
        return sum(
            "tl.load" in line and ("& v" in line or "& ~v" in line) for line in step.source.splitlines()
        )

    assert (
        guarded_loads(fnp.nn.row_switch(cond, ift, iff))
        == guarded_loads(fnp.nn.masked_careduce(cond, ift, iff))
        == 2
    )
    assert guarded_loads(fnp.nn.row_switch(cond, ift, iff) + ift) == 1
    assert guarded_loads(fnp.nn.row_switch(cond, ift[:, :4], iff[:, :4])) == 0
    assert guarded_loads(fnp.where(ift > 0, iff, 0)) == 0


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_more_than_2_to_the_31_elements():
    x = torch.zeros(2**15 + 1, 2**16, dtype=torch.int8, device="cuda")
    x[-1, -1], cond = 3, torch.arange(len(x), device="cuda") % 2
    other = x.new_ones(()).expand_as(x)
    assert tritonops.row_switch(cond, other, x)[-2:, -1].tolist() == [1, 3]
    assert tritonops.masked_careduce(cond, other, x)[-2:].tolist() == [2**14, 2**14 + 3]


def test_permuted_sides_are_read_in_place(on):
    ift, iff = torch.randn(2, 200, 24, 3, device=on).mT
    takes = torch.rand(200, device=on) < 0.5
    chosen = torch.where(takes[:, None, None], ift, iff)
    with mock.patch.object(torch.Tensor, "reshape", torch.Tensor.view):  # which cannot copy
        assert_array_equal(tritonops.row_switch(takes, ift, iff), chosen)
        assert_close(tritonops.masked_careduce(takes, ift, iff), chosen.double().sum(0), magnitude=200)
    assert_array_equal(tritonops.row_switch(takes, ift, iff.contiguous()), chosen)
