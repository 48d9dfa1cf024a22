"""Complex numbers: accuracy, special values, fusion, gradients, and views of their parts."""

import itertools

import numpy as np
import pytest

import frontend as fnp
from frontend.testing import assert_array_equal, assert_close

UNARY = """sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh
arccosh arctanh""".split()


def grid(parts, dtype):
    z = np.empty(len(parts) ** 2, dtype)
    z.real, z.imag = np.array(list(itertools.product(parts, parts))).T
    return z


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", [*UNARY, "absolute", "reciprocal", "sign"])
def test_accuracy_from_tiny_to_huge_and_on_both_sides_of_cuts(kernels, name, dtype):
    sizes = [0.0, 1e-20, 1e-4, 0.4, 0.999, 1.001, 3, 30]
    if not name.startswith(("exp", "sin", "cos", "tan")):
        sizes += [1e8, 1e10, 1e30]
    z = grid([sign * size for size in sizes for sign in (1, -1)], dtype)
    z = z[z != 0]
    wide = z.astype(np.clongdouble)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(wide)
    if name == "log1p":  # NumPy's loses the real part near zero
        expected = np.where(
            abs(z) < 1e-3, wide * (1 - wide * (1 / 2 - wide * (1 / 3 - wide * (1 / 4 - wide / 5)))), expected
        )
    # The rounding of x * log(2) is magnified by x.
    assert_close(
        getattr(fnp, name)(z),
        expected.astype(complex if expected.dtype.kind == "c" else float),
        ulps=32 if name == "exp2" else 8,
    )


@pytest.mark.parametrize(
    "name", "sqrt exp log sinh cosh tanh arcsinh arccosh arctanh arcsin arccos absolute".split()
)
def test_infinities_and_nans_follow_c99(kernels, name):
    z = grid([0.0, -0.0, 0.5, -2.0, np.inf, -np.inf, np.nan], "complex128")
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(z)
    got = np.asarray(getattr(fnp, name)(z))
    for part in (np.real, np.imag):
        np.testing.assert_allclose(abs(part(got)), abs(part(expected)), 1e-14)
        # The standard leaves some signs open where a part is NaN or infinite.
        assert_array_equal(np.signbit(part(got))[np.isfinite(z)], np.signbit(part(expected))[np.isfinite(z)])


def test_division_neither_overflows_nor_hides_a_zero(device):
    z = fnp.array([1e300 + 1e300j, 1 + 1j, 0j, 1j])
    assert_array_equal(
        z / fnp.array([1e300j, 0j, 0j, complex(np.inf, 0)]),
        [1 - 1j, complex(np.inf, np.inf), complex(np.nan, np.nan), 0],
    )


def test_complex_arithmetic_fuses(kernels):
    z, c = fnp.compute(fnp.array([1j, 2, 3 + 1j]), fnp.array([0.5, 1j, -1]))
    assert len(fnp.explain(abs(fnp.exp(z * z + c) / (2j + z).conj()).sum()).steps) == 1


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_large_paths_updates_in_place_and_stencils(device, as_if_large, dtype):
    rng = np.random.default_rng(0)
    expected = (rng.integers(-3, 4, (37, 50)) + 1j * rng.integers(-3, 4, (37, 50))).astype(dtype)
    z = fnp.array(expected)
    for a in (z, expected):
        a *= 1j
        a[1:-1, 1:-1] = a[:-2, 1:-1] + a[1:-1, 2:].conj()
        a[::-2] += a.sum(0)
        a[[3, 3, 5], [1, 1, 0]] = [1j, 2j, 3]
        a[:, 0] = a.cumsum(1)[:, -1]
    assert_array_equal(z, expected)


def test_the_gradient_is_that_for_the_real_part_plus_i_times_the_other(device):
    assert fnp.grad(lambda z: z.real**2 + 3 * z.imag)(2 + 5j) == 4 + 3j
    assert fnp.grad(abs)(0j) == 0
    g = fnp.grad(lambda x: abs(fnp.exp(1j * x) + 1) ** 2)(fnp.array(1.0, "float32"))
    assert_close(g, -2 * np.sin(1.0))
    assert g.dtype == "float32"
    with pytest.raises(TypeError, match="the result must be real"):
        fnp.grad(fnp.sin)(1j)


def test_dropping_the_imaginary_part_warns_and_layers_refuse(device):
    z = fnp.array([1 + 2j])
    with pytest.warns(np.exceptions.ComplexWarning):
        assert z.astype(float) == 1
    for layer in (fnp.nn.softmax, fnp.nn.cummax, lambda z: fnp.nn.max_pool1d(z[None], 1), fnp.special.erf):
        with pytest.raises(TypeError, match="complex"):
            layer(z)
    with pytest.raises(TypeError):
        float(z[0])
    assert complex(z[0]) == 1 + 2j


def test_parts_are_views_both_ways(device):
    z = fnp.array([[1 + 2j, 3 + 4j], [5 + 6j, 7 + 8j]])
    real, imag = z.real, z.T.imag[0]
    z *= 2
    real[0] -= 1
    imag += real[1]
    assert_array_equal(z, [[1 + 14j, 5 + 8j], [10 + 26j, 14 + 16j]])
    assert fnp.shares_memory(real, z) and not fnp.shares_memory(real, z.imag)
    real.ravel()[0] = 99  # a copy, as the part is not contiguous
    assert z[0, 0] == 1 + 14j


def test_parts_under_jit_and_a_tape(device):
    @fnp.jit
    def turn(z, dt):
        z.imag *= 2
        return (z * fnp.exp(1j * dt)).real

    @fnp.jit
    def double(x):
        x *= 2

    z = fnp.array([1 + 1j])
    for step in range(1, 6):
        assert_close(turn(z, 0.1 * step), ((1 + 2.0**step * 1j) * np.exp([0.1j * step])).real, magnitude=32)
    for _ in range(4):
        double(z.real)
    assert z[0] == 16 + 32j
    with pytest.raises(ValueError, match="also reaches in another dtype"):
        fnp.jit(lambda a, b: a.__iadd__(b))(z, z.real)
    with fnp.Tape() as tape:
        tape.watch(part := z.imag)
        loss = (abs(z) ** 2).sum()
    assert_close(tape.gradient(loss, part), [64.0])
