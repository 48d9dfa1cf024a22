"""The packages as users get them: built, installed outside the checkout, and run there."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
PACKAGES = ("_tritonops", "tritonops", "frontend")
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


def copy_of(names, folder):
    """Building leaves files beside the source, and would pack stale ones."""
    folder.mkdir()
    for path in names:
        if path.is_dir():
            shutil.copytree(path, folder / path.name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
        else:
            shutil.copy(path, folder)
    return folder


def python(*words, cwd=None, status=0, **variables):
    """It builds with the flags that compile quickest."""
    variables = os.environ | {"FRONTEND_COMPILED": "1", "CFLAGS": "-O0"} | variables
    done = subprocess.run([sys.executable, *words], cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


class Environment:
    """A new one, which borrows our dependencies but not the checkout."""

    def __init__(self, folder, *packages, without=None):
        venv.create(folder)
        self.folder, site = folder, next(folder.glob("lib/*/site-packages"))
        python("-m", "pip", "install", *OFFLINE, "--target", site, *packages)
        borrowed = [Path(sysconfig.get_path("purelib")), *map(Path, sys.path)]
        for entry in (x for path in borrowed if any(path.glob("*.dist-info")) for x in path.iterdir()):
            name = re.split(r"[-.]", entry.name)[0]
            if name not in (without, "tritonops", "__editable__") and not (site / entry.name).exists():
                (site / entry.name).symlink_to(entry)

    def run(self, *words, cwd=None, status=0, **variables):
        ours = (
            "PYTHONPATH",
            "TRITON_INTERPRET",
            "FRONTEND_DEVICE",
            "FRONTEND_COMPILED",
            "PYTEST_XDIST_WORKER",
        )
        variables |= {name: value for name, value in os.environ.items() if name not in (*ours, *variables)}
        command = [self.folder / "bin" / "python", *words]
        done = subprocess.run(command, cwd=cwd or self.folder, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    names = ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "asv_tools", *PACKAGES)
    source = copy_of([ROOT / name for name in names], folder / "source")
    python("-c", f"from setuptools import build_meta; build_meta.build_sdist({str(folder)!r})", cwd=source)
    return next(folder.glob("*.tar.gz"))


def wheel_from(source, folder, **variables):
    python("-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, source, **variables)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def pure_wheel(sdist, tmp_path_factory):
    return wheel_from(sdist, tmp_path_factory.mktemp("wheel"), CC="no-such-compiler")


def files_in(wheel):
    return {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}


@pytest.mark.slow
def test_a_wheel_has_the_packages_their_types_and_the_compiled_core(sdist, pure_wheel, tmp_path):
    """The only test that compiles the core: a fixture would do it again in each worker."""
    sources = {str(path.relative_to(ROOT)) for name in PACKAGES for path in (ROOT / name).rglob("*.py")}
    assert files_in(pure_wheel) == sources | {f"{name}/py.typed" for name in PACKAGES}
    assert not [name for name in tarfile.open(sdist).getnames() if name.endswith((".c", ".so"))]
    wheel = wheel_from(sdist, tmp_path)
    compiled = {f"frontend/_core/{path.stem}{SUFFIX}" for path in ROOT.glob("frontend/_core/*.pxd")}
    assert files_in(wheel) == files_in(pure_wheel) | compiled

    environment = Environment(tmp_path / "env", wheel)
    assert "core       compiled" in environment.run("-m", "frontend")
    assert "core       not compiled" in environment.run("-m", "frontend", FRONTEND_COMPILED="0")


@pytest.mark.slow
def test_a_fault_stops_the_build_and_no_stale_extension_survives(tmp_path):
    core = tmp_path / "frontend" / "_core"
    core.mkdir(parents=True)
    shutil.copy(ROOT / "setup.py", tmp_path)
    for file in (core.parent / "__init__.py", core / "__init__.py", core / "node.py", core / f"gone{SUFFIX}"):
        file.touch()

    def built(declarations, **options):
        (core / "node.pxd").write_text(declarations)
        log = python("setup.py", "build_ext", "--inplace", cwd=tmp_path, **options)
        return [path.name for path in core.iterdir() if path.suffix in (".so", ".c")], log

    for declarations, options, complaint in [
        ("cdef nonsense x", {"status": 1}, "'nonsense' is not a type"),
        ('cdef extern from "absent.h":\n    pass', {"status": 1}, "absent.h"),
        ("", {"CFLAGS": "-nostdinc"}, "left uncompiled"),
    ]:
        (core / f"node{SUFFIX}").touch()
        files, log = built(declarations, **options)
        assert files == [] and complaint in log
    (core / f"gone{SUFFIX}").touch()
    assert built("")[0] == [f"node{SUFFIX}"]


@pytest.mark.slow
def test_cpu_works_without_triton_or_a_compiler(pure_wheel, tmp_path):
    environment = Environment(tmp_path / "env", pure_wheel, without="triton")
    report = environment.run("-m", "frontend", FRONTEND_DEVICE="cpu")
    assert "core       not compiled" in report and "Get a C compiler" in report
    assert "triton     not installed" in report and report.count("\nok ") == 5
    example = shutil.copy(ROOT / "examples" / "read_digits.py", tmp_path)
    assert "of 1000" in environment.run(example, "--steps", "3", FRONTEND_DEVICE="cpu")
    assert "unknown device 'tpu'" in environment.run("-m", "frontend", FRONTEND_DEVICE="tpu", status=1)
    assert "needs Triton" in environment.run("-m", "frontend", FRONTEND_DEVICE="interpret", status=1)


def test_the_self_check_fails_on_a_wrong_number(on_cpu, monkeypatch, capsys):
    import frontend as fnp
    from frontend.__main__ import _main

    monkeypatch.setattr(fnp.Array, "cumsum", lambda x, axis: 1.001 * fnp.cumsum(x, axis))
    with pytest.raises(SystemExit, match="1"):
        _main()
    assert re.findall("FAILED +(.*)", capsys.readouterr().out) == ["a scan"]


@pytest.mark.slow
def test_a_plugin_from_outside(pure_wheel, tmp_path, kernels):
    plugin = copy_of((ROOT / "examples" / "plugin").iterdir(), tmp_path / "plugin")
    environment = Environment(tmp_path / "env", pure_wheel, plugin)
    shutil.rmtree(plugin / "snake")  # leaving the installed one
    never_imported = "import frontend as np; x = np.array([1., 2.]); print(np.explain(x + np.sin(x) ** 2))"
    assert "snake" in environment.run("-c", never_imported, FRONTEND_HOST_LIMIT="0")
    assert "plugins    snake" in environment.run("-m", "frontend")
    assert "11 passed" in environment.run("-m", "pytest", "-q", "-p", "no:benchmark", cwd=plugin)

    pytest.importorskip("asv")
    shutil.copytree(ROOT / "examples" / "plugin" / "snake", plugin / "snake")
    commit = "git add snake/*.py && git -c user.name=Test -c user.email=test@example.com commit -qm Snake"
    slower = "echo 'snake = lambda x, op=snake: fnp.maximum(op(x), x)' >> snake/__init__.py"
    subprocess.run(f"git init -q && {commit} && {slower} && {commit}", shell=True, cwd=plugin, check=True)
    # Towards the faster commit, as a regression would be measured three times over.
    report = environment.run(
        "-m", "frontend.benchmark", "compare", "HEAD", "HEAD~", "-b", "launches", cwd=plugin
    )
    launches = [count for count in re.findall(r"2\^\d+ +(\S+)", report) if count != "n/a"]
    assert "".join(launches) == ("21" if kernels == "interpret" else "222111") and "None got worse" in report
