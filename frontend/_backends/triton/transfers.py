"""Large copies between pageable memory and a GPU, on its current stream.

The driver would stage them with one thread, which is far slower than the link. Here torch's threads copy one
piece through pinned memory while the link moves another. They also share the page faults of new memory.
"""

from collections import deque

import torch

from tritonops.runtime import devices

# Two pieces are pinned, and torch never frees them. A smaller piece has too few huge pages for the threads.
PIECE_BYTES = 2**25


def upload(source: torch.Tensor, target: torch.Tensor) -> None:
    """On return the source has been read, though the last pieces may still be under way."""
    under_way: deque[torch.cuda.Event] = deque()
    for piece, on_card in zip(_pieces(source), _pieces(target)):
        if len(under_way) == 2:
            under_way.popleft().synchronize()
        on_card.copy_(_pinned(piece).copy_(piece), non_blocking=True)
        under_way.append(devices.current_stream(target.device).record_event())


def download(source: torch.Tensor, target: torch.Tensor) -> None:
    under_way: deque[tuple[torch.Tensor, torch.Tensor, torch.cuda.Event]] = deque()

    def receive() -> None:
        piece, pinned, has_arrived = under_way.popleft()
        has_arrived.synchronize()
        piece.copy_(pinned)

    for on_card, piece in zip(_pieces(source), _pieces(target)):
        if len(under_way) == 2:
            receive()
        under_way.append(
            (
                piece,
                _pinned(piece).copy_(on_card, non_blocking=True),
                devices.current_stream(source.device).record_event(),
            )
        )
    while under_way:
        receive()


def _pieces(dense: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return dense.view(-1).view(torch.uint8).split(PIECE_BYTES)


def _pinned(like: torch.Tensor) -> torch.Tensor:
    """A staging buffer. All have one size, to hit torch's cache, which reuses none before its copy ends."""
    return torch.empty(PIECE_BYTES, dtype=torch.uint8, device="cpu", pin_memory=True)[: len(like)]
