"""Where a zero meets an infinite slope, a derivative is right or NaN. What was not selected gives no NaN."""

import math

import numpy as np
import pytest

import frontend as fnp
from frontend import exp, linalg, log, nn, sqrt, where
from frontend.linalg import norm
from frontend.testing import assert_allclose

E, INF = math.e, math.inf
A = np.array([[1.0, 2], [3, 4]])
MASK, SECOND = np.array([-INF, 0, 0]), np.array([0.0, 1])
P = 1 / (1 + E)  # the lesser of softmax([0, 1])


def in_a_scan(f):
    def looped(x):
        return fnp.scan(lambda row, total: total + f(row).sum(), x[None], fnp.zeros(()))[-1]

    return looped


WRAPPERS = {
    "plain": lambda f: f,
    "jit": fnp.jit,
    "vmap": lambda f: lambda x: fnp.vmap(f)(x[None])[0],
    "checkpoint": fnp.checkpoint,
    "vmap of checkpoint": lambda f: lambda x: fnp.vmap(fnp.checkpoint(f))(x[None])[0],
    "scan": in_a_scan,
}
wrapped = pytest.mark.parametrize(
    "wrap",
    [pytest.param(f, id=key, marks=[pytest.mark.slow] * (key != "plain")) for key, f in WRAPPERS.items()],
)


by_its_own_vjp = fnp.custom_vjp(lambda x: sqrt(x))
by_its_own_vjp.defvjp(lambda x: (sqrt(x), x), lambda x, g: fnp.vjp(sqrt, x)[1](g))


def gradients(f, at):
    """In each mode. The third call of `grad` repeats a remembered walk."""
    x, total = fnp.array(at, float), lambda x: f(x).sum()
    found = [fnp.grad(total)(x) for _ in range(3)]
    return [np.asarray(g) for g in (*found, fnp.jacobian(total, mode="forward")(x))]


def hessians(f, at):
    x, modes = fnp.array(at, float), ("reverse", "forward")
    return [
        np.asarray(fnp.jacobian(fnp.jacobian(lambda x: f(x).sum(), mode=inner), mode=outer)(x))
        for inner in modes
        for outer in modes
    ]


def assert_right_or_nan(found, expected):
    assert_allclose(np.where(np.isnan(found), expected, found), expected, 1e-12, 1e-12)


# The function, the point, its gradient and its Hessian.
SQUARES = {
    "least squares": (lambda sq: lambda x: sq(norm(A @ x - A @ [1, 2])), [1, 2], [0, 0], 2 * A.T @ A),
    "abs": (lambda sq: lambda x: sq(abs(x)), [0, -1], [0, -2], 2 * np.eye(2)),
    "complex abs": (lambda sq: lambda x: sq(abs(x[0] + 1j * x[1])), [0, 0], [0, 0], 2 * np.eye(2)),
    "std": (lambda sq: lambda x: sq(x.std()), [1, 1], [0, 0], [[0.5, -0.5], [-0.5, 0.5]]),
    "hypot": (lambda sq: lambda x: sq(fnp.hypot(x[0], x[1])), [0, 0], [0, 0], 2 * np.eye(2)),
    "sqrt": (lambda sq: lambda x: sq(sqrt(x)), [0, 4], [1, 1], np.zeros((2, 2))),
    "sqrt of a sum": (lambda sq: lambda x: sq(sqrt((x * x).sum())), [0, 0], [0, 0], 2 * np.eye(2)),
}
SPELLINGS = {
    "**": lambda n: n**2,
    "square": fnp.square,
    "power": lambda n: fnp.power(n, 2),
    "product": lambda n: n * n,
}
EXACT = {
    "half a square": (lambda x: 0.5 * (n := norm(x)) * n, [0, 0], [0, 0], np.eye(2)),
    "a watched scale": (lambda x: x[0] * (n := abs(x[1])) * n, [3, 0], [0, 0], [[0, 0], [0, 6]]),
    "two calls": (lambda x: norm(x) * norm(x), [0, 0], [0, 0], 2 * np.eye(2)),
    "a radial kernel": (lambda x: exp(-((norm(x) / 2) ** 2)), [0, 0], [0, 0], -np.eye(2) / 2),
    "a watched width": (lambda x: (abs(x[0]) / x[1]) ** 2, [0, 2], [0, 0], [[0.5, 0], [0, 0]]),
    "views of norms": (
        lambda x: norm(x[None], axis=1, keepdims=True).T[0] ** 2, [0, 0], [0, 0], 2 * np.eye(2),
    ),
    "a root out of a checkpoint": (lambda x: fnp.checkpoint(norm)(x) ** 2, [0, 0], [0, 0], 2 * np.eye(2)),
    "roots out of a scan": (
        lambda x: fnp.scan(lambda x, h: (h + x, abs(h + x)), x, [fnp.zeros(()), None])[1] ** 2,
        [0, 1], [2, 2], [[4, 2], [2, 2]],
    ),
    "higher powers": (lambda x: abs(x) ** 3 + norm(x) ** 4 + abs(x) ** 6, [0, 0], [0, 0], np.zeros((2, 2))),
    "float_power": (lambda x: fnp.float_power(abs(x), 2), [0, 0], [0, 0], 2 * np.eye(2)),
    "exponents in an array": (
        lambda x: abs(x) ** fnp.array([2.0, 1]), [0, -2], [0, -1], np.diag([2, 0]),
    ),
    "where": (lambda x: where(x > 0, fnp.sin(sqrt(x) - 1), x) ** 2, [0, -1], [0, -2], 2 * np.eye(2)),
    "where, of a kink": (
        lambda x: where(abs(x) < 1, x * x / 2, abs(x) - 0.5) ** 2, [0, 2], [0, 3], np.diag([0, 2]),
    ),
    "a kink in a scan, skipped after it": (
        lambda x: fnp.cos(fnp.scan(lambda x, h: abs(x) * h, x, fnp.ones(()))[0]), [1, 0], [-math.sin(1), 0],
        np.diag([-math.cos(1), 0]),
    ),
    "where, of missing data": (
        lambda x: where([False, True], fnp.sin(fnp.sin(x + [np.nan, 0])), 0) ** 2, [0, 0], [0, 0],
        np.diag([0, 2]),
    ),
    "maximum after": (lambda x: fnp.maximum(log(x), -1) ** 2, [0, 1], [0, 0], np.diag([0, 2])),
    "maximum before": (lambda x: sqrt(fnp.maximum(x, 0)), [-1, 1], [0, 0.5], np.diag([0, -0.25])),
    "clip": (lambda x: fnp.arcsin(fnp.clip(x, -1, 1)), [2, 0], [0, 1], np.zeros((2, 2))),
    "max": (lambda x: log(x).max() ** 2, [0, 1], [0, 0], np.diag([0, 2])),
    "a floor for a norm": (lambda x: (x / fnp.maximum(norm(x), 0.5)) ** 2, [0, 0], [0, 0], 8 * np.eye(2)),
    "a slice": (lambda x: (sqrt(x) - 1)[1:] ** 2, [0, 1], [0, 0], np.diag([0, 0.5])),
    "an index": (lambda x: log(x)[np.array([1, 1])] ** 2, [0, 1], [0, 0], np.diag([0, 4])),
    "rows of a product": (
        lambda x: (((sqrt(x) - 1)[:, None] * [1, 1]) @ A)[1] ** 2, [0, 1], [0, 0], np.diag([0, 26]),
    ),
    "a zero after": (lambda x: (SECOND * (sqrt(x) - 1)) ** 2, [0, 1], [0, 0], np.diag([0, 0.5])),
    "a zero before": (lambda x: sqrt(SECOND * x), [3, 1], [0, 0.5], np.diag([0, -0.25])),
    "a literal zero": (lambda x: 0 * sqrt(x) + sqrt(x * 0.0), [0, 1], [0, 0], np.zeros((2, 2))),
    "a zero numerator": (lambda x: SECOND / (1 + sqrt(x)), [0, 1], [0, -1 / 8], np.diag([0, 1 / 8])),
    "a mask": (
        lambda x: nn.logsumexp(x + MASK), [5, 0, 1], [0, P, 1 - P],
        P * (1 - P) * np.array([[0, 0, 0], [0, 1, -1], [0, -1, 1]]),
    ),
    "a mask over a pole": (
        lambda x: nn.logsumexp(log(x) + MASK), [0, 1, 1], [0, 0.5, 0.5],
        [[0, 0, 0], [0, -0.25, -0.25], [0, -0.25, -0.25]],
    ),
    "an infinite distance": (lambda x: 1 / (sqrt(x) + [INF, 0]), [0, 1], [0, -0.5], np.diag([0, 0.75])),
    "a mask under a root": (lambda x: 1 / sqrt(x * x + [INF, 0]), [3, 1], [0, -1], np.diag([0, 2])),
    "a mask and a scale": (lambda t: nn.logsumexp((MASK + [5, 0, 1]) * t), [1], [1 - P], [[P * (1 - P)]]),
    "a mask and a temperature": (
        lambda t: nn.logsumexp((MASK + [5, 0, 1]) / t), [1], [P - 1], [[(P + 2) * (1 - P)]],
    ),
}  # fmt: skip
RIGHT_OR_NAN = {
    "exp of log": (lambda x: exp(log(x)), [0, 1], [1, 1], np.zeros((2, 2))),
    "weights": (lambda w: nn.logsumexp(log(w) + [0, 1]), [1, 0], [1, E], [[-1, -E], [-E, -E * E]]),
    "a root of a power": (lambda x: sqrt(x**4), [0], [0], [[2]]),
    "a cube of a root": (lambda x: fnp.cbrt(x) ** 3, [0], [1], [[0]]),
    "two reciprocals": (lambda x: 1 / (1 / x), [0], [1], [[0]]),
    "a sine of its inverse": (lambda x: fnp.sin(fnp.arcsin(x) - math.pi / 2) ** 2, [1], [-2], [[-2]]),
    "cos of sqrt": (lambda x: fnp.cos(sqrt(x)), [0], [-0.5], [[1 / 12]]),
    "cos of abs": (lambda x: fnp.cos(abs(x)), [0], [0], [[-1]]),
    "cos of a norm": (lambda x: fnp.cos(norm(x)), [0, 0], [0, 0], -np.eye(2)),
    "cos of hypot": (lambda x: fnp.cos(fnp.hypot(x[0], x[1])), [0, 0], [0, 0], -np.eye(2)),
    "softplus by abs": (lambda x: fnp.maximum(x, 0) + fnp.log1p(exp(-abs(x))), [0], [0.5], [[0.25]]),
    "through a product": (lambda x: (sqrt(x) @ np.diag([1.0, 2])) ** 2, [0, 0], [1, 4], np.zeros((2, 2))),
    "a watched zero": (lambda x: sqrt(x) * sqrt(2 * x), [0], [2**0.5], [[0]]),
    "polar coordinates": (
        lambda x: fnp.hypot(x[0], x[1]) * fnp.sin(fnp.arctan2(x[1], x[0])), [0, 0], [0, 1], np.zeros((2, 2)),
    ),
    "a saturated sigmoid": (lambda x: 1 / (1 + exp(-x)), [-1000], [0], None),
    "a logarithm of a pole": (lambda x: exp(-log(1 + 1 / (x * x))), [0], [0], [[2]]),
    "a rule that calls vjp": (lambda x: by_its_own_vjp(x) ** 2, [0, 1], [1, 1], None),
    "an overflow": (lambda x: log(1 + exp(x)), [1000], [1], None),
    "a logarithm of a product that overflows": (lambda x: log(x * x) * 1e200, [1e200], [2], None),
    "a root of one": (lambda x: sqrt(x @ x), [1e200], [1], None),
    "a root of a cast that does": (lambda x: sqrt(x.astype("f2")).astype(float), [1e6], [5e-4], None),
    "a power of an overflow": (lambda x: exp(x) ** 0.001, [1000], [E / 1000], None),
    "a norm that overflows": (norm, [3e200, 4e200], [0.6, 0.8], None),
    "a complex root": (lambda x: fnp.cos(sqrt(x + 0j)).real, [0], [-0.5], [[1 / 12]]),
}  # fmt: skip


def check(case, wrap, compare):
    f, at, gradient, hessian = case
    for found in gradients(wrap(f), at):
        compare(found, gradient)
    for found in hessians(wrap(f), at) if hessian is not None else ():
        compare(found, hessian)


def exactly(found, expected):
    assert_allclose(found, expected, 1e-12, 1e-12)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", SQUARES)
def test_a_square_of_a_root_is_smooth_at_zero(on_cpu, name, spelling):
    f, *rest = SQUARES[name]
    check((f(SPELLINGS[spelling]), *rest), WRAPPERS["plain"], exactly)


@wrapped
@pytest.mark.parametrize("name", SQUARES)
def test_squares_through_transforms(on_cpu, name, wrap):
    f, *rest = SQUARES[name]
    check((f(SPELLINGS["product"]), *rest), wrap, exactly)


@wrapped
@pytest.mark.parametrize("name", EXACT)
def test_no_nan_where_the_result_is_smooth_by_its_structure(on_cpu, name, wrap):
    check(EXACT[name], wrap, exactly)


@wrapped
@pytest.mark.parametrize("name", RIGHT_OR_NAN)
def test_an_accidental_zero_hides_no_pole(on_cpu, name, wrap):
    check(RIGHT_OR_NAN[name], wrap, assert_right_or_nan)


@pytest.mark.parametrize(
    "name", ["where", "a zero before", "a mask and a temperature", "a floor for a norm", "rows of a product"]
)
def test_kernels_drop_what_was_not_selected(kernels, name):
    f, at, gradient, _ = EXACT[name]
    x = fnp.array(at, float)
    exactly(fnp.grad(f)(x), gradient)
    exactly(fnp.jvp(lambda x: f(x).sum(), [x], [fnp.ones_like(x)])[1], sum(gradient))


@pytest.mark.parametrize("name", ["least squares", "abs", "std", "sqrt"])
def test_kernels_give_the_hessian_of_a_square(device, name):
    f, at, gradient, hessian = SQUARES[name]
    f, x = f(SPELLINGS["**"]), fnp.array(at, float)
    exactly(fnp.grad(f)(x), gradient)
    exactly(fnp.hessian(lambda x: f(x).sum())(x), hessian)


@pytest.mark.parametrize("name", ["exp of log", "weights", "a logarithm of a product that overflows"])
def test_kernels_hide_no_pole(device, name):
    f, at, gradient, _ = RIGHT_OR_NAN[name]
    assert_right_or_nan(np.asarray(fnp.grad(f)(fnp.array(at, float))), gradient)


def test_kernels_lose_no_cross_term_of_repeated_eigenvalues(device):
    found = fnp.hessian(lambda m: linalg.eigvals(m).prod().real)(fnp.eye(2))
    assert_right_or_nan(np.asarray(found).reshape(4, 4), np.fliplr(np.diag([1.0, -1, -1, 1])))


@pytest.mark.parametrize("scale", [1e25, 1e-25])
@pytest.mark.parametrize(
    "scaled", [lambda n, s: n / s, lambda n, s: n * (1 / s)], ids=["quotient", "product"]
)
def test_the_square_of_a_scale_may_leave_the_range(device, scaled, scale):
    def f(x):
        return scaled(abs(x), scale) ** 2

    x = fnp.array(-3 * scale, np.float32)
    assert_allclose(fnp.grad(f)(x), -6 / scale, 1e-6, 0)
    assert_allclose(fnp.jvp(f, [x], [x])[1], 18, 1e-6, 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_kernels_make_nan_at_a_pole(kernels, dtype):
    x = fnp.array([0, 1, 1000], dtype)
    first = fnp.grad(lambda x: exp(log(x[:2])).sum() + log(1 + exp(x[2])))(x)
    second = fnp.grad(fnp.grad(lambda x: fnp.cos(abs(x[:1])).sum() + norm(x[1:2] - 1) ** 2))(x)
    assert_allclose(fnp.stack([first, second]), [[np.nan, 1, np.nan], [np.nan, 2, 0]])


def test_complex_kernels_tell_the_two_zeros_apart(kernels):
    def f(x):
        return fnp.cos(sqrt(x * (SECOND + 0j))).real

    assert_allclose(fnp.grad(f)(fnp.zeros(2)), [0, np.nan])
    assert_allclose(fnp.grad(fnp.grad(f))(fnp.array([0, math.pi**2])), [0, 1 / (2 * math.pi) ** 2], 1e-12)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_pole_spoils_only_its_own_entry_of_a_jacobian(on_cpu, mode):
    exactly(fnp.jacobian(sqrt, mode=mode)(fnp.array([0.0, 4])), [[INF, 0], [0, 0.25]])


def running(step, x):
    return fnp.scan(step, x, fnp.ones(()))


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (lambda x: running(lambda x, h: h * sqrt(x), x)[0] ** 2, [4, 0], [1, 0]),
        (lambda x: running(lambda x, h: where(x > 0, sqrt(x), h), x)[-1] ** 2, [4, 0], [1, 0]),
        (lambda x: running(lambda x, h: where(x > 0, x, sqrt(h) + 1), x)[-1] ** 2, [0, 3], [0, 6]),
        (lambda x: running(lambda x, h: fnp.maximum(x, h), log(x))[-1] ** 2, [0, E**2], [0, 4 / E**2]),
        (lambda x: running(lambda x, h: sqrt(h * x), fnp.maximum(x, 0))[-1] * SECOND[0], [-1, 2], [0, 0]),
        (lambda x: fnp.checkpoint(sqrt)(x)[1] ** 2, [0, 4], [0, 1]),
        (lambda x: fnp.checkpoint(lambda s: nn.logsumexp(s + MASK))(log(x)), [0, 1, 3], [0, 0.25, 0.25]),
        (lambda x: fnp.cumsum(sqrt(x))[0] ** 2, [4, 0], [1, 0]),
        (lambda x: fnp.linalg.inv(log(x)[:, None, None] + [[[1]], [[1]]])[0], [1, 0], [-1, 0]),
    ],
)
def test_what_was_skipped_stays_so_across_steps_and_calls(on_cpu, f, at, expected):
    for found in gradients(f, at):
        exactly(found, expected)


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (lambda x: fnp.scan(lambda x, h: sqrt(x) + h * h, x, fnp.zeros(()))[-1], [0, 1], [1, 0.5]),
        (lambda x: fnp.checkpoint(exp)(log(x)), [0, 1], [1, 1]),
        (lambda x: fnp.checkpoint(sqrt)(x) ** 2, [0, 1], [1, 1]),
        (lambda x: fnp.checkpoint(fnp.cbrt)(x**3), [0, 1], [1, 1]),
        (lambda x: exp(nn.logcumsumexp(log(x))), [1, 0], [2, 1]),
        (lambda x: fnp.cbrt(fnp.cumprod(x * np.ones(3))[-1]), [0], [1]),
    ],
)
def test_nor_is_a_pole_hidden_across_them(on_cpu, f, at, expected):
    for found in gradients(f, at):
        assert_right_or_nan(found, expected)


def test_nor_in_an_associative_scan(device):
    def f(x):
        return fnp.associative_scan(lambda a, b: fnp.cbrt(a**3 + b**3), x)[-1] ** 3

    for found in gradients(f, [1, -1])[2:]:
        assert_right_or_nan(found, [3, 3])


def test_a_zero_that_a_tape_outside_watches_hides_nothing_from_it(on_cpu):
    slope = fnp.grad(lambda w, x: w * sqrt(x), 1)
    assert slope(0.0, 0.0) == 0
    assert not fnp.isfinite(fnp.grad(slope)(0.0, 0.0))


def test_a_root_that_is_watched_gets_the_gradient_of_its_square(on_cpu):
    x = fnp.array([3.0, 4])
    with fnp.Tape() as tape:
        tape.watch(x)
        tape.watch(n := norm(x))
        y = n * n
    for_x, for_n = tape.gradient(y, [x, n])
    exactly([*for_x, for_n], [6, 8, 10])


def test_the_square_of_a_root_of_a_negative_number_has_no_gradient(on_cpu):
    assert fnp.isnan(fnp.grad(lambda x: sqrt(x) ** 2)(-1.0))


def test_conventions(on_cpu):
    for f in (abs, norm, fnp.std, lambda x: fnp.hypot(x[0], x[1]), lambda x: norm(x, 3)):
        for found in gradients(f, [0, 0]):
            exactly(found, [0, 0])
    exactly(fnp.grad(lambda x: norm(exp(x) - 1))(fnp.zeros(2)), [0, 0])
    assert fnp.grad(lambda x: 1 / (1 + exp(-x)))(-1000.0) == 0


ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3)))[0]


@pytest.mark.parametrize(
    ("f", "same", "at"),
    [
        (lambda m: linalg.eigvals(m).prod().real, linalg.det, np.eye(2)),
        (lambda m: (linalg.eigvals(m) ** 2).sum().real, lambda m: m * m.T, np.eye(2)),
        (lambda m: linalg.eigvalsh(m + m.T).prod(), lambda m: linalg.det(m + m.T), np.eye(2)),
        (lambda m: linalg.eigh(m + m.T)[0] ** 2, lambda m: (m + m.T) ** 2, ROTATION * [1, 1, 3] @ ROTATION.T),
        (lambda m: linalg.svdvals(m) ** 2, lambda m: m * m, np.eye(2)),
        (lambda m: linalg.svdvals(m) ** 2, lambda m: m * m, [[1, 0], [0, 0], [0, 0]]),
        (lambda m: norm(m, "nuc") ** 2, lambda m: m * m, [[0], [0]]),
        (lambda m: (w := linalg.eigh(m + m.T))[1] * w[0] @ w[1].T, lambda m: m + m.T, np.eye(2)),
        (lambda m: (w := linalg.svd(m))[0] * w[1] @ w[2], lambda m: m, np.eye(2)),
    ],
)
def test_repeated_and_zero_values_of_a_matrix(on_cpu, f, same, at):
    for derivatives in (gradients, hessians):
        for found in derivatives(f, at):
            assert_right_or_nan(found, derivatives(same, at)[0])


def test_a_value_that_is_not_repeated_keeps_its_hessian(on_cpu):
    def largest(x):
        return linalg.eigvalsh(np.diag([1.0, 1, 3]) + x[0] * np.ones((3, 3)))[-1]

    exactly(fnp.hessian(largest)(fnp.zeros(1)), [[2]])


def test_ctc_hides_no_pole_of_its_logarithms(on_cpu):
    def likelihood(p):
        frames = fnp.stack([1 - p, p], -1)[:, None]
        return exp(-nn.ctc_loss(log(frames), [[1]], [2], [1], reduction="sum"))

    for found in gradients(likelihood, [0.5, 0]):
        assert_right_or_nan(found, [1, 0.5])


def test_nor_does_the_transducer(on_cpu):
    def likelihood(p):
        cells = fnp.broadcast_to(fnp.stack([1 - p, p], -1)[:, None], (1, 2, 2, 2))
        return exp(-nn.rnnt_loss(log(cells), [[1]], [2], [1], 0, fused_log_softmax=False))

    for found in gradients(likelihood, [0.5, 0]):  # of (p[0] + p[1]) (1 - p[0]) (1 - p[1])
        assert_right_or_nan(found, [0, 0.25])


def layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize("layer", [layer_norm, nn.softmax, nn.log_softmax, lambda x: x / (1 + exp(-x))])
def test_usual_layers_pay_for_no_mask(on_cpu, layer):
    def steps(f):
        return [step.name for step in fnp.explain(fnp.grad(lambda x: (f(x) @ A)[0])(fnp.array(A))).steps]

    assert "at_pole" in steps(lambda x: layer(sqrt(x)))
    assert {"at_pole", "not_equal"}.isdisjoint(steps(layer))


def test_a_loop_whose_results_do_not_vary_has_a_zero_tangent(on_cpu):
    x = fnp.ones(2)
    exactly(fnp.jvp(lambda x: fnp.scan(fnp.floor, x), [x], [x])[1], [0, 0])
