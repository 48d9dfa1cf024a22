"""The code in the manual runs, and so do the examples."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from frontend.runtime import plans

ROOT = Path(__file__).parent.parent
BLOCKS = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCKS.search(page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(kernels, page, tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    script = tmp_path / "page.py"  # Triton reads a kernel's source from its file
    script.write_text("\n".join(BLOCKS.findall(page.read_text())))
    try:
        exec(compile(script.read_text(), script, "exec"), {"__name__": "page"})
    finally:
        plans.forget_plans()


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("FRONTEND_DEVICE", "cpu")

    def run(name, steps):
        picture = tmp_path / "picture.png"
        command = [sys.executable, ROOT / "examples" / name, "--steps", str(steps), "--picture", picture]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert picture.read_bytes().startswith(b"\x89PNG")
        return printed

    return run


def test_the_digits_example_learns(run_example):
    assert int(re.match(r"read (\d+) of 1000", run_example("read_digits.py", 500))[1]) > 500


def test_the_text_example_beats_counting(run_example):
    scores = re.search(r"recurrent (\S+), unigram (\S+), bigram (\S+)", run_example("predict_text.py", 100))
    recurrent, unigram, bigram = map(float, scores.groups())
    assert recurrent < bigram < unigram
