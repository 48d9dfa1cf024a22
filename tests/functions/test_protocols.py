"""How other libraries meet our arrays: NumPy's dispatch, the array API, DLPack, pickle, printing."""

import copy
import importlib.util
import io
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import torch

import frontend as fnp
from frontend.testing import assert_allclose, assert_array_equal


def run_script(script, device, **variables):
    environment = (
        os.environ | {"FRONTEND_DEVICE": device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | variables
    )
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_numpys_and_scipys_functions_stay_lazy_and_differentiable(device):
    def f(x):
        windows = np.lib.stride_tricks.sliding_window_view(np.sort(np.sin(x)), 2)
        return (
            np.add.reduce(abs(np.fft.rfft(windows)), None)
            + np.linalg.norm(scipy.special.erf(x))
            + np.einsum("i,i", x, x)
        )

    x = np.array([0.3, -0.2, 0.9])
    fnp.stats(reset=True)
    value = f(fnp.array(x))
    assert fnp.stats()["launches"] == 0
    assert_allclose(value, f(x))
    fnp.check_grads(f, [x], order=1)


def test_a_numpy_array_can_be_the_destination(device):
    total = np.zeros(3)
    np.add.at(total, fnp.array([0, 0, 2]), fnp.ones(3))
    np.multiply(fnp.ones(3), 5, out=total, where=fnp.array([False, True, False]))
    np.put(total, fnp.array([2]), 4)
    assert_array_equal(total, [2, 5, 4])


def test_a_function_that_we_lack_runs_on_the_host_and_warns_once(on_cpu, monkeypatch):
    monkeypatch.setattr("frontend._numpy.interop.dispatch._warned", set())
    x = fnp.array([1.0, 2.0])
    with pytest.warns(RuntimeWarning, match="numpy.struve .* runs on the host") as caught:
        for _ in range(2):
            found = scipy.special.struve(0, x)
    assert len(caught) == 1 and isinstance(found, fnp.ndarray)
    assert_array_equal(found, scipy.special.struve(0, [1.0, 2.0]))


def test_vectorize_calls_python_for_each_element(device):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "numpy.vectorize")
        clipped = fnp.vectorize(lambda a, b: a if a > b else b)(fnp.array([1.0, 5.0]), 2.0)
        assert isinstance(clipped, fnp.ndarray) and clipped.tolist() == [2, 5]
    with pytest.raises(TypeError, match="vectorize, which runs on the host"):
        fnp.grad(fnp.vectorize(lambda a: a * a))(fnp.ones(2))


def test_the_array_api_finds_the_namespace(device):
    x, info = fnp.ones(2), fnp.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2024.12") is fnp
    assert info.default_device() == x.device in info.devices()
    assert list(info.dtypes(kind="complex floating")) == ["complex64", "complex128"]
    assert_array_equal(fnp.argsort(fnp.array([1, 2, 1, 2]), descending=True), [1, 3, 0, 2])
    assert_array_equal(fnp.sort(fnp.array([1, 3, 2]), descending=True), [3, 2, 1])
    assert type(fnp.finfo(x.astype("complex64")).eps) is float and fnp.finfo("bfloat16").eps == 2**-7
    with pytest.raises(ValueError, match="api_version"):
        x.__array_namespace__(api_version="2030.12")


@pytest.mark.parametrize("dtype", ["float32", "complex128", "bool", "bfloat16", "uint8"])
def test_dlpack_shares_memory_with_torch_both_ways(device, dtype):
    x = fnp.zeros((2, 3), dtype)
    t = torch.from_dlpack(x)
    assert torch.from_dlpack(x.T[1:]).data_ptr() == t[:, 1:].data_ptr()
    before = x.copy()
    t[0, 1] = 1
    x[1, ::-1] = [1, 0, 0]
    assert t.tolist() == x.tolist() == [[0, 1, 0], [0, 0, 1]] and not before.any()

    y = fnp.from_dlpack(t.T)
    y[0] = 1
    assert t.tolist() == x.tolist() == y.T.tolist() == [[1, 1, 0], [1, 0, 1]]
    assert torch.from_dlpack(y).data_ptr() == t.data_ptr() and y.device == x.device
    assert fnp.shares_memory(x, y) and not fnp.shares_memory(x[0], y[:, 1])


def test_exporting_copies_nothing_unless_another_value_needs_the_buffer(device):
    x = fnp.array([1.0, 2.0])
    fnp.stats(reset=True)
    torch.from_dlpack(x)
    assert fnp.stats()["copies"] == 0
    y = fnp.array([1.0, 2.0])
    twin, pending = y.copy(), y + 1
    torch.from_dlpack(y).zero_()
    assert (y.tolist(), twin.tolist(), pending.tolist()) == ([0, 0], [1, 2], [2, 3])


def test_shared_memory_is_read_and_written_at_the_call(device):
    x = fnp.array([1.0, 2.0, 3.0])
    t = torch.from_dlpack(x)
    step = fnp.jit(lambda x: x.__imul__(2))
    with fnp.Tape() as tape:
        tape.watch(x)
        loss = (x * x).sum() + x[1:].sum()
    t += 10
    assert (loss, tape.gradient(loss, x).tolist()) == (19, [2, 5, 7])
    for _ in range(4):
        step(x)
        t -= 1
    assert t.tolist() == [161, 177, 193]


def test_imports_that_are_empty_transposed_or_made_twice(device):
    t = torch.from_dlpack(fnp.arange(6.0).reshape(2, 3))
    fnp.from_dlpack(t.T).T.reshape(-1)[1] = 50
    assert t[0, 1] == 50
    assert fnp.from_dlpack(np.zeros((0, 3))).flags.writeable
    with pytest.raises(ValueError, match="also reaches"):
        fnp.jit(lambda a, b: a.__iadd__(1) + b)(fnp.from_dlpack(t), fnp.from_dlpack(t))


def test_what_dlpack_cannot_share(device):
    x = fnp.arange(4.0)
    assert torch.from_dlpack(x[::-1], copy=True).tolist() == [3, 2, 1, 0]
    assert torch.from_dlpack(fnp.diagonal(x.reshape(2, 2)), copy=False).tolist() == [0, 3]
    assert torch.from_dlpack(fnp.broadcast_to(x, (2, 4)), copy=False).stride() == (0, 1)
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2, 3]
    with pytest.raises(BufferError, match="needs a copy"):
        x[::-1].__dlpack__(copy=False)
    with pytest.raises(TypeError, match="DLPack of a watched value"):
        fnp.grad(lambda x: torch.from_dlpack(x))(x)
    mine = fnp.from_dlpack(t := torch.from_dlpack(x), copy=True)
    t.zero_()
    assert mine.tolist() == [0, 1, 2, 3]


def test_numpys_read_only_and_reversed_memory(on_cpu):
    values = np.arange(4.0)
    x = fnp.from_dlpack(values[::-1])
    x[0] = 9
    assert values.tolist() == [0, 1, 2, 9] and fnp.shares_memory(x, values)
    values.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        fnp.from_dlpack(values)[0] = 1


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "jax"])
def test_dlpack_with_cupy_and_jax(library):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"needs {library}")
    module, address = {"cupy": ("cupy", "data.ptr"), "jax": ("jax.numpy", "unsafe_buffer_pointer()")}[library]
    script = f"""
import torch, frontend as fnp, {module} as xp
x = fnp.arange(1 << 20, dtype="float32") * 2
theirs = xp.from_dlpack(x)
assert theirs.{address} == torch.from_dlpack(x).data_ptr() and float(theirs[-1]) == 2 * (len(x) - 1)
made = theirs + 1
ours = fnp.from_dlpack(made)
assert torch.from_dlpack(ours, copy=False).data_ptr() == made.{address} and (ours - x == 1).all()
assert ours.flags.writeable == {library == "cupy"}
"""
    run_script(script, "cuda")


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_pickle_and_copy(device, duplicate):
    for x in (fnp.arange(6.0).reshape(2, 3).T * 1j, fnp.ones(2, "bfloat16"), fnp.arange(3).sum()):
        twin = duplicate(x)
        assert (twin.dtype, twin.device, twin.strides, fnp.isscalar(twin)) == (
            x.dtype,
            x.device,
            x.strides,
            fnp.isscalar(x),
        )
        assert twin.tolist() == x.tolist() and not fnp.shares_memory(twin, x)
    variable = duplicate(fnp.shared([1.0], "w", strict=True))
    assert (type(variable), variable.name, variable.strict, variable.get_value().tolist()) == (
        fnp.Shared,
        "w",
        True,
        [1],
    )
    assert duplicate(fnp.add) is fnp.add and duplicate(fnp.percentile) is fnp.percentile
    for rng in (fnp.random.default_rng(0), fnp.random.RandomState(0), fnp.random.device_rng(0)):
        if duplicate is not copy.copy:
            assert duplicate(rng).random() == rng.random()


@pytest.mark.parametrize("shape", [(), (3,), (1001,), (40, 50), (7, 6, 30), (2, 2000), (6,) * 4, (0, 3)])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
def test_printing_is_numpys(on_cpu, shape, dtype):
    values = (np.random.default_rng(0).standard_normal(shape) * 1000).astype(dtype)[...]
    x = fnp.array(values)
    assert (repr(x), str(x), f"{x}") == (repr(values), str(values), f"{values}")
    with np.printoptions(edgeitems=1, threshold=10, linewidth=40):
        assert repr(x) == repr(values)


def test_printing_fetches_only_what_it_shows(device, monkeypatch):
    from frontend._array import reading

    sizes, to_host = [], reading.to_host
    monkeypatch.setattr(reading, "to_host", lambda node: sizes.append(node.type.size) or to_host(node))
    assert repr(fnp.arange(10000).reshape(100, 100)) == repr(np.arange(10000).reshape(100, 100))
    assert max(sizes) == 49


@pytest.mark.filterwarnings("error:.*runs on the host")
@pytest.mark.slow
def test_matplotlib_draws_what_it_would_from_numpy(device):
    from matplotlib.figure import Figure

    def picture(xp):
        t = xp.linspace(0, 3, 12)
        X, Y = xp.meshgrid(t, t)
        axes = (figure := Figure()).subplots(3, 3).flat
        axes[0].plot(t, xp.stack([t, t * t], 1))
        axes[1].scatter(t, t, c=t, s=t * 9)
        axes[2].imshow(X * Y, extent=(t[0], t[-1], 0, 1), vmax=t.max())
        axes[3].contourf(X, Y, X * Y)
        axes[4].hist(t * t, 4)
        axes[5].bar(t, t, 0.1, yerr=t / 9)
        axes[6].fill_between(t, t, -t, where=t > 1)
        axes[7].quiver(X, Y, Y, -X)
        axes[8].pcolormesh(X, Y, X - Y)
        axes[8].set_xlim(t.min(), t.max())
        figure.savefig(stream := io.BytesIO(), format="raw")
        return stream.getvalue()

    assert picture(fnp) == picture(np)


def test_scipy_minimises_with_our_gradient(device):
    def rosenbrock(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    for method, options in (
        ("BFGS", {}),
        ("L-BFGS-B", {}),
        ("trust-exact", {"hess": fnp.hessian(rosenbrock)}),
    ):
        found = scipy.optimize.minimize(
            fnp.value_and_grad(rosenbrock), [0.8, 0.7], jac=True, method=method, **options
        )
        assert_allclose(found.x, 1, 1e-4)


@pytest.mark.slow
def test_scikit_learn_dispatches_to_us(device):
    script = """
import warnings, numpy, sklearn, frontend as fnp
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
warnings.filterwarnings("error", ".*runs on the host")
rng = numpy.random.default_rng(0)
X = rng.standard_normal((60, 5)) * [5, 4, 3, 2, 1]
y = X @ rng.standard_normal(5) + 3
for make, use in (
    (lambda: PCA(2, svd_solver="full"), "transform"),
    (lambda: PCA(2, svd_solver="covariance_eigh"), "transform"),
    (lambda: Ridge(solver="svd"), "predict"),
):
    with sklearn.config_context(array_api_dispatch=True):
        ours = getattr(make().fit(fnp.array(X), fnp.array(y)), use)(fnp.array(X))
    assert isinstance(ours, fnp.ndarray) and ours.device == fnp.ones(1).device
    fnp.testing.assert_allclose(ours, getattr(make().fit(X, y), use)(X), 1e-9, 1e-9)
"""
    run_script(script, device, SCIPY_ARRAY_API="1")


@pytest.mark.slow
def test_scipys_functions_for_the_standard_have_gradients():
    script = """
import numpy as np
from scipy import fft, integrate, signal, special, stats

import frontend as fnp

x = np.random.default_rng(0).uniform(0.2, 0.9, 8)
for f in (special.logsumexp, stats.gmean, integrate.trapezoid, fft.irfft, lambda x: signal.fftconvolve(x, x)):
    fnp.check_grads(f, [x], order=1)
"""
    run_script(script, "cpu", SCIPY_ARRAY_API="1")
