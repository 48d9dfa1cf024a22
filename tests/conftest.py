"""Kernels run on the GPU. Without one they are interpreted, and their launches are kept for compiling."""

import fcntl
import gc
import itertools
import os
import signal
import threading
import types
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
# Or the tests of kernels and plans would test only NumPy. Those of host values take the `on_host` fixture.
os.environ.setdefault("FRONTEND_HOST_LIMIT", "0")

import pytest
import torch
from hypothesis import HealthCheck, settings
from older_libraries import skip_if_too_old

from frontend.testing import device, guarded_memory  # noqa: F401

HAS_GPU = torch.cuda.is_available() and not os.environ.get("TRITON_INTERPRET")

torch.set_num_threads(1)
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _guarded(request):
    """Every fresh tensor starts as NaN, and a write just outside it fails the test."""
    if request.node.get_closest_marker("unguarded"):
        yield
    else:
        with guarded_memory():
            yield


@pytest.fixture(autouse=True)
def _memory_given_back():
    """The workers share one card, and torch would keep the memory of each one's largest test."""
    yield
    if HAS_GPU and torch.cuda.memory_reserved() > 2**30:
        torch.cuda.empty_cache()


@pytest.fixture(autouse=True)
def _no_stored_plans(monkeypatch):
    """Tests count plans, and change the compiler's constants."""
    monkeypatch.setattr("frontend._runtime.stored_plans.is_enabled", False)


@pytest.fixture
def one_huge_test_at_a_time(tmp_path_factory):
    """A few at once, in several workers, would fill an 80 GB card."""
    with open(tmp_path_factory.getbasetemp().parent / "huge.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
        torch.cuda.empty_cache()


@pytest.fixture
def kernels():
    """Makes the device that runs Triton kernels the default, and gives its name."""
    import frontend as fnp

    with fnp.config(device="cuda" if HAS_GPU else "interpret"):
        yield fnp.zeros(()).device


@pytest.fixture
def on_host():
    import frontend as fnp
    from frontend._core.settings import DEFAULT_HOST_LIMIT

    with fnp.config(host_limit=DEFAULT_HOST_LIMIT):
        yield


@pytest.fixture
def on_cpu():
    import frontend as fnp

    with fnp.config(device="cpu"):
        yield


@pytest.fixture
def ctrl_c():
    """SIGINT raises KeyboardInterrupt, even in a background job. Any handler that the test sets is undone."""
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals go to the main thread")
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def debug_level():
    from frontend._runtime import debug

    yield debug.set_level
    debug.set_level(0)


@pytest.fixture
def fresh_plans():
    from frontend._runtime import plans

    plans.forget_plans()
    yield
    plans.forget_plans()


@pytest.fixture
def as_if_large(monkeypatch, fresh_plans):
    """Small arrays take the paths that are meant for large ones."""
    for module in ("_compiler.fusion", "_backends.triton.tiling", "_backends.triton.reshaping"):
        monkeypatch.setattr(f"frontend.{module}.SMALL_LOOP", 0)
    monkeypatch.setattr("frontend._backends.triton.tiling._PAIR_ROWS", 16)
    monkeypatch.setattr("frontend._core.walk.LEAST_WITH_COMPONENTS", 0)
    monkeypatch.setattr("frontend._compiler.bundles.LEAST_BYTES", 0)
    monkeypatch.setattr("frontend._compiler.host_loops.LEAST_FOR_PIECES", 2)
    monkeypatch.setattr("frontend._backends.numpy.pieces._PIECE_BYTES", 56)
    monkeypatch.setattr("frontend._families.scaled_sums._LEAST_ELEMENTS", 2)


@pytest.fixture
def long_loops(monkeypatch, fresh_plans):
    """Short loops take the paths of long ones. With no GPU, a recording simply runs its steps again."""
    monkeypatch.setattr("frontend._compiler.streaming._LEAST_BYTES", 0)
    monkeypatch.setattr("frontend._ir.control.step_sums._FEW_BYTES", 0)
    monkeypatch.setattr("frontend._backends.triton.stacks._MOST_BYTES_TO_PAD", 0)
    monkeypatch.setattr("frontend._backends.triton.stacks._LONG_ROW", 0)
    monkeypatch.setattr("frontend._runtime.loops._FEWEST_STEPS_TO_REPLAY", 4)
    monkeypatch.setattr("frontend._runtime.loops._SHORTEST_STRETCH", 2)
    monkeypatch.setattr("frontend._runtime.stopping_loops._MOST_AHEAD", 4)
    as_graph = lambda work, *_: types.SimpleNamespace(replay=work, verdicts=list)  # noqa: E731
    monkeypatch.setattr("frontend._backends.numpy.backend.HostStacks.can_record", lambda self: True)
    monkeypatch.setattr("frontend._backends.numpy.backend.HostStacks.recorded", staticmethod(as_graph))
    if not HAS_GPU:
        monkeypatch.setattr("frontend._backends.triton.stacks.TensorStacks.can_record", lambda self: True)
        monkeypatch.setattr("frontend._backends.triton.stacks.captured", as_graph)


@pytest.fixture(params=["kernels", "reference"])
def ops(request):
    import tritonops

    return tritonops if request.param == "kernels" else tritonops.reference


@pytest.fixture
def on():
    """The torch device on which tritonops runs its kernels."""
    return torch.device("cuda" if HAS_GPU else "cpu")


@pytest.fixture(params=["kernels", "reference", "frontend", "cpu"])
def call(request, on, kernels):
    """An op by its name: through tritonops' kernels and reference, and through frontend on each device."""
    from implementations import through_frontend, through_torch

    import tritonops

    if request.param in ("frontend", "cpu"):
        return through_frontend(kernels if request.param == "frontend" else "cpu")
    return through_torch(tritonops if request.param == "kernels" else tritonops.reference, on)


def pytest_collection_finish():
    gc.freeze()  # or each full collection, which `jit` may ask for, walks all the collected tests


def _runs_kernels(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    chosen = [params[name] for name in ("device", "call", "ops", "library") if name in params]
    if chosen:
        return chosen[0] not in ("cpu", "reference")
    return bool({"kernels", "on"} & {*item.fixturenames})


def _is_left_out(item):
    """Without a GPU: what needs one, and what the interpreter would take too long over."""
    if HAS_GPU:
        return False
    seldom = item.get_closest_marker("seldom_interpreted") and not item.config.getoption("--all-functions")
    return item.get_closest_marker("gpu") or (seldom and _runs_kernels(item))


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the marks
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=list(filter(_is_left_out, items)))
    items[:] = itertools.filterfalse(_is_left_out, items)
    for item in items:
        skip_if_too_old(item)
        if "one_huge_test_at_a_time" in item.fixturenames:
            item.add_marker("huge")
        is_slow = _runs_kernels(item) or item.get_closest_marker("gpu") or "compiled" in item.fixturenames
        if is_slow and not item.get_closest_marker("quick"):
            item.add_marker("slow")


def pytest_addoption(parser):
    parser.addoption("--keep-launches", type=Path, help="a folder for the launches of interpreted kernels")
    parser.addoption("--all-functions", action="store_true", help="interpret every sweep, not a sample")
    parser.addoption("--programs", type=int, help="how many random programs to run on each device")


def pytest_sessionfinish(session):
    folder = session.config.getoption("--keep-launches")
    if folder and not HAS_GPU:
        from tritonops.runtime import offline

        folder.mkdir(parents=True, exist_ok=True)
        offline.save(folder / f"{os.getpid()}.pickle", packages=("tritonops.", "frontend."))
