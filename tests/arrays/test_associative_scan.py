import numpy as np
import pytest

import frontend as fnp
from frontend._core.trees import leaves, tree_map, with_leaves
from frontend.testing import assert_array_equal, assert_close


def affine(earlier, later):
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


def rotations(earlier, later):
    """A recurrence on complex numbers, whose parts each feed the other."""
    (a, b, x, y), (c, d, u, v) = earlier, later
    return a * c - b * d, a * d + b * c, x * c - y * d + u, x * d + y * c + v


def by_a_loop(fn, elems, axis=0, reverse=False):
    length, order = leaves(elems)[0].shape[axis], slice(None, None, -1 if reverse else 1)
    before = (slice(None),) * axis
    results = []
    for t in range(length)[order]:
        element = tree_map(lambda x, t=t: x[(*before, slice(t, t + 1))], elems)
        results.append(fn(results[-1], element) if results else element)
    return with_leaves(elems, [fnp.concatenate(parts, axis) for parts in zip(*map(leaves, results[order]))])


def check(make, shapes, axis=0, reverse=False):
    """`make(*arrays)` gives the combiner and the elements. The judge is a loop on `cpu`."""
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(-1, 1, shape) for shape in shapes]

    def run(scan):
        def loss(*inputs):
            results = leaves(scan(*make(*inputs), axis, reverse))
            return sum(fnp.sin(x).real.sum() for x in results if x.dtype.kind in "fc"), results

        gradients, results = fnp.grad(loss, range(len(arrays)), has_aux=True)(*arrays)
        return fnp.compute([*results, *gradients])

    with fnp.config(device="cpu"):
        expected = [np.asarray(x) for x in run(by_a_loop)]
    for result, wanted in zip(run(fnp.associative_scan), expected, strict=True):
        assert result.dtype == wanted.dtype
        assert_close(result, wanted, magnitude=abs(wanted).max(), ulps=16)


def test_operand_order(device):
    elems = fnp.array([2, -1, 0, 0.5, 3]), fnp.array([1.0, 2, 3, 4, 5])
    assert_array_equal(fnp.associative_scan(affine, elems)[1], [1, 1, 3, 5.5, 21.5])
    assert_array_equal(fnp.associative_scan(affine, elems, reverse=True)[1], [-1, -1, 3, 6.5, 5])
    for_a, for_b = fnp.grad(lambda elems: fnp.associative_scan(affine, elems)[1])(elems)
    assert_array_equal([for_a, for_b], [[0, 1, 3, 12, 5.5], [0, 1, 3, 4, 1]])


def test_an_elementwise_combiner_is_one_kernel_with_its_producers(kernels, capsys):
    x = fnp.array(np.linspace(0, 1, 12))
    _, h = fnp.associative_scan(lambda *pair: print("called") or affine(*pair), (fnp.exp(-x), 2 * x))
    (step,) = fnp.explain(h).steps
    assert step.name.endswith("associative_scan") and "def combine" in step.source
    assert capsys.readouterr().out == "called\n"


def test_a_complex_combiner_is_one_kernel(kernels):
    a, b = np.complex64([[2j, -1, 0, 0.5 + 1j, 3], [1, 2j, 3, 4 - 1j, 5]])
    results = fnp.associative_scan(affine, fnp.compute((fnp.array(a), fnp.array(b))))
    assert len(fnp.explain(*results).steps) == 1
    assert_array_equal(results, [a.cumprod(), [1, -1 + 2j, 3, 5.5 + 2j, 21.5 + 6j]])


def not_holomorphic(x, y, t, w):
    """Maps of the plane that may reflect it, with a captured turn between them, and a real count."""

    def compose(earlier, later):
        (p, q, count), (r, s, more) = earlier, later
        p, q = p * turn, q * turn
        return r * p + s * q.conj(), r * q + s * p.conj(), count + more

    turn = fnp.exp(1j * w)
    return compose, (x + 1j * y, y * t - 1j * x, t)


def with_captured(x, w):
    return (lambda a, b: a + b + a * b * fnp.tanh(w) * 0.5), x


def segmented(x):
    return (
        lambda a, b: {"new": a["new"] | b["new"], "sum": fnp.where(b["new"], b["sum"], a["sum"] + b["sum"])}
    ), {
        "new": x > 0.5,
        "sum": x,
    }


CASES = {
    "captured": (with_captured, [(9, 3), (3,)], 0),
    "broadcast": (lambda a, b: (affine, (a, b)), [(2, 9, 1), (2, 9, 3)], 1),
    "coupled": (lambda *parts: (rotations, parts), [(7,)] * 4, 0),
    "complex": (lambda a, b: (affine, (a + 1j * b, b * 1j - a)), [(9, 2), (9, 2)], 0),
    "not holomorphic": (not_holomorphic, [(6,), (6,), (6,), ()], 0),
    "segmented": (segmented, [(11,)], 0),
    "unrelated": (lambda a, b: ((lambda p, q: [p[0] + q[0], p[1] * q[1]]), [a, b]), [(6, 2), (6, 3)], 0),
    "ranks": (
        lambda a, b: ((lambda p, q: (p[0] * q[0], p[1] * q[0][:, None] + q[1])), (a, b)),
        [(5,), (5, 2)],
        0,
    ),
    "matrices": (lambda m, w: ((lambda p, q: q @ w @ p), m), [(11, 2, 2), (2, 2)], 0),
    "latest": (lambda x: ((lambda p, q: q), x), [(4,)], 0),
    "first": (lambda x: ((lambda p, q: p), x), [(4,)], 0),
    "constant": (lambda x, y: ((lambda p, q: (p[0] + q[0], fnp.zeros_like(q[1]))), (x, y)), [(4,), (4,)], 0),
}


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(device, case, reverse):
    if device == "interpret" and (case, reverse) not in [
        ("captured", True),
        ("coupled", False),
        ("not holomorphic", False),
        ("segmented", True),
    ]:
        pytest.skip("each case compiles a dozen kernels")
    check(*CASES[case], reverse)


@pytest.mark.parametrize("length", [0, 1, 2, 3, 4, 5, 8, 17])
def test_matrix_products_of_every_length(length):
    matrices = np.random.default_rng(0).integers(-2, 3, (length, 2, 2))
    expected = matrices.copy()
    for t in range(1, length):
        expected[t] = expected[t - 1] @ matrices[t]
    assert_array_equal(fnp.associative_scan(fnp.matmul, matrices), expected, strict=True)


def test_other_combiners_take_logarithmic_depth(capsys):
    fnp.associative_scan(lambda a, b: print(len(a)) or a @ b, fnp.ones((1024, 2, 2)))
    calls = [*map(int, capsys.readouterr().out.split())]
    assert len(calls) <= 21 and sum(calls) <= 2048


def test_narrow_dtypes_and_integer_loops(device):
    assert fnp.associative_scan(fnp.add, fnp.ones(3000, fnp.float16))[-1] == 3000
    small = np.int8([100, 100, -7, 90])
    assert_array_equal(fnp.associative_scan(fnp.add, small), small.cumsum(dtype=np.int8), strict=True)
    assert_array_equal(fnp.associative_scan(fnp.gcd, np.array([36, 24, 9])), [36, 12, 3])


def test_second_derivatives(device):
    if device == "interpret":
        pytest.skip("each order compiles a dozen kernels")
    rng = np.random.default_rng(0)
    fnp.check_grads(
        lambda x, w: fnp.associative_scan(*with_captured(x, w)), [rng.random((5, 3)), rng.random(3)], order=2
    )
    fnp.check_grads(
        lambda *x: fnp.associative_scan(rotations, x, reverse=True)[2], list(rng.random((4, 5))), order=2
    )


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"), [((2**21 + 1,), 0), ((40000, 20), 0), ((3000, 700), 1), ((5, 300000), 1)]
)
def test_a_non_commutative_combiner_across_tiles(kernels, shape, axis, reverse):
    """Odd factors never die out, and integers wrap exactly, so any element out of order shows."""
    rng = np.random.default_rng(0)
    elems = tuple(rng.integers(2**31, size=shape, dtype=np.int32) | 1 for _ in range(2))
    with fnp.config(device="cpu"):
        expected = np.asarray(fnp.associative_scan(affine, elems, axis, reverse)[1])
    elems, expected = tree_map(fnp.array, (elems, expected))
    for _ in range(200):
        assert fnp.array_equal(fnp.associative_scan(affine, elems, axis, reverse)[1], expected)


def test_bad_arguments():
    x = fnp.ones((3, 2))
    with pytest.raises(ValueError, match="associative_scan: axis 2"):
        fnp.associative_scan(fnp.add, x, 2)
    with pytest.raises(ValueError, match=r"elems differ in length along axis 0.*\(3, 2\), \(2, 3\)"):
        fnp.associative_scan(affine, (x, x.T))
    with pytest.raises(ValueError, match="elems holds no arrays"):
        fnp.associative_scan(fnp.add, ())
    with pytest.raises(ValueError, match="a list is taken for several"):
        fnp.associative_scan(fnp.add, [1, 2, 3])
    with pytest.raises(ValueError, match="fn's result: expected a sequence of 2"):
        fnp.associative_scan(lambda a, b: a[0], (x, x))
    with pytest.raises(ValueError, match="fn must keep the shape"):
        fnp.associative_scan(lambda a, b: a + b + x, x)
    with pytest.raises(TypeError, match=r"took int64.*returned float64"):
        fnp.associative_scan(fnp.divide, fnp.arange(3))
    with pytest.raises(RuntimeError, match="cannot be read"):
        fnp.associative_scan(max, x[:, 0])
