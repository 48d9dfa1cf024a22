"""Write out, as straight Python, the test that pending work is just like an earlier walk's.

With no loop, key or look-up, it takes a third of the time of a walk.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from frontend._compiler.program import DEAD
from frontend._core.node import PART, SCALAR, Node
from frontend._ir.views import SLICE
from frontend._runtime.capture import Walk, need_of

# From targets to the nodes by instruction and the dynamic values, or to None if a walk would differ.
Matcher = Callable[[Collection[Node]], tuple[Sequence[Node], list[Any]] | None]


def matcher_for(found: Walk, targets: int, order: Sequence[int]) -> Matcher | None:
    """`order` has the place in the walk of each instruction."""
    if any(node.op is PART for node in found.nodes):  # a walk also looks for a call's other outputs
        return None
    script = _Script(found.nodes, targets)
    for node in found.nodes:
        script.check_node(node)
    script.check_distinct()
    for place, node in enumerate(found.nodes[targets:], targets):
        script.check_need(node, found.needs.get(place, DEAD))
    return script.compiled(order)


class _Script:
    def __init__(self, nodes: list[Node], targets: int) -> None:
        self._names = {node: f"n{place}" for place, node in enumerate(nodes)}
        self._met = set(nodes[:targets])
        self._readers = Counter(arg for node in nodes for arg in node.args)
        self._scope: dict[str, Any] = {"need_of": need_of}
        self._lines = [f"{_listed(self._names[node] for node in nodes[:targets])} = targets"]
        self._dynamic: list[str] = []
        self._literals: list[str] = []
        self._starts: dict[int, str] = {}

    def _constant(self, value: Any) -> str:
        self._scope[name := f"c{len(self._scope)}"] = value
        return name

    def _refuse_if(self, *conditions: str) -> None:
        self._lines.append(f"if {' or '.join(conditions)}: return None")

    def check_node(self, node: Node) -> None:
        name = self._names[node]
        if node.buffer is not None:
            type = self._constant(node.type)
            self._refuse_if(
                f"{name}.buffer is None", f"{name}.buffer.data is None", f"{name}.type is not {type}"
            )
            return
        op, params = self._constant(node.op), self._constant(node.params)
        self._refuse_if(f"{name}.op is not {op}", f"not {name}.params == {params}")
        if node.args:
            self._check_operands(node)
            self._check_starts(node)
        else:
            self._refuse_if(f"{name}.buffer is not None", f"{name}.type is not {self._constant(node.type)}")
            self._dynamic += [f"{name}.dynamic"] * (node.op is SCALAR)

    def _check_operands(self, node: Node) -> None:
        variables, differences = [], []
        for position, arg in enumerate(node.args):
            if arg not in self._names:
                variables.append(variable := f"literal{len(self._literals)}")
                self._literals.append(f"{variable}.dynamic")
                differences += [f"{variable}.serial >= 0", f"{variable}.params != {arg.params!r}"]
            elif arg in self._met:
                variables.append(f"again{position}")
                differences.append(f"again{position} is not {self._names[arg]}")
            else:
                variables.append(self._names[arg])
                self._met.add(arg)
        self._lines.append(f"{_listed(variables)} = {self._names[node]}.args")
        if differences:
            self._refuse_if(*differences)

    def _check_starts(self, node: Node) -> None:
        given = f"{self._names[node]}.dynamic"
        steps = {f"{given}[{i}]": starts for i, starts in enumerate(node.dynamic or ()) if starts}
        for expression, starts in ({given: node.dynamic} if node.op is SLICE else steps).items():
            if id(starts) in self._starts:
                self._refuse_if(f"{expression} is not {self._starts[id(starts)]}")
            else:
                name = self._starts[id(starts)] = f"starts{len(self._starts)}"
                self._lines.append(f"{name} = {expression}")
                self._dynamic.append(f"*{name}")

    def check_distinct(self) -> None:
        self._lines.append(f"walked = {{{_listed(self._names.values())}}}")
        self._refuse_if(f"len(walked) < {len(self._names)}")
        if len(self._starts) > 1:
            self._refuse_if(f"len(set(map(id, ({_listed(self._starts.values())})))) < {len(self._starts)}")

    def check_need(self, node: Node, need: int) -> None:
        name = self._names[node]
        differs = f"need_of({name}, walked) != {need}"
        may_be_needed = f"{name}.owners or len({name}.readers) > {self._readers[node]}"
        self._refuse_if(f"({may_be_needed}) and {differs}" if need == DEAD else differs)

    def compiled(self, order: Sequence[int]) -> Matcher:
        nodes, dynamic = _listed(f"n{place}" for place in order), _listed(self._dynamic + self._literals)
        body = "".join(f"        {line}\n" for line in (*self._lines, f"return ({nodes}), [{dynamic}]"))
        # A node with other operands, or a stored one, fails to unpack.
        exec(f"def match(targets):\n    try:\n{body}    except ValueError:\n        return None", self._scope)
        return self._scope["match"]


def _listed(names: Any) -> str:
    return "".join(f"{name}, " for name in names)
