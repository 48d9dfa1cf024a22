"""The folder of compiled kernels. Compiling needs no GPU, but a process that is not interpreting."""

import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import frontend as fnp
from tritonops.runtime import triton_cache

COMPILE = """
import hashlib
from tritonops.runtime import binaries, launcher

text = "import triton, triton.language as tl\\n@triton.jit\\ndef put(p, n):\\n    tl.store(p, n + {})\\n"
sources = [binaries.Source(text.format(i), "put", ("int64",), (), ()) for i in range(3)]
images = [binary.image for binary in binaries.binaries_for(sources, 90)]
assert len(set(images)) == 3 and all(image.startswith(b"\\x7fELF") for image in images)
print(launcher.counts.compiles, hashlib.sha256(b"".join(images)).hexdigest())
"""
RUN = """
import numpy as np, frontend as fnp
x = fnp.array(np.ones((3, 4)))
print(fnp.cumsum(fnp.exp(x - 1).sum(0) @ x.T).tolist() == [12, 24, 36], fnp.stats()["compiles"])
"""


def start(script, folder, stderr=None, **more):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment |= {"TRITONOPS_CACHE_DIR": str(folder), "FRONTEND_HOST_LIMIT": "0", **more}
    return subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def printed(process):
    words = process.communicate()[0].split()
    assert process.returncode == 0
    return words


@pytest.mark.slow
def test_processes_share_the_folder_and_damage_costs_a_compile(tmp_path):
    (_, digest), (_, other) = map(printed, [start(COMPILE, tmp_path) for _ in range(2)])
    assert other == digest and printed(start(COMPILE, tmp_path)) == ["0", digest]
    cut, flipped, _ = files = sorted(tmp_path.iterdir())
    cut.write_bytes(cut.read_bytes()[:-9])
    flipped.write_bytes(flipped.read_bytes().replace(b"ELF", b"ELG"))
    assert printed(start(COMPILE, tmp_path)) == ["2", digest]
    assert sorted(tmp_path.iterdir()) == files and all(b"\x7fELF" in file.read_bytes() for file in files)


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_costs_a_compile(tmp_path):
    (tmp_path / "file").touch()  # even root cannot write below a file
    blocked = str(tmp_path / "file" / "cache")
    assert printed(start(COMPILE, blocked, TRITON_CACHE_DIR=blocked))[0] == "3"


@pytest.mark.slow
def test_a_terminal_is_told_of_compiles_and_a_full_folder_needs_no_triton(tmp_path):
    impatient = "from tritonops.runtime import waiting; waiting._PATIENCE_SECONDS = 0\n"
    script = f"{impatient}{COMPILE}import sys; print('triton' in sys.modules); print('end', file=sys.stderr)"
    screen, terminal = pty.openpty()
    with open(screen) as lines, open(terminal) as stderr:
        assert [printed(start(script, tmp_path, stderr))[-1] for _ in range(2)] == ["True", "False"]
        (told,), again = (list(iter(lines.readline, "end\n")) for _ in range(2))
    assert told.startswith("tritonops: compiling 3 generated kernels") and again == []


@pytest.mark.slow
def test_no_compile_hashes_triton_and_other_code_gets_its_key_back(tmp_path):
    before = "from triton.runtime import cache; key = cache.triton_key\n"
    after = "print(key.cache_info().misses, cache.triton_key is key)"
    assert printed(start(before + COMPILE + after, tmp_path))[-2:] == ["0", "True"]


@pytest.mark.parametrize(
    "name", ["_C/libtriton.so", "backends/nvidia/compiler.py", "language/extra/cuda/libdevice.py"]
)
def test_the_quick_key_follows_tritons_files(tmp_path, name):
    file, keys = tmp_path / name, {triton_cache._fingerprint(tmp_path)}
    file.parent.mkdir(parents=True)
    for text, date in ("a", 1), ("b", 2), ("bb", 2):
        file.write_text(text)
        os.utime(file, (date, date))
        keys.add(triton_cache._fingerprint(tmp_path))
    assert len(keys) == 4


@pytest.mark.gpu
def test_a_second_process_compiles_nothing_and_survives_damage(tmp_path):
    def run():
        right, compiles = printed(start(RUN, tmp_path / "ours", TRITON_CACHE_DIR=str(tmp_path / "triton")))
        assert right == "True"
        return int(compiles)

    assert (first := run()) >= 3 and run() == 0
    for file in tmp_path.rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:20])
    assert run() == first


@pytest.mark.parametrize(
    "f",
    [
        lambda x: fnp.tanh(x) * 2,
        lambda x: (x[1:] * 2).sum(),
        lambda x: x / x.max(),
        lambda x: (x[:, None] * fnp.array([1.0, 2, 3, 4, 5], np.float32)).sum(0),
    ],
    ids=["map", "sum", "normalise", "columns"],
)
def test_sizes_up_to_a_million_need_at_most_8_variants_of_a_kernel(kernels, f):
    variants = {}
    for size in {*range(2, 40), *np.geomspace(40, 10**6, 60).astype(int), *2 ** np.arange(1, 20)}:
        for step in fnp.explain(f(fnp.array(np.ones(size, np.float32)))).steps:
            for number, source in enumerate(step.source.split("@triton.jit")[1:]):
                variants.setdefault((step.name, number), set()).add(source.split("import triton")[0].strip())
    assert max(map(len, variants.values())) <= 8
