"""The manual builds, its code runs, and so do the examples: all with the host limit that users have."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from public_names import own_public_names

from frontend._runtime import plans

ROOT = Path(__file__).parent.parent
BLOCKS = re.compile(r"```python\n(.*?)```", re.DOTALL)
README = ROOT / "README.md"
PAGES = {page: page.read_text() for page in (README, *sorted(ROOT.glob("docs/**/*.md")))}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCKS.search(PAGES[page])], ids=lambda page: page.name
)
def test_code_blocks_run(device, on_host, page, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    script = tmp_path / "page.py"  # Triton reads a kernel's source from its file
    script.write_text("\n".join(BLOCKS.findall(PAGES[page])))
    try:
        exec(compile(script.read_text(), script, "exec"), {"__name__": "page"})
    finally:
        plans.forget_plans()
    assert "nothing to run" not in capsys.readouterr().out  # as `explain` says of small arrays


def test_no_python_stands_in_a_block_that_is_not_run():
    for page, text in PAGES.items():
        for label, code in re.findall(
            r"^ *(?:```|~~~)(.*?)\n(.*?)^ *(?:```|~~~)$", text, re.DOTALL | re.MULTILINE
        ):
            looks_like_python = label.startswith("py") or re.search(
                r"^(import|from) |fnp\.", code, re.MULTILINE
            )
            assert not looks_like_python or code in BLOCKS.findall(text), page


def test_the_readme_links_to_every_page_and_to_nothing_else():
    """MkDocs checks the links between pages."""
    linked = {ROOT / target for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[README])}
    assert not [path for path in linked if not path.exists()]
    assert not set(ROOT.glob("docs/*.md")) - linked


def test_the_files_that_pages_name_exist():
    named = re.findall(r"(?<![\w/.])(?:examples|tests|asv_\w+)/[\w/.-]*\w", "\n".join(PAGES.values()))
    assert named and not [path for path in named if "..." not in path and not (ROOT / path).exists()]


@pytest.mark.slow
def test_the_tutorial_runs(device, on_host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    scope = {"__name__": "tutorial"}
    for cell in json.loads((ROOT / "docs" / "tutorial.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), scope)
    assert scope["np"].explain(scope["curvature"]).steps
    assert abs(scope["params"]["rate"].item() - 0.7) < 0.02
    assert abs(scope["best"].x - [0.7, 2]).max() < 0.02


def test_every_public_name_of_our_own_has_a_docstring():
    assert not [path for path, value in own_public_names().items() if not value.__doc__]


def is_function(value):
    """The compiled core wraps some."""
    return callable(value) and inspect.isfunction(inspect.unwrap(value))


@pytest.mark.slow
def test_the_site_builds_with_every_public_name_in_its_reference(tmp_path):
    pytest.importorskip("mkdocstrings")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    pages = {page: page.read_text() for page in tmp_path.rglob("*.html")}
    assert not [page for page, text in pages.items() if re.search(r'<(script|link)[^>]*"(https?:)?//', text)]

    reference = "".join(text for page, text in pages.items() if page.parent.name == "reference")
    entries = dict(re.findall(r'<h\d id="([\w.]+)"(.*?)(?=<h\d |$)', reference, re.DOTALL))
    names = own_public_names()
    assert {"frontend.jit", "frontend.nn.max_pool2d", "tritonops.crop"} <= names.keys()
    for path, value in list(names.items()):
        if inspect.isclass(value):
            methods = {name: one for name, one in vars(value).items() if is_function(one)}
            own = [name for name in methods if name[0] != "_" and not hasattr(np.ndarray, name)]
            names |= {f"{path}.{name}": methods[name] for name in own}
    assert not names.keys() - entries.keys()
    for path, value in names.items():
        if is_function(value):
            shown = re.search(r"doc-signature.*?</pre>", entries[path], re.DOTALL)[0]
            words = re.findall(r"\w+", re.sub("<[^>]*>", "", shown))
            assert set(inspect.signature(value).parameters) - {"self"} <= set(words), path


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.delenv("FRONTEND_HOST_LIMIT", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("FRONTEND_DEVICE", "cpu")

    def run(name, steps, *options):
        picture = tmp_path / "picture.png"
        command = [
            sys.executable,
            ROOT / "examples" / name,
            "--steps",
            str(steps),
            "--picture",
            picture,
            *options,
        ]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert picture.read_bytes().startswith(b"\x89PNG")
        return printed

    return run


@pytest.mark.slow
def test_the_digits_example_learns(run_example):
    assert int(re.match(r"read (\d+) of 1000", run_example("read_digits.py", 500))[1]) > 500


@pytest.mark.slow
def test_each_output_layer_of_the_language_model_beats_counting(run_example):
    right = dict(re.findall(r"(\w+): (\S+)% right", run_example("language_model.py", 400)))
    assert all(
        float(right[name]) > float(right["unigram"]) + 1 for name in ("softmax", "h_softmax", "factored")
    )


@pytest.mark.slow
def test_the_language_model_reads_a_named_file(run_example, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("Größer als Öl ist kaum ein Wort.\n" * 40, "utf-16")
    printed = run_example("language_model.py", 60, text, "--encoding", "utf-16", "--layer", "h_softmax")
    assert "8 different ones" in printed and "h_softmax: 100.0% right" in printed
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_example("language_model.py", 1, text)
    assert "is not utf-8; name its encoding with --encoding" in failure.value.stderr


@pytest.mark.slow
def test_the_text_example_beats_counting(run_example):
    scores = re.search(r"recurrent (\S+), unigram (\S+), bigram (\S+)", run_example("predict_text.py", 100))
    recurrent, unigram, bigram = map(float, scores.groups())
    assert recurrent < bigram < unigram


@pytest.mark.slow
def test_the_wave_example_cuts_its_misfit_a_hundredfold(run_example):
    printed = run_example("fit_waves.py", 300, "--size", "64", "--iterations", "15")
    before, after, error = re.search(r"(\S+) at first, (\S+) at last.* (\d+)%", printed).groups()
    assert float(after) < float(before) / 100 and int(error) < 20


@pytest.mark.slow
def test_the_rbm_halves_its_reconstruction_error(run_example):
    before, after = re.search(r"(\S+) before training, (\S+) after", run_example("conv_rbm.py", 200)).groups()
    assert float(after) < float(before) / 2
