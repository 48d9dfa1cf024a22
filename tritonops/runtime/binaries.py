"""Compile generated kernels side by side, and keep them on disk.

A file is named for all that its kernel depends on, starts with a checksum, and is renamed into place. So
processes can share the folder, and a file that is damaged, or cannot be written, costs only a compile.
"""

import contextlib
import functools
import hashlib
import importlib.util
import json
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from tritonops.runtime.internals import obstacle, public_route_was_chosen
from tritonops.runtime.launcher import counts, kernel_from_source
from tritonops.runtime.triton_cache import private_cache

_FORMAT = 1
_MOST_THREADS = 16


class Source(NamedTuple):
    """A kernel that takes pointers aligned to 16 bytes, then 64-bit integers, then constants."""

    text: str
    name: str
    pointers: tuple[str, ...]  # torch's names for their dtypes
    options: tuple[tuple[str, Any], ...]  # constants, and Triton's launch options
    helpers: tuple[Path, ...]  # files and folders with the functions that it calls


class Binary(NamedTuple):
    name: str
    threads: int
    shared: int
    image: bytes


def folder() -> Path:
    if chosen := os.environ.get("TRITONOPS_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tritonops"


def binaries_for(sources: Sequence[Source], architecture: int) -> list[Binary] | None:
    """None if they must be launched by Triton's public route."""
    if public_route_was_chosen():
        return None
    paths = [folder() / f"{_digest(source, architecture)}.kernel" for source in sources]
    found = {path: _read(path) for path in paths}
    missing = {path: source for path, source in zip(paths, sources) if found[path] is None}
    if missing and obstacle():  # asked only now, as a full cache spares the import of Triton
        return None
    counts.kernels.update(paths)
    if missing:
        threads = min(len(missing), len(os.sched_getaffinity(0)), _MOST_THREADS)
        with private_cache(), ThreadPoolExecutor(threads) as pool:
            kernels = {path: load(source) for path, source in missing.items()}
            jobs = {
                path: pool.submit(_compile, kernels[path], missing[path], architecture) for path in missing
            }
            for path, job in jobs.items():
                # Python's parser can fail among threads. A fault of the kernel's own comes back.
                failed = job.exception() is not None
                made = _compile(kernels[path], missing[path], architecture) if failed else job.result()
                counts.compiles += 1
                found[path] = made
                _write(path, made)
    return [binary for path in paths if (binary := found[path]) is not None]


@functools.cache
def _kernel(text: str, name: str) -> Any:
    return kernel_from_source(text, name, f"generated_{hashlib.sha256(text.encode()).hexdigest()[:20]}")


def load(source: Source) -> Any:
    """The kernel as Triton's function."""
    return _kernel(source.text, source.name)


def _compile(kernel: Any, source: Source, architecture: int) -> Binary:
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import MockTensor, mangle_type

    constants = {name: value for name, value in source.options if name in kernel.arg_names}
    signature = {name: "constexpr" if name in constants else "i64" for name in kernel.arg_names}
    for name, dtype in zip(kernel.arg_names, source.pointers):
        signature[name] = mangle_type(MockTensor(getattr(torch, dtype)))
    aligned = {(place,): [["tt.divisibility", 16]] for place in range(len(source.pointers))}
    compiled = triton.compile(
        triton.compiler.ASTSource(kernel, signature, constants, aligned),
        GPUTarget("cuda", architecture, 32),
        {name: value for name, value in source.options if name not in constants},
    )
    facts = compiled.metadata
    if getattr(facts, "global_scratch_size", 0) or getattr(facts, "profile_scratch_size", 0):
        raise RuntimeError(f"{source.name}: kernels that need Triton's scratch memory cannot be launched")
    return Binary(facts.name, 32 * facts.num_warps, facts.shared, compiled.asm["cubin"])


def _digest(source: Source, architecture: int) -> str:
    ignored = ("TRITON_CACHE_DIR", "TRITON_HOME")
    switches = sorted(
        item for item in os.environ.items() if item[0][:7] == "TRITON_" and item[0] not in ignored
    )
    facts = (_FORMAT, source[:-1], _code_digest(source.helpers), architecture, switches)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:40]


@functools.cache
def _code_digest(helpers: tuple[Path, ...]) -> str:
    """Triton's version, without importing it, and the text of the helpers."""
    spec = importlib.util.find_spec("triton")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("compiling for a GPU needs the package triton", name="triton")
    files = [file for path in helpers for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])]
    builds = [file.stat().st_size for file in sorted(Path(spec.origin).parent.glob("_C/*.so"))]
    texts = [file.read_bytes() for file in (Path(spec.origin), *files)]
    return hashlib.sha256(repr((builds, texts)).encode()).hexdigest()


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> Binary | None:
    try:
        data = path.read_bytes()
    except OSError:
        return None
    checksum, content = data[:32], data[32:]
    if checksum != _checksum(path, content):
        return None
    header, _, image = content.partition(b"\n")
    return Binary(**json.loads(header), image=image)


def _write(path: Path, binary: Binary) -> None:
    header = {"name": binary.name, "threads": binary.threads, "shared": binary.shared}
    content = json.dumps(header).encode() + b"\n" + binary.image
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.write_bytes(_checksum(path, content) + content)
            draft.replace(path)
