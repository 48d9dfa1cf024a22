"""Plugins that other packages announce through the entry-point group."""

import os
import subprocess
import sys
import warnings

import pytest

import frontend as fnp
from frontend._plugins import installed
from frontend._runtime import plans

WORKING = """
import frontend as fnp

cube = fnp.primitive("announced_cube", type_rule=lambda x: x, gpu=lambda x: x**3, reference=lambda x: x**3)

@fnp.rewrite("announced")
def use_cube(e):
    if e.op == "fixed_power" and e.static["exponent"] == 3:
        return cube(e.inputs[0].array)
"""
BROKEN = """
import frontend as fnp
import plugin_working

@fnp.rewrite("half_made")
def rule(e):
    return never_defined(e)

import a_missing_dependency
"""


@pytest.fixture
def announce(tmp_path, monkeypatch, on_cpu, fresh_plans):
    """Makes the metadata that pip would, for a package with these entry points."""
    (tmp_path / "plugin_working.py").write_text(WORKING)
    (tmp_path / "plugin_broken.py").write_text(BROKEN)
    (info := tmp_path / "mock-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mock\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    installed._waiting.cache_clear()
    yield lambda *lines: (info / "entry_points.txt").write_text("\n".join(["[tritonops.plugins]", *lines]))
    sys.modules.pop("plugin_working", None)


def step_names():
    return [step.name for step in fnp.explain(fnp.array([1.0, 2.0]) ** 3).steps]


def test_a_plugin_is_imported_for_the_first_plan_and_not_before(announce, tmp_path):
    announce("working = plugin_working")
    script = """if True:
        import sys, frontend as fnp
        y = fnp.array([1.0, 2.0], device="cpu") ** 3
        print("plugin_working" in sys.modules, fnp.explain(y).steps[0].name, y)
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False announced_cube [1. 8.]\n", "")


def test_its_rewrite_can_be_excluded_before_any_plan(announce):
    announce("working = plugin_working")
    with fnp.config(exclude="announced"):
        assert step_names() == ["fixed_power"]
    assert step_names() == ["announced_cube"]


def test_the_first_plan_may_be_of_a_jit_function(announce):
    announce("working = plugin_working")
    cubed = fnp.jit(lambda x: x**3)
    assert [cubed(fnp.array([1.0, 2.0])).tolist() for _ in range(2)] == [[1, 8]] * 2
    assert "announced" in plans.rewrite_names()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("plugin_broken", "a_missing_dependency"),
        ("no_such_module", "no_such_module"),
        ("plugin_working:use_cube", "must name a module"),
    ],
)
def test_a_broken_plugin_warns_once_and_stops_nothing(announce, value, cause):
    announce(f"broken = {value}", "working = plugin_working")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert step_names() == ["announced_cube"]
        assert (fnp.array([1.0, 2.0]) + 1).tolist() == [2, 3]
    (warning,) = caught
    assert f"'broken' ({value})" in str(warning.message) and cause in str(warning.message)
    assert warning.filename == __file__
