import numpy as np
import pytest
from implementations import not_interpreted
from transducer_cases import expected, random_batch

import frontend as fnp
from frontend.testing import assert_close

BATCH = random_batch(2, 3, 2, 8)
LOGITS, TARGETS, FRAMES, COUNTS, UPSTREAM = (x.numpy() for x in BATCH)
LOSSES, GRADIENT = (x.numpy() for x in expected(*BATCH))


def weighted(logits, targets=TARGETS, frames=FRAMES, counts=COUNTS):
    return (fnp.nn.rnnt_loss(logits, targets, frames, counts, reduction="none") * UPSTREAM).sum()


def test_gradient_eager_and_staged(device):
    operands = [fnp.array(x) for x in (LOGITS, TARGETS, FRAMES, COUNTS)]
    for function in (fnp.value_and_grad(weighted), fnp.jit(fnp.value_and_grad(weighted))):
        total, gradient = function(*operands)
        assert_close(gradient, GRADIENT, magnitude=5)
        assert_close(total, LOSSES @ UPSTREAM, magnitude=LOSSES @ abs(UPSTREAM))
    assert_close(fnp.nn.rnnt_loss(*operands), LOSSES.mean(), magnitude=5)


@not_interpreted
def test_vmap_folds_into_the_batch(device):
    both = np.stack([LOGITS, -LOGITS])
    gradients = fnp.vmap(fnp.grad(weighted))(fnp.array(both))
    assert sum("rnnt" in step.name for step in fnp.explain(gradients).steps) == 2
    assert_close(gradients, np.stack([GRADIENT, expected(-BATCH[0], *BATCH[1:])[1]]), magnitude=5)


@not_interpreted
def test_jvp(device):
    tangent = np.random.default_rng(0).standard_normal(LOGITS.shape, np.float32)
    _, slope = fnp.jvp(weighted, (fnp.array(LOGITS),), (fnp.array(tangent),))
    assert_close(slope, (GRADIENT * tangent).sum(), magnitude=5 * abs(GRADIENT * tangent).sum())


def test_the_second_derivative_is_refused(device):
    with pytest.raises(NotImplementedError, match="rnnt_loss: the second derivative"):
        fnp.grad(lambda x: (fnp.grad(weighted)(x) ** 2).sum())(fnp.array(LOGITS))


@not_interpreted
def test_a_bad_label_on_the_device_raises_when_the_loss_is_read(device):
    with pytest.raises(ValueError, match="rnnt_loss: label 8 is outside the alphabet"):
        float(weighted(fnp.array(LOGITS), fnp.array(TARGETS) * 0 + 8))
