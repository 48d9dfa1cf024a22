"""The two-level softmax."""

from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import common_device, convert
from frontend._core.array import Array
from frontend._core.dtypes import working_dtype
from frontend._families.hsoftmax import chosen_probabilities
from frontend.nn._operands import as_float, float_dtype, indices, uploaded
from frontend.nn._softmax import softmax


@atomic
def h_softmax(
    x: Any, batch_size: int, n_outputs: int, n_classes: int, n_outputs_per_class: int,
    W1: Any, b1: Any, W2: Any, b2: Any, target: Any = None,
) -> Array:  # fmt: skip
    """`tritonops.h_softmax` on arrays. With a target, `W2 -= lr * g` touches only the targets' classes."""
    from tritonops._hsoftmax.arguments import OP, check_shapes, check_target_shape, require_outputs

    device = common_device((x, W1, b1, W2, b2, target))
    arrays = [convert(value, None, device) for value in (x, W1, b1, W2, b2)]
    sizes = batch_size, n_outputs, n_classes, n_outputs_per_class
    outputs = check_shapes([array.shape for array in arrays], sizes)
    dtype = working_dtype(float_dtype(arrays))
    W2 = as_float(arrays.pop(3), dtype)
    x, W1, b1, b2 = (convert(array, dtype) for array in arrays)
    if target is None:
        within = softmax(x @ W2 + b2[:, None]).transpose(1, 0, 2)
        return (softmax(x @ W1 + b1)[:, :, None] * within).reshape(len(x), b2.size)[:, :outputs]
    target = indices(OP, "target", target, device)
    check_target_shape(target.shape, x.shape)
    target = uploaded(target, device, lambda known: require_outputs(known, outputs))
    return chosen_probabilities(x, W1, b1, W2, b2, target, outputs=outputs)[0]
