"""The commands behind `make bench` and its kin. Run them in the root of the checkout."""

import argparse
import signal
import sys
from pathlib import Path

from asv.console import log
from asv.util import UserError

from asv_tools.commits import Commit, has_changes
from asv_tools.comparing import compare
from asv_tools.figures import figures_of, is_measured
from asv_tools.pages import write_pages
from asv_tools.running import Suite


def _run(pattern: str, name: str, quick: bool, copy_of: str | None) -> bool:
    commit = None if quick else Commit.copied(copy_of) if copy_of else Commit.named(name)
    if commit and not copy_of and name == "HEAD" and has_changes():
        log.warning("Measuring HEAD, without your changes: `make bench-compare A=HEAD` measures those.")
    suite = Suite(pattern)
    if commit:
        results = suite.measure_and_store(commit)
    else:
        results = suite.measure(None, suite.names, {"FRONTEND_BENCHMARK_QUICK": "1"})
    figures = figures_of(results)
    failed = [key for key, value in figures.items() if value is None]
    measured = sum(map(is_measured, figures.values()))
    print(
        f"Measured {measured} figures, skipped {len(figures) - measured - len(failed)}, failed {len(failed)}."
    )
    if not measured and not failed:
        raise UserError("nothing was measured: these benchmarks need a GPU, or code that the commit lacks")
    return not failed


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m asv_tools", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="measure a commit, and store the results")
    run.add_argument("commit", nargs="?", default="HEAD")
    run.add_argument("--quick", action="store_true", help="try each benchmark on the working tree")
    run.add_argument(
        "--copy-of", metavar="HASH:SECONDS", help="the commit that this tree, with no git, is a copy of"
    )
    comparison = commands.add_parser("compare", help="fail if B is worse than A")
    comparison.add_argument("A")
    comparison.add_argument("B", nargs="?", help="by default, the working tree")
    for command in (run, comparison):
        command.add_argument("-b", "--bench", default="", help="a regular expression for benchmarks' names")
    docs = commands.add_parser("docs", help="write the tables and the chart")
    docs.add_argument("results", nargs="*", type=Path, help="results files, to go before the docs' own")
    return parser


def main() -> bool:
    options = _parser().parse_args()
    log.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C: store, and stop asv's processes
    if options.command == "run":
        return _run(options.bench, options.commit, options.quick, options.copy_of)
    if options.command == "compare":
        old, new = Commit.named(options.A), Commit.named(options.B) if options.B else None
        return compare(Suite(options.bench), old, new)
    if missing := write_pages(Path.cwd(), options.results):
        log.warning(f"No run has figures for {', '.join(sorted(missing))}.")
    return True


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except UserError as error:
        sys.exit(f"error: {error}")
