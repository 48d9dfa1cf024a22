"""The code of a commit, in a folder of its own: nothing is checked out or installed."""

import atexit
import functools
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from asv.util import UserError

_HARNESS = Path("frontend", "benchmark")


class Commit(NamedTuple):
    hash: str
    date: int  # in milliseconds, as in asv
    is_here: bool = False  # the working tree is a copy of it, so git is not needed

    @classmethod
    def copied(cls, stamp: str) -> "Commit":
        """From what `git log -1 --format=%H:%ct` prints."""
        if not (found := re.fullmatch(r"([0-9a-f]{40,64}):([0-9]+)", stamp)):
            raise UserError(f"{stamp!r} is not what `git log -1 --format=%H:%ct` prints")
        return cls(found[1], 1000 * int(found[2]), is_here=True)

    @classmethod
    def named(cls, name: str) -> "Commit":
        hash, seconds = _git("log", "-1", "--format=%H %ct", "--end-of-options", name, "--").split()
        return cls(hash.decode(), 1000 * int(seconds))


def _git(*words: str) -> bytes:
    done = subprocess.run(["git", *words], capture_output=True, check=False)
    if done.returncode:
        raise UserError(f"git: {done.stderr.decode().strip()}")
    return done.stdout


def has_changes() -> bool:
    return bool(_git("status", "--porcelain", "--", "*.py", "*.pxd"))


@functools.cache  # a comparison comes back to each commit, and compiling is slow
def import_path(commit: Commit | None) -> list[str]:
    """The folders to import a commit's packages from, with extensions built. None is the working tree."""
    name, plugins = commit.hash[:8] if commit else "the working tree", _plugin_packages()
    folder = Path.cwd() if commit is None or commit.is_here else _exported(commit)
    path = [str(place) for place in (folder / "src", folder) if place.is_dir()]
    for package in plugins:  # a missing package would silently be replaced by the installed one
        if PathFinder.find_spec(package, path) is None:
            raise UserError(f"{name} has no package {package!r}, in this folder or in its src")
    if (folder / "setup.py").exists():
        command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        if subprocess.run(command, cwd=folder, check=False).returncode:
            raise UserError(f"the extensions of {name} failed to build")
    return path


def _plugin_packages() -> set[str]:
    if not (file := Path("pyproject.toml")).exists():
        raise UserError(f"there is no {file} here: run this in the folder of the package")
    groups = tomllib.loads(file.read_text()).get("project", {}).get("entry-points", {})
    return {re.split(r"[.:]", module)[0] for module in groups.get("tritonops.plugins", {}).values()}


def _exported(commit: Commit) -> Path:
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    subprocess.run(["tar", "-xC", folder], input=_git("archive", commit.hash), check=True)
    if _HARNESS.is_dir():  # in this project's own repository, all commits get the current harness
        shutil.rmtree(folder / _HARNESS, ignore_errors=True)
        shutil.copytree(_HARNESS, folder / _HARNESS)
    return folder
