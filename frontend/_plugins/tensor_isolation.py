"""`isolation` for torch's tensors, which cannot be read-only."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from frontend._core.counts import counts
from frontend._plugins.isolation import Isolated, Run
from frontend._runtime.spoiling import InputSpoilt
from tritonops.runtime import writes

_ALIGNMENT, _MARGIN = 16, 4096  # in elements
_is_alias_of = torch._C._is_alias_of  # type: ignore[attr-defined]
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class _Stopped(RuntimeError):
    """A kernel that would have written an input was not launched."""


class OnTensors(Isolated):
    """A Triton launch is checked by its source before it runs. torch's writes show in `_version` after."""

    def kind_of(self, operand: Any) -> Any:
        if isinstance(operand, Tensor) and (size := operand.numel()):
            return operand.dtype, operand.ndim, size.bit_length(), operand.is_contiguous()
        return None

    def on_trial(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> tuple[Any, bool]:
        if places and operands[places[0]].is_cuda and torch.cuda.is_current_stream_capturing():
            return self.on_copies(run, operands, places), False  # a comparison would wait for the device
        try:  # is there room for the copies, and as much again for the comparison?
            room = [
                torch.empty(2 * _extent(x), dtype=x.dtype, device=x.device)
                for x in (operands[i] for i in places)
            ]
        except torch.OutOfMemoryError:
            return self.on_originals(run, operands, places), True
        del room
        return super().on_trial(run, operands, places)

    def watching(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> Any:
        return self._watched(
            run, operands, places, lambda: self.distrust("may write to"), lambda _: self.distrust("writes to")
        )

    def on_originals(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> Any:
        try:
            return self._watched(run, operands, places, self._stop, self._report)
        except _Stopped:
            if not self.can_repeat:
                raise
        return self.on_copies(run, operands, places)

    def _stop(self) -> None:
        self.distrust("may write to")
        raise _Stopped(f"{self.name}: a kernel that may write to an input was not launched")

    def _report(self, spoilt: Sequence[Tensor]) -> None:
        self._is_unruly = True
        raise InputSpoilt(
            f"{self.name} wrote to an input, as it had not in earlier calls, so that array's value is lost. "
            "To change an input in place, name it in `overwrites`",
            functools.partial(_overlaps_any, [_span(tensor) for tensor in spoilt]),
        )

    def _watched(
        self, run: Run, operands: Sequence[Any], places: Sequence[int], before_launch: Callable[[], None],
        after_write: Callable[[Sequence[Tensor]], None],
    ) -> Any:  # fmt: skip
        given = list(operands)
        for place in places:
            operand = operands[place]
            given[place] = operand.clone().data if operand.is_inference() else operand.data  # at version 0

        def before_store(tensor: Tensor) -> None:
            for place in places:
                operand = operands[place]
                if _is_alias_of(tensor, operand) and _overlaps_any([_span(operand)], tensor):
                    before_launch()

        try:
            return writes.watched(before_store, run, given)
        finally:
            for place in places:
                if given[place]._version:
                    after_write([operands[place] for place in places if given[place]._version])

    def take_over(self, results: list[Any], place: int) -> None:
        if isinstance(results[place], Tensor):
            results[place] = value = results[place].detach()  # the plugin may have kept the tensor itself
            storage = value.untyped_storage()
            # torch cannot resize what another library allocated, nor count who else uses it.
            if _holders(storage) > _holders_of_a_new_tensor() or not storage.resizable():
                results[place] = self.copy(value)

    def copy(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        counts.copies += 1
        return value.clone(memory_format=torch.contiguous_format)

    def stand_in(self, operand: Tensor) -> Tensor:
        """A copy with the operand's strides and alignment.

        It includes the memory that follows, which `check_op` fills with NaN to catch stray reads.
        """
        offset = operand.storage_offset()
        start, stored = offset - offset % _ALIGNMENT, operand.untyped_storage().nbytes() // operand.itemsize
        stop = min(offset + _extent(operand) + _MARGIN, stored)
        memory = operand.as_strided((stop - start,), (1,), start).clone()
        return memory.as_strided(operand.shape, operand.stride(), offset - start)

    def alias(self, operand: Tensor) -> Tensor:
        return operand.data

    def holders(self, operand: Tensor) -> int:
        return _holders(operand.untyped_storage())

    def are_equal(self, first: Tensor, second: Tensor) -> bool:
        pair = [torch.view_as_real(x) if x.is_complex() else x for x in (first, second)]
        return torch.equal(*(x.view(_INTEGERS[x.itemsize]) for x in pair))


def _holders(storage: torch.UntypedStorage) -> int:
    return torch._C._storage_Use_Count(storage._cdata)


@functools.cache
def _holders_of_a_new_tensor() -> int:
    tensor = torch.ones(1, device="cpu")
    return _holders(tensor.untyped_storage())


def _extent(tensor: Tensor) -> int:
    """The number of elements in memory from the tensor's first to its last."""
    return 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))


def _span(tensor: Tensor) -> range:
    return range(tensor.data_ptr(), tensor.data_ptr() + _extent(tensor) * tensor.itemsize)


def _overlaps_any(spans: Sequence[range], data: Any) -> bool:
    if not isinstance(data, Tensor) or not data.numel():
        return False
    own = _span(data)
    return any(own.start < span.stop and span.start < own.stop for span in spans)
