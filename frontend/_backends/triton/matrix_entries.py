"""Load the entries of a tiny matrix as a few vectors, and store them at once in memory order."""

from collections import defaultdict
from collections.abc import Sequence

from frontend._backends.triton.tiling import Tiling
from frontend._compiler import linear
from frontend._compiler.plan import Address, Load, Nest, Store
from frontend._core.dtypes import FLOAT32, FLOAT64
from tritonops.runtime.devices import ceil_pow2

MATRICES_A_TILE = 128
_FEWEST_STORES = 3
# With so many entries a warp's load of one touches up to 32 cache lines. For fewer, the cache keeps up.
_LOADS, _VECTOR_BYTES = 16, 16


def _fill_each_place(addresses: Sequence[Address], tiling: Tiling) -> bool:
    """Whether the addresses are consecutive, and successive iterations leave no gap between them."""
    first, count = addresses[0], len(addresses)
    if tiling.y or len(tiling.x) != 1:
        return False
    wanted = [(first.slot, linear.combine([linear.offset(i)], [1], first.form), ()) for i in range(count)]
    return [address.location for address in addresses] == wanted and tiling.x[0].strides[first.form] == count


def can_join_stores(stores: Sequence[Store], tiling: Tiling) -> bool:
    return len(stores) >= _FEWEST_STORES and _fill_each_place([store.address for store in stores], tiling)


def loads_to_join(loop: Nest, tiling: Tiling) -> tuple[tuple[int, ...], ...]:
    """For each matrix that can be loaded as vectors, the positions of its loads in the body."""
    if loop.reduced or any(store.mode != "store" for store in loop.stores):
        return ()
    by_slot: dict[int, dict[int, Address]] = defaultdict(dict)
    for place, value in enumerate(loop.body):
        if isinstance(value, Load) and value.mask is None and value.dtype in (FLOAT32, FLOAT64):
            by_slot[value.address.slot][place] = value.address
    return tuple(
        tuple(loads)
        for loads in by_slot.values()
        if len(addresses := [*loads.values()]) == _LOADS
        and _fill_each_place(addresses, tiling)
        and not linear.fixed_part(addresses[0].form)  # so they are aligned
    )


def joined_loads(places: Sequence[int], buffer: str, itemsize: int) -> str:
    """A load for each 16 bytes, which stay in their thread. One wide load would cost barriers."""
    width, lines = _VECTOR_BYTES // itemsize, []
    shape = [1, MATRICES_A_TILE, *[2] * (width.bit_length() - 1)]
    for first in range(0, _LOADS, width):
        pointers = f"{buffer} + (x * {_LOADS} + {first})[:, :, None] + tl.arange(0, {width})"
        lines.append(f"v{places[first]} = tl.reshape(tl.load({pointers}, mask=xin[:, :, None]), {shape})")
        lines += _splits(places[first : first + width])
    return "; ".join(lines)


def _splits(places: Sequence[int]) -> list[str]:
    """Lines that unpack a vector, held by the first variable, into all the variables by halving it."""
    if len(places) == 1:
        return []
    halving = f"v{places[0]}, v{places[1]} = tl.split(v{places[0]})"
    return [halving, *_splits(places[::2]), *_splits(places[1::2])]


def joined_store(stores: Sequence[Store], pointer: str) -> str:
    """One store in place of all `stores`. `pointer` is that of the first."""
    width, tile = ceil_pow2(len(stores)), [1, MATRICES_A_TILE]
    values = [f"tl.broadcast_to(v{stores[i % len(stores)].value}, {tile})" for i in range(width)]
    entry = f"tl.arange(0, {width})"
    mask = f"xin[:, :, None] & ({entry} < {len(stores)})"
    joined = f"tl.reshape({_joined(values)}, {[*tile, width]})"
    return f"tl.store(({pointer})[:, :, None] + {entry}, {joined}, mask={mask})"


def _joined(values: Sequence[str]) -> str:
    return values[0] if len(values) == 1 else f"tl.join({_joined(values[::2])}, {_joined(values[1::2])})"
