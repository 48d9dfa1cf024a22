"""The `cuda` and `interpret` devices: generated Triton kernels and library calls, on torch's memory."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from frontend.backends.backend import BoundStep, Verdict, counts, plugin_results, wrong_result
from frontend.backends.codegen import generate
from frontend.backends.stacks import TensorStacks
from frontend.backends.tensors import as_numpy, as_tensor, fetcher, torch_dtype
from frontend.backends.writer import KERNEL_NAME, Kernel
from frontend.compiler.plan import Invocation, Loop, Step
from frontend.graph.types import Type
from tritonops.runtime import devices, faults, launcher

# Larger uploads wait for the device rather than take as much pinned memory, which torch never returns.
_LARGEST_STAGED_UPLOAD = 2**25


class TritonBackend:
    def __init__(self, name: str) -> None:
        self._device = torch.device("cpu" if name == "interpret" else name)
        self.stacks = TensorStacks(self._device)

    def upload(self, values: np.ndarray) -> torch.Tensor:
        source = as_tensor(np.asarray(values, order="C"))
        if values.nbytes > _LARGEST_STAGED_UPLOAD:
            counts.syncs += 1
            return source.to(self._device, copy=True)
        # The copy is not waited for, so memory that is pinned, and so read late, must not be the user's.
        pinned = self._device.type == "cuda" and source.is_pinned()
        return devices.upload(source.clone() if pinned else source, self._device)

    def download(self, data: torch.Tensor, type: Type) -> np.ndarray:
        counts.syncs += 1
        return as_numpy(data.to("cpu", copy=True)).reshape(type.shape)

    def nonzero(self, data: torch.Tensor, type: Type) -> list[torch.Tensor]:
        counts.syncs += 1
        counts.launches += 1
        found = torch.nonzero(data.view(type.shape), as_tuple=True)
        return [indices.clone(memory_format=torch.contiguous_format) for indices in found]

    def synchronize(self) -> None:
        counts.syncs += 1
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)

    def bind(self, step: Step, types: Sequence[Type]) -> BoundStep:
        if isinstance(step.work, Loop):
            return self._bind_loop(step.work, step.produces, types)
        return BoundStep(self._bind_call(step.work))

    def _bind_loop(self, loop: Loop, produces: list[int], types: Sequence[Type]) -> BoundStep:
        device = self._device
        kernels, scratch = generate(loop, types, devices.multiprocessors(device))
        outputs = [(slot, types[slot].shape, torch_dtype(types[slot].dtype)) for slot in produces]
        partials = [(size, torch_dtype(dtype)) for size, dtype in scratch]
        launches = [_Launch(kernel, device) for kernel in kernels]

        def run(slots: list[Any], dynamic: list[Any]) -> Sequence[Verdict] | None:
            for slot, shape, dtype in outputs:
                if slots[slot] is None:
                    slots[slot] = torch.empty(shape, dtype=dtype, device=device)
            allocate = torch.empty if loop.scan is None else torch.zeros
            temporaries = [allocate(size, dtype=dtype, device=device) for size, dtype in partials]
            verdicts = None
            for launch in launches:
                verdicts = launch(slots, temporaries, dynamic)
            return verdicts

        return BoundStep(run, "\n\n".join(kernel.source for kernel in kernels) or None)

    def _bind_call(self, call: Invocation) -> Callable[[list[Any], list[Any]], Sequence[Verdict] | None]:
        op, params = call.op, call.params
        assert op is not None and op.torch is not None
        form = op.torch
        fetches = [fetcher(operand, lends=op.is_ours) for operand in call.operands]
        needed = tuple(slot is not None for slot, _ in call.results)

        def run_library(slots: Any, dynamic: list[Any]) -> None:
            counts.launches += 1
            result = form(params, *[fetch(slots, dynamic) for fetch in fetches])
            if op.overwrites is None:
                slots[call.results[0][0]] = result

        def run_plugin(slots: list[Any], dynamic: list[Any]) -> Sequence[Verdict]:
            operands = [fetch(slots, dynamic) for fetch in fetches]
            launches, compiles = launcher.counts.launches, launcher.counts.compiles
            with faults.collecting() as verdicts:
                returned = form(params, needed, *operands)
            counts.launches += max(launcher.counts.launches - launches, 1)
            counts.compiles += launcher.counts.compiles - compiles
            self._adopt(returned, call, operands, slots)
            return verdicts

        return run_plugin if op.foreign else run_library

    def _adopt(self, returned: Any, call: Invocation, operands: list[Any], slots: list[Any]) -> None:
        """Take a plugin's results, copying those that are not dense buffers of their own."""
        op, types = call.op, dict(call.results)
        assert op is not None
        if op.overwrites is not None and (returned is None or returned is operands[op.overwrites]):
            return
        taken = {
            operand.untyped_storage().data_ptr() for operand in operands if isinstance(operand, torch.Tensor)
        }
        for slot, value in plugin_results(op.name, returned, call.results, call.several).items():
            type = types[slot]
            expected = (type.shape, torch_dtype(type.dtype), self._device)
            if not isinstance(value, torch.Tensor) or (value.shape, value.dtype, value.device) != expected:
                raise wrong_result(op.name, value, type)
            value, start = value.detach(), value.untyped_storage().data_ptr()
            if start in taken or start % 16 or value.storage_offset() or not value.is_contiguous():
                counts.copies += 1
                value = value.clone(memory_format=torch.contiguous_format)
            taken.add(start)
            slots[slot] = value


class _Launch:
    def __init__(self, kernel: Kernel, device: torch.device) -> None:
        self._kernel, self._device = kernel, device
        self._numbers = [0 if callable(number) else number for number in kernel.numbers]
        self._dynamic = [(place, number) for place, number in enumerate(kernel.numbers) if callable(number)]
        self._launch: launcher.RepeatedLaunch | None = (
            None  # made at the first run: `explain` needs no Triton
        )

    def __call__(
        self, slots: list[Any], temporaries: list[Any], dynamic: list[Any]
    ) -> Sequence[Verdict] | None:
        kernel = self._kernel
        if self._launch is None:
            # No contraction and no flushing of subnormals: a node has one value wherever it is computed.
            self._launch = launcher.RepeatedLaunch(
                _load(kernel.source),
                (kernel.programs,),
                enable_fp_fusion=False,
                enable_reflect_ftz=False,
                num_stages=1,
                **kernel.options,
            )
        tensors = [slots[slot] if slot >= 0 else temporaries[~slot] for slot in kernel.slots]
        numbers = self._numbers.copy()
        for place, number in self._dynamic:
            numbers[place] = number(dynamic)
        counts.launches += 1
        compiles, verdicts = launcher.counts.compiles, None
        if kernel.complaint is None:
            self._launch(*tensors, numbers=numbers)
        else:
            op, exception, message = kernel.complaint
            with faults.collecting() as verdicts:
                word = faults.fault_word(op, {1: (exception, message)}, self._device)
                self._launch(*tensors, word, numbers=numbers)
        counts.compiles += launcher.counts.compiles - compiles
        return verdicts


@functools.cache
def _load(source: str) -> Any:
    digest = hashlib.sha256(source.encode()).hexdigest()[:20]
    return launcher.kernel_from_source(source, KERNEL_NAME, f"frontend_generated_{digest}")
