"""A plan that is found on disk spares the planning, and nothing that is there can change a result."""

import numpy as np
import pytest

import frontend as fnp
from asv_benchmarks import scripts
from frontend._runtime import plans, stored_plans
from frontend.testing import assert_allclose, assert_array_equal


@pytest.fixture(autouse=True)
def folder(kernels, _no_stored_plans, fresh_plans, monkeypatch, tmp_path):
    monkeypatch.setattr(stored_plans, "is_enabled", True)
    monkeypatch.setattr(stored_plans, "_writes", 0)
    monkeypatch.setattr(stored_plans, "_folder", lambda: tmp_path / "plans")
    return tmp_path / "plans"


def as_a_new_process(f):
    """Its result, and how many plans it made."""
    plans.forget_plans()
    fnp.stats(reset=True)
    return np.asarray(f()), fnp.stats()["plans"]


def formula(function=fnp.sin, dtype=np.float64, length=5):
    return function(2 * fnp.array(np.arange(length, dtype=dtype)) + 1).sum()


@pytest.mark.parametrize(
    "f",
    [
        lambda: scripts.householder.body(fnp, 40),
        lambda: scripts.spectral_vorticity(fnp, small=True),
        lambda: scripts.particle_in_cell(fnp, small=True).astype(np.float16),
        lambda: scripts.variogram.body(fnp, 3000, 100),
    ],
)
def test_the_next_process_plans_nothing(f):
    (first, planned), (second, planned_again) = as_a_new_process(f), as_a_new_process(f)
    assert planned > 0 == planned_again
    assert_allclose(second, first, 1e-3 if first.dtype == np.float16 else 0, 0)


@pytest.mark.parametrize("change", [{"function": fnp.cos}, {"dtype": np.float32}, {"length": 6}])
def test_other_work_does_not_take_it(change):
    as_a_new_process(formula)
    assert as_a_new_process(lambda: formula(**change))[1] == 1


def test_other_code_or_settings_do_not_take_it(monkeypatch):
    as_a_new_process(formula)
    with fnp.config(exclude="fuse"):
        assert as_a_new_process(formula)[1] == 1
    monkeypatch.setattr(stored_plans, "_code_digest", lambda: "another release")
    assert as_a_new_process(formula)[1] == 1


def test_a_users_rewrite_is_always_asked(monkeypatch):
    as_a_new_process(formula)
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    fnp.rewrite("no sine")(lambda x: x.inputs[0].array if x.op == "sin" else None)
    assert as_a_new_process(formula) == (25, 1)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"?" + data[100:]]
)
def test_damage_costs_only_the_planning(folder, damage):
    expected, _ = as_a_new_process(formula)
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [as_a_new_process(formula) for _ in range(2)] == [(expected, 1), (expected, 0)]


def test_a_folder_that_cannot_be_made_costs_only_the_planning(folder):
    folder.write_text("a file")
    (first, _), (second, planned) = as_a_new_process(formula), as_a_new_process(formula)
    assert_array_equal(second, first)
    assert planned == 1


def test_the_folder_does_not_grow_for_ever(folder, monkeypatch):
    monkeypatch.setattr(stored_plans, "_MOST_FILES", 4)
    for length in range(2, 12):
        monkeypatch.setattr(stored_plans, "_writes", 0)
        as_a_new_process(lambda: formula(length=length))  # noqa: B023
    assert 0 < len([*folder.iterdir()]) <= 4
