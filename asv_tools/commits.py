"""The code of a commit, in a folder of its own: the checkout is never touched, and nothing is installed."""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from asv.util import UserError

_HARNESS = Path("frontend", "benchmark")


class Commit(NamedTuple):
    hash: str
    date: int  # in milliseconds, as asv has it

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
    return bool(_git("status", "--porcelain", "--", "*.py"))


@contextlib.contextmanager
def source_of(commit: Commit | None) -> Iterator[Path]:
    """None is the working tree."""
    if commit is None:
        yield Path.cwd()
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xC", folder], input=_git("archive", commit.hash), check=True)
        if _HARNESS.is_dir():  # one way of measuring serves all commits, even those from before it
            shutil.rmtree(folder / _HARNESS, ignore_errors=True)
            shutil.copytree(_HARNESS, folder / _HARNESS)
        yield Path(folder)
