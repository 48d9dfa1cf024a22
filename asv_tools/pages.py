"""Fill the marked parts of the README and the manual from stored runs.

A part lies between `<!-- bench: WORDS -->` and `<!-- end -->`. Its words are `run FILES`, `headline`, or the
names of benchmark classes and of extra columns, `calls` for the table of scripts, or `notable` for only some
rows. A class's figures come from the first run that has any.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from asv.results import Results
from asv.util import UserError

from asv_tools import chart, tables
from asv_tools.goals import outcomes
from asv_tools.rows import Row, rows_of
from frontend.benchmark._figures import figures_of

_RESULTS, _MANUAL, _CHART = "asv_results", "docs/performance.md", "docs/speed.svg"
_PART = re.compile(r"<!-- bench: (.*?) -->\n.*?<!-- end -->", re.DOTALL)


class _Run(NamedTuple):
    file: Path
    results: Results
    rows: list[Row]  # those that the pages show from this run

    def described(self) -> str:
        facts = self.results.params
        return (
            f"from commit `{self.results.commit_hash[:8]}` on an {facts['gpu']}, "
            f"with {facts['num_cpu']} cores of {facts['cpu']},\nPython {facts['python']}, "
            f"torch {facts['torch']}, Triton {facts['triton']} and NumPy {facts['numpy']}."
        )


def present_runs(root: Path) -> list[Path]:
    """The results files that the pages show."""
    named = re.search(r"<!-- bench: run (.*?) -->", (root / _MANUAL).read_text())
    return [root / _RESULTS / name for name in named[1].split()] if named else []


def _groups(words: Sequence[str]) -> list[str]:
    return [word for word in words if word[0].isupper() and "/" not in word]


def _load(root: Path, files: Sequence[Path]) -> tuple[list[_Run], list[Row], set[str]]:
    """The runs that have something to show, their rows in the manual's order, and the classes they lack."""
    order = _groups(" ".join(_PART.findall((root / _MANUAL).read_text())).split())
    wanted = set(order)
    runs = []
    for file in files:
        if not file.is_file():
            raise UserError(f"there is no results file {file}")
        results = Results.load(str(file))
        if rows := [row for row in rows_of(figures_of(results)) if row.group in wanted]:
            runs.append(_Run(file, results, rows))
            wanted -= {row.group for row in rows}
    if not runs:
        raise UserError(f"no run has figures to show: give one, as in RESULTS={_RESULTS}/...json")
    shown = sorted((row for run in runs for row in run.rows), key=lambda row: order.index(row.group))
    return runs, shown, wanted


def _cards(runs: Sequence[_Run]) -> str:
    """The names of the GPUs on which the headline's and the chart's figures were measured."""

    def is_shown(row: Row) -> bool:
        return bool(outcomes(row)) or tables.is_in_a_family(row)

    shown = [run for run in runs if any(map(is_shown, run.rows))]
    return " and an ".join(dict.fromkeys(run.results.params["gpu"] for run in shown))


def _sources(runs: Sequence[_Run]) -> str:
    first, *others = sorted(runs, key=lambda run: -len(run.rows))
    paragraphs = [f"These figures are {first.described()}"]
    for run in others:
        groups = ", ".join(dict.fromkeys(f"`{row.group}`" for row in run.rows))
        paragraphs.append(f"Those of {groups} are {run.described()}")
    return "\n\n".join(
        [*paragraphs, f"![The speed-up of each workload that has a goal]({Path(_CHART).name})"]
    )


def filled_pages(root: Path, files: Sequence[Path]) -> dict[Path, str]:
    runs, rows, _ = _load(root, files)

    def part(found: re.Match[str]) -> str:
        words = found[1].split()
        if words[0] == "run":
            words[1:] = [f"{run.file.parent.name}/{run.file.name}" for run in runs]
            text = _sources(runs)
        elif words[0] == "headline":
            text = f"On an {_cards(runs)}:\n\n{tables.headline(rows)}"
        else:
            shown = [row for group in _groups(words) for row in rows if row.group == group]
            shown = [*filter(tables.is_notable, shown)] if "notable" in words else shown
            table = tables.scripts(shown) if "calls" in words else tables.workloads(shown, words)
            text = table if shown else "No stored run has these figures."
        return f"<!-- bench: {' '.join(words)} -->\n\n{text}\n\n<!-- end -->"

    return {page: _PART.sub(part, page.read_text()) for page in (root / _MANUAL, root / "README.md")}


def write_pages(root: Path, new: Sequence[Path]) -> set[str]:
    """Figures that the new runs lack are kept. Returns the benchmark classes that no run has."""
    files = [*new, *present_runs(root)]
    runs, rows, missing = _load(root, files)
    for page, text in filled_pages(root, files).items():
        page.write_text(text)
    chart.draw(rows, _cards(runs), root / _CHART)
    return missing
