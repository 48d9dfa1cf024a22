"""Run the working tree's benchmarks with asv on a commit's code, and store the results."""

import os
import re
from collections.abc import Collection, Mapping
from unittest import mock

from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.console import log
from asv.environment import ExistingEnvironment
from asv.machine import Machine
from asv.results import Results
from asv.runner import BenchmarkResult, run_benchmarks
from asv.util import UserError

from frontend.benchmark._commits import Commit, import_path
from frontend.benchmark._figures import figures_of, is_measured
from frontend.benchmark._machine import hardware, software


class _ThisPython(ExistingEnvironment):
    @property
    def name(self) -> str:  # asv's default name contains the interpreter's path
        return "-".join(f"{name}{version}" for name, version in software().items())


class Suite:
    """The benchmarks whose names, as in `bench_dense.Gemv.track_time`, have a match for `pattern`."""

    def __init__(self, pattern: str = "") -> None:
        self._config = Config.load()
        self._config.branches = []  # or asv would look for the suite in them
        self._python = _ThisPython(self._config, "same", {}, {})
        self._hardware = hardware()
        with mock.patch.dict(os.environ, _search_path(None)):
            self._all = Benchmarks.discover(self._config, None, [self._python], [None])
        log.flush()
        self.names = [name for name in self._all if re.search(pattern, name)]
        if not self.names:
            raise UserError(f"no benchmark's name matches {pattern!r}")

    def measure(self, commit: Commit | None, names: Collection[str], variables: Mapping[str, str]) -> Results:
        results = self._empty(commit)
        self._fill(results, commit, names, variables)
        return results

    def measure_and_store(self, commit: Commit) -> Results:
        """A run that is stopped keeps the benchmarks that it has finished."""
        results = self._empty(commit)
        try:
            self._fill(results, commit, self.names, {})
        finally:
            if any(map(is_measured, figures_of(results).values())):
                self._store(commit, results)
        return results

    def stored(self, commit: Commit, names: Collection[str]) -> Results | None:
        """The commit's results on this machine and software, if they cover the current version of `names`."""
        results = self._empty(commit)
        results.load_data(self._config.results_dir)
        return results if results.get_result_keys(self._all) >= set(names) else None

    def _fill(
        self, results: Results, commit: Commit | None, names: Collection[str], variables: Mapping[str, str]
    ) -> None:
        chosen = self._all.filter_out(set(self._all) - set(names))
        log.set_nitems(len(chosen))
        with mock.patch.dict(os.environ, {**_search_path(commit), **variables}):
            run_benchmarks(
                chosen, self._python, results, show_stderr=True, launch_method=self._config.launch_method
            )
        log.flush()

    def _store(self, commit: Commit, new: Results) -> None:
        """Benchmarks that were not run keep the results that they had."""
        results = self._empty(commit)
        results.load_data(self._config.results_dir)
        for name in new.get_all_result_keys():
            values = new.get_result_value(name, self._all[name]["params"])
            nothing = [None] * len(values)
            results.add_result(self._all[name], BenchmarkResult(values, nothing, nothing, 0, "", None))
        machine = Machine()
        vars(machine).update(self._hardware)
        machine.save(self._config.results_dir)
        self._all.save()
        results.save(self._config.results_dir)

    def _empty(self, commit: Commit | None) -> Results:
        if commit is None:
            return Results.unnamed()
        facts = self._hardware | software()
        return Results(facts, {}, commit.hash, commit.date, facts["python"], self._python.name, {})


def _search_path(commit: Commit | None) -> dict[str, str]:
    path = os.pathsep.join(filter(None, [*import_path(commit), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "ASV_PYTHONPATH": path}
