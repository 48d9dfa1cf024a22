"""Record a program that a user's function made: a loop's body, a checkpoint or a `jit` trace."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from frontend._core.node import PART, SCALAR, Node, apply, new_node
from frontend._core.numbers import RunTimeNumber, Sums
from frontend._core.program import Operation, Program, record
from frontend._core.staging import staged
from frontend._core.tape import Recording, watch
from frontend._core.views import IDENTITY, STOPS_GRADIENT, detached
from frontend._ir.autodiff.backward import backward, walk_with_masks
from frontend._ir.autodiff.forward import Tangent, forward
from frontend._ir.autodiff.masks import Mask
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.autodiff.traits import EXPOSED, HISTORY
from frontend._ir.autodiff.walking import nodes_of
from frontend._ir.views import map_starts

Maker = Callable[[Operation, Sequence[Any]], Any]


def recorded(operation: Operation, args: Sequence[Any]) -> Any:
    """Its node, or the list of its outputs if it has several."""
    op, params, type, _, dynamic = operation
    if op is PART:
        return args[0][params]
    if op is SCALAR:
        return new_node(op, (), params, type, dynamic)
    if op is IDENTITY and params == STOPS_GRADIENT:
        return detached(args[0], stops_gradient=True)
    node = apply(op, tuple(args), params, dynamic)
    return outputs_of(node) if type.parts else node


def inline(program: Program, inputs: list[Node], make: Maker = recorded) -> list[Node]:
    """`record`, for any ops and with their positions. If they are elementwise, any sizes will do."""
    outputs: list[Any] = record(program, inputs, make)
    for value, position in zip(inputs[len(program.inputs) :], program.positions):
        if isinstance(value, Node):
            value.position = position
    return outputs


def is_given(value: Any, sums: Sums) -> bool:
    """Whether it is a run-time number of this `jit` trace, and not of one around it."""
    return type(value) is RunTimeNumber and value.sums is sums


def with_numbers(sums: Sums, numbers: Sequence[Any]) -> Maker:
    """As `recorded`, with `numbers` for the run-time numbers of `sums`."""
    filled: dict[int, Any] = {}  # a read and a write that shared their starts must go on doing so

    def fill(starts: Any) -> Any:
        if starts and is_given(starts[0], sums):
            return filled.setdefault(id(starts), tuple([numbers[start.place] for start in starts]))
        return starts

    def make(operation: Operation, args: Sequence[Any]) -> Any:
        op, _, type, _, dynamic = operation
        if is_given(dynamic, sums):
            operation = operation._replace(dynamic=type.dtype.type(numbers[dynamic.place]))
        elif args and dynamic is not None:
            operation = operation._replace(dynamic=map_starts(fill, op, dynamic))
        return recorded(operation, args)

    return make


class Linearised:
    """The program recorded on `inputs`, under a tape of its own that follows those at `followed`."""

    def __init__(
        self, program: Program, inputs: Sequence[Node], followed: Sequence[int], traits: Sequence[int]
    ) -> None:
        """`traits` tell of each input's history."""
        self._recording = Recording(self)
        self._recording.is_open = True
        watched = {
            place: watch(self._recording, inputs[place], traits[place] & HISTORY) for place in followed
        }
        self._sources = {place: entry for place, (_, entry) in watched.items()}
        self.outputs = inline(program, [watched[i][0] if i in watched else x for i, x in enumerate(inputs)])
        self._ends = [self._recording.entry_of(output) for output in self.outputs]
        self._entries = list(self._recording.entries)
        self._recording.is_released = True  # so that the walks are not recorded on it
        self.is_exposed = any(entry.traits & EXPOSED for entry in self._entries)

    def pull_back(
        self,
        seeds: dict[int, Node],
        places: Sequence[int],
        live: Mapping[int, Mask] | None = None,
        varies: Sequence[Mask] = (),
        matters: dict[int, Mask] | None = None,
    ) -> dict[int, Node]:
        """From gradients for some outputs, those for the inputs at `places`. Zeros are left out.

        If `matters` is given, it is filled with the mask of each of those inputs.
        """
        starts = [(end, g) for output, g in seeds.items() if (end := self._ends[output]) is not None]
        masks = [live[output] if live else True for output in seeds if self._ends[output] is not None]
        sources, varies = [self._sources[place] for place in places], varies and [varies[x] for x in places]
        with staged("scan"):  # a plugin's rule is the user's code too
            if matters is None:
                found = backward(self._entries, starts, sources, None, masks, varies)
            else:
                found, masks = walk_with_masks(self._entries, starts, sources, masks, None, varies)
                matters.update(zip(places, masks))
        return {place: hold.node for place, hold in zip(places, found) if hold is not None}

    def push_forward(
        self, seeds: dict[int, Node], live: Mapping[int, Mask] | None = None, varies: list[Mask] | None = None
    ) -> list[Node | None]:
        """From tangents for some inputs, that of each output. If `varies` is given, it gets their masks."""
        starts = {
            self._sources[place]: Tangent(x, live[place] if live else True) for place, x in seeds.items()
        }
        with staged("scan"):
            found = forward(self._entries, starts, self._ends, is_continued=varies is not None)
        if varies is not None:
            varies += [x.value is not None and x.varies() for x in found]
        return nodes_of([x.value for x in found])

    def release(self) -> None:
        self._recording.release()
