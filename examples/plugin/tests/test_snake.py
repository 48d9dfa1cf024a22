import numpy as np
import pytest
from snake import snake

import frontend as fnp


def test_values_and_gradients(device):
    fnp.testing.check_op(snake, lambda x: x + np.sin(x) ** 2, shapes=[[(0,)], [(3, 1031)]])


@pytest.mark.parametrize(
    "f, is_rewritten",
    [
        (lambda xp, x, y: x + xp.sin(x) ** 2, True),
        (lambda xp, x, y: x + xp.sin(y) ** 2, False),
        (lambda xp, x, y: x + xp.sin(x) ** 3, False),
        (lambda xp, x, y: x + xp.cos(x) ** 2, False),
    ],
)
def test_the_rewrite_finds_its_formula_and_no_other(device, f, is_rewritten):
    x, y = np.random.default_rng(0).random((2, 4, 5))
    result = f(fnp, fnp.array(x), fnp.array(y))
    assert any("snake" in step.name for step in fnp.explain(result).steps) == is_rewritten
    fnp.testing.assert_close(result, f(np, x, y))


def test_integers_are_refused():
    with pytest.raises(TypeError, match="float32 or float64"):
        snake(fnp.arange(3))
