"""The code in the manual runs, and so does the example."""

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


def test_the_digits_example_learns(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("FRONTEND_DEVICE", "cpu")
    picture = tmp_path / "digits.png"
    command = [sys.executable, ROOT / "examples/read_digits.py", "--steps", "500", "--picture", picture]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert int(re.match(r"read (\d+) of 1000", printed)[1]) > 500
    assert picture.read_bytes().startswith(b"\x89PNG")
