"""The benchmarks' base class and the tools around asv. No test here depends on a clock."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import frontend as fnp
import tritonops
from frontend.benchmark import Benchmark, require

pytest.importorskip("asv")

from asv.results import Results
from asv.util import UserError

from asv_tools import goals
from asv_tools.rows import Row
from frontend.benchmark._commits import Commit, import_path
from frontend.benchmark._comparing import regressions
from frontend.benchmark._figures import Key, figures_of

ROOT = Path(__file__).parent.parent


class OnTheHost(Benchmark):
    workloads, needs_gpu = {"small": [3], "broken": [-1]}, False
    implementations, peers = ["two steps", "absent"], ["one step", "absent peer"]

    def prepare(self, implementation, n):
        if implementation.startswith("absent"):
            require("frontend.no_such_function")
        x = fnp.array(fnp.ones(n), device="cpu")
        return lambda: fnp.compute(fnp.sort(x if implementation == "one step" else fnp.sort(x)))


def test_what_is_missing_is_skipped_and_a_fault_fails_its_workload_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("FRONTEND_BENCHMARK_QUICK", "1")
    benchmark = OnTheHost()
    assert benchmark.track_launches(tmp_path, "small", "two steps") >= 2
    assert benchmark.track_ratio_to_peer(tmp_path, "small", "two steps", "one step") > 0
    assert math.isnan(benchmark.track_time(tmp_path, "small", "absent"))
    assert math.isnan(benchmark.track_ratio_to_peer(tmp_path, "small", "two steps", "absent peer"))
    with pytest.raises(RuntimeError, match=r"(?s)OnTheHost, broken.*negative"):
        benchmark.track_time(tmp_path, "broken", "two steps")
    monkeypatch.setenv("FRONTEND_BENCHMARK_PEERS", "")
    assert OnTheHost.measure("small").keys() == {"two steps"}


@pytest.mark.gpu
@pytest.mark.unguarded
def test_the_counts_on_a_gpu():
    class Outer(Benchmark):
        reference = "torch"

        def prepare(self, implementation):
            x = torch.ones(1024, device="cuda")
            return lambda: (torch if implementation == "torch" else tritonops).outer(x, x)

    figures = Outer.measure("")["ours"]
    assert (figures["launches"], figures["peak_memory"]) == (1, 4 * 1024**2) and figures["compiles"] <= 1


@pytest.mark.parametrize(
    "figure, before, after, is_worse",
    [
        ("device_time", 100e-6, 120e-6, True),
        ("device_time", 100e-6, 105e-6, False),
        ("device_time", 3e-6, 4e-6, False),
        ("time", 1.0, 1.4, False),
        ("time", 1.0, 1.6, True),
        ("launches", 2, 3, True),
        ("launches", 2, 2, False),
        ("compiles", 0, 1, True),
        ("peak_memory", 1e8, 1.2e8, True),
        ("time", 1.0, math.nan, True),
        ("time", 1.0, None, True),
        ("time", None, None, True),
        ("time", math.nan, 1.0, False),
        ("time", None, 1.0, False),
        ("time", math.nan, math.nan, False),
    ],
)
def test_what_counts_as_a_regression(figure, before, after, is_worse):
    key = Key("group", figure, ())
    assert regressions({key: before}, {key: after}) == ({key} if is_worse else set())


TOY_SUITE = """
import toy

def track_launches():
    return toy.LAUNCHES

def track_skipped():
    return float("nan")
"""
TOOLS = sys.executable, "-m", "frontend.benchmark"


@pytest.fixture
def run(tmp_path):
    """Runs a command in a project with two commits, of which the second launches more."""

    def run(*words, status=0):
        variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
        done = subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    (tmp_path / "asv_benchmarks").mkdir()
    (tmp_path / "asv_benchmarks" / "__init__.py").write_text(TOY_SUITE)
    (tmp_path / "asv.conf.json").write_text((ROOT / "asv.conf.json").read_text())
    (tmp_path / "pyproject.toml").write_text('project.entry-points."tritonops.plugins".toy = "toy"')
    (tmp_path / "src").mkdir()
    run("git", "init", "-b", "main")
    for launches in (1, 20):
        (tmp_path / "src" / "toy.py").write_text(f"LAUNCHES = {launches}")
        run("git", "add", "src")
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "A commit")
    (tmp_path / "src" / "toy.py").write_text("LAUNCHES = 1.0")
    return run


@pytest.mark.slow
def test_commits_are_measured_stored_compared_and_published(run, tmp_path):
    assert "Measured 1 figures, skipped 1" in run(*TOOLS, "run", "HEAD~")
    assert re.search(
        r"1 got worse:\n.*\n.*\n.*launches.* 1 +20", run(*TOOLS, "compare", "HEAD~", "HEAD", status=1)
    )
    assert "None got worse" in run(*TOOLS, "compare", "HEAD~")
    assert "nothing was compared" in run(*TOOLS, "compare", "HEAD~", "-b", "skipped", status=1)
    assert "nothing was measured" in run(*TOOLS, "run", "-b", "skipped", status=1)
    assert "nowhere" in run(*TOOLS, "compare", "nowhere", status=1)
    run(sys.executable, "-m", "asv", "publish", "--no-pull")
    assert len(json.loads((tmp_path / "build/asv/index.json").read_text())["revision_to_hash"]) == 1
    assert_no_paths(tmp_path / "asv_results")


@pytest.mark.slow
def test_a_copy_with_no_git_is_built_and_stored_as_its_commit(run, tmp_path):
    stamp = run("git", "log", "-1", "--format=%H:%ct").strip()
    shutil.rmtree(tmp_path / ".git")
    (tmp_path / "setup.py").write_text("open('src/toy.py', 'w').write('LAUNCHES = 300')")
    run(*TOOLS, "run", "--copy-of", stamp)
    (stored,) = tmp_path.glob(f"asv_results/*/{stamp[:8]}-*.json")
    assert figures_of(Results.load(str(stored)))[Key("", "launches", ())] == 300


def test_a_package_that_is_not_in_the_commit_is_not_taken_from_elsewhere(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('project.entry-points."tritonops.plugins".new = "pytest.new"')
    with pytest.raises(UserError, match="has no package 'pytest'"):
        import_path(Commit.named("HEAD"))
    monkeypatch.chdir(tmp_path / "src")
    with pytest.raises(UserError, match=r"no pyproject\.toml here"):
        import_path(Commit.named("HEAD"))


STOPPING_BENCHMARK = """
import os, signal, time

def track_stop():
    os.kill(int(os.environ["RUNNER"]), signal.SIGTERM)
    time.sleep(60)
"""


@pytest.mark.slow
def test_a_run_that_is_stopped_keeps_what_it_has_finished(run, tmp_path):
    (tmp_path / "asv_benchmarks" / "__init__.py").write_text(TOY_SUITE + STOPPING_BENCHMARK)
    assert "Interrupted" in run("sh", "-c", 'RUNNER=$$ exec "$@"', "sh", *TOOLS, "run", status=1)
    (stored,) = tmp_path.glob("asv_results/*/*-python*.json")
    figures = figures_of(Results.load(str(stored)))
    assert {key.figure for key in figures} == {"launches", "skipped"}
    assert figures[Key("", "launches", ())] == 20


def test_the_stored_results_have_no_paths():
    assert_no_paths(ROOT / "asv_results")


def assert_no_paths(folder):
    """asv's default name for an environment is the interpreter's path, with underscores for slashes."""
    files = list(folder.rglob("*.json"))
    assert files
    for file in files:
        text = file.read_text()
        names = f"{file.name} {json.loads(text).get('env_name', '')}".replace("_", "/")
        assert not re.search(r"/(bin|tmp|home|opt|site-packages)/", f"{names} {text}"), file


def test_a_speed_up_that_memory_forbids_is_not_asked_for():
    def outcome(ratio_to_floor, peer):
        ours = {"tritonops": {"time": 1.0, "ratio_to_floor": ratio_to_floor}}
        (only,) = goals.outcomes(Row("Pool2d", "max_pool2d f+b NCHW", ours, {"eager": 9.0, "jax": peer}))
        return only.measured, only.met

    assert [outcome(1.3, 2.5), outcome(1.3, 1.5), outcome(1.1, 1.5)] == [
        (2.5, True),
        (1.5, False),
        (1.1, True),
    ]
