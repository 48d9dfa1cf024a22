"""Cuckoo hash tables in one flat array, so that a look-up is two loads and no loop.

A table is int64 (slots, 2): a key, which is a 64-bit hash and 0 in an empty slot, and two 32-bit values.
Each half of a key names one of its two slots.
"""

import numpy as np

MIXERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D
NO_CONTEXT = 1 << 40  # a context that no table has
_SLOTS_A_KEY = 2.3  # with 2 or fewer, the keys cannot all be placed
_MOST_ROUNDS = 1000
_BATCH = 1 << 20


def chained(hashes: np.ndarray, symbols: np.ndarray | int) -> np.ndarray:
    """The hashes of sequences that are one symbol longer. The empty sequence has 0."""
    keys = hashes + np.asarray(symbols).astype(np.uint64) + np.uint64(1)
    for mixer in MIXERS:
        keys *= np.uint64(mixer)
        keys ^= keys >> np.uint64(32)
    return keys


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two arrays of 32-bit numbers as a table's values."""
    return np.stack([first.view(np.int32), second.view(np.int32)], 1).view(np.int64)[:, 0]


def look_up(table: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each key is there, and its two values as float32, which are 0 if it is not."""
    low, high = _slots(keys, len(table))
    low, high = table.take(low, 0), table.take(high, 0)
    in_low, in_high = low[..., 0] == keys.view(np.int64), high[..., 0] == keys.view(np.int64)
    values = np.where(in_low, low[..., 1], high[..., 1] * in_high)[..., None].view(np.float32)
    return in_low | in_high, values[..., 0], values[..., 1]


def build(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A table of these keys and values. Of equal keys, the first is kept."""
    if not np.diff(np.sort(keys)).all():
        keys, firsts = np.unique(keys, return_index=True)
        values = values[firsts]
    size = int(len(keys) * _SLOTS_A_KEY) + 16
    while (owners := _placed(keys, size)) is None:
        size += size // 16
    table = np.zeros((size, 2), np.int64)
    for start in range(0, size, _BATCH):
        slots = start + np.flatnonzero(owners[start : start + _BATCH] >= 0)
        table[slots, 0], table[slots, 1] = keys.view(np.int64)[owners[slots]], values[owners[slots]]
    return table


def _slots(keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = (half * np.uint64(size) >> np.uint64(32) for half in (keys & 0xFFFFFFFF, keys >> 32))
    return low.view(np.int64), high.view(np.int64)


def _placed(keys: np.ndarray, size: int) -> np.ndarray | None:
    """The index of the key in each slot, or -1. None if some keys keep evicting each other."""
    owners = np.full(size, -1, np.int32)
    for start in range(0, len(keys), _BATCH):
        homeless = np.arange(start, min(start + _BATCH, len(keys)), dtype=np.int32)
        slots = _slots(keys[homeless], size)[0]
        for _ in range(_MOST_ROUNDS):
            evicted = owners[slots]
            owners[slots] = homeless
            # One of the keys that want a slot gets it. The rest, and its old owner, try their other slots.
            moving = np.where(owners[slots] == homeless, evicted, homeless)
            homeless, left = moving[moving >= 0], slots[moving >= 0]
            if not homeless.size:
                break
            low, high = _slots(keys[homeless], size)
            slots = low + high - left
        else:
            return None
    return owners
