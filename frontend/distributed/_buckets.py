"""Pack arrays into buckets that each travel as one tensor, and unpack the results."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from frontend._backends.triton.stacks import ALIGNMENT
from frontend._backends.triton.tensors import as_numpy, as_tensor
from frontend._core.counts import counts
from frontend._core.dtypes import UINT64
from frontend._core.types import Type

# A message this long is limited by bandwidth, not by latency.
_BUCKET_BYTES = 2**25


def _is_aligned(type: Type) -> bool:
    """Whether the array after one of this type in a bucket stays aligned, and so needs no copy."""
    return type.nbytes % ALIGNMENT == 0


@functools.lru_cache(maxsize=256)
def grouped(types: tuple[Type, ...]) -> list[list[int]]:
    """For each bucket, the indices of its arrays. They have one dtype, and the aligned ones come first."""
    found: list[list[int]] = []
    filling: dict[Any, tuple[list[int], int]] = {}  # by dtype: a bucket and its bytes
    for place, type in enumerate(types):
        bucket, nbytes = filling.get(type.dtype) or ([], 0)
        if nbytes + type.nbytes > _BUCKET_BYTES:
            bucket, nbytes = [], 0
        if not bucket:
            found.append(bucket)
        bucket.append(place)
        if type.nbytes < _BUCKET_BYTES:
            filling[type.dtype] = bucket, nbytes + type.nbytes
    return [sorted(bucket, key=lambda place: not _is_aligned(types[place])) for bucket in found]


class Bucket:
    """The arrays at `places`, packed. It allocates at once, while a failure can still be sent to other ranks.

    `sent` and `received` are bytes, which every backend can move. They are the same tensor, unless the
    collective gathers from `ranks` ranks.
    """

    def __init__(
        self, places: Sequence[int], data: Sequence[Any], types: Sequence[Type], ranks: int | None
    ) -> None:
        self.places, self._types = places, [types[place] for place in places]
        flat = [_flat(data[place]) for place in places]
        self._dtype, self._ranks = flat[0].dtype, ranks or 1
        filled = [x.view(torch.uint8) for x in flat if x.numel()]
        counts.copies += bool(filled)
        self.sent = torch.cat(filled) if filled else flat[0].new_empty(0, dtype=torch.uint8)
        self.received = self.sent if ranks is None else self.sent.new_empty(ranks * len(self.sent))

    @property
    def summed_as(self) -> torch.dtype:
        """A dtype that every backend can add, and that gives the same bits as the arrays' own."""
        return torch.int64 if self._types[0].dtype == UINT64 else self._dtype.to_real()

    def results(self) -> list[Any]:
        """The arrays' data, as views where possible. A scalar is copied, so a kept loss pins no bucket."""
        rows = self.received.view(self._ranks, len(self.sent))
        results = []
        for type, part in zip(self._types, rows.split([type.nbytes for type in self._types], 1)):
            if not type.size:
                part = part.new_empty(0, dtype=self._dtype)
            elif len(self._types) > 1 and (self._ranks > 1 or not _is_aligned(type)):
                counts.copies += 1
                part = part.clone(memory_format=torch.contiguous_format)
            part = part.reshape(-1).view(self._dtype)
            results.append(as_numpy(part) if type.device == "cpu" else part)
        return results


def _flat(data: Any) -> torch.Tensor:
    """`data` as a vector. Not by `reshape`, which keeps a lone element's stride and so breaks a byte view."""
    tensor = data if isinstance(data, torch.Tensor) else as_tensor(np.asarray(data))
    return tensor.as_strided((tensor.numel(),), (1,))
