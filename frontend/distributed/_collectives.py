"""The collectives, on nested containers of arrays. Each call is one op with an effect."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, ParamSpec

import numpy as np

from frontend._array.conversion import convert_all
from frontend._core.array import Array, node_of, result
from frontend._core.cell import Cell
from frontend._core.dtypes import inexact_dtype, working_dtype
from frontend._core.location import caller
from frontend._core.locking import lock
from frontend._core.node import apply
from frontend._core.primitive import Call, Kind, Reverse
from frontend._core.structures import places
from frontend._core.trees import leaves, with_leaves
from frontend._core.types import Type, require_same_device, tuple_type
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.elementwise import cast
from frontend._numpy.math.reductions import accumulated_dtype
from frontend._transforms.effects import Unplanned, launch_effect, refuse_unless_replayed
from frontend.distributed._launching import launch
from frontend.distributed._membership import joined
from frontend.distributed._requests import Request

_OPS = ("sum", "mean", "max", "min")
_Arguments = ParamSpec("_Arguments")


def _refused_together(collective: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
    """Make an error on one rank raise on all. Otherwise the others would pair this call with its next one."""

    @functools.wraps(collective)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        peers = joined(collective.__name__).peers
        meetings = peers and peers.meetings
        try:
            return collective(*args, **kwargs)
        except Exception as error:
            if peers is not None and peers.meetings == meetings:
                peers.withdraw(Request(collective.__name__, "sum", 0, ()), error)
            raise

    return call


@_refused_together
def all_reduce(x: Any, op: str = "sum") -> Any:
    """The "sum", "mean", "max" or "min" over the ranks of each array in `x`, as new arrays.

    `x` may be nested lists, tuples and dicts, whose small arrays travel together. Values and dtypes are
    those of NumPy's function of that name, along the first axis of `all_gather(x)`.
    """
    if not isinstance(op, str) or op not in _OPS:
        raise ValueError(f"all_reduce: op must be one of {', '.join(map(repr, _OPS))}, got {op!r}")
    call, arrays = f"all_reduce(op={op!r})", _arrays("all_reduce", x)
    if op in ("max", "min"):  # NCCL's and gloo's own max and min lose NaNs
        stacks = _record(_request(call, "gather", x, arrays), arrays)
        return with_leaves(x, [getattr(stack, op)(axis=0) for stack in stacks])
    dtypes = [(inexact_dtype if op == "mean" else accumulated_dtype)(array.dtype) for array in arrays]
    totals = _record(_request(call, "sum", x, arrays), arrays, [*map(working_dtype, dtypes)])
    if op == "mean":
        totals = [total / joined("all_reduce").size for total in totals]
    return with_leaves(x, [result(cast(node_of(total), dtype)) for total, dtype in zip(totals, dtypes)])


@_refused_together
def all_gather(x: Any) -> Any:
    """Each array in `x` from every rank, stacked along a new first axis in the order of the ranks."""
    arrays = _arrays("all_gather", x)
    return with_leaves(x, _record(_request("all_gather()", "gather", x, arrays), arrays))


@_refused_together
def broadcast(x: Any, root: int = 0) -> Any:
    """The arrays that rank `root` has in `x`, as new arrays. The others pass the same shapes and dtypes."""
    arrays, root, size = _arrays("broadcast", x), operator.index(root), joined("broadcast").size
    if not 0 <= root < size:
        raise ValueError(f"broadcast: root must be a rank from 0 to {size - 1}, got {root}")
    return with_leaves(x, _record(_request(f"broadcast(root={root})", "broadcast", x, arrays, root), arrays))


def _arrays(op: str, tree: Any) -> list[Array]:
    refuse_unless_replayed(op)
    arrays = convert_all(*leaves(tree))
    require_same_device(op, *(array.device for array in arrays))
    return arrays


def _request(call: str, exchange: Any, tree: Any, arrays: Sequence[Array], root: int = 0) -> Request:
    types = [array._cell.type.with_shape(array.shape) for array in arrays]
    return Request(call, exchange, root, tuple(zip(places(tree), types)))


def _record(request: Request, arrays: Sequence[Array], dtypes: Sequence[np.dtype] = ()) -> list[Array]:
    """Record the collective and launch it. The arrays are cast to `dtypes` first, if those are given."""
    # With nothing to send, the ranks must still meet: the others may have something.
    operands = [node_of(array) for array in arrays or convert_all(np.empty(0, np.float32))]
    with lock:  # or another thread's flush could run the op, as a pending reader of its operands
        whole = apply(_COLLECTIVE, tuple(map(cast, operands, dtypes) if dtypes else operands), request)
        whole.position = caller()
        holds = [Cell(part) for part in outputs_of(whole)]
        launch_effect([hold.node for hold in holds])
    return [result(hold.node) for hold in holds[: len(arrays)]]


def _result_types(request: Request, *types: Type) -> Type:
    ranks = (joined(request.call).size,) if request.exchange == "gather" else ()
    return tuple_type(tuple(type.with_shape(ranks + type.shape) for type in types))


def _refuse_gradient(g: Any, call: Call, wanted: Sequence[bool]) -> NoReturn:
    """A gradient would be a collective too, which a rank that does not use the result would never join."""
    raise NotImplementedError(
        f"{call.params.call} has no derivative. Take the gradient on each rank and all_reduce that, "
        "or pass stop_gradient(x), or give a rule of your own with custom_vjp"
    )


_COLLECTIVE = Unplanned(
    "collective",
    Kind.CALL,
    _result_types,
    reverse=Reverse(lambda wanted: (), _refuse_gradient),
    saved_parts=lambda request, traits: (),
    effect=True,
    launch=launch,
)
