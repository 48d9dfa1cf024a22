"""Stores of all the entries of one small matrix, as one store whose lanes lie side by side in memory."""

from collections.abc import Sequence

from frontend._backends.triton.tiling import Tiling
from frontend._compiler import linear
from frontend._compiler.plan import Store
from tritonops.runtime.devices import ceil_pow2

_FEWEST_ENTRIES = 3


def fill_each_place(stores: Sequence[Store], tiling: Tiling) -> bool:
    """Whether they write, in their order, the elements between one iteration's place and the next one's."""
    first = stores[0].address
    if len(stores) < _FEWEST_ENTRIES or tiling.y or len(tiling.x) != 1:
        return False
    wanted = [(first.slot, linear.combine([linear.offset(i)], [1], first.form)) for i in range(len(stores))]
    return [store.address[:2] for store in stores] == wanted and tiling.x[0].strides[first.form] == len(
        stores
    )


def joined_store(stores: Sequence[Store], pointer: str, columns: int) -> str:
    """`pointer` is that of the first."""
    width = ceil_pow2(len(stores))
    values = [f"tl.broadcast_to(v{stores[i % len(stores)].value}, [1, {columns}])" for i in range(width)]
    entry = f"tl.arange(0, {width})"
    mask = f"xin[:, :, None] & ({entry} < {len(stores)})"
    tile = f"tl.reshape({_joined(values)}, [1, {columns}, {width}])"
    return f"tl.store(({pointer})[:, :, None] + {entry}, {tile}, mask={mask})"


def _joined(values: Sequence[str]) -> str:
    return values[0] if len(values) == 1 else f"tl.join({_joined(values[::2])}, {_joined(values[1::2])})"
