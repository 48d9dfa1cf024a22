"""Probabilistic max pooling, through the kernels, the reference and frontend."""

import numpy as np
import pytest
import torch
from implementations import channels_last, on_a_gpu, through_torch

import frontend as fnp
import tritonops
from frontend.testing import assert_allclose, assert_array_equal, assert_close


class Definition:
    @staticmethod
    def prob_max_pool(z, pool, top_down=None):
        N, C, H, W = z.shape
        weights = z.exp().reshape(N, C, H // pool[0], pool[0], W // pool[1], pool[1])
        on = weights.sum((3, 5))
        total = on + (1 if top_down is None else (-top_down).exp())
        return on / total, (weights / total[:, :, :, None, :, None]).reshape(z.shape)

    @staticmethod
    def prob_max_pool_c01b(z, pool, top_down=None):
        top_down = top_down if top_down is None else top_down.permute(3, 0, 1, 2)
        return tuple(
            x.permute(1, 2, 3, 0) for x in Definition.prob_max_pool(z.permute(3, 0, 1, 2), pool, top_down)
        )


def check(call, op, shape, pool, dtype=np.float32, top_down=True, used=(True, True), layout=np.asarray):
    rng, pooled = np.random.default_rng(0), list(shape)
    rows = slice(2, 4) if op == "prob_max_pool" else slice(1, 3)
    pooled[rows] = np.array(shape[rows]) // pool
    z, t, gp, gh = (layout(rng.standard_normal(s).astype(dtype)) for s in (shape, pooled, pooled, shape))

    def run(call, dtype):
        g = [x.astype(dtype) if use else None for x, use in zip((gp, gh), used)]
        return call(op, z.astype(dtype), pool, t.astype(dtype) if top_down else None, g=g)

    expected = run(through_torch(Definition, "cpu"), np.float64)
    results = run(call, dtype)
    assert len(results) == 3 + top_down and all(x.dtype == dtype for x in results)
    # A gradient is a share times a difference of upstream gradients, which are at most about 5.
    for result, wanted, magnitude in zip(results, expected, (0, 0, 5 * expected[1], 5 * (1 - expected[0]))):
        assert_close(result, wanted, magnitude=magnitude, ulps=16)


def one_pool(call, z, top_down=None, g=None):
    top_down = top_down if top_down is None else np.full((1, 1, 1, 1), top_down, np.float32)
    return [
        x.ravel()
        for x in call("prob_max_pool_c01b", np.float32(z).reshape(1, 2, 2, 1), (2, 2), top_down, g=g)
    ]


def test_the_known_answers(call):
    z = np.log([1, 2, 3, 4])
    p, h, for_z, for_top_down = one_pool(call, z, 0, g=(1, 1))
    assert_allclose([*p, *h], np.array([10, 1, 2, 3, 4]) / 11, 1e-6)
    assert_allclose([*for_z, *for_top_down], np.array([2, 4, 6, 8, 20]) / 121, 1e-6)
    p, h, _, for_top_down = one_pool(call, z, np.log(2), g=(1, 1))
    assert_allclose([*p, *h, *for_top_down], np.array([20, 2, 4, 6, 8, 40 / 21]) / 21, 1e-6)


@pytest.mark.parametrize(
    ("z", "p", "h", "slope"),
    [
        ([0] * 4, 0.8, [0.2] * 4, [0.04] * 4),
        ([200, 200, 0, -200], 1, [0.5, 0.5, 0, 0], [0] * 4),
        ([-200] * 4, 0, [0] * 4, [0] * 4),
        ([-20] * 4, 8.2446144e-9, [2.0611536e-9] * 4, [2.0611536e-9] * 4),
        ([20] * 4, 1, [0.25] * 4, [2.0611536e-9 / 16] * 4),  # 1 - p is 0 in float32
        ([np.inf, 3, -np.inf, 0], 1, [1, 0, 0, 0], [0] * 4),
        ([-np.inf] * 4, 0, [0] * 4, [0] * 4),
    ],
)
def test_nothing_overflows_or_cancels(call, z, p, h, slope):
    assert_allclose(np.concatenate(one_pool(call, z, g=(1, None))), [p, *h, *slope], rtol=1e-5)


def test_a_unit_that_is_nearly_certain_keeps_its_gradient(call):
    *_, for_z, _ = one_pool(call, [25, 0, 0, 0], 0, g=(0, np.float32([1, 0, 0, 0]).reshape(1, 2, 2, 1)))
    assert_allclose(for_z, np.exp(-25) * np.array([4, -1, -1, -1]), rtol=1e-5)


def test_a_nan_spoils_its_pool_unless_no_gradient_arrives(call):
    assert np.isnan(np.concatenate(one_pool(call, [0, np.nan, 0, 0], 0, g=(1, 1)))).all()
    assert_array_equal(np.concatenate(one_pool(call, [0, np.nan, 0, 0], 0, g=(0, 0))[2:]), np.zeros(5))


def test_a_pool_of_one_is_a_sigmoid(call):
    z, t = np.random.default_rng(0).standard_normal((2, 2, 3, 4, 5))
    for result in call("prob_max_pool", z, 1, t):
        assert_close(result, 1 / (1 + np.exp(-z - t)))


@pytest.mark.parametrize(
    ("shape", "pool"),
    [
        ((3, 4, 9, 8), (2, 3)),
        ((2, 12, 10, 5), (6, 5)),
        *on_a_gpu(
            *(
                ((16, side, side, batch), (pool, pool))
                for batch in (1, 5, 128)
                for side, pool in ((2, 2), (8, 4), (20, 5), (24, 3), (30, 3), (34, 2))
            ),
            ((70000, 2, 2, 3), (2, 1)),
            ((1, 2, 2, 70000), (1, 2)),
        ),
    ],
)
def test_batch_last(call, shape, pool):
    check(call, "prob_max_pool_c01b", shape, pool)


@pytest.mark.parametrize(
    ("shape", "pool", "dtype", "layout"),
    [
        ((2, 3, 4, 9), (2, 3), np.float16, np.asarray),
        ((1, 2, 28, 80), (14, 40), np.float32, np.asarray),
        *on_a_gpu(
            *(
                ((3, 24, 24, 48), pool, dtype, layout)
                for pool in ((2, 2), (3, 3), (4, 8), (24, 48))
                for dtype in (fnp.bfloat16, np.float32, np.float64)
                for layout in (np.asarray, channels_last)
            )
        ),
    ],
)
def test_batch_first(call, shape, pool, dtype, layout):
    check(call, "prob_max_pool", shape, pool, dtype, layout=layout)


@pytest.mark.parametrize("used", [(True, False), (False, True)])
def test_top_down_and_either_gradient_may_be_absent(call, used):
    check(call, "prob_max_pool_c01b", (3, 4, 9, 8), (2, 3), top_down=False, used=used)


def test_views_and_broadcast_gradients(ops, on):
    z = torch.randn(4, 5, 7, 12, device=on)[::2, 1:, 1:, 1:9].requires_grad_()
    t = torch.randn(1, 2, 1, 8, device=on, requires_grad=True)
    results = [
        torch.autograd.grad(
            sum(x.sum() for x in pool(z.to(dtype), (2, 3), t.to(dtype).expand(2, 2, 2, 8))), (z, t)
        )
        for pool, dtype in (
            (ops.prob_max_pool_c01b, torch.float32),
            (Definition.prob_max_pool_c01b, torch.float64),
        )
    ]
    for result, wanted in zip(*results):
        assert_close(result, wanted, magnitude=2)


@pytest.mark.parametrize("shape", [(0, 2, 2, 3), (2, 0, 2, 3), (2, 2, 2, 0)])
def test_empty_arrays(call, shape):
    p, h, gradient = call("prob_max_pool_c01b", np.ones(shape, np.float32), 2, g=(1, 1))
    assert p.shape == (shape[0], shape[1] // 2, 1, shape[3]) and h.shape == gradient.shape == shape


@pytest.mark.parametrize(
    ("pool", "layout"),
    [
        ((2, 3), np.asarray),
        ((2, 3), channels_last),
        *on_a_gpu(((30, 40), np.asarray), ((6, 6), channels_last)),
    ],
)
def test_a_sample_is_the_outcome_in_which_the_draw_falls(call, pool, layout):
    rng, (rows, columns) = np.random.default_rng(0), pool
    z, t = (
        rng.standard_normal((2, 4, 5 * rows, 6 * columns)),
        rng.standard_normal((2, 4, 5, 6)) - np.log(rows * columns),
    )
    z[rng.random(z.shape) < 0.3] = -np.inf
    _, h, p_sample, h_sample = call("prob_max_pool", layout(z), pool, t, rng=np.random.default_rng(7))

    def by_pool(units):
        return units.reshape(2, 4, 5, rows, 6, columns).swapaxes(3, 4).reshape(2, 4, 5, 6, -1)

    drawn = (by_pool(h).cumsum(-1) <= np.random.default_rng(7).random((2, 4, 5, 6, 1))).sum(-1)
    assert h_sample.dtype == p_sample.dtype == np.float64 and 0.1 < p_sample.mean() < 0.9
    assert_array_equal(by_pool(h_sample), drawn[..., None] == np.arange(rows * columns))
    assert_array_equal(p_sample, drawn < rows * columns)


def test_torchs_generator_gives_the_right_frequencies_and_repeats(ops, on):
    z = (
        torch.tensor([1.0, 2, 3, 4], device=on)
        .log()
        .view(1, 2, 2, 1)
        .expand(-1, -1, -1, 1024)
        .requires_grad_()
    )
    first, second = (ops.prob_max_pool_c01b(z, 2, rng=torch.Generator(on).manual_seed(0)) for _ in range(2))
    assert torch.equal(first[3], second[3]) and first[1].requires_grad and not first[3].requires_grad
    assert_allclose(first[3].mean(3).ravel(), np.arange(1, 5) / 11, atol=4 * 0.5 / 32)


def test_frontend_samples_from_its_own_generator_and_samples_have_no_gradient():
    with fnp.config(device="cpu"):
        z = fnp.zeros((1, 1, 8, 8))
        ours, numpys = (fnp.nn.prob_max_pool(z, 2, rng=m.random.default_rng(3))[3] for m in (fnp, np))
        assert_array_equal(ours, numpys)
        assert not fnp.grad(lambda z: fnp.nn.prob_max_pool(z, 2, rng=fnp.random.default_rng(3))[3])(z).any()


def test_bad_input_gives_the_numbers(call):
    z = np.ones((2, 4, 6, 3), np.float32)
    with pytest.raises(ValueError, match=r"pools of \(2, 4\) do not tile an image of \(4, 6\)"):
        call("prob_max_pool_c01b", z, (2, 4))
    with pytest.raises(ValueError, match=r"top_down must be \(2, 4, 2, 1\).*got shape \(2, 4, 6, 3\)"):
        call("prob_max_pool", z, 3, z)
    with pytest.raises(ValueError, match=r"must be \(C, H, W, B\), got shape \(4, 6, 3\)"):
        call("prob_max_pool_c01b", z[0], 2)
    with pytest.raises(ValueError, match="must be positive"):
        call("prob_max_pool", z, 0)
    with pytest.raises(TypeError, match="Generator"):
        call("prob_max_pool_c01b", z, 2, rng=0)


def test_a_second_derivative_is_refused():
    z = torch.zeros(1, 1, 2, 2, requires_grad=True)
    (gradient,) = torch.autograd.grad(tritonops.reference.prob_max_pool(z, 2)[0], z, create_graph=True)
    with pytest.raises(NotImplementedError, match="prob_max_pool: the second"):
        gradient.sum().backward()
    with pytest.raises(NotImplementedError, match="prob_max_pool: the second"):
        fnp.grad(fnp.grad(lambda z: fnp.nn.prob_max_pool(z, 2)[0]))(fnp.zeros((1, 1, 2, 2), device="cpu"))


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_more_than_2_to_the_31_elements():
    z = torch.zeros(2**11 + 1, 32, 32, 1024, dtype=torch.float16, device="cuda")
    z[-1].normal_()
    for result, wanted in zip(
        tritonops.prob_max_pool_c01b(z, 2), Definition.prob_max_pool_c01b(z[-2:].double(), (2, 2))
    ):
        assert_close(result[-2:], wanted)
