"""conv2d and its gradients against their definition."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
from implementations import not_interpreted

import frontend as fnp
from frontend.testing import assert_array_equal, assert_close

IMAGE, FILTER = np.arange(1.0, 10).reshape(1, 1, 3, 3), np.arange(1.0, 5).reshape(1, 1, 2, 2)
PADDINGS = {"valid": lambda k: 0, "full": lambda k: k - 1, "half": lambda k: k // 2}


def by_definition(img, kern, g=None, stride=(1, 1), padding="valid", flip=False, cover_all=False):
    """The result, and for an upstream gradient those for img and kern."""
    (sy, sx), (H, W), (kh, kw) = stride, img.shape[2:], kern.shape[2:]
    ph, pw = map(PADDINGS[padding], (kh, kw)) if isinstance(padding, str) else padding
    Ho, Wo = (
        (n + 2 * p - k + (s - 1) * cover_all) // s + 1 for n, p, k, s in ((H, ph, kh, sy), (W, pw, kw, sx))
    )
    padded = np.pad(img.astype(np.float64), [(0, 0), (0, 0), (ph, ph + sy), (pw, pw + sx)])
    out, for_img, for_kern = (
        np.zeros((len(img), len(kern), Ho, Wo)),
        np.zeros_like(padded),
        np.zeros(kern.shape),
    )
    for u, v in itertools.product(range(kh), range(kw)):
        seen = np.s_[:, :, u : u + sy * Ho : sy, v : v + sx * Wo : sx]
        tap = np.s_[:, :, ~u, ~v] if flip else np.s_[:, :, u, v]
        out += np.einsum("ncij,fc->nfij", padded[seen], kern[tap].astype(np.float64))
        if g is not None:
            for_img[seen] += np.einsum("nfij,fc->ncij", g.astype(np.float64), kern[tap].astype(np.float64))
            for_kern[tap] = np.einsum("nfij,ncij->fc", g.astype(np.float64), padded[seen])
    return out, for_img[:, :, ph : ph + H, pw : pw + W], for_kern


def check(shapes, dtype=np.float32, **options):
    rng = np.random.default_rng(0)
    img, kern, bias = (rng.standard_normal(shape).astype(dtype) for shape in (*shapes, shapes[1][:1]))
    g = rng.standard_normal(by_definition(img, kern, **options)[0].shape).astype(dtype)
    expected, sizes = (
        by_definition(img, kern, g, **options),
        by_definition(abs(img), abs(kern), abs(g), **options),
    )
    out, pull_back = fnp.vjp(lambda *operands: fnp.nn.conv2d(*operands, **options), img, kern)
    called = (
        fnp.nn.conv2d_grad_input(kern, g, img.shape[2:], **options),
        fnp.nn.conv2d_grad_weight(img, g, kern.shape[2:], **options),
    )
    for result, place in zip((out, *pull_back(g), *called), (0, 1, 2, 1, 2)):
        assert result.dtype == dtype
        # cuDNN may use a transform, which spreads the rounding of the largest sum over all.
        assert_close(
            result, expected[place], magnitude=sizes[place].max(initial=0), err_msg=f"{place} {options}"
        )
    if dtype == np.float32:
        biased, pull_back = fnp.vjp(lambda bias: fnp.nn.conv2d(img, kern, bias, **options), bias)
        assert_close(biased, expected[0] + bias[:, None, None], magnitude=sizes[0].max(initial=0) + 1)
        assert_close(pull_back(g)[0], g.sum((0, 2, 3), np.float64), magnitude=abs(g).sum((0, 2, 3)))


def test_the_known_answers(device):
    assert fnp.nn.conv2d(IMAGE, FILTER)[0, 0].tolist() == [[37, 47], [67, 77]]
    assert fnp.nn.conv2d(IMAGE, FILTER, flip=True)[0, 0].tolist() == [[23, 33], [53, 63]]
    assert fnp.nn.conv2d(IMAGE, FILTER, stride=2, cover_all=True)[0, 0].tolist() == [[37, 21], [23, 9]]
    for_img, for_kern = fnp.grad(fnp.nn.conv2d, (0, 1))(IMAGE, FILTER)
    assert for_kern[0, 0].tolist() == [[12, 16], [24, 28]]
    assert for_img[0, 0].tolist() == [[1, 3, 2], [4, 10, 6], [3, 7, 4]]
    assert fnp.nn.conv2d(IMAGE, FILTER, padding="half").shape == (1, 1, 4, 4)


@not_interpreted
@pytest.mark.parametrize(
    "shapes",
    [
        ((8, 1, 6, 6), (5, 1, 2, 2)), ((6, 1, 10, 11), (1, 1, 2, 3)), ((1, 5, 9, 9), (4, 5, 3, 2)),
        ((0, 2, 6, 6), (3, 2, 2, 2)), ((2, 0, 6, 6), (3, 0, 2, 2)), ((2, 2, 6, 6), (0, 2, 2, 2)),
    ],
)  # fmt: skip
def test_every_option(device, shapes):
    paddings, both = ("valid", "full", "half", (5, 5), (5, 2)), (False, True)
    for stride, padding, flip, cover_all in itertools.product(((1, 1), (2, 2), (2, 4)), paddings, both, both):
        check(shapes, stride=stride, padding=padding, flip=flip, cover_all=cover_all)


@not_interpreted
@pytest.mark.parametrize("dtype", [np.float16, fnp.bfloat16, np.float32, np.float64])
def test_dtypes(device, dtype):
    check(((4, 32, 12, 12), (16, 32, 3, 3)), dtype, stride=(2, 1), padding="half")


@not_interpreted
@pytest.mark.parametrize("padding", ["valid", "full", "half", (1, 2)])
def test_the_shape_is_implied_where_only_one_fits(device, padding):
    img, kern = np.ones((1, 2, 6, 7)), np.ones((3, 2, 2, 3))
    g = fnp.nn.conv2d(img, kern, padding=padding)
    assert fnp.nn.conv2d_grad_input(kern, g, padding=padding).shape == img.shape
    if padding == "half":
        with pytest.raises(ValueError, match=r"'half' padding .* shape is required"):
            fnp.nn.conv2d_grad_weight(img, g, padding=padding)
    else:
        assert fnp.nn.conv2d_grad_weight(img, g, padding=padding).shape == kern.shape


@not_interpreted
def test_second_derivatives(device):
    rng, options = (
        np.random.default_rng(0),
        {"stride": (2, 3), "padding": (1, 0), "flip": True, "cover_all": True},
    )
    img, kern, bias, g = (
        rng.standard_normal(shape) for shape in ((2, 2, 5, 6), (3, 2, 2, 2), 3, (2, 3, 4, 3))
    )
    fnp.check_grads(lambda *x: fnp.tanh(fnp.nn.conv2d(*x, **options)), [img, kern, bias], order=2)
    fnp.check_grads(lambda *x: fnp.nn.conv2d_grad_input(*x, (5, 6), **options) ** 2, [kern, g], order=2)
    fnp.check_grads(lambda *x: fnp.nn.conv2d_grad_weight(*x, (2, 2), **options) ** 2, [img, g], order=2)


def _sums_of_a_value_that_tf32_rounds():
    img, kern = np.full((16, 64, 16, 16), 1 + 2**-12, np.float32), np.ones((64, 64, 1, 1), np.float32)
    results = fnp.nn.conv2d(img, kern), fnp.nn.conv2d_grad_input(kern, img)
    return *results, fnp.nn.conv2d_grad_weight(img, np.ones_like(img)) / 64


@not_interpreted
def test_float32_is_ieee_whatever_torch_is_set_to(device):
    flags = torch.backends.mkldnn if device == "cpu" else torch.backends.cudnn
    before = flags.conv.fp32_precision, flags.deterministic
    with torch.autocast(device.partition(":")[0]), fnp.config(deterministic=True):
        for result in _sums_of_a_value_that_tf32_rounds():
            assert_close(result, np.full(result.shape, 64 + 2**-6))
    assert (flags.conv.fp32_precision, flags.deterministic) == before


def test_cudnns_flag_follows_torchs_global_one_as_it_did():
    """In a fresh process, as torch cannot return to the state that it starts in."""
    script = """
import torch
from tritonops.runtime.precision import for_convolutions

def under(precision):
    torch.backends.fp32_precision = precision
    return torch.backends.cudnn.conv.fp32_precision

before = [under(precision) for precision in ("ieee", "none")]
for precision, tf32 in (("none", False), ("ieee", True)):
    under(precision)
    with for_convolutions(True, tf32):
        assert torch.backends.cudnn.conv.fp32_precision == ("tf32" if tf32 else "ieee")
assert [under(precision) for precision in ("ieee", "none")] == before
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.gpu
def test_tf32_is_fixed_when_the_call_is_recorded():
    with fnp.config(device="cuda", tf32=True):
        results = _sums_of_a_value_that_tf32_rounds()
    assert any((result == 64).all() for result in results)  # cuDNN is free not to use it


def test_integers_are_convolved_as_float64():
    out = fnp.nn.conv2d(fnp.array(IMAGE, int, device="cpu"), FILTER.astype(int))
    assert_array_equal(out, np.float64([[[[37, 47], [67, 77]]]]), strict=True)


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        ("conv2d", [(1, 2, 4, 4), (3, 5, 2, 2)], {}, "C is 2 in one and 5 in the other"),
        ("conv2d", [(1, 2, 4, 4), (3, 2, 2, 2), (2,)], {}, "F is 3 in one and 2 in the other"),
        ("conv2d", [(2, 4, 4), (3, 2, 2, 2)], {}, r"img must be \(N, C, H, W\)"),
        ("conv2d", [(1, 1, 4, 4), (1, 1, 7, 2)], {"padding": 1}, r"\(7, 2\) are larger .* \(4, 4\)"),
        ("conv2d", [(1, 1, 4, 4), (1, 1, 2, 2)], {"padding": "same"}, "padding must be 'valid'"),
        ("conv2d", [(1, 1, 4, 4), (1, 1, 2, 2)], {"padding": (1, -1)}, "padding must be at least 0"),
        ("conv2d", [(1, 1, 4, 4), (1, 1, 2, 2)], {"stride": 0}, "stride must be at least 1"),
        ("conv2d_grad_input", [(1, 1, 2, 2), (1, 1, 3, 3)], {"stride": 2}, "shape is required"),
        ("conv2d_grad_weight", [(1, 1, 4, 4), (1, 1, 9, 9)], {}, r"no size fits img \(1, 1, 4, 4\)"),
        ("conv2d_grad_weight", [(1, 1, 4, 4), (1, 1, 2, 2)], {"shape": 2}, r"give \(3, 3\), but topgrad is"),
    ],
)  # fmt: skip
def test_bad_input_gives_the_numbers(op, shapes, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(fnp.nn, op)(*map(np.ones, shapes), **options)
