"""Max and average pooling against torch's, through the kernels, the reference and frontend."""

import pickle

import numpy as np
import pytest
import torch
from implementations import channels_last, not_interpreted, on_a_gpu, through_frontend, through_torch
from torch.nn import functional

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal, assert_close
from tritonops.runtime.launcher import counts

by_torch = through_torch(functional, "cpu")


def check(call, op, x, seed=0, **options):
    """Values, indices and the gradient are torch's in float64."""
    exact, is_max = x.astype(np.float64, order="C"), "max" in op
    options |= {"return_indices": True} if is_max else {}
    y = by_torch(op, exact, **options)
    g = np.random.default_rng(seed).standard_normal((y[0] if is_max else y).shape).astype(x.dtype)
    if is_max and np.isinf(by_torch(op, np.zeros(x.shape), **options)[0]).any():
        # A dilated window misses every pixel, and torch's gradient would write out of bounds.
        for result, wanted in zip(call(op, x, **options), y):
            assert_close(result, wanted, ulps=0)
        return

    def upstream(g):
        return (g, None) if is_max else g

    expected = by_torch(op, exact, g=upstream(g.astype(np.float64)), **options)
    sizes = by_torch(op, exact if is_max else abs(exact), g=upstream(abs(g).astype(np.float64)), **options)
    results = call(op, x, g=upstream(g), **options)
    assert results[0].dtype == results[-1].dtype == x.dtype
    assert_close(results[0], expected[0], magnitude=0 if is_max else abs(sizes[0]), err_msg=f"{op} {options}")
    assert_close(results[-1], expected[-1], magnitude=abs(sizes[-1]), err_msg=f"gradient of {op} {options}")
    if is_max:
        assert_array_equal(results[1], expected[1], f"indices of {op} {options}")


def random_case(seed):
    """About a third of these are invalid."""
    rng = np.random.default_rng(seed)
    rank, kind = int(rng.integers(1, 4)), rng.choice(["max", "avg"])
    largest = int(rng.choice([3, 3, (70, 9, 5)[rank - 1]]))

    def sizes(low, high):
        values = tuple(int(n) for n in rng.integers(low - (rng.random() < 0.02), high + 1, rank))
        return values[0] if rng.random() < 0.3 else values

    options = {"kernel_size": sizes(1, largest), "ceil_mode": bool(rng.integers(2))}
    if rng.random() < 0.8:
        options["stride"] = sizes(1, int(rng.choice([2, 3, 8])))
    if rng.random() < 0.6:
        options["padding"] = sizes(0, max(int(np.min(options["kernel_size"])), 0) // 2 + (rng.random() < 0.2))
    if kind == "max" and rng.random() < 0.4:
        options["dilation"] = sizes(1, 3)
    if kind == "avg":
        options["count_include_pad"] = bool(rng.integers(2))
        if rank > 1 and rng.random() < 0.3:
            options["divisor_override"] = int(rng.integers(-2, 6))
    leading = [int(rng.integers(1, 4)), int(rng.choice([1, 3, 8, 20]))][rng.random() < 0.25 :]
    x = rng.standard_normal((*leading, *rng.integers(1, 2 * largest + 7, rank))).astype(np.float32)
    if kind == "max" and rng.random() < 0.5:
        x = np.where(
            rng.random(x.shape) < 0.4, -np.inf, np.where(rng.random(x.shape) < 0.05, np.nan, x.round())
        )
    return f"{kind}_pool{rank}d", channels_last(x) if rng.random() < 0.4 else x, options


# The interpreter is slow on large arrays.
SMALL_SEEDS = [seed for seed in range(32) if random_case(seed)[1].size < 3000]


def check_random(call, seeds):
    refused = 0
    for seed in seeds:
        op, x, options = random_case(seed)
        try:
            by_torch(op, x.copy(), **options, **({"return_indices": True} if "max" in op else {}))
        except RuntimeError:
            refused += 1
            with pytest.raises(ValueError, match=op):
                call(op, x, **options)
        else:
            check(call, op, x, seed, **options)
    return refused


@pytest.mark.parametrize("seeds", [SMALL_SEEDS, *on_a_gpu(*([range(n, n + 10)] for n in range(0, 300, 10)))])
def test_random_arguments_agree_with_torch_in_the_kernels(on, kernels, seeds):
    assert check_random(through_torch(tritonops, on), seeds) < len(seeds)
    check_random(through_frontend(kernels), seeds)


def test_random_arguments_agree_with_torch_in_the_reference(on):
    assert 50 < check_random(through_torch(tritonops.reference, on), range(400)) < 200
    check_random(through_frontend("cpu"), range(400, 600))


def test_the_overhang_of_ceil_mode_is_not_counted(call):
    x, window = (
        np.float32([[2, 4, 6, 8, 10, 12]]),
        {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
    )
    y, gradient = call("avg_pool1d", x, g=1, **window)
    assert_array_equal(y, [[2, 6, 10, 6]])
    assert_close(gradient, np.array([[2, 4, 2, 4, 2, 5]]) / 6)
    assert_array_equal(call("avg_pool1d", x, count_include_pad=False, **window), [[3, 6, 10, 12]])


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_padding_never_wins(call, dtype):
    y = call("max_pool1d", np.array([[-5, -3, -8, -6]], dtype), 2, 2, 1)
    assert y.dtype == dtype
    assert_array_equal(y, [[-5, -3, -6]])


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("window", [(3, 2, 1), (5, 1, 2), (9, 9, 4)])
def test_padding_never_wins_in_a_vector_of_narrow_integers(call, dtype, window):
    x = channels_last(np.random.default_rng(0).integers(-100, -2, (2, 64, 20, 20), dtype))
    expected = torch.nn.functional.max_pool2d(torch.tensor(x).float(), *window)
    assert_array_equal(call("max_pool2d", x, *window), expected.numpy())


def test_the_first_of_a_tie_is_credited_and_overlaps_add_up(call):
    assert_array_equal(call("max_pool1d", np.float32([[7, 7, 2, 7]]), 4, g=1)[1], [[1, 0, 0, 0]])
    assert_array_equal(call("max_pool1d", np.float32([[1, 2, 9, 3, 4]]), 3, 1, g=1)[1], [[0, 0, 3, 0, 0]])


def test_a_window_that_misses_every_pixel_has_no_gradient(call):
    y, gradient = call("max_pool1d", np.float32([[1, 2], [3, 4]]), 2, 1, 1, 3, g=1)
    assert_array_equal(y, np.full((2, 1), -np.inf))
    assert_array_equal(gradient, np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("dtype", "size"),
    [
        ("uint64", 2),
        ("int16", 60),
        *on_a_gpu(*((f"{u}int{n}", k) for u in ("", "u") for n in (8, 32, 64) for k in (3, 70))),
    ],
)
def test_integers_keep_every_bit(call, dtype, size):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, 5], dtype)
    x = np.random.default_rng(0).choice(values, (5, 3 * size))
    x[0], x[1] = limits.min, x[1] // 2
    y, indices = call("max_pool1d", x, size, return_indices=True)
    assert y.dtype == dtype
    assert_array_equal(y, x.reshape(5, 3, size).max(2))
    assert_array_equal(indices, x.reshape(5, 3, size).argmax(2) + np.arange(3) * size)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    ("shape", "window", "dtype", "last"),
    [
        ((2, 8, 10, 12), (3, 2, 1), fnp.bfloat16, True),
        ((2, 3, 10, 12), (3, 2, 1), np.float64, False),
        ((3, 50, 11, 6), ((3, 6), (4, 1), (1, 0)), np.float32, False),
        ((1, 8, 13, 14), (17, 2, 3), np.float16, True),
        *on_a_gpu(
            *(
                ((5, channels, 56, 60), window, dtype, last)
                for channels, window in ((96, (3, 2, 1)), (64, (2, 2, 0)), (7, (3, 1, 1)), (32, (56, 56, 0)))
                for dtype in (np.float16, np.float32, np.float64)
                for last in (False, True)
            ),
            ((90, 130, 7, 7), (7, 1, 0), np.float32, False),
            ((90, 132, 9, 9), (9, 1, 0), np.float32, True),
            ((40, 64, 43, 45), (8, 9, 2), np.float32, False),
            ((40, 64, 43, 45), (8, 9, 2), np.float32, True),
            ((70000, 2, 3, 3), (2, 1, 0), np.float32, False),
            ((2, 70000, 3, 3), (2, 1, 0), np.float32, True),
        ),
    ],
)
def test_dtypes_and_layouts(call, kind, shape, window, dtype, last):
    x = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    options = dict(zip(("kernel_size", "stride", "padding"), window))
    check(call, f"{kind}_pool2d", channels_last(x) if last else x, **options)


def with_ties(shape, dtype=np.float32, seed=0):
    """Few values, a corner of -inf in every plane, and some NaN."""
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(shape) < 2e-3, np.nan, rng.standard_normal(shape).round())
    x[..., : shape[-2] // 2, : shape[-1] // 2] = -np.inf
    return x.astype(dtype)


def image_for(op, shape, dtype=np.float32, last=False, seed=0):
    x = with_ties(shape, dtype, seed) if "max" in op else np.random.default_rng(seed).standard_normal(shape)
    return channels_last(x.astype(dtype)) if last else x.astype(dtype)


@pytest.mark.parametrize("op", ["max_pool2d", "avg_pool2d"])
@pytest.mark.parametrize(
    ("shape", "kernel", "padding", "dtype", "last"),
    [
        ((1, 3, 18, 11), (3, 5), (1, 2), np.float32, False),  # in two strips
        *on_a_gpu(
            ((2, 32, 40, 40), 13, 6, np.float32, False),
            ((2, 3, 151, 203), 5, 2, fnp.bfloat16, False),
            ((2, 72, 45, 38), (7, 4), (2, 0), np.float16, True),
            ((2, 7, 70, 33), 16, (8, 3), np.float64, True),
        ),
    ],
)
def test_sliding_windows(call, op, shape, kernel, padding, dtype, last):
    options = {"count_include_pad": False} if op == "avg_pool2d" and dtype is not np.float16 else {}
    check(
        call, op, image_for(op, shape, dtype, last), kernel_size=kernel, stride=1, padding=padding, **options
    )


SEPARATED = [
    ("max_pool2d", (2, 3, 30, 41), {"kernel_size": (19, 17), "stride": 1, "padding": (9, 2)}),
    ("max_pool2d", (2, 60, 55), {"kernel_size": 13, "stride": 2, "dilation": (2, 1), "ceil_mode": True}),
    ("max_pool3d", (1, 2, 9, 10, 11), {"kernel_size": 5, "stride": 1, "padding": 2}),
    ("avg_pool2d", (2, 3, 30, 41), {"kernel_size": 17, "stride": 1, "padding": 5, "divisor_override": 7}),
    ("avg_pool2d", (2, 60, 55), {"kernel_size": 13, "stride": 2, "padding": 3, "ceil_mode": True}),
    ("avg_pool3d", (2, 9, 9, 9), {"kernel_size": 5, "stride": 1, "padding": 2, "count_include_pad": False}),
]  # fmt: skip


@pytest.mark.parametrize(("op", "shape", "options"), SEPARATED)
@not_interpreted
def test_large_overlapping_windows_are_separated_by_axis(device, op, shape, options):
    steps = fnp.explain(getattr(fnp.nn, op)(fnp.compute(fnp.ones(shape, np.float32)), **options)).steps
    assert [step.name for step in steps] == [op[:-2]] * int(op[-2])
    through_tensors = through_torch(tritonops.reference if device == "cpu" else tritonops, device)
    for call, dtype, last in (
        (through_frontend(device), np.float32, True),
        (through_tensors, np.float16, False),
    ):
        check(call, op, image_for(op, shape, dtype, last), **options)


def random_adaptive_case(seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 4))
    op, largest = f"adaptive_{rng.choice(['max', 'avg'])}_pool{rank}d", (90, 30, 9)[rank - 1]
    counts = [int(n) for n in rng.integers(1, rng.choice([2, 5, 12]), rank)]
    image = counts * rng.integers(1, 9, rank) if rng.random() < 0.3 else rng.integers(1, largest, rank)
    leading = [int(rng.integers(1, 4)), int(rng.choice([1, 3, 8]))][rng.random() < 0.25 :]
    x = image_for(op, (*leading, *image), last=rng.random() < 0.4, seed=seed)
    counts = tuple(None if rank > 1 and rng.random() < 0.15 else count for count in counts)
    return op, x, counts[0] if counts[0] and rng.random() < 0.2 else counts


def check_adaptive(call, seeds):
    for seed in seeds:
        op, x, output_size = random_adaptive_case(seed)
        check(call, op, x, seed, output_size=output_size)


def test_random_adaptive_pooling_agrees_with_torch_in_the_reference(on):
    check_adaptive(through_torch(tritonops.reference, on), range(150))
    check_adaptive(through_frontend("cpu"), range(150, 200))


@pytest.mark.gpu
@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_adaptive_pooling_agrees_with_torch_in_the_kernels(kernels, first):
    for call in (through_torch(tritonops, "cuda"), through_frontend(kernels)):
        check_adaptive(call, range(first, first + 20))


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    ("shape", "output_size", "dtype", "last"),
    [
        ((2, 3, 19, 11), (4, 3), np.float32, False),  # neighbours share pixels
        ((1, 4, 2, 3, 5), (5, None, 3), np.float16, True),  # more windows than pixels
        ((2, 6, 16), 2, np.float32, False),  # rows of whole vectors
        *on_a_gpu(
            *(
                ((4, 40, side, side), count, dtype, last)
                for side, count in ((56, 7), (56, 1), (57, 7))
                for dtype, last in ((np.float32, False), (fnp.bfloat16, False), (np.float32, True))
            ),
            ((1, 2, 301, 700), (3, 900), np.float64, False),
        ),
    ],
)
def test_adaptive_windows(call, kind, shape, output_size, dtype, last):
    op = f"adaptive_{kind}_pool{3 if len(shape) == 5 else 2}d"
    check(call, op, image_for(op, shape, dtype, last), output_size=output_size)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    ("shape", "kernel", "dtype"),
    [
        ((2, 2, 7, 7), (7, 7), np.float32),  # vectors cross windows
        ((1, 2, 4, 6, 16), (2, 3, 8), np.float32),
        *on_a_gpu(
            ((33, 131, 7, 7), (7, 7), np.float32),
            ((32, 130, 7, 7), (7, 7), fnp.bfloat16),
            ((3, 37, 60, 36), (20, 12), np.float64),
            ((3, 37, 60, 48), (30, 16), fnp.bfloat16),
            ((3, 5, 12, 10, 60), (4, 2, 20), np.float16),
            ((3, 37, 60, 35), (20, 7), np.float32),
        ),
    ],
)
def test_windows_that_partition_the_planes(call, kind, shape, kernel, dtype):
    op = f"{kind}_pool{len(kernel)}d"
    check(call, op, image_for(op, shape, dtype), kernel_size=kernel)


def test_windows_that_partition_one_axis_and_overlap_on_another(call):
    options = {"kernel_size": (17, 8), "stride": (1, 8), "padding": (8, 0), "count_include_pad": False}
    check(call, "avg_pool2d", image_for("avg_pool2d", (1, 1, 20, 16)), **options)


def test_a_broadcast_gradient_of_windows_that_partition_the_planes(on):
    x = torch.zeros(2, 3, 14, 7, device=on, requires_grad=True)
    tritonops.avg_pool2d(x, 7, divisor_override=4).sum().backward()
    assert_array_equal(x.grad, 0.25)


@pytest.mark.parametrize(
    ("op", "shape", "options", "last"),
    [
        ("adaptive_avg_pool2d", (1, 1, 9, 21), {"output_size": 2}, False),
        *on_a_gpu(
            ("adaptive_avg_pool2d", (2, 64, 112, 112), {"output_size": 1}, True),
            ("adaptive_avg_pool3d", (2, 3, 70, 81, 90), {"output_size": (1, 2, 1)}, False),
            ("avg_pool2d", (1, 64, 150, 150), {"kernel_size": 100, "padding": 30}, True),
        ),
    ],
)
def test_a_few_huge_averages_are_shared_out_by_rows(on, monkeypatch, op, shape, options, last):
    monkeypatch.setattr("tritonops._pool.tiling._MOST_READ", 100)
    before = counts.launches
    check(through_torch(tritonops, on), op, image_for(op, shape, np.float16, last), **options)
    assert counts.launches - before == int(op[-2]) + 1


@pytest.mark.parametrize("op", ["adaptive_max_pool2d", "adaptive_avg_pool2d"])
def test_adaptive_pooling_of_nothing_and_to_nothing(call, op):
    x = np.ones((2, 3, 19, 11), np.float32)
    y, gradient = call(op, x, (4, 0), g=1)
    assert y.shape == (2, 3, 4, 0)
    assert_array_equal(gradient, 0 * x)
    assert [part.shape for part in call(op, x[:, :0], (4, 3), g=1)] == [(2, 0, 4, 3), (2, 0, 19, 11)]


@pytest.mark.parametrize("op", ["adaptive_max_pool2d", "adaptive_avg_pool2d"])
@not_interpreted
def test_second_derivatives_of_adaptive_pooling(device, op):
    x = np.random.default_rng(0).standard_normal((2, 3, 5, 4))
    fnp.check_grads(lambda x: getattr(fnp.nn, op)(x, (3, 6)) ** 2, [x], order=2)


@pytest.mark.parametrize("op", ["max_pool2d", "avg_pool2d"])
def test_views_are_read_in_place_and_results_keep_the_memory_format(ops, on, op):
    x = torch.randn(3, 8, 9, 12, device=on)
    last = x.contiguous(memory_format=torch.channels_last)
    for view in (
        x,
        last,
        x[:, 1:6, 1:, 1::2],
        last[:, 1:6],
        x[:1, :, :1].expand(2, -1, 4, -1),
        x[:0],
        torch._neg_view(x),
    ):
        view = view.detach().requires_grad_()
        y, wanted = getattr(ops, op)(view, 2), getattr(functional, op)(view.double(), 2)
        assert_close(y, wanted, magnitude=4)
        assert y.is_contiguous(
            memory_format=torch.channels_last if view.stride(1) == 1 else torch.contiguous_format
        )
        assert_close(*(torch.autograd.grad(result.sum(), view)[0] for result in (y, wanted)))


def test_other_permutations_give_contiguous_results_as_in_torch(ops, on):
    for x in (
        torch.randn(2, 9, 12, 8, device=on).transpose(1, 3),
        torch.randn(9, 12, 2, 8, device=on).permute(2, 3, 0, 1),
    ):
        y, wanted = ops.max_pool2d(x, 2), functional.max_pool2d(x, 2)
        assert torch.equal(y, wanted) and y.stride() == wanted.stride()


def test_an_unbatched_volume_with_odd_strides_on_single_axes(on):
    x = torch.randn(99, device=on).as_strided((4, 1, 1, 5), (8, 1, 3, 1))
    assert torch.equal(tritonops.reference.max_pool3d(x, (1, 1, 5)), x.amax(3, keepdim=True))


def test_frontend_keeps_channels_last_without_a_copy(device):
    x = fnp.compute(fnp.array(np.random.default_rng(0).standard_normal((2, 10, 12, 8)), fnp.bfloat16))
    y = fnp.nn.avg_pool2d(x.transpose(0, 3, 1, 2), 3, 2, 1).transpose(0, 2, 3, 1)
    assert y.flags.c_contiguous and [step.name for step in fnp.explain(y).steps] == ["avg_pool"]


@pytest.mark.parametrize("op", ["max_pool2d", "avg_pool2d"])
def test_channels_last_in_frontend_launches_one_kernel_each_way(kernels, op):
    rng = np.random.default_rng(0)
    x, g = fnp.compute(*(fnp.array(rng.standard_normal((2, 5 * n, 6 * n, 8)), fnp.bfloat16) for n in (2, 1)))

    def pool(x):
        return getattr(fnp.nn, op)(x, 3, 2, 1)

    def nchw(x):
        return x.transpose(0, 3, 1, 2)

    found = []
    for function, view in ((lambda x: pool(nchw(x)).transpose(0, 2, 3, 1), lambda x: x), (pool, nchw)):
        y, pull_back = fnp.vjp(function, view(x))
        (gradient,) = pull_back(view(g))
        before = fnp.stats()["launches"]
        fnp.compute(y, gradient)
        assert fnp.stats()["launches"] - before == 2
        found.append(np.asarray(gradient))
    expected = through_torch(tritonops, y.device.replace("interpret", "cpu"))
    assert_array_equal(nchw(found[0]), found[1])
    assert_array_equal(found[1], expected(op, nchw(np.asarray(x)), 3, 2, 1, g=nchw(np.asarray(g)))[1])


def test_frontend_pools_booleans_and_averages_integers():
    with fnp.config(device="cpu"):
        assert repr(fnp.nn.max_pool1d([[True, False, False, False]], 2).tolist()) == "[[True, False]]"
        assert fnp.nn.avg_pool1d([[1, 2, 4, 4]], 2).tolist() == [[1.5, 4]]


@pytest.mark.parametrize("op", ["max_pool2d", "avg_pool2d"])
def test_second_derivatives(ops, on, op):
    x = torch.randn(1, 2, 4, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).to(on)
    assert torch.autograd.gradgradcheck(
        lambda x: getattr(ops, op)(x, 3, 2, 1) ** 2, [x.requires_grad_()], fast_mode=True, nondet_tol=1e-12
    )


@pytest.mark.parametrize("op", ["max_pool2d", "avg_pool2d"])
@not_interpreted
def test_second_derivatives_in_frontend(device, op):
    x = np.random.default_rng(0).standard_normal((2, 3, 4, 5))
    for image in (x, channels_last(x)):
        fnp.check_grads(lambda x: getattr(fnp.nn, op)(x, 3, 2, 1) ** 2, [image], order=2)


@pytest.mark.parametrize(
    ("op", "shape", "options", "message"),
    [
        ("max_pool1d", (1, 4), {"kernel_size": 2, "padding": 2}, r"padding \(2,\) is over half .* \(2,\)"),
        ("avg_pool2d", (1, 4, 3), {"kernel_size": 6, "padding": 1}, r"\(6, 6\) is larger .* \(4, 3\)"),
        ("max_pool1d", (1, 4), {"kernel_size": 3, "dilation": 2}, r"window \(5,\) is larger"),
        ("max_pool2d", (4, 4), {"kernel_size": 2}, r"\(N, C, H, W\) or \(C, H, W\), got shape \(4, 4\)"),
        ("max_pool2d", (1, 0, 4, 4), {"kernel_size": 2}, "only the batch axis may be empty"),
        ("max_pool3d", (1, 4, 4, 4), {"kernel_size": (2, 2)}, "one for each of 3 axes"),
        ("avg_pool2d", (1, 4, 4), {"kernel_size": 2, "stride": 0}, "stride must be at least 1"),
        ("avg_pool2d", (1, 4, 4), {"kernel_size": 2, "divisor_override": 0}, "divisor_override"),
        ("adaptive_avg_pool2d", (1, 4, 4), {"output_size": (2, -1)}, r"not be negative, got \(2, -1\)"),
        ("adaptive_avg_pool2d", (1, 4, 4), {"output_size": (2, 2, 2)}, "one for each of 2 axes"),
        ("adaptive_max_pool1d", (1, 4, 0), {"output_size": 2}, "only the batch and the channels may be"),
        ("adaptive_max_pool3d", (4, 4, 4), {"output_size": 2}, r"\(C, D, H, W\), got shape \(4, 4, 4\)"),
    ],
)  # fmt: skip
def test_bad_arguments_give_the_numbers(call, op, shape, options, message):
    with pytest.raises(ValueError, match=message):
        call(op, np.ones(shape, np.float32), **options)


def test_remembered_checks_follow_every_change(ops, on):
    x, size = torch.ones(1, 8, device=on), torch.tensor(2)
    assert [ops.avg_pool1d(x, size.fill_(n)).shape[1] for n in (2, 8)] == [4, 1]
    assert [ops.avg_pool1d(x[:, :n], 2).shape[1] for n in (8, 4)] == [4, 2]
    with pytest.raises(TypeError, match="floating-point"):
        ops.avg_pool1d(x.int(), 2)


def test_bad_types(ops, on):
    with pytest.raises(TypeError, match="kernel_size must be an integer"):
        ops.max_pool1d(torch.ones(1, 4, device=on), 2.5)
    with pytest.raises(TypeError, match="input must be a tensor, not ndarray"):
        ops.avg_pool1d(np.ones((1, 4)), 2)


@pytest.mark.parametrize("module", [tritonops, tritonops.reference, fnp.nn])
def test_every_public_function_can_be_pickled(module):
    for name in set(module.__all__) - {"nn", "reference"}:
        assert pickle.loads(pickle.dumps(getattr(module, name))) is getattr(module, name)


@pytest.mark.gpu
@pytest.mark.parametrize("op", [tritonops.max_pool2d, tritonops.avg_pool2d])
def test_gradients_repeat_bit_for_bit(op):
    x, g = torch.randn(2, 16, 16, 90, 90, device="cuda")
    first, *others = (torch.autograd.grad(op(x.requires_grad_(), 5, 1, 2), x, g)[0] for _ in range(4))
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize("op", [tritonops.adaptive_max_pool2d, tritonops.adaptive_avg_pool2d])
def test_adaptive_gradients_repeat_where_torch_has_no_deterministic_algorithm(op):
    x, g = torch.randn(16, 16, 40, 90, device="cuda"), torch.randn(16, 16, 97, 31, device="cuda")
    torch.use_deterministic_algorithms(True)
    try:
        first, *others = (torch.autograd.grad(op(x.requires_grad_(), (97, 31)), x, g)[0] for _ in range(9))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize(("op", "options"), [("adaptive_avg_pool2d", (5,)), ("max_pool2d", (5, 1, 2))])
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_adaptive_and_sliding_windows_past_2_to_the_31_elements(op, options):
    x = torch.zeros(2**19 + 2, 64, 64, dtype=torch.float16, device="cuda")
    x[-2:].normal_()
    found = []
    for image in (x, x[-2:].clone()):
        y = getattr(tritonops, op)(image.requires_grad_(), *options)
        found.append((y[-2:].detach().clone(), torch.autograd.grad(y, image, y.detach())[0][-2:].clone()))
    torch.testing.assert_close(*found)


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize("size", [2, 64])
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_more_than_2_to_the_31_elements(size):
    x = torch.zeros(1, 2**31 + 128, dtype=torch.float16, device="cuda")
    x[0, -3] = 5
    y, indices = tritonops.max_pool1d(x.requires_grad_(), size, return_indices=size > 2), None
    if size > 2:
        y, indices = y
        assert indices[0, -1] == 2**31 + 125
    assert y[0, -3 // size] == 5
    (gradient,) = torch.autograd.grad(y, x, y.detach())
    assert torch.equal(gradient[:, -256:], x[:, -256:]) and gradient.amax() == 5 and gradient.amin() == 0
