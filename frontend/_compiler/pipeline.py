"""The passes, in order."""

from collections.abc import Sequence

from frontend._compiler.fusion import Fusion
from frontend._compiler.joining import joined
from frontend._compiler.matrix_passes import products_as_sums
from frontend._compiler.memory import assign_buffers, extra_bytes
from frontend._compiler.plan import Plan
from frontend._compiler.rewrites import Graph, Rewrite, rewritten
from frontend._compiler.steps import Lowering
from frontend._core.node import SCALAR, Node
from frontend._core.primitive import Kind
from frontend._core.program import Program
from frontend._core.walk import DEAD, OWNED, WANTED, Needs


def compile_program(
    program: Program, needs: Needs, rewrites: Sequence[Rewrite], exclude: frozenset[str], placed: bool
) -> Plan:
    """With `placed`, the caller has buffers ready for the results, so those take over no others."""
    rewrites = [r for r in rewrites if r.name not in exclude and exclude.isdisjoint(r.needs)]
    graph = rewritten(
        program, needs, rewrites, products_as_sums(program) if exclude.isdisjoint(("fuse", "gemv")) else {}
    )
    wanted = {graph.homes[position] for position in program.outputs}
    nodes = _reachable(graph, wanted)

    fuse = "fuse" not in exclude
    held = [node for node, need in graph.needs.items() if need]
    fusion = Fusion(nodes, set(wanted), held, fuse)
    lowering = Lowering(nodes, graph.origins, fusion, fuse)
    if lowering.overlapping:  # with those operands stored first, their ops can go in place
        fusion = Fusion(nodes, wanted | lowering.overlapping, held, fuse)
        lowering = Lowering(nodes, graph.origins, fusion, fuse)
    slots = lowering.slots

    count = len(program.inputs)
    inputs = {position: slots[home] for position, home in enumerate(graph.homes[:count]) if home in slots}
    homes: dict[int, int] = {}
    for position, (operation, home) in enumerate(zip(program.operations, graph.homes[count:]), count):
        stays_a_number = operation.op is SCALAR and needs[position] != WANTED
        if home in slots and home in fusion.stored and not home.type.parts and not stays_a_number:
            homes[position] = slots[home]

    needed = _needed_afterwards(program, needs, homes)
    outputs = {position: slot for position, slot in homes.items() if needed[position]}
    kept = {slot for position, slot in (inputs | outputs).items() if needed[position]}
    types = [node.type for node in nodes]
    steps = joined(lowering.steps, lowering.joinable, kept, set(inputs.values()) - kept)
    written = {slot for step in steps for slot in step.completes}
    homes = {position: slot for position, slot in homes.items() if slot in written}
    for step in steps if placed else ():
        for slot in kept.intersection(step.completes):
            step.may_overwrite.pop(slot, None)
    steps, blocked = assign_buffers(steps, types, set(inputs.values()), kept, "inplace" not in exclude)
    sources, source_bits = _fault_sources(nodes, slots)
    taken_over = {old for step in steps for old in step.overwrites.values()}
    return Plan(
        steps=steps,
        types=types,
        inputs=inputs,
        overwritten={position: slot for position, slot in inputs.items() if slot in taken_over},
        homes=homes,
        outputs=outputs,
        passed_over=[p for p in range(count, len(needed)) if needed[p] and p not in outputs],
        blocked=[p for p, slot in (inputs | homes).items() if slot in blocked and needs[p] < OWNED],
        sources=sources,
        source_bits=source_bits,
        extra_bytes=extra_bytes(steps, types),
        copies=sum(step.is_copy for step in steps),
    )


def _reachable(graph: Graph, wanted: set[Node]) -> list[Node]:
    """The nodes to compute, operands first. A call also yields each of its outputs that is still needed."""
    reached = set(wanted)
    for node in reversed(graph.origins):
        if node in reached:
            reached.update(node.args)
    # An unneeded output with readers in the plan was reached through them.
    reached.update(
        node
        for node in graph.origins
        if node.op.kind is Kind.PART and node.args[0] in reached and graph.needs[node]
    )
    return [node for node in graph.origins if node in reached]


def _needed_afterwards(program: Program, needs: Needs, homes: dict[int, int]) -> list[bool]:
    """What is needed and not stored stays pending, so its operands are needed too."""
    needed = [need != DEAD for need in needs]
    for position in reversed(range(len(program.inputs), len(needs))):
        if needed[position] and position not in homes:
            for operand in program.operation_of(position).operands:
                needed[operand] = True
    return needed


def _fault_sources(nodes: Sequence[Node], slots: dict[Node, int]) -> tuple[list[int], dict[int, int]]:
    """Follow the graph, not the steps: values that merely share a kernel do not share a fault."""
    sources: list[int] = []
    bits: dict[int, int] = {}
    for slot, node in enumerate(nodes):
        mask = 0
        for arg in node.args:
            mask |= sources[slots[arg]]
        reports = (node.args[0] if node.op.kind is Kind.PART else node).op.reports
        if reports or node.op.kind in (Kind.INPUT, Kind.CHECK):
            bits[slot] = 1 << len(bits)
            mask |= bits[slot]
        sources.append(mask)
    return sources, bits
