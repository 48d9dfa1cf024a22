"""Compile generated kernels in parallel, and cache them on disk.

A cache file's name is a hash of everything that its kernel depends on.
"""

import functools
import hashlib
import importlib.util
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from _tritonops import cache_files
from tritonops.runtime.internals import obstacle, public_route_was_chosen
from tritonops.runtime.launcher import counts, kernel_from_source
from tritonops.runtime.triton_cache import compiling, private_cache

_FORMAT = 2
_MOST_THREADS = 16
_PATH_VARIABLES = ("TRITON_CACHE_DIR", "TRITON_HOME")  # Triton's variables that do not affect a kernel
# Triton would build a check of each 32-bit sum and product, and then drop it unless debugging.
_OPTIONS = {"sanitize_overflow": False}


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
    """Each source's binary, cached or compiled. None if kernels must go through Triton's own launcher."""
    if public_route_was_chosen():
        return None
    if not sources:
        return []
    place, switches = folder(), _switches()
    paths = [f"{place}/{_digest(source, architecture, switches)}.kernel" for source in sources]
    found = {path: binary for path in paths if (binary := _read(path))}
    missing = {path: source for path, source in zip(paths, sources) if path not in found}
    if missing and obstacle():  # asked only now, as a full cache spares the import of Triton
        return None
    counts.kernels.update(paths)
    if missing:
        found |= _compile_and_keep(missing, architecture)
    return [found[path] for path in paths]


def _compile_and_keep(sources: dict[str, Source], architecture: int) -> dict[str, Binary]:
    made, threads = {}, min(len(sources), len(os.sched_getaffinity(0)), _MOST_THREADS)
    what = f"{len(sources)} generated kernel{'s' * (len(sources) > 1)}"
    with compiling(what), private_cache(), ThreadPoolExecutor(threads) as pool:
        kernels = {path: load(source) for path, source in sources.items()}
        # Longest first: the threads share the GIL in Triton's front end, and the slowest sets the time.
        order = sorted(sources, key=lambda path: -len(sources[path].text))
        jobs = {path: pool.submit(_compile, kernels[path], sources[path], architecture) for path in order}
        for path, job in jobs.items():
            # Python's parser can fail under threads, so retry here. A real compile error is raised again.
            failed = job.exception() is not None
            made[path] = _compile(kernels[path], sources[path], architecture) if failed else job.result()
            counts.compiles += 1
            _write(path, made[path])
    return made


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
        _OPTIONS | {name: value for name, value in source.options if name not in constants},
    )
    facts = compiled.metadata
    if getattr(facts, "global_scratch_size", 0) or getattr(facts, "profile_scratch_size", 0):
        raise RuntimeError(f"{source.name}: kernels that need Triton's scratch memory cannot be launched")
    return Binary(facts.name, 32 * facts.num_warps, facts.shared, compiled.asm["cubin"])


def _switches() -> list[tuple[str, str]]:
    names = [name for name in os.environ if name.startswith("TRITON_") and name not in _PATH_VARIABLES]
    return [(name, os.environ[name]) for name in sorted(names)]


def _digest(source: Source, architecture: int, switches: list[tuple[str, str]]) -> str:
    facts = (_FORMAT, source[1:-1], _code_digest(source.helpers), architecture, switches)
    return hashlib.sha256(f"{facts}\n{source.text}".encode()).hexdigest()[:40]


@functools.cache
def _code_digest(helpers: tuple[Path, ...]) -> str:
    """A hash of the helpers' text and of Triton's build, which is identified without importing it."""
    spec = importlib.util.find_spec("triton")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("compiling for a GPU needs the package triton", name="triton")
    files = [file for path in helpers for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])]
    builds = [file.stat().st_size for file in sorted(Path(spec.origin).parent.glob("_C/*.so"))]
    texts = [file.read_bytes() for file in (Path(spec.origin), *files)]
    return hashlib.sha256(b"\0".join([repr(builds).encode(), *texts])).hexdigest()


def _read(path: str) -> Binary | None:
    if (content := cache_files.read(path)) is None:
        return None
    head, image = content.split(b"\n", 1)
    name, threads, shared = head.decode().split()
    return Binary(name, int(threads), int(shared), image)


def _write(path: str, binary: Binary) -> None:
    cache_files.write(path, f"{binary.name} {binary.threads} {binary.shared}\n".encode() + binary.image)
