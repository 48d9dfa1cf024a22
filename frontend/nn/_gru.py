"""The gated recurrent unit."""

from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._families.gru import result_and_gates
from frontend._numpy.manipulation.shaping import broadcast_to
from frontend.nn._operands import float_dtype


@atomic
def gru(
    initial_state: Any, inp_state: Any, inp_update: Any, inp_reset: Any,
    state_to_state: Any, state_to_update: Any, state_to_reset: Any, *, return_sequence: bool = False,
) -> Array:  # fmt: skip
    """`tritonops.gru` on arrays, which are promoted to one floating-point dtype."""
    from tritonops._gru.arguments import check_shapes

    arrays = convert_all(
        initial_state, inp_state, inp_update, inp_reset, state_to_state, state_to_update, state_to_reset
    )
    check_shapes([array.shape for array in arrays])
    dtype = float_dtype(arrays)
    initial, xs, *rest = (convert(array, dtype) for array in arrays)
    if xs.size == 0:
        return (xs if return_sequence else broadcast_to(initial, xs.shape[1:])).copy()
    return result_and_gates(
        initial, xs, *rest, return_sequence=bool(return_sequence), shared=initial.ndim == 1
    )[0]
