"""The block-sparse products, through tritonops' kernels and reference and through frontend on each device."""

import numpy as np
import pytest
import torch
from blocksparse_cases import check, exactly, operands_of, problem
from implementations import not_interpreted

import frontend as fnp
from frontend.testing import assert_array_equal, assert_close

GEMV, OUTER, DOT = NAMES = ["sparse_block_gemv", "sparse_block_outer", "sparse_block_dot"]
SMALL = (8, 7, 6, 5, 4, 3, 2)


def floats(values):
    return np.array(values, np.float32)


def test_the_known_answer(call):
    W, h, b = floats(range(16)).reshape(2, 2, 2, 2), floats([[[1, 2], [3, 4]]]), floats([[10, 20], [30, 40]])
    out, gW, gh, gb = call(DOT, W, h, np.array([[1, 1]]), b, np.array([[0, 1]]), g=1)
    assert_array_equal(out, [[[102, 122], [162, 182]]])
    assert_array_equal(gh, [[[42, 50], [42, 50]]])
    assert_array_equal(gW, [np.zeros((2, 2, 2)), [[[4, 4], [6, 6]]] * 2])
    assert_array_equal(gb, np.ones((2, 2)))
    assert_array_equal(call(DOT, W, h[0], [1, 1], b, [0, 1]), out)


def test_repeats_within_and_across_examples_all_count(call):
    W, h = floats(range(1, 17)).reshape(2, 2, 2, 2), floats(range(1, 9)).reshape(2, 2, 2)
    out, _, gW, gh = call(GEMV, floats(np.zeros((2, 1, 2))), W, h, [[0, 0], [1, 0]], [[1], [1]], g=1)
    assert_array_equal(out, [[[62, 72]], [[246, 272]]])
    assert_array_equal(gW[:, 1], [[[11, 11], [14, 14]], [[5, 5], [6, 6]]])
    assert_array_equal(gW[:, 0], np.zeros((2, 2, 2)))
    assert_array_equal(gh, [[[11, 15], [11, 15]], [[27, 31], [11, 15]]])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "sizes", [SMALL, (1,) * 7, pytest.param((128, 64, 40, 30, 7, 9, 2), marks=pytest.mark.gpu)]
)
def test_values_and_gradients(call, name, sizes):
    check(call, name, *operands_of(name, *problem(sizes)))


@pytest.mark.parametrize("name", [GEMV, OUTER])
@pytest.mark.parametrize("dtype", [pytest.param(np.float16, marks=pytest.mark.gpu), fnp.bfloat16, np.float64])
def test_dtypes(call, name, dtype):
    check(call, name, *operands_of(name, *problem(SMALL, dtype)))


@pytest.mark.parametrize("alpha", [-0.3, np.float32(1.7)], ids=["number", "array"])
def test_alpha_scales_the_products_and_has_a_gradient(call, alpha):
    check(call, OUTER, *problem(SMALL), alpha)


@pytest.mark.parametrize("name", [GEMV, OUTER])
@pytest.mark.parametrize("axis", range(2, 7))
def test_an_empty_axis_adds_nothing(call, name, axis):
    operands = operands_of(name, *problem((*SMALL[:axis], 0, *SMALL[axis + 1 :])))
    out, for_o, *others = call(name, *operands, g=1)
    assert_array_equal(out, operands[0])
    assert (for_o == 1).all() and not any(gradient.any() for gradient in others)


def test_blocks_that_are_not_named_do_not_count(call):
    W, x, y, *_ = problem((3, 2, 6, 5, 1, 1, 2))
    W[0], W[2, 0] = np.nan, np.inf
    indices = np.array([[1], [2]]), np.array([[0], [1]])
    assert np.isfinite(call(GEMV, y, W, x, *indices)).all()
    assert_array_equal(np.isfinite(call(OUTER, W, x, y, *indices)), np.isfinite(W))


def test_small_terms_are_summed_before_they_meet_a_large_weight(call):
    tiny, first = np.full((256, 1, 1), 2.0**-13, np.float32), np.zeros((256, 1), int)
    assert call(OUTER, np.ones((1, 1, 1, 1), np.float32), tiny, tiny, first, first).item() == 1 + 2.0**-18


@pytest.mark.parametrize("name", NAMES)
def test_second_derivatives_in_torch(ops, on, name):
    operands = operands_of(name, *problem((2, 2, 3, 2, 2, 2, 2), np.float64)) + (np.array(0.7),) * (
        name == OUTER
    )
    tensors = [torch.tensor(x, device=on, requires_grad=x.dtype == np.float64) for x in operands]
    assert torch.autograd.gradgradcheck(getattr(ops, name), tensors, fast_mode=True)


@pytest.mark.parametrize("name", NAMES)
@not_interpreted
def test_second_derivatives_in_frontend(device, name):
    W, x, y, *indices = problem((2, 2, 3, 2, 2, 2, 2), np.float64)

    def f(W, x, y, alpha):
        return getattr(fnp.nn, name)(*operands_of(name, W, x, y, *indices), *[alpha] * (name == OUTER)) ** 2

    fnp.check_grads(f, [W, x, y, 0.7], order=2)


@pytest.mark.parametrize("name", [GEMV, OUTER])
def test_in_place_forms(ops, on, name):
    operands = operands_of(name, *problem(SMALL))
    expected, size = (exactly(name, *operands, g=np.ones(()), sizes=sizes) for sizes in (False, True))
    o, *rest = (torch.tensor(x, device=on) for x in operands)
    function = getattr(ops, f"{name}_")
    for destination in (o.clone(), o.mT.contiguous().mT):
        assert function(destination, *rest) is destination
        assert_close(destination, expected[0], magnitude=size[0])

    leaves = [x.requires_grad_() for x in (o, *rest[:2])]
    for found in zip(torch.autograd.grad(function(o.clone(), *rest).sum(), leaves), expected[1:], size[1:]):
        assert_close(*found[:2], magnitude=found[2])
    with pytest.raises(RuntimeError, match="o is a leaf that requires grad"):
        function(o, *rest)
    with pytest.raises(ValueError, match="elements of o may share memory"):
        function(o.detach()[:1].expand_as(o), *rest)

    squares = o**2
    with torch.no_grad():
        function(o, *rest)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        squares.sum().backward()


def test_operands_may_be_views_of_the_destination(ops, on):
    W, x, _, *indices = (torch.tensor(x, device=on) for x in problem((2, 2, 5, 5, 3, 3, 2)))
    expected = ops.sparse_block_gemv(x, W, x, *indices)
    assert_array_equal(ops.sparse_block_gemv_(x, W, x, *indices), expected)
    vectors = W[0, :, :3]
    expected = ops.sparse_block_outer(W, vectors, vectors, *indices, W[0, 0, 0, 0])
    assert_close(ops.sparse_block_outer_(W, vectors, vectors, *indices, W[0, 0, 0, 0]), expected, magnitude=8)


@pytest.mark.gpu
@pytest.mark.parametrize("sizes", [SMALL, (3, 3, 40, 24, 2, 2, 5), (4, 4, 128, 256, 2, 2, 1024)])
@pytest.mark.parametrize("blocks", [np.float16, fnp.bfloat16, np.float32])
@pytest.mark.parametrize("vectors", [np.float32, np.float64])
def test_vectors_wider_than_the_blocks(kernels, sizes, blocks, vectors):
    W, x, y, *indices = problem(sizes, vectors)
    W = W.astype(blocks)
    out, pull_back = fnp.vjp(lambda *floats: fnp.nn.sparse_block_gemv(*floats, *indices), y, W, x)
    expected, size = (exactly(GEMV, y, W, x, *indices, g=y, sizes=sizes) for sizes in (False, True))
    for result, wanted, magnitude in zip((out, *pull_back(y)), expected, size):
        assert_close(result, wanted, magnitude=magnitude)


def test_frontend_promotes_without_converting_the_weights(device):
    W, x, y, *indices = problem(SMALL)
    operands = y, W, x.astype(np.float64), *indices
    out, pull_back = fnp.vjp(lambda W: fnp.nn.sparse_block_gemv(y, W, *operands[2:]), W)
    assert all(step.results[0] != f"float64{list(W.shape)}" for step in fnp.explain(out).steps)
    expected, size = (exactly(GEMV, *operands, g=y, sizes=sizes) for sizes in (False, True))
    (gW,) = pull_back(y)
    assert (out.dtype, gW.dtype) == (np.float64, np.float32)
    assert_close(out, expected[0], magnitude=size[0])
    assert_close(gW, expected[2])
    whole = fnp.nn.sparse_block_dot(np.arange(16).reshape(2, 2, 2, 2), [[1, 2]], [1], [[0, 0], [0, 0]], [0])
    assert_array_equal(whole, [[[28.0, 31.0]]], strict=True)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("axis", "bad"), [(0, 8), (0, -9), (1, 7), (1, 2**40)])
def test_a_bad_index_that_the_host_knows_raises_at_the_call(call, name, axis, bad):
    *data, iIdx, oIdx = problem(SMALL)
    (iIdx, oIdx)[axis][1, 2] = bad
    with pytest.raises(
        IndexError, match=f"{name}: .Idx holds {bad}, which is out of range for {8 - axis} blocks"
    ):
        call(name, *operands_of(name, *data, iIdx.tolist(), oIdx.tolist()))


@pytest.mark.parametrize("name", NAMES)
def test_a_bad_index_on_the_device_raises_at_every_read(kernels, name):
    W, x, y, iIdx, oIdx = problem(SMALL)
    iIdx[1, 2] = 8
    W = fnp.array(W)
    out, pull_back = fnp.vjp(
        lambda x: getattr(fnp.nn, name)(*operands_of(name, W, x, y, fnp.array(iIdx), oIdx)), x
    )
    for poisoned in (out, out + 1, *pull_back(np.ones(out.shape))):
        with pytest.raises(IndexError, match=f"{name}: block index 8 is out of range .*{__file__}"):
            np.asarray(poisoned)
    assert np.isfinite(np.asarray(W)).all()


@pytest.mark.parametrize(
    ("place", "shape", "message"),
    [
        (2, (2, 4, 9), r"W \(8, 7, 6, 5\) does not match h \(2, 4, 9\): P is 6 in one and 9 in the other"),
        (0, (2, 3, 9), r"W \(8, 7, 6, 5\) does not match o \(2, 3, 9\)"),
        (0, (3, 3, 5), r"h \(2, 4, 6\) does not match o \(3, 3, 5\)"),
        (3, (2, 5), r"h \(2, 4, 6\) does not match iIdx \(2, 5\)"),
        (4, (2, 1), r"o \(2, 3, 5\) does not match oIdx \(2, 1\)"),
        (1, (7, 6, 5), r"W must be \(I, O, P, Q\), got shape \(7, 6, 5\)"),
        (4, (3,), r"oIdx must be \(B, nO\), got shape \(3,\)"),
    ],
)
def test_mismatched_shapes_name_both_operands(call, place, shape, message):
    operands = list(operands_of(GEMV, *problem(SMALL)))
    operands[place] = np.zeros(shape, operands[place].dtype)
    with pytest.raises(ValueError, match=f"{GEMV}: {message}"):
        call(GEMV, *operands)


def test_other_bad_arguments(call):
    W, x, y, iIdx, oIdx = problem(SMALL)
    with pytest.raises(ValueError, match=r"o \(8, 7, 6, 5\) does not match y \(2, 3, 4\)"):
        call(OUTER, W, x, y[..., :4], iIdx, oIdx)
    with pytest.raises(ValueError, match=r"W \(8, 7, 6, 5\) does not match b \(6, 5\)"):
        call(DOT, W, x, iIdx, W[0, 0], oIdx)
    for indices in (iIdx.astype(np.float32), iIdx > 0):
        with pytest.raises(TypeError, match="xIdx must be integers"):
            call(OUTER, W, x, y, indices, oIdx)
    with pytest.raises(ValueError, match=r"alpha must be a .*scalar"):
        call(OUTER, W, x, y, iIdx, oIdx, floats([1, 2]))
    with pytest.raises(TypeError, match="alpha must be a real number"):
        call(OUTER, W, x, y, iIdx, oIdx, "1")
    with pytest.raises(IndexError, match="has no blocks"):
        call(GEMV, y, W[:0], x, iIdx, oIdx)
