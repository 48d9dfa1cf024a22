"""The tables and the chart that `make bench-docs` writes, from the stored run and a made-up one."""

import importlib
import inspect
import itertools
import math
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytest.importorskip("asv")

from asv.results import Results
from asv.runner import BenchmarkResult
from asv.util import UserError

from asv_tools import pages, tables
from asv_tools.goals import GOALS, outcomes
from asv_tools.rows import MEANS, Row, rows_of
from frontend.benchmark._figures import Key, figures_of

ROOT = Path(__file__).parent.parent
FIGURES = {"time": 3e-4, "device_time": 2e-4, "ratio_to_floor": 1.5, "ratio_to_peer": 0.4, "peak_memory": 7e6}
FACTS = dict.fromkeys(["machine", "cpu", "num_cpu", "python", "torch", "triton", "numpy"], "some")


def trackers():
    for file in sorted(ROOT.glob("asv_benchmarks/bench_*.py")):
        module = importlib.import_module(f"asv_benchmarks.{file.stem}")
        for group, cls in inspect.getmembers(module, inspect.isclass):
            for name, method in inspect.getmembers(cls, inspect.isfunction):
                if name.startswith("track_") and cls.__module__ == module.__name__:
                    yield f"{file.stem}.{group}.{name}", getattr(method, "params", None) or cls.params


def made_up_run(root, without="no class", only="", commit="0123456789"):
    results = Results(FACTS | {"gpu": "Imaginary 9000"}, {}, commit, 0, "3", "some", {})
    for name, axes in trackers():
        if f".{without}." not in name and f".{only}" in name:
            values = [FIGURES.get(name.partition(".track_")[2], 1) for _ in itertools.product(*axes)]
            nothing = [None] * len(values)
            benchmark = {"name": name, "params": [list(map(repr, axis)) for axis in axes], "version": "1"}
            results.add_result(benchmark, BenchmarkResult(values, nothing, nothing, 0, "", None))
    results.save(str(root / "asv_results"))
    return root / f"asv_results/some/{commit[:8]}-some.json"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "docs").mkdir()
    for page in ("README.md", "docs/performance.md"):
        shutil.copy(ROOT / page, tmp_path / page)
    shutil.copytree(ROOT / "asv_results", tmp_path / "asv_results")
    return tmp_path


def test_every_goal_has_a_workload_and_every_workload_a_row(root):
    run = made_up_run(root)
    rows = rows_of(figures_of(Results.load(str(run))))
    names = {row.workload for row in rows if row.group != "Sweep" or tables.is_notable(row)}
    assert [goal for goal in GOALS if not any(re.fullmatch(goal, name) for name in names)] == []
    manual = pages.filled_pages(root, [run])[root / "docs/performance.md"]
    assert [name for name in names if f"\n| {name} |" not in manual.replace("\\*", "*")] == []


def test_the_pages_show_the_run_and_what_it_missed(root):
    run = made_up_run(root)
    assert pages.write_pages(root, [run]) == set()
    manual, readme = (root / "docs/performance.md").read_text(), (root / "README.md").read_text()
    row = "| outer 16384x16384 float32 |"
    missed = "≤ 1.25× floor: **1.50, missed** |"
    assert re.search(rf"{re.escape(row)} 200 \| 300 \|.* 200 \| 750 \|.* 2.5 \| {re.escape(missed)}", manual)
    assert f"{row} {missed}" in readme and "On an Imaginary 9000" in readme
    assert "| sparse_block_gemv wide |" not in readme  # it met its goal
    assert "outer 16384x16384 float32" in ElementTree.parse(root / "docs/speed.svg").getroot().itertext()
    assert pages.present_runs(root) == [run]
    assert pages.filled_pages(root, [run]) == {
        root / "docs/performance.md": manual,
        root / "README.md": readme,
    }


@pytest.mark.parametrize(
    ("peer", "shown"), [(3.004, "3.00"), (2.9964, "**2.996, missed**"), (2.5, "**2.50, missed**")]
)
def test_rounding_hides_no_miss(peer, shown):
    row = Row("ScanGradient", "cumprod f+b", {"tritonops": {"time": 1, "ratio_to_floor": 2}}, {"eager": peer})
    assert str(outcomes(row)[0]) == f"≥ 3× as fast: {shown}"


def test_the_real_pages_show_their_stored_run():
    for page, text in pages.filled_pages(ROOT, pages.present_runs(ROOT)).items():
        assert page.read_text() == text, "run `make bench-docs`"


def test_what_a_run_lacks_keeps_its_figures_and_names_their_commit(root):
    pages.write_pages(root, [old := made_up_run(root)])
    pages.write_pages(root, [new := made_up_run(root, without="CTC", commit="abcdef0123")])
    manual = (root / "docs/performance.md").read_text()
    assert pages.present_runs(root) == [new, old] and "\n| ctc f+b 150, 40, 28, 64 | 300 |" in manual
    assert "figures are from commit `abcdef01`" in manual and "of `CTC` are from commit `01234567`" in manual


def test_timing_one_class_again_changes_only_its_source(root):
    pages.write_pages(root, [made_up_run(root)])
    before = [(root / page).read_text() for page in ("README.md", "docs/speed.svg")]
    pages.write_pages(root, [made_up_run(root, only="Outer", commit="abcdef0123")])
    assert [(root / page).read_text() for page in ("README.md", "docs/speed.svg")] == before
    manual = (root / "docs/performance.md").read_text()
    assert (
        "figures are from commit `01234567`" in manual and "of `Outer` are from commit `abcdef01`" in manual
    )


def test_a_missing_file_changes_no_page(root):
    with pytest.raises(UserError, match="no results file"):
        pages.write_pages(root, [root / "absent.json"])
    for page in ("README.md", "docs/performance.md"):
        assert (root / page).read_text() == (ROOT / page).read_text()


def test_the_small_programs_are_judged_alone_and_by_their_mean():
    figures = {}
    for name, device, ratio in [("lorenz", "cuda", 4), ("metropolis", "cuda", 0.25), ("lorenz", "cpu", 1)]:
        figures[Key("SmallPrograms", "time", (name, device))] = ratio
        figures[Key("SmallPrograms", "ratio_to_peer", (name, device, "numpy"))] = ratio
    met = {row.workload: [one.met for one in outcomes(row)] for row in rows_of(figures)}
    assert met == {
        "lorenz": [False, True],
        "metropolis": [True, False],
        MEANS["SmallPrograms"]: [True, False],
    }


def test_the_everyday_programs_are_judged_by_the_fastest_peer_of_each():
    figures = {}
    for name, ratios in {"Adam": {"compile": 0.5, "jax": 2}, "Jacobi": {"compile": 2, "jax": 0.5}}.items():
        figures[Key("Applications", "time", (name, "frontend"))] = 1
        for peer, ratio in ratios.items():
            figures[Key("Applications", "ratio_to_peer", (name, "frontend", peer))] = ratio
    headline = tables.headline(rows_of(figures))
    assert "| 2 everyday NumPy programs |" in headline
    assert f"| {MEANS['Applications']} | ≥ 0.8× as fast: **0.50, missed** |" in headline


def script_figures(name, ours, cupy, numpy=math.nan, compiles=0):
    figures = {Key("Scripts", "compiles", (name, "again")): compiles}
    for call, time, theirs in zip(("first", "again", "cold"), ours, cupy):
        figures[Key("Scripts", "time", (name, call))] = time
        figures[Key("Scripts", "ratio_to_peer", (name, call, "cupy"))] = time and time / theirs
    return figures | {Key("Scripts", "ratio_to_peer", (name, "first", "numpy")): ours[0] and ours[0] / numpy}


def test_scripts_are_judged_call_by_call_and_against_the_faster_peer():
    figures = script_figures("fast", (1, 0.5, 8), (32, 16, 2))
    figures |= script_figures("slow", (4, 5, 9), (8, 1, 4), numpy=2, compiles=3)
    rows = rows_of(figures)
    assert [[(round(one.measured, 9), one.met) for one in outcomes(row)] for row in rows] == [
        [(1 / 32, True), (0, True), (0.5, True)],
        [(2, False), (3, False), (1.25, False)],
        [(4, True), (3, False)],
    ]
    assert "\n| slow | 2000 | 8000 | 4000 | 1000 | 5000 | 4000 | 9000 | 0.50 |" in tables.scripts(rows)


def test_a_script_that_fails_spoils_the_mean():
    figures = script_figures("fast", (1, 1, 1), (9, 9, 9))
    fast, mean = rows_of(figures | script_figures("broken", [None] * 3, (9, 9, 9), compiles=None))
    assert all(one.met for one in outcomes(fast)) and [one.met for one in outcomes(mean)] == [False, False]


def test_a_familys_range_has_its_workloads_with_no_goal():
    def row(group, workload, peer):
        return Row(group, workload, {"tritonops": {"time": 1}}, {"eager": peer})

    rows = [row("GRU", "gru f+b 256, 32, 256", 3), row("GRU", "no goal", 0.5), row("Applications", "any", 1)]
    headline = tables.headline(rows)
    assert "| 2 | 0.50 to 3.0 |" in headline and "CTC" not in headline


def test_whole_scripts_lead_the_readme(root):
    readme = pages.filled_pages(root, [made_up_run(root)])[root / "README.md"]
    title, _, first, second = readme.partition("On an Imaginary 9000:\n\n")[2].splitlines()[:4]
    assert title.startswith("| whole NumPy programs") and second.startswith("| 10 of other kinds |")
    assert first == "| 13 simulations and loops | 2.5 (2.5) | 2.5 (2.5) | 0.40 (0.40) |"
