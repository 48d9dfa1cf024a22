"""Run the compiler's passes in order, from a program to a plan."""

from collections.abc import Mapping, Sequence

from frontend._compiler import fusion as fusing
from frontend._compiler.bundles import bundled
from frontend._compiler.elimination import make_eliminations
from frontend._compiler.epilogues import with_epilogues
from frontend._compiler.host_loops import make_host_loops
from frontend._compiler.joining import joined
from frontend._compiler.memory import assign_buffers, assign_frees, extra_bytes
from frontend._compiler.piecewise import make_piecewise
from frontend._compiler.plan import Plan
from frontend._compiler.products_as_sums import with_products_as_sums
from frontend._compiler.rewrites import Rewrite, rewritten
from frontend._compiler.sizes import NeedsKnownSizes, Size
from frontend._compiler.steps import Lowering
from frontend._compiler.terms import Term, terms_of
from frontend._core.node import SCALAR
from frontend._core.primitive import Kind
from frontend._core.program import Program
from frontend._core.walk import DEAD, OWNED, WANTED, Needs
from frontend._ir.control.switch import may_never_end


def compile_program(
    program: Program, needs: Needs, rewrites: Sequence[Rewrite], exclude: frozenset[str],
    placed: frozenset[int] | None, symbols: Mapping[int, Size] = {},
) -> Plan:  # fmt: skip
    """The plan for a program. `symbols` maps sizes to the symbols that replace them.

    `placed` is None except for a loop's body. There it has the values that are written to the caller's
    buffers, and so may not take over any other.
    """
    rewrites = [r for r in rewrites if r.name not in exclude and exclude.isdisjoint(r.needs)]
    rewrites = [r for r in rewrites if r.most_ops is None or not symbols]
    graph, fuse = rewritten(program, needs, rewrites), "fuse" not in exclude
    if symbols and (graph.needs.saw_sizes or len(graph.needs) > len(needs)):  # or a rewrite made nodes
        raise NeedsKnownSizes
    by_node = terms_of(graph, symbols)
    own = [by_node[home] for home in graph.homes]  # by value
    wanted = {own[position] for position in program.outputs}
    terms = [*by_node.values()]
    if fuse and "gemv" not in exclude:
        terms = [*with_products_as_sums(terms)]
    terms = _reachable(terms, wanted)
    if fuse:
        make_eliminations(terms)
        make_piecewise(terms, fusing.SMALL_LOOP)
        make_host_loops(terms)
    held = [term for term in by_node.values() if term.need]
    fusion = fusing.Fusion(terms, set(wanted), held, fuse)
    lowering = Lowering(terms, fusion, fuse)
    if lowering.overlapping:  # with those operands stored first, their ops can go in place
        fusion = fusing.Fusion(terms, wanted | lowering.overlapping, held, fuse)
        lowering = Lowering(terms, fusion, fuse)
    slots = lowering.slots

    count = len(program.inputs)
    inputs = {position: slots[home] for position, home in enumerate(own[:count]) if home in slots}
    homes: dict[int, int] = {}
    for position, (operation, home) in enumerate(zip(program.operations, own[count:]), count):
        stays_a_number = operation.op is SCALAR and needs[position] != WANTED
        if home in slots and home in fusion.stored and not home.type.parts and not stays_a_number:
            homes[position] = slots[home]

    needed = _needed_afterwards(program, needs, homes)
    outputs = {position: slot for position, slot in homes.items() if needed[position]}
    kept = {slot for position, slot in (inputs | outputs).items() if needed[position]}
    if placed is None and may_never_end(program.operations):  # so that Ctrl-C can stop it with nothing lost
        kept |= set(inputs.values())
    types = [term.type for term in terms]
    steps = joined(lowering.steps, lowering.joinable, kept, set(inputs.values()) - kept)
    steps = with_epilogues(steps, {id(lowering.steps[place]) for place in lowering.joinable}, kept)
    written = {slot for step in steps for slot in step.completes}
    homes = {position: slot for position, slot in homes.items() if slot in written}
    for slot in {outputs[position] for position in placed or ()}:
        for step in steps:
            if slot in step.completes:
                step.may_overwrite.pop(slot, None)
    steps, blocked = assign_buffers(steps, types, set(inputs.values()), kept, "inplace" not in exclude)
    copies = sum(step.is_copy for step in steps)
    steps = bundled(steps, types, kept) if fuse else steps
    assign_frees(steps, kept | set(inputs.values()))
    sources, source_bits = _fault_sources(terms, slots)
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
        is_piecewise=any(term.kind is Kind.PIECEWISE for term in terms),
        copies=copies,
    )


def _reachable(terms: Sequence[Term], wanted: set[Term]) -> list[Term]:
    """The terms to compute, numbered in order. They include each output of a call that is needed later."""
    reached = set(wanted)
    for term in reversed(terms):
        if term in reached:
            reached.update(term.args)
    # An unneeded output with readers in the plan was reached through them.
    reached.update(term for term in terms if term.kind is Kind.PART and term.args[0] in reached and term.need)
    found = [term for term in terms if term in reached]
    for serial, term in enumerate(found):
        term.serial = serial
    return found


def _needed_afterwards(program: Program, needs: Needs, homes: dict[int, int]) -> list[bool]:
    """What is needed and not stored stays pending, so its operands are needed too."""
    needed = [need != DEAD for need in needs]
    for position in reversed(range(len(program.inputs), len(needs))):
        if needed[position] and position not in homes:
            for operand in program.operation_of(position).operands:
                needed[operand] = True
    return needed


def _fault_sources(terms: Sequence[Term], slots: dict[Term, int]) -> tuple[list[int], dict[int, int]]:
    """`Plan.sources` and `Plan.source_bits`.

    They follow the graph, not the steps: values that merely share a kernel do not share a fault.
    """
    sources: list[int] = []
    bits: dict[int, int] = {}
    for slot, term in enumerate(terms):
        mask = 0
        for arg in term.args:
            mask |= sources[slots[arg]]
        reports = (term.args[0] if term.kind is Kind.PART else term).op.reports
        if reports or term.kind in (Kind.INPUT, Kind.CHECK):
            bits[slot] = 1 << len(bits)
            mask |= bits[slot]
        sources.append(mask)
    return sources, bits
