"""Large copies between pageable memory and a GPU.

The driver would stage them with one thread, which is far slower than the link. Here torch's threads copy one
piece while the link moves another, and they also take the page faults of new memory side by side.
"""

import threading

import torch

LEAST_BYTES = 2**22
_PIECE_BYTES, _STAGES = 2**23, 4


class Staging:
    """Both tensors are dense. The work goes to the device's current stream."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._lock = device, threading.Lock()
        pinned = torch.empty((_STAGES, _PIECE_BYTES), dtype=torch.uint8, device="cpu", pin_memory=True)
        self._stages = [(memory, torch.cuda.Event()) for memory in pinned]

    def upload(self, source: torch.Tensor, target: torch.Tensor) -> None:
        """It has read the source when it returns, and the last pieces are under way."""
        with self._lock:
            for place, (piece, on_card) in enumerate(zip(_pieces(source), _pieces(target))):
                memory, is_done = self._stages[place % _STAGES]
                is_done.synchronize()
                self._send(place, on_card, memory[: len(piece)].copy_(piece))

    def download(self, source: torch.Tensor, target: torch.Tensor) -> None:
        with self._lock:
            on_card, pieces = _pieces(source), _pieces(target)
            for place in range(-_STAGES, len(pieces)):
                memory, is_done = self._stages[place % _STAGES]
                is_done.synchronize()
                if place >= 0:
                    pieces[place].copy_(memory[: len(pieces[place])])
                if (ahead := place + _STAGES) < len(pieces):
                    self._send(place, memory[: len(on_card[ahead])], on_card[ahead])

    def _send(self, place: int, target: torch.Tensor, source: torch.Tensor) -> None:
        try:
            target.copy_(source, non_blocking=True)
        finally:  # even after an interrupt, the next user of the stage must wait for this copy
            self._stages[place % _STAGES][1].record(torch.cuda.current_stream(self._device))


def _pieces(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return tensor.view(-1).view(torch.uint8).split(_PIECE_BYTES)
