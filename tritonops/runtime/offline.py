"""Compile, with no GPU, the kernels that an interpreted process launched, and check their shared memory.

Triton fixes its mode at import, so `save` runs in the interpreted process and
`python -m tritonops.runtime.offline FILE...` in another, without TRITON_INTERPRET.
"""

import importlib
import linecache
import os
import pickle
import re
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from tritonops.runtime.devices import LEAST_SHARED_BYTES
from tritonops.runtime.launcher import kernel_from_source

# Module, kernel name, source text if generated, arguments, options.
_Record = tuple[str, str, str | None, tuple[Any, ...], tuple[tuple[str, Any], ...]]


def save(path: Path, packages: tuple[str, ...]) -> None:
    """Write the launches of generated kernels, and of those defined in `packages`."""
    from tritonops.runtime.interpreter import launched

    records: list[_Record] = []
    for launch in launched:
        function = launch.kernel.fn
        filename = function.__code__.co_filename
        source = "".join(linecache.getlines(filename)) if filename.startswith("<") else None
        if source or function.__module__.startswith(packages):
            args = tuple(vars(arg) if hasattr(arg, "data_ptr") else arg for arg in launch.args)
            records.append((function.__module__, function.__name__, source, args, launch.options))
    path.write_bytes(pickle.dumps(records))


class _Tensor:
    def __init__(self, dtype: Any, misalignment: int) -> None:
        self.dtype = dtype
        self.data_ptr = lambda: misalignment


class _AbsentGPU:
    def __init__(self, architecture: int) -> None:
        self._architecture = architecture

    def get_current_device(self) -> int:
        return self._architecture  # Triton keeps one kernel cache for each device

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self._architecture, 32)


def compile_record(record: _Record, architecture: int) -> Any:
    module, name, source, args, options = record
    triton.runtime.driver.set_active(_AbsentGPU(architecture))
    kernel = (
        kernel_from_source(source, name, module) if source else getattr(importlib.import_module(module), name)
    )
    args = tuple(_Tensor(**arg) if isinstance(arg, dict) else arg for arg in args)
    return kernel.warmup(*args, grid=(1,), **dict(options))


def _check(record: _Record) -> None:
    compiled = compile_record(record, 80)
    ir, shared = compiled.asm["ttir"], compiled.metadata.shared
    # sm_90 has its own instructions for shared memory, dots, atomics and halves. Other PTX is sm_80's.
    if shared or re.search(r"tt\.dot|atomic|f16", ir):
        compile_record(record, 90)
    # Triton lays memory out alike for sm_80 and sm_86, but for float64 products, which only sm_80 has in its
    # tensor cores.
    if re.search(r"tt\.dot.*xf64>", ir):
        shared = compile_record(record, 86).metadata.shared
    if shared > LEAST_SHARED_BYTES:
        raise triton.OutOfResources(shared, LEAST_SHARED_BYTES, "shared memory on sm_86")


def _failure(record: _Record) -> str:
    try:
        _check(record)
    except Exception:
        return f"{record[0]}.{record[1]} {record[3:]}\n{record[2] or ''}\n{traceback.format_exc(limit=-1)}"
    return ""


def main(paths: list[str]) -> int:
    records = {repr(record): record for path in paths for record in pickle.loads(Path(path).read_bytes())}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = [text for text in pool.map(_failure, records.values(), chunksize=4) if text]
    for text in failures[:5]:
        print(text)
    passed = len(records) - len(failures)
    print(f"{passed} of {len(records)} kernel specialisations compile, and fit the shared memory of sm_86")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
