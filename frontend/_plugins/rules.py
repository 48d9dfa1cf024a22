"""Call a plugin's vjp, jvp and batch rules on arrays in place of nodes, and check what they return."""

from collections.abc import Callable, Sequence
from typing import Any

from frontend._core.array import Array, node_of, wrap
from frontend._core.node import Node
from frontend._core.primitive import Call, Primitive
from frontend._core.types import Type, broadcasts_to
from frontend._ir.elementwise import as_gradient
from frontend._plugins.statics import Static
from frontend._transforms.watching.repeating import call_rule


def _arrays(value: Any) -> Any:
    return tuple(map(_arrays, value)) if isinstance(value, list | tuple) else value and wrap(value)


def _described(value: Any) -> str:
    return f"shape {value.shape}" if isinstance(value, Array) else f"a {type(value).__name__}"


def _results(
    op: Primitive, rule: str, returned: Any, declared: Type, batch: tuple[int, ...] = ()
) -> list[Any]:
    """What a rule gave for each of the op's results, as nodes."""
    types, values = declared.parts or (declared,), returned if declared.parts else (returned,)
    if not isinstance(values, tuple | list) or len(values) != len(types):
        raise TypeError(f"{op.name}: {rule} must return a tuple of {len(types)}, one for each result")
    nodes: list[Node | None] = []
    for value, type in zip(values, types):
        if value is None and not batch:
            nodes.append(None)
        elif isinstance(value, Array) and value.shape == batch + type.shape:
            nodes.append(as_gradient(node_of(value), type.dtype))
        else:
            raise TypeError(
                f"{op.name}: {rule} must return an Array of shape {batch + type.shape}, "
                f"got {_described(value)}"
            )
    return nodes


def run_jvp(op: Primitive, jvp: Callable[..., Any], tangents: Sequence[Any], call: Call) -> list[Any]:
    returned = call.params.given_to(
        op.name, call_rule, jvp, _arrays(tangents), _arrays(call.args), _arrays(call.out)
    )
    return _results(op, "jvp", returned, op.type_rule(call.params, *call.types))


def run_batch(
    op: Primitive,
    batch: Callable[..., Any],
    static: Static,
    operands: Sequence[Node],
    mapped: Sequence[bool],
) -> Any:
    returned = static.given_to(op.name, batch, _arrays(operands), tuple(mapped))
    if returned is None:
        return None
    types = [x.type.with_shape(x.shape[is_mapped:]) for x, is_mapped in zip(operands, mapped)]
    declared = op.type_rule(static, *types)
    nodes = _results(op, "batch", returned, declared, operands[list(mapped).index(True)].shape[:1])
    return nodes if declared.parts else nodes[0]


def run_vjp(
    name: str, vjp: Callable[..., Any] | None, g: Any, call: Call, wanted: Sequence[bool]
) -> list[Node | None]:
    if vjp is None:
        raise NotImplementedError(f"{name} has no reverse-mode derivative")
    returned = call.params.given_to(name, call_rule, vjp, _arrays(g), _arrays(call.args), _arrays(call.out))
    if not isinstance(returned, tuple | list) or len(returned) != len(wanted):
        raise TypeError(
            f"{name}: vjp must return a tuple of {len(wanted)} gradients, with None for any that is zero"
        )
    gradients: list[Node | None] = []
    for position, (gradient, type, want) in enumerate(zip(returned, call.types, wanted)):
        if gradient is None or not want:
            gradients.append(None)
        elif isinstance(gradient, Array) and broadcasts_to(type.shape, gradient.shape):
            gradients.append(as_gradient(node_of(gradient), type.dtype))
        else:
            raise TypeError(
                f"{name}: vjp must return an Array of shape {type.shape} for input {position}, "
                f"got {_described(gradient)}"
            )
    return gradients
