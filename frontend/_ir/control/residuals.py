"""What a loop stacks for its gradient: the states that the rules read, or only the parts a step touches."""

from collections.abc import Collection, Mapping

from frontend._core.primitive import OUTPUT, Kind
from frontend._core.program import Program
from frontend._core.views import SLICE, is_a_part
from frontend._ir.autodiff.traits import passes_gradients


def _reads(body: Program, taps: Collection[int]) -> list[int]:
    """The values that are a small part of a state, as it is at some point in the step."""
    versions, reads = set(taps), []
    for value, (op, _, type, operands, _) in enumerate(body.operations, len(body.inputs)):
        if operands and operands[0] in versions:
            if (op is SLICE or op.kind is Kind.GATHER) and is_a_part(type, body.type_of(operands[0])):
                reads.append(value)
            elif op.kind in (Kind.UPDATE, Kind.VIEW):
                versions.add(value)
    return reads


def with_reads(body: Program, taps: Collection[int]) -> Program:
    """The body, with the parts of states that it reads as more outputs, which the gradient may stack."""
    return body._replace(outputs=(*body.outputs, *(x for x in _reads(body, taps) if x not in body.outputs)))


def _read_by_rules(body: Program, inputs: Collection[int]) -> set[int]:
    """The values that a tape would keep of one step, if it followed these inputs."""
    watched, found = set(inputs), set[int]()
    for value, (op, params, type, operands, _) in enumerate(body.operations, len(body.inputs)):
        wanted = [operand in watched for operand in operands]
        if any(wanted) and passes_gradients(op, params, type):
            watched.add(value)
            for place in op.reverse.saves(wanted) if op.reverse else ():
                found.add(value if place == OUTPUT else operands[place])
            found.update([value] if type.parts else ())
    return found


def outputs_to_save(body: Program, taps: Mapping[int, int], watched: Collection[int]) -> set[int]:
    """The outputs whose stacks a tape should keep: what the gradient then lacks, it computes again.

    `taps` gives the output that feeds each tap.
    """
    needed = _read_by_rules(body, watched)
    # A tap comes last, as it may also be the output of another state.
    states = {body.outputs[output]: output for output in taps.values()} | dict(taps)
    states = {value: output for value, output in states.items() if value in taps or value >= len(body.inputs)}
    reads = {x: body.outputs.index(x) for x in _reads(body, taps) if x in body.outputs}

    def stacks_for(at_hand: Mapping[int, int]) -> set[int]:
        values = set(needed)
        for value in reversed(range(len(body.inputs), len(body.inputs) + len(body.operations))):
            if value in values and value not in at_hand:
                values.update(body.operation_of(value).operands)
        return {at_hand[value] for value in values & at_hand.keys()}

    def cost(outputs: set[int]) -> int:
        return sum(body.type_of(body.outputs[output]).nbytes for output in outputs)

    return min(stacks_for(states), stacks_for(reads | states), key=cost)
