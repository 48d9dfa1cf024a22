import numpy as np
import pytest
import torch
from implementations import not_interpreted
from selective_cases import assert_near, expected, loop, random_operands

import frontend as fnp
from frontend.testing import assert_close

T = 5
TENSORS = random_operands(2, T, 3, 9, resets=[2])
EXPECTED = expected(TENSORS)
FLOATS = {name: x.numpy() for name, x in TENSORS.items()}
G, G_FINAL, RESETS = map(FLOATS.pop, ("g", "g_final", "resets"))


def scanned(floats, resets=RESETS):
    return fnp.nn.selective_scan(**floats, resets=resets, return_final=True)


def weighted(floats):
    y, final = scanned(floats)
    return (y * G).sum() + (final * G_FINAL).sum()


def arrays():
    return {name: fnp.array(x) for name, x in FLOATS.items()}


def test_gradients_eager_and_staged(device):
    for function in (fnp.grad(weighted), fnp.jit(fnp.grad(weighted))):
        for name, gradient in function(arrays()).items():
            assert_near(gradient, EXPECTED[name], T)
    assert_near(fnp.nn.selective_scan(**FLOATS, resets=RESETS.tolist()), EXPECTED["y"], T)


@not_interpreted
@pytest.mark.parametrize("name, calls", [("u", 2), ("initial", 2), ("A", None)])
def test_vmap_of_the_gradient(device, name, calls):
    """The mapped axis joins the batch, unless the sequences' shared weights have it."""
    both = fnp.array(np.stack([FLOATS[name], 2 * FLOATS[name]]))
    gradients = fnp.vmap(lambda x: fnp.grad(weighted)(arrays() | {name: x}))(both)
    if calls:
        assert sum("selective" in step.name for step in fnp.explain(gradients["A"]).steps) == calls
    doubled = expected(TENSORS | {name: 2 * TENSORS[name]})
    for key, gradient in gradients.items():
        assert_near(gradient, torch.stack([EXPECTED[key], doubled[key]]), T)


@not_interpreted
@pytest.mark.parametrize("moved", [list(FLOATS), ["A"], ["C"]])
def test_jvp(device, moved):
    rng = np.random.default_rng(0)
    tangents = {name: rng.standard_normal(FLOATS[name].shape, np.float32) for name in moved}
    _, slopes = fnp.jvp(
        lambda x: scanned(FLOATS | x), ({name: arrays()[name] for name in moved},), (tangents,)
    )
    wide = {name: TENSORS[name].double() for name in FLOATS}
    _, truths = torch.func.jvp(
        lambda x: loop(**wide | x, resets=TENSORS["resets"]),
        ({name: wide[name] for name in moved},),
        ({name: torch.from_numpy(x).double() for name, x in tangents.items()},),
    )
    for slope, truth in zip(slopes, truths):
        assert_near(slope, truth, T)


def test_dtypes_promote_but_float32_leaves_16_bits_alone(on_cpu):
    narrow = arrays() | {"u": fnp.array(FLOATS["u"], fnp.float16)}
    assert [x.dtype for x in scanned(narrow)] == [np.float16, np.float32]
    assert [x.dtype for x in scanned(narrow | {"A": FLOATS["A"].astype(float)})] == [np.float64] * 2


def test_no_steps(on_cpu):
    y, final = scanned({name: x[:, :0] if x.shape[1:2] == (T,) else x for name, x in FLOATS.items()}, None)
    assert y.shape == (2, 0, 3)
    assert_close(final, FLOATS["initial"], ulps=0)


def test_the_second_derivative_is_refused(on_cpu):
    with pytest.raises(NotImplementedError, match="selective_scan: the second derivative"):
        fnp.grad(lambda x: (fnp.grad(weighted)(x)["u"] ** 2).sum())(arrays())
