"""Fill the marked parts of the README and the manual from one stored run.

A part lies between `<!-- bench: WORDS -->` and `<!-- end -->`. Its words are `run FILE`, `headline`, or the
names of benchmark classes and of extra columns.
"""

import re
from pathlib import Path

from asv.results import Results
from asv.util import UserError

from asv_tools import chart, tables
from asv_tools.figures import figures_of
from asv_tools.rows import Row, rows_of

_RESULTS, _MANUAL, _CHART = "asv_results", "docs/performance.md", "docs/speed.svg"
_PART = re.compile(r"<!-- bench: (.*?) -->\n.*?<!-- end -->", re.DOTALL)


def present_run(root: Path) -> Path:
    """The results file that the pages show."""
    named = re.search(r"<!-- bench: run (\S+) -->", (root / _MANUAL).read_text())
    if named is None:
        raise UserError(f"{_MANUAL} names no stored run: give one, as in RESULTS={_RESULTS}/...json")
    return root / _RESULTS / named[1]


def _load(run: Path) -> tuple[Results, list[Row]]:
    if not run.is_file():
        raise UserError(f"there is no results file {run}")
    results = Results.load(str(run))
    return results, rows_of(figures_of(results))


def filled_pages(root: Path, run: Path) -> dict[Path, str]:
    results, rows = _load(run)
    facts = results.params

    def part(found: re.Match[str]) -> str:
        words = found[1].split()
        if words[0] == "run":
            words[1:] = [f"{run.parent.name}/{run.name}"]
            text = (
                f"These figures are from commit `{results.commit_hash[:8]}` on an {facts['gpu']}, "
                f"with {facts['num_cpu']} cores of {facts['cpu']},\nPython {facts['python']}, "
                f"torch {facts['torch']}, Triton {facts['triton']} and NumPy {facts['numpy']}.\n\n"
                f"![The speed-up of each workload that has a goal]({Path(_CHART).name})"
            )
        elif words[0] == "headline":
            text = f"On an {facts['gpu']}:\n\n{tables.headline(rows)}"
        else:
            groups = [word for word in words if word[0].isupper()]
            if missing := set(groups) - {row.group for row in rows}:
                raise UserError(f"{run.name} has no figures for {', '.join(sorted(missing))}")
            text = tables.workloads([row for group in groups for row in rows if row.group == group], words)
        return f"<!-- bench: {' '.join(words)} -->\n\n{text}\n\n<!-- end -->"

    return {page: _PART.sub(part, page.read_text()) for page in (root / _MANUAL, root / "README.md")}


def write_pages(root: Path, run: Path | None) -> None:
    run = run or present_run(root)
    for page, text in filled_pages(root, run).items():
        page.write_text(text)
    results, rows = _load(run)
    chart.draw(rows, results.params["gpu"], root / _CHART)
