"""The `cuda` and `interpret` devices: generated Triton kernels and library calls, on torch's memory."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from frontend._backends.backend import BoundStep, Replayer, hand_back
from frontend._backends.plugin_checks import plugin_results, wrong_result
from frontend._backends.triton import transfers
from frontend._backends.triton.draws import sampling
from frontend._backends.triton.generation import Code, generate
from frontend._backends.triton.launches import Launch, make_ready
from frontend._backends.triton.replays import PlanReplayer, is_worth_a_graph
from frontend._backends.triton.stacks import ALIGNMENT, TensorStacks
from frontend._backends.triton.steps import bind_kernels
from frontend._backends.triton.streams import StreamOrder
from frontend._backends.triton.tensors import as_numpy, as_tensor, fetcher, torch_dtype
from frontend._compiler.plan import Invocation, Plan, Step
from frontend._core import modes
from frontend._core.buffers import Verdict
from frontend._core.counts import counts
from frontend._core.executor import Executable
from frontend._core.types import Type, dense_strides
from frontend._core.views import RESHAPE, strides_after
from frontend._ir.products import MATMUL
from tritonops.runtime import devices, driver, faults, graphs, launcher

_LEAST_FOR_HUGE_PAGES = 2**22
_CYCLES_FOR_THE_HOST = 2**20


class TritonBackend:
    def __init__(self, name: str) -> None:
        self._device = torch.device("cpu" if name == "interpret" else name)
        self.model = f"{self._device.type} with {devices.multiprocessors(self._device)} processors"
        self.stacks = TensorStacks(self._device)
        self.follow_stream: Callable[[Iterable[Any]], None] = (
            StreamOrder(self._device).follow if self._device.type == "cuda" else lambda data: None
        )

    @modes.shielded
    def upload(self, values: np.ndarray) -> torch.Tensor:
        self.follow_stream(())
        if (
            0 < values.nbytes <= devices.INLINE_COPY_BYTES
            and (data := self._upload_inline(values)) is not None
        ):
            return data
        source = as_tensor(np.asarray(values, order="C"))
        if values.nbytes > transfers.PIECE_BYTES and self._device.type == "cuda":
            counts.syncs += 1
            transfers.upload(source, data := torch.empty_like(source, device=self._device))
            return data
        # A copy from pinned memory is asynchronous, and the user could change that memory meanwhile.
        pinned = self._device.type == "cuda" and source.is_pinned()
        return devices.upload(source.clone() if pinned else source, self._device)

    def _upload_inline(self, values: np.ndarray) -> torch.Tensor | None:
        """Upload through the driver, in a quarter of torch's time. None if that is not possible now."""
        index = self._device.index
        if index is None or index != torch._C._cuda_getDevice() or torch._C._cuda_isCurrentStreamCapturing():
            return None
        data = devices.empty_on_current_gpu(
            values.shape, dense_strides(values.shape), torch_dtype(values.dtype)
        )
        stream = torch._C._cuda_getCurrentRawStream(index)
        return data if driver.write(data.data_ptr(), values.tobytes(), stream) else None

    def download(self, data: torch.Tensor, type: Type) -> np.ndarray:
        self.follow_stream(())
        counts.syncs += 1
        if type.size == 1 and type.dtype.char in "?ild":  # Python's numbers hold these bit for bit
            return np.array(data.item(), type.dtype).reshape(type.shape)
        if type.nbytes < _LEAST_FOR_HUGE_PAGES:
            return as_numpy(data.to("cpu", copy=True)).reshape(type.shape)
        return self._download_much(data, type)

    @modes.shielded
    def _download_much(self, data: torch.Tensor, type: Type) -> np.ndarray:
        values = np.empty(type.shape, type.dtype)  # NumPy asks for huge pages, which are far quicker to fill
        if 2 * type.nbytes > transfers.PIECE_BYTES and self._device.type == "cuda":
            transfers.download(data, as_tensor(values))
        else:
            # Zeroing takes the page faults while the device still works.
            as_tensor(values).view(-1).zero_().copy_(data.view(-1))
        return values

    @modes.shielded
    def duplicate(self, memory: torch.Tensor) -> torch.Tensor:
        self.follow_stream((memory,))
        return memory.clone(memory_format=torch.contiguous_format)

    @modes.shielded
    def nonzero(self, data: torch.Tensor, type: Type) -> list[torch.Tensor]:
        self.follow_stream((data,))
        counts.syncs += 1
        counts.launches += 1
        found = torch.nonzero(data.view(type.shape), as_tuple=True)
        return [indices.clone(memory_format=torch.contiguous_format) for indices in found]

    @modes.shielded
    def draw(self, bit_generator: Any, method: str, type: Type, *args: Any) -> torch.Tensor:
        """Numbers from NumPy's stream, by a function of `sampling`."""
        self.follow_stream(())
        return sampling.drawn(
            bit_generator, self._device, getattr(sampling, method), type.size, type.dtype, *args
        )

    def window(self, data: torch.Tensor, start: int, size: int) -> torch.Tensor:
        part = data.as_strided((size,), (1,), data.storage_offset() + start)
        if part.data_ptr() % ALIGNMENT == 0:
            return part
        counts.copies += 1
        return self.duplicate(part)

    def replayer(self, executable: Executable, plan: Plan, pools_results: bool) -> Replayer | None:
        if self._device.type != "cuda" or not (graphs.can_capture() and is_worth_a_graph(plan)):
            return None
        return PlanReplayer(executable, plan, self._device, pools_results)

    def make_ready(self, kernels: Sequence[Launch]) -> None:
        make_ready(kernels, self._device)

    def timed(self, work: Callable[[], Any]) -> tuple[Any, float]:
        if self._device.type != "cuda" or torch.cuda.is_current_stream_capturing():
            started = time.perf_counter()
            return work(), time.perf_counter() - started
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.device(self._device):
            torch.cuda._sleep(_CYCLES_FOR_THE_HOST)  # keeps the host's launch time out of the result
            start.record()
            result = work()
            end.record()
        end.synchronize()
        return result, start.elapsed_time(end) / 1e3

    def synchronize(self) -> None:
        counts.syncs += 1
        if self._device.type == "cuda":
            with graphs.capturing:
                torch.cuda.synchronize(self._device)

    def generate(self, step: Step, types: Sequence[Type]) -> Code | None:
        return generate(step, types, devices.multiprocessors(self._device)) if step.nests() else None

    def bind(self, step: Step, types: Sequence[Type], code: Code | None) -> BoundStep:
        if not isinstance(step.work, Invocation):
            assert code is not None
            return bind_kernels(step, types, code, self._device)
        run, op = self._bind_call(step.work), step.work.op
        return BoundStep(
            _recoverable(run, step) if step.overwrites and op is not None and op.is_ours else run
        )

    def _bind_call(self, call: Invocation) -> Callable[[list[Any], list[Any]], Sequence[Verdict] | None]:
        op, params = call.op, call.params
        assert op is not None and op.torch is not None
        form, operands = op.torch, _with_one_batch_axis(call.operands) if op is MATMUL else call.operands
        fetches = [fetcher(operand, lends=op.is_ours) for operand in operands]
        needed = tuple(slot is not None for slot, _ in call.results)

        def run_library(slots: Any, dynamic: list[Any]) -> None:
            launches = counts.launches
            result = form(params, *[fetch(slots, dynamic) for fetch in fetches])
            counts.launches += counts.launches == launches  # our own kernels count themselves
            if op.overwrites is None:
                slots[call.results[0][0]] = result

        def run_plugin(slots: list[Any], dynamic: list[Any]) -> Sequence[Verdict]:
            operands = [fetch(slots, dynamic) for fetch in fetches]
            launches, compiles = launcher.counts.launches, launcher.counts.compiles
            returned, verdicts = faults.collected(form, params, needed, *operands)
            counts.launches += max(launcher.counts.launches - launches, 1)
            counts.compiles += launcher.counts.compiles - compiles
            if not (op.is_declared and _adopted_unchecked(returned, call, slots)):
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
            value, start = value.detach().resolve_conj().resolve_neg(), value.untyped_storage().data_ptr()
            if start in taken or start % ALIGNMENT or value.storage_offset() or not value.is_contiguous():
                counts.copies += 1
                value = value.clone(memory_format=torch.contiguous_format)
            taken.add(start)
            slots[slot] = value


def _adopted_unchecked(returned: Any, call: Invocation, slots: list[Any]) -> bool:
    """Store a declared op's results in their slots. False if one is missing, offset or not contiguous."""
    for (slot, _), value in zip(call.results, returned if call.several else (returned,)):
        if slot is not None:
            if value is None or value.storage_offset() or not value.is_contiguous():
                return False
            slots[slot] = value
    return True


def _recoverable(run: Callable[..., Any], step: Step) -> Callable[..., Any]:
    """Wrap an update in place, so that its array survives if memory runs out before it writes.

    Our calls bump the tensor's version after a write, before they allocate again.
    """
    (new,) = step.overwrites

    def run_recoverably(slots: list[Any], dynamic: list[Any]) -> Any:
        version = slots[new]._version
        try:
            return run(slots, dynamic)
        except torch.OutOfMemoryError:
            if slots[new]._version == version:
                hand_back(step, slots)
            raise

    return run_recoverably


def _with_one_batch_axis(operands: Sequence[Any]) -> Sequence[Any]:
    """Merge the batch axes, if the strides allow it. torch takes as long for that as for the launch."""
    merged = []
    for operand in operands:
        shape = operand.type.shape
        flat = (math.prod(shape[:-2]), *shape[-2:])
        strides = strides_after(RESHAPE, flat, shape, operand.strides)
        if len(shape) <= 3 or strides is None:
            return operands
        merged.append(operand._replace(type=operand.type.with_shape(flat), strides=strides))
    return merged
