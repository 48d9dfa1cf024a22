"""Keep a GPU's work in order when torch's current stream changes.

Work goes to the current stream. An array has no stream that its user could wait for, so at each change the
new stream waits for the last one.
"""

import os
from collections.abc import Iterable
from typing import Any

import torch

from _tritonops import cards
from tritonops.runtime import graphs


class StreamOrder:
    def __init__(self, device: torch.device) -> None:
        self._device, self._index = device, device.index
        self._current_handle = torch._C._cuda_getCurrentRawStream
        self._stream: Any = None  # of the latest work
        self._handle: int | None = None  # the same, as the driver names it
        self._has_changed = False
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._handle = None

    def follow(self, data: Iterable[Any]) -> None:
        """Call it before work that reads or writes `data`."""
        if self._handle is None or self._current_handle(self._index) != self._handle:
            if cards.is_forked():
                raise RuntimeError(f"this array is on {self._device}, but {cards.FORKED}")
            with torch.cuda.device(self._device):
                if torch.cuda.is_current_stream_capturing():  # a capture may not wait for outside work
                    return
                self._change(torch.cuda.current_stream())
        if self._has_changed:
            # Otherwise torch would reuse freed memory once the stream that allocated it is done with it.
            for tensor in data:
                if isinstance(tensor, torch.Tensor) and tensor.get_device() == self._index:
                    tensor.record_stream(self._stream)

    def _change(self, stream: torch.cuda.Stream) -> None:
        if (last := self._stream) is not None:
            self._has_changed = True
            if last.stream_id == last.cuda_stream != 0:  # another library's, which may have destroyed it
                with graphs.capturing:
                    torch.cuda.synchronize(self._device)
            else:
                stream.wait_stream(last)
        self._stream, self._handle = stream, stream.cuda_stream
