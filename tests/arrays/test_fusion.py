"""What shares a kernel, what is split, and that the values are right either way."""

import numpy as np
import pytest
from implementations import not_interpreted
from sparse_models import Growth

import frontend as fnp
from frontend._runtime import plans
from frontend.testing import assert_array_equal, assert_close

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def softmax(xp, x, axis):
    weights = xp.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def standardised(xp, x, axis):
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


def steps_of(f, *inputs, magnitude=1.0, judge=np.float64):
    """The plan's steps, once its results have been compared with NumPy's in the dtype `judge`."""
    results = f(fnp, *map(fnp.array, inputs))
    steps = fnp.explain(results).steps
    fnp.compute(results)
    expected = f(np, *(x.astype(judge) if x.dtype.kind == "f" else x for x in inputs))
    for got, wanted in zip(results, expected) if isinstance(results, tuple) else [(results, expected)]:
        assert_close(got, wanted, magnitude=magnitude, ulps=8)
    return steps


@pytest.mark.parametrize("f", [softmax, standardised])
@pytest.mark.parametrize(("shape", "axis"), [((5, 7), 1), ((3, 2500), 1), ((70, 9), 0), ((2, 5, 40), (0, 2))])
def test_a_row_reduction_and_its_consumers_are_one_kernel(kernels, f, shape, axis):
    assert len(steps_of(lambda xp, x: f(xp, x, axis), normal(*shape))) == 1


@pytest.mark.parametrize(("shape", "axis"), [((20,), 0), ((5, 24), 1), ((9, 70), 0)])
def test_rows_in_the_tiles_for_large_arrays(kernels, as_if_large, shape, axis):
    assert len(steps_of(lambda xp, x: softmax(xp, x, axis), normal(*shape))) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("f", [softmax, standardised])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((40000, 33), 1), ((600, 4096), 1), ((300, 16385), 1), ((257, 70001), 1), ((3, 2**21), 1),
        ((200, 9000), 0), ((5000, 8200), 0), ((2**19, 3), 0), ((2**19, 3), 1), ((40, 12, 56, 56), (0, 2, 3)),
    ],
)  # fmt: skip
def test_large_rows_in_every_tiling(kernels, f, dtype, shape, axis):
    x = normal(*shape, dtype=dtype)
    wide = x.astype(np.longdouble)  # NumPy's sums down an axis round more than ours
    scale = abs(wide).max() / wide.std(axis, keepdims=True) if f is standardised else 0
    in_place = fnp.array(x)
    in_place[...] = f(fnp, in_place, axis)
    for result in (f(fnp, fnp.array(x), axis), in_place):
        assert_close(result, f(np, wide, axis).astype(float), magnitude=np.asarray(scale, float), ulps=16)


def test_the_backward_pass_fuses_like_the_forward_one(kernels):
    x, upstream = normal(5, 7), normal(5, 7)
    gradient = fnp.grad(lambda x, g: softmax(fnp, x / 3, 1) * g)(fnp.array(x), fnp.array(upstream))
    assert len(fnp.explain(gradient).steps) == 1
    y = softmax(np, x.astype(float) / 3, 1)
    assert_close(gradient, y * (upstream - (y * upstream).sum(1, keepdims=True)) / 3, magnitude=1)


def logistic_gradient(xp, X, w, y):
    return X.T @ (1 / (1 + xp.exp(-(X @ w))) - y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape",
    [
        (40, 2), (131, 7), (520, 513),
        *(pytest.param(x, marks=pytest.mark.gpu) for x in [(10**6 + 1, 9), (2**16, 256), (5001, 4096)]),
    ],
)  # fmt: skip
def test_the_gradient_of_a_linear_model_reads_its_matrix_once(kernels, as_if_large, shape, dtype):
    X, w, y = (normal(*size, dtype=dtype) for size in (shape, shape[1:], shape[:1]))
    # NumPy's float64 product adds a column term by term, and is itself off by hundreds of roundings.
    steps = steps_of(
        logistic_gradient, X, w / shape[1] ** 0.5, y, magnitude=shape[0] ** 0.5 * 4, judge=np.longdouble
    )
    assert len(steps) == 1 and steps[0].nbytes < X.nbytes + y.nbytes + 3 * w.nbytes


def minibatch(xp, X, w, y):
    batch = X[10:70, 1:]
    return (batch @ w[1:] - y[10:70]) @ batch


def with_held_values(xp, X, w, y):
    scores = X @ w
    return scores, ((scores - y) ** 2).mean(), X.T @ (scores - y), X.T @ xp.tanh(scores), X.sum(0)


def descent(xp, X, w, y):
    for _ in range(3):
        w -= 0.01 * logistic_gradient(xp, X, w, y)
    return w


@pytest.mark.parametrize(
    ("f", "passes"),
    [
        (minibatch, 1),
        (with_held_values, 1),
        (descent, 3),
        (lambda xp, X, w, y: ((w[None] @ X.T) * y) @ X, 1),
        (lambda xp, X, w, y: X.T @ ((t := X @ w) - t.mean()), 2),  # every row must end first
        (lambda xp, X, w, y: X @ xp.tanh(X.T @ y), 2),
        (lambda xp, X, w, y: X[::-1].T @ (X @ w), 3),  # another matrix, which torch needs a copy of
        (lambda xp, X, w, y: (X / abs(X).sum(1, keepdims=True)).sum(0), 1),
        (lambda xp, X, w, y: ((Y := X.reshape(90, 3, 4)[..., 1:]).max((1, 2), keepdims=True) * Y).sum(0), 1),
        (lambda xp, X, w, y: (X * X.sum(1, keepdims=True)).reshape(9, 10, 12).sum(0), 2),
    ],
)
def test_sums_of_columns_join_reductions_of_rows(kernels, as_if_large, f, passes):
    X = normal(90, 12)
    steps = steps_of(f, X, normal(12), normal(90), magnitude=1000)
    assert sum(step.nbytes >= X.nbytes // 2 for step in steps) <= passes


def test_grad_of_a_linear_model_reads_its_matrix_once_unless_excluded(kernels, as_if_large):
    values, start = normal(90, 12), normal(12)
    X, w = fnp.array(values), fnp.array(start)
    gradient = fnp.grad(lambda w: ((X @ w) ** 2).sum())(w)
    assert len(fnp.explain(gradient).steps) == 1
    with fnp.config(exclude="gemv"):
        assert [step.name for step in fnp.explain(gradient).steps].count("matmul") == 2
    assert_close(gradient, 2 * values.T.astype(float) @ (values.astype(float) @ start), magnitude=1000)


def test_reductions_of_one_array_share_a_pass(kernels):
    (step,) = steps_of(
        lambda xp, x: (x.sum(1), (x * x).max(1), x.argmin(1), x + 1), normal(6, 50), magnitude=40
    )
    assert len(step.results) == 4


def test_a_producer_fuses_into_a_scan_and_into_a_store_through_a_view(kernels):
    def write(xp, a, b):
        a[1::2, ::-1] = xp.exp(b.T)
        return a

    assert len(steps_of(lambda xp, x: xp.cumsum(xp.exp(x), 1), normal(3, 9), magnitude=20)) == 1
    assert [step.inplace for step in steps_of(write, normal(40, 17), normal(17, 20))] == [True]


@pytest.mark.parametrize("count", [40, pytest.param(3000, marks=pytest.mark.gpu)])
def test_pairs_of_two_lists_get_no_buffer(kernels, as_if_large, count):
    def pull(xp, p):
        apart = p[None] - p[:, None]
        return (apart / (1 + (apart**2).sum(-1, keepdims=True))).sum(1)

    def nearest(xp, p):
        return ((p[:, None] - p[None, ::2] * 2) ** 2).sum(-1).argmin(1)

    assert len(steps_of(pull, normal(count, 3), magnitude=count)) == 1
    assert len(steps_of(nearest, RNG.integers(-9, 9, (count, 7)).astype(np.float32))) == 1


def test_a_split_sum_with_a_consumer_counts_each_term_once(kernels, fresh_plans, monkeypatch):
    monkeypatch.setattr("tritonops.runtime.devices.multiprocessors", lambda device: 132)
    inputs = normal(4, 512), normal(520), normal(4, 520)
    assert (
        len(steps_of(lambda xp, a, t, c: (a[:, None] * t[:, None]).sum(-1) + c, *inputs, magnitude=1000)) == 1
    )


def test_an_update_that_joins_an_idle_reduction_happens_once(kernels):
    b = fnp.array(np.zeros(3))
    first = (fnp.ones((3, 2000)) * b[:, None]).sum(1, keepdims=True).argmax(1)
    b += 1
    assert [x.tolist() for x in fnp.compute(first, b)] == [[0, 0, 0], [1, 1, 1]]


def test_a_reduction_may_choose_a_load(kernels):
    f = lambda xp, x, b: xp.where(xp.broadcast_to(x, (20, 40)).sum(1) > 0, b, 0)  # noqa: E731
    assert len(steps_of(f, abs(normal(40, dtype=float)), normal(20, dtype=float))) == 1


def test_an_array_is_read_for_one_output_before_another_overwrites_it(kernels):
    size = 2**24 if "cuda" in kernels else 2**11
    a, halves = fnp.array(np.ones(size, np.float32)), fnp.array(np.zeros(size, np.float16))
    above = a > halves
    a[...] = halves
    (step,) = fnp.explain(above, a).steps
    assert step.inplace and "debug_barrier" in step.source  # the interpreter cannot show the race
    assert fnp.compute(above, a)[0].all()


def test_a_value_that_is_recomputed_keeps_its_bits(kernels):
    x, w = normal(9, 33), normal(33)
    gradient = fnp.grad(lambda x: (x * w + 0.1).sum(1).max())(fnp.array(x))
    assert_array_equal(gradient, np.eye(9, dtype=np.float32)[(x @ w).argmax()][:, None] * w)


def test_a_stencil_in_place_moves_the_array_once(kernels):
    def sweep(xp, a):
        a[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
        return a

    a = normal(40, 50)
    assert sum(step.nbytes for step in steps_of(sweep, a, magnitude=10)) < 2.25 * a.nbytes


def test_a_chain_on_the_host_runs_in_pieces_with_no_temporary():
    def f(xp, a, b, c):
        return xp.where(a > b, xp.tanh(a * 2 + b) - c, a[::-1] ** 2).astype(np.float32), (a * 2 + b) * 3

    with fnp.config(device="cpu"):
        assert len(steps_of(f, normal(701, 401), normal(401, 701).T, normal(701, 1), magnitude=9)) == 1
        x = fnp.array(normal(2**18))
        growth = Growth()
        for _ in range(5):
            x = fnp.tanh(x * 1.01 + 0.5) - x
        assert growth.is_less_than_half_of(fnp.compute(x))


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.float16, np.float32, np.float64])
def test_pieces_give_numpys_bits(on_cpu, as_if_large, dtype):
    def f(xp, x):
        return (
            xp.power(x, 2),
            x.astype(np.int16),
            x.astype(bool),
            xp.clip(x, 1, 3),
            xp.minimum(xp.maximum(2, x) ** 2, 7),
        )

    x = (abs(normal(9, 13)) * 4).round(1).astype(dtype)
    for got, wanted in zip(f(fnp, fnp.array(x)[::-1]), f(np, x[::-1])):
        assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8])
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_small_integers_are_added_with_no_wide_copy(device, name, dtype):
    x = RNG.integers(0, 120, (7, 300)).astype(dtype)
    steps = steps_of(lambda xp, x: getattr(x, name)(1), x)
    assert sum(step.nbytes for step in steps) < 2 * x.nbytes


def test_a_tile_lies_along_the_largest_array_even_if_that_is_a_result(kernels, as_if_large):
    def f(xp, labels, numbers):
        members = (labels[:, None] == numbers).astype(np.float32)
        return members, members.sum(0)

    (step,) = steps_of(f, RNG.integers(0, 64, 300), np.arange(64))
    assert "tl.arange(0, 64)[:, None]" in step.source


def test_a_kernel_has_few_enough_loads_to_compile_quickly(kernels):
    arrays = [fnp.array([float(number)]) for number in range(512)]
    while len(arrays) > 1:
        arrays = [a + b for a, b in zip(arrays[::2], arrays[1::2])]
    assert max(step.source.count("tl.load") for step in fnp.explain(arrays).steps) < 140


def test_a_factor_leaves_a_sum_only_where_that_saves_a_pass(device):
    x = normal(5000)
    steps = steps_of(lambda xp, x: (0.3 * x).sum(), x, magnitude=abs(x).sum())
    assert [step.name for step in steps] == ["scaled_sum" if device == "cpu" else "multiply+sum"]
    assert (0.5**13 * fnp.array(np.full(2**13, 2.0**127, np.float32))).sum() == 2.0**127
    assert np.isnan((0.0 * fnp.array(np.r_[x, np.inf].astype(np.float32))).sum().item())


@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
class TestTooBigToFuse:
    @not_interpreted
    @pytest.mark.slow
    def test_thousands_of_inputs(self, device, wrap):
        def pairwise(arrays):
            while len(arrays) > 1:
                arrays = [a + b for a, b in zip(arrays[::2], arrays[1::2])]
            return arrays[0]

        values = RNG.integers(0, 9, (2048, 3)).astype(float)
        arrays, f = list(map(fnp.array, values)), wrap(lambda xs: (pairwise(xs), sum(xs), fnp.stack(xs)))
        for _ in range(4):
            for got, wanted in zip(f(arrays), (values.sum(0), values.sum(0), values)):
                assert_array_equal(got, wanted)

    def test_64_axes(self, device, wrap):
        x = RNG.integers(0, 9, (2, 1, 1, 1) * 4 + (1,) * 44 + (2,) * 4).astype(float)
        f = lambda x: (x * x.T.reshape(x.shape)[::-1] + x.sum((0, 8, 62), keepdims=True)).T.max(1)  # noqa: E731
        assert_array_equal(wrap(f)(fnp.array(x)), f(x))

    @not_interpreted
    @pytest.mark.slow
    def test_a_long_chain(self, device, wrap):
        ops = 10_000 if wrap is fnp.jit and device == "cpu" else 100_000  # planning them at once takes long

        def chain(x):
            for _ in range(ops // 2):
                x = 3 - x + 2
            return x + 1

        assert wrap(chain)(fnp.array([1, 7])).tolist() == [2, 8]


@not_interpreted
@pytest.mark.slow
def test_a_million_steps_hold_steady_memory_and_plans(device, fresh_plans):
    x, step = fnp.zeros(64, np.int64), fnp.arange(64)
    for number in range(10**6):
        if number == 10**4:
            known, growth = len(plans.by_walk), fnp.stats(reset=True) and fnp.stats()["peak_bytes"]
        x += step
    assert (fnp.stats()["plans"], len(plans.by_walk)) == (0, known)
    assert fnp.stats()["peak_bytes"] <= growth + 4 * x.nbytes and x._cell.node.depth <= 512
    assert_array_equal(x, np.arange(64) * 10**6)


def test_a_loop_that_uploads_and_never_reads_holds_steady_memory(device, monkeypatch):
    monkeypatch.setattr("frontend._core.buffers.growth.limit", 2**15)
    monkeypatch.setattr("frontend._core.buffers.growth.low_water", 0)
    batch, totals = np.ones(2**10), []
    before = fnp.stats(reset=True) and fnp.stats()["peak_bytes"]
    for _ in range(100):
        totals.append(fnp.array(batch).sum())
    assert fnp.stats()["peak_bytes"] - before < 2**17
    assert sum(total.item() for total in totals) == 100 * 2**10


def test_one_kernel_stores_several_results_of_a_row_and_goes_over_it_again(kernels):
    x, s, t = fnp.compute(fnp.linspace(0, 1, 3), fnp.array(2.0), fnp.array(3.0))
    any_positive = (x > 0).any()
    first = fnp.where(any_positive, s, t)
    second = fnp.where(any_positive, first * s, t) / first
    third = second + s
    found = fnp.compute(first, third, (x * second).sum() + third)
    assert_close(fnp.stack(found), np.array([2.0, 4, 7]))
