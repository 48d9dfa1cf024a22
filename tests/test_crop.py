"""The Gaussian cropper, through the kernels, the reference and frontend."""

import math

import numpy as np
import pytest
import torch
from implementations import channels_last, on_a_gpu

import frontend as fnp
import tritonops
from frontend.testing import assert_allclose, assert_array_equal, assert_close


def usual_window(image, centres, zooms, patch, cutoff=3):
    radius = np.array(patch) / (2 * zooms) + cutoff * 0.5 / np.minimum(zooms, 1)
    start = np.clip(centres - radius, 0, np.array(image) - 1)
    return np.floor(start), np.ceil(np.clip(centres + radius, start + 1, image))


def by_definition(x, a, b, centres, zooms, g, each=np.asarray):
    """The patches and the three gradients. With `each=abs`, the size of the terms in those."""
    (x, g), rank = (each(array.astype(np.float64)) for array in (x, g)), x.ndim - 2
    matrices = []
    for q, (size, n) in enumerate(zip(x.shape[2:], g.shape[2:])):
        start, end, centre, s = (np.float64(v)[:, q, None, None] for v in (a, b, centres, zooms))
        i, j, sigma = np.arange(size), np.arange(n)[:, None] - n / 2, 0.5 / np.minimum(s, 1)
        delta = j / s + centre - i
        w = np.exp(-(delta**2) / (2 * sigma**2)) / (sigma * math.sqrt(2 * math.pi)) * (start <= i) * (i < end)
        for_zoom = w * (j * delta / (sigma * s) ** 2 + (1 - delta**2 / sigma**2) / s * (s < 1))
        matrices.append([each(m) for m in (w, -w * delta / sigma**2, for_zoom)])

    def through(x, factors):
        for factor in factors:
            x = np.einsum("bji,bci...->bc...j", factor, x, optimize=True)
        return x

    def slope(q, kind):
        patches = through(x, [m[kind * (axis == q)] for axis, m in enumerate(matrices)])
        return (patches * g).reshape(len(x), -1).sum(1)

    poses = [np.stack([slope(q, kind) for q in range(rank)], 1) for kind in (1, 2)]
    return through(x, [m[0] for m in matrices]), through(g, [m[0].swapaxes(1, 2) for m in matrices]), *poses


def operands(shape, dtype=np.float32):
    rng, poses = np.random.default_rng(0), (shape[0], len(shape) - 2)
    centres, zooms = rng.uniform(-0.1, 1.1, poses) * shape[2:], rng.uniform(0.25, 2.25, poses)
    zooms[:1, 0] = 1  # where the width of the Gaussian stops changing
    pose_dtype = np.float64 if dtype == np.float64 else np.float32
    return rng.standard_normal(shape).astype(dtype), centres.astype(pose_dtype), zooms.astype(pose_dtype)


def check(call, x, centres, zooms, patch, window=None, **options):
    g = np.random.default_rng(1).standard_normal((*x.shape[:2], *patch)).astype(x.dtype)
    results = call("crop", x, *(window or (None, None)), centres, zooms, patch, g=g, **options)
    window = window or usual_window(x.shape[2:], np.float64(centres), np.float64(zooms), patch, **options)
    expected, sizes = (by_definition(x, *window, centres, zooms, g, each) for each in (np.asarray, abs))
    assert [result.dtype for result in results] == [x.dtype, x.dtype, centres.dtype, zooms.dtype]
    for name, result, wanted, size in zip(("patches", "x", "l", "s"), results, expected, sizes):
        # An exponential is as many roundings off as its argument is large, so far tails get the peak's error.
        # In float64 the rounding of a position, which is as large as the image, counts too.
        ulps = 4 * max(x.shape[2:]) if x.dtype == np.float64 else 8
        assert_close(result, wanted, magnitude=size + 0.1, ulps=ulps, err_msg=name)


def test_the_known_answer(call):
    x = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    centres, zooms = np.float32([[[2, 2]], [[0.5, 2]]])
    y, _, for_centre, for_zoom = call("crop", x, [[0, 0]], [[4, 4]], centres, zooms, (2, 2), g=1)
    assert_allclose(y[0, 0], [[2.465994, 2.891544], [8.346524, 9.062471]], atol=1e-5)
    assert_allclose([*for_centre, *for_zoom], [[8.748019, 3.239926], [29.977590, 0.461178]], atol=2e-5)


@pytest.mark.parametrize(
    ("shape", "patch", "dtype", "layout"),
    [
        ((3, 2, 40, 70), (7, 8), np.float32, np.asarray),
        ((2, 2, 45, 37), (35, 18), np.float16, channels_last),
        ((2, 1, 7, 9, 11), (3, 4, 5), np.float64, np.asarray),
        *on_a_gpu(
            *(
                ((64, 3, 240, 320), (n, n), dtype, np.asarray)
                for n in (8, 32)
                for dtype in (np.float32, fnp.bfloat16)
            ),
            ((4, 2, 300, 500), (150, 70), np.float64, channels_last),
            ((3, 2, 70, 50, 90), (20, 33, 8), np.float32, np.asarray),
            ((2, 1, 3, 200000), (2, 9), np.float32, np.asarray),
            ((70000, 1, 2, 3), (1, 2), np.float32, np.asarray),
        ),
    ],
)
def test_the_usual_window(call, shape, patch, dtype, layout):
    x, centres, zooms = operands(shape, dtype)
    check(call, layout(x), centres, zooms, patch)


def test_a_given_window_may_be_empty_or_larger_than_the_image(call):
    window = np.array([[-5, 3], [9, 20], [4, 80]]), np.array([[99, 60], [30, 20], [2, 90]])
    check(call, *operands((3, 2, 40, 70)), (7, 8), window)


def test_the_cutoff_sets_the_window(call):
    check(call, *operands((3, 2, 40, 70)), (7, 8), cutoff=0.5)


def test_what_lies_outside_the_window_is_not_read(call):
    x, centres, zooms = operands((3, 2, 40, 70))
    start, end = usual_window(x.shape[2:], np.float64(centres), np.float64(zooms), (7, 8))
    spoiled = np.full_like(x, np.nan)
    for n, ((top, left), (bottom, right)) in enumerate(zip(start.astype(int), end.astype(int))):
        spoiled[n, :, top:bottom, left:right] = x[n, :, top:bottom, left:right]
    for result, wanted in zip(
        *(call("crop", v, None, None, centres, zooms, (7, 8), g=1) for v in (spoiled, x))
    ):
        assert_array_equal(result, wanted)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_centre_that_is_not_finite_spoils_its_patch_alone(call, value):
    x, centres, zooms = operands((3, 2, 40, 70))
    centres[1, 0] = value
    y = call("crop", x, None, None, centres, zooms, (7, 8))
    assert np.isnan(y[1]).all() and np.isfinite(y[::2]).all()


@pytest.mark.parametrize(
    ("shape", "patch"), [((0, 2, 4, 5), 3), ((2, 0, 4, 5), 3), ((2, 2, 0, 5), 3), ((2, 2, 4, 5), 0)]
)
def test_empty_arrays(call, shape, patch):
    x, centres, zooms = operands(shape)
    results = call("crop", x, None, None, centres, zooms, patch, g=1)
    for result, wanted in zip(results, ((*shape[:2], patch, patch), shape, centres.shape, zooms.shape)):
        assert_array_equal(result, np.zeros(wanted, np.float32), strict=True)


def test_poses_may_be_lists_and_a_gradient_may_be_wanted_for_one_alone(ops, on):
    x, centres, zooms = operands((3, 2, 40, 70))
    moving = torch.tensor(centres, requires_grad=True)  # on the host, whatever the images' device
    ops.crop(torch.tensor(x, device=on), l=moving, s=zooms.tolist(), patch_shape=8).sum().backward()
    window = usual_window(x.shape[2:], np.float64(centres), np.float64(zooms), (8, 8))
    assert_close(
        moving.grad, by_definition(x, *window, centres, zooms, np.ones((3, 2, 8, 8)))[2], magnitude=100
    )


@pytest.mark.parametrize("zoom", [0, -1, np.nan])
def test_a_zoom_that_is_not_positive_is_refused(call, zoom):
    x, centres, zooms = operands((3, 2, 40, 70))
    zooms[2, 1] = zoom
    with pytest.raises(ValueError, match="s must be positive, but the zoom of example 2"):
        call("crop", x, None, None, centres, zooms, (7, 8))
        tritonops.check_errors()


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_bad_zoom_is_refused_when_only_a_gradient_is_computed(kernels, wanted):
    x, centres, zooms = operands((3, 2, 40, 70))
    zooms = fnp.array(zooms * np.float32([[1], [-1], [1]]))
    gradient = fnp.grad(lambda x, centres: fnp.nn.crop(x, l=centres, s=zooms, patch_shape=8), wanted)(
        x, centres
    )
    with pytest.raises(ValueError, match="zoom of example 1"):
        np.asarray(gradient)


def test_a_nan_in_the_window_spoils_its_patch(call):
    x, centres, zooms = operands((3, 2, 40, 70))
    y = call(
        "crop", x, [[0, np.nan], [0, 0], [-np.inf, 0]], [[9, 9], [np.nan, 9], [np.inf, 9]], centres, zooms, 8
    )
    assert np.isnan(y[:2]).all() and np.isfinite(y[2]).all()


def test_autocast_changes_nothing(call, on):
    x, centres, zooms = operands((3, 2, 40, 70))
    with torch.autocast(on.type):
        check(call, x, centres, zooms, (7, 8))


def test_bad_arguments(call):
    x, centres, zooms = operands((3, 2, 4, 5))
    with pytest.raises(ValueError, match=r"l must be \(3, 2\), for x of \(3, 2, 4, 5\), got shape \(2, 2\)"):
        call("crop", x, None, None, centres[:2], zooms, 2)
    with pytest.raises(ValueError, match=r"x must be .*got shape \(2, 4, 5\)"):
        call("crop", x[0], None, None, centres, zooms, 2)
    with pytest.raises(TypeError, match="both ends"):
        call("crop", x, centres, None, centres, zooms, 2)
    with pytest.raises(TypeError, match="l, s and patch_shape are required"):
        call("crop", x, centres, zooms, (2, 2))
    with pytest.raises(ValueError, match="cutoff"):
        call("crop", x, None, None, centres, zooms, 2, cutoff=-1)


def test_a_second_derivative_is_refused():
    x, centres, zooms = operands((1, 1, 4, 5))
    moving = torch.tensor(centres, requires_grad=True)
    y = tritonops.reference.crop(torch.tensor(x), l=moving, s=zooms, patch_shape=2)
    with pytest.raises(NotImplementedError, match="crop: the second"):
        torch.autograd.grad(y.sum(), moving, create_graph=True)[0].sum().backward()
    with fnp.config(device="cpu"), pytest.raises(NotImplementedError, match="crop: the second"):
        fnp.grad(fnp.grad(lambda moving: fnp.nn.crop(x, l=moving, s=zooms, patch_shape=2)))(centres)


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_more_than_2_to_the_31_pixels():
    x = torch.zeros(1, 1, 2**15 + 64, 2**16, dtype=torch.float16, device="cuda")
    corner = x[..., -40:, -40:].normal_().clone()
    results = []
    for image in (x.requires_grad_(), corner.requires_grad_()):
        y = tritonops.crop(image, l=[[n - 20.5 for n in image.shape[2:]]], s=[[1, 0.5]], patch_shape=8)
        results.append([y, torch.autograd.grad(y.sum(), image)[0][..., -40:, -40:]])
    for result, wanted in zip(*results):
        assert_close(result, wanted.double(), magnitude=1)
