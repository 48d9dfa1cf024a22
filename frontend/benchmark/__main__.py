"""Measure or compare commits with asv. Run it beside a package's pyproject.toml and asv.conf.json."""

import argparse
import signal
import sys

from asv.console import log
from asv.util import UserError

from frontend.benchmark._commits import Commit, has_changes
from frontend.benchmark._comparing import compare
from frontend.benchmark._figures import figures_of, is_measured
from frontend.benchmark._running import Suite


def _run(pattern: str, name: str, quick: bool, copy_of: str | None) -> bool:
    commit = None if quick else Commit.copied(copy_of) if copy_of else Commit.named(name)
    if commit and not copy_of and name == "HEAD" and has_changes():
        log.warning("Measuring HEAD, without your changes: comparing with HEAD measures those.")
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
    parser = argparse.ArgumentParser(prog="python -m frontend.benchmark", description=__doc__)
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
    return parser


def _main() -> bool:
    options = _parser().parse_args()
    log.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C: store, and stop asv's processes
    if options.command == "run":
        return _run(options.bench, options.commit, options.quick, options.copy_of)
    old, new = Commit.named(options.A), Commit.named(options.B) if options.B else None
    return compare(Suite(options.bench), old, new)


if __name__ == "__main__":
    try:
        sys.exit(0 if _main() else 1)
    except UserError as error:
        sys.exit(f"error: {error}")
