"""The compiler's input: pending work with its values taken out. It is also the plan cache's key."""

from typing import Any, NamedTuple

from frontend._core.primitive import Primitive
from frontend._core.types import Type

# What needs a value once the plan has run.
DEAD = 0
READ = 1  # pending work outside the plan reads it
OWNED = 2  # an array or a tape holds it
WANTED = 3  # the plan must store it

# Op, parameters, type, positions of the operands, slots of the dynamic values, need.
# Operands come first. Being hashable, a program can also be another op's parameter.
Instruction = tuple[Primitive, Any, Type, tuple[int, ...], Any, int]
Program = tuple[Instruction, ...]


class Symbol(NamedTuple):
    """A scalar or a slice start that is given only when the plan runs."""

    slot: int
