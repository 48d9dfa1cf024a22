"""Recipes: small programs that compute a value that depends on sizes, such as a rule, for given sizes."""

from typing import Any

import cython

if not cython.compiled:
    from frontend._core.node import literal, scalar_value

# What a step makes of its parts. The last three take the kind of their result from the step's `like`.
SUM, PRODUCT, TUPLE, TYPE, LITERAL, NUMBER = _SUM, _PRODUCT, _TUPLE, _TYPE, _LITERAL, _NUMBER = range(6)


class Step:
    def __init__(self, kind: int, parts: tuple[int, ...], like: Any) -> None:
        self.kind, self.parts, self.like = kind, parts, like


class Recipe:
    """Values are numbered: those that are given, then the steps'. Part `~n` is the nth of the `constants`."""

    def __init__(self, constants: tuple[Any, ...], steps: tuple[Step, ...], result: int, least: int) -> None:
        self._constants, self._steps, self._result = constants, steps, result
        self._least = least  # it holds only for sizes from this up

    def worked_out(self, values: list[Any]) -> Any:
        """The result. None if a given size is too small, or a sum or a product comes to less than 2.

        `values` has the given values, and is extended with those of the steps.
        """
        for value in values:
            if type(value) is int and value < self._least:
                return None
        for step in self._steps:
            if step.kind == _TUPLE:
                values.append(self._tuple(step.parts, values))
                continue
            made = self._part(step.parts[0], values)
            if step.kind == _TYPE:
                like = step.like
                made = like.with_shape(made)
            elif step.kind == _LITERAL:
                made = literal(scalar_value(made, step.like), step.like)
            elif step.kind == _NUMBER:
                made = step.like(made)
            else:
                for place in range(1, len(step.parts)):
                    other = self._part(step.parts[place], values)
                    made = made + other if step.kind == _SUM else made * other
                if made < 2:
                    return None
            values.append(made)
        return self._part(self._result, values)

    def _tuple(self, parts: tuple[int, ...], values: list[Any]) -> tuple[Any, ...]:
        if not cython.compiled:
            return tuple([self._part(part, values) for part in parts])
        else:  # with no list on the way
            made = PyTuple_New(len(parts))
            for place in range(len(parts)):
                item = self._part(parts[place], values)
                Py_INCREF(item)
                PyTuple_SET_ITEM(made, place, item)
            return made

    def _part(self, part: int, values: list[Any]) -> Any:
        return values[part] if part >= 0 else self._constants[~part]
