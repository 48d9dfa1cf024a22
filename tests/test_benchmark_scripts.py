"""The processes that time whole programs, with `cpu` for the GPU and NumPy dressed as CuPy."""

import math

import pytest

from asv_benchmarks import bench_scripts, script_timing, time_scripts
from asv_benchmarks.script_timing import CALLS, measure

pytestmark = pytest.mark.slow

CUPY = """
import os, pathlib, sys, threading, numpy
from numpy import *

class Held(numpy.ndarray):
    def get(self):
        return self.view(numpy.ndarray)

def asarray(x):
    return numpy.asarray(x).view(Held)

def diagonal(a):  # the last call of householder
    assert "torch" not in sys.modules
    calls = pathlib.Path(os.environ["CUPY_CACHE_DIR"])
    with calls.open("a") as file:
        file.write("x")
    print("call", len(calls.read_text()), "with this cache")
    return asarray(numpy.diagonal(a))

def zeros(n):  # the result of variogram, whose first element stays
    return asarray(numpy.ones(n))

def empty(shape):  # in template_match
    raise MemoryError("the card is full")

def vdot(a, b):  # in conjugate_gradients
    threading.Event().wait()
"""


@pytest.fixture
def cupy(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text(CUPY)
    monkeypatch.syspath_prepend(tmp_path)


def test_cold_fills_the_cache_that_the_later_calls_find(cupy, capsys, monkeypatch):
    monkeypatch.setattr(script_timing, "_NUMPY_OVER_ITS_RIVAL", math.inf)
    monkeypatch.setattr(script_timing, "_NUMPY_SECONDS", 60)
    (timing,) = measure(["householder"], "small", "cpu", ["cupy", "numpy"])
    assert timing.faults == {}
    assert timing.figures.keys() == {("numpy", "first"), *((x, y) for x in ("cpu", "cupy") for y in CALLS)}
    assert timing.figure("cpu", "first", "plans") > timing.figure("cpu", "again", "plans") == 0
    assert capsys.readouterr().err.splitlines() == [f"call {n} with this cache" for n in (1, 2, 3)]


def test_a_fault_fails_one_program_in_one_library(cupy):
    wrong, raising, right = measure(["variogram", "template_match", "householder"], "small", "cpu", ["cupy"])
    assert wrong.faults.keys() == {"cpu"} and "differs from the first of cupy" in wrong.faults["cpu"]
    assert raising.faults.keys() == {"cupy"} and "MemoryError: the card is full" in raising.faults["cupy"]
    assert raising.figure("cpu", "again") > 0 and right.faults == {}
    with pytest.raises(RuntimeError, match=r"variogram in cpu: .*differs"):
        bench_scripts.ScriptsOnCpu().track_time({"variogram": wrong}, "variogram", "first")


def test_a_process_that_hangs_is_stopped_and_fails_unless_it_is_the_second_peers(cupy):
    (timing,) = measure(["conjugate_gradients"], "small", "cupy", [], ["first"], seconds=0.1)
    assert timing.faults == {"cupy": "it took over 0.1 seconds"}
    (timing,) = measure(["conjugate_gradients"], "small", "cpu", ["numpy", "cupy"], ["first"])
    assert timing.faults == {} and timing.figures.keys() == {("cpu", "first"), ("numpy", "first")}


def test_the_suite_is_todays_though_the_commit_under_test_has_its_own(tmp_path, monkeypatch):
    (tmp_path / "asv_benchmarks").mkdir()
    (tmp_path / "asv_benchmarks" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    (timing,) = measure(["householder"], "small", "numpy", [], ["first"])
    assert timing.faults == {} and timing.figure("numpy", "first") > 0


def test_the_command_prints_a_row_for_each_program_and_the_means(capsys):
    assert time_scripts.main(["--device", "cpu", "--size", "small", "--once", "decoder", "k_means"])
    rows = capsys.readouterr().out.splitlines()[1:-1]
    assert [row.split()[0] for row in rows] == ["decoder", "k_means", "LOOPS+LARGE", "FURTHER"]
    assert "-" not in "".join(rows)


@pytest.mark.parametrize("words", [["nothing"], ["--size", "reduced", "FURTHER"]])
def test_the_command_refuses_what_does_not_exist(words, capsys):
    with pytest.raises(SystemExit):
        time_scripts.main(words)
    assert " no " in capsys.readouterr().err.splitlines()[-1]
