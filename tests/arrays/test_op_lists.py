"""A program is cut out of some nodes, and recorded again on others."""

import numpy as np

from frontend._core.node import placeholder
from frontend._core.program import record
from frontend._core.tape import Recording, watch
from frontend._core.types import array_type
from frontend._ir.program import cut, program_between, remembered

VECTOR = array_type((3,), np.dtype("float64"), "cpu")


def test_recording_shares_literals_and_keeps_absent_outputs():
    x, y, z = (placeholder(VECTOR) for _ in range(3))
    program = program_between([x], [x * 2.0 + x, None, x])
    total, absent, same = record(program, values := [y])
    assert absent is None and same is y
    assert values == [y, *program.literals, *total.args[:1], total]
    assert record(program, [z])[0].args[0].args == (z, *program.literals)


def test_a_remembered_formula_runs_once_and_tapes_still_see_its_ops():
    known, calls, tape = {}, [], Recording(Recording)
    tape.is_open = True

    def formula(x):
        calls.append(x)
        return x * x + x

    for _ in range(2):
        watched, _ = watch(tape, placeholder(VECTOR))
        assert tape.entry_of(remembered(known, VECTOR, formula, watched)) is tape.entries[-1]
    assert len(calls) == 1 and len(tape.entries) == 2 * 3


def test_bodies_that_differ_in_scalars_and_lines_are_one_key():
    x, outside = placeholder(VECTOR), placeholder(VECTOR)
    first, second = x * 2.0 + outside, x * 3.0 + outside
    first.position = (cut.__code__, 0)
    (one, captured), (other, _) = cut([first], [x]), cut([second], [x])
    assert len({one, other}) == 1
    assert captured[0].dynamic == 2.0 and captured[1:] == [outside]
