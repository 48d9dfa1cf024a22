"""With `deterministic`, results repeat bit for bit: from call to call, and from a plain run to a graph's."""

import numpy as np
import pytest
from family_calls import FAMILIES, compiled_or_on_cpu, family_call
from implementations import not_interpreted

import frontend as fnp

pytestmark = pytest.mark.unguarded
RNG = np.random.default_rng(0)


def distinct(run, times):
    return len({tuple(np.asarray(x).tobytes() for x in run()) for _ in range(times)})


@compiled_or_on_cpu
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_and_its_gradient(call, name):
    operands, options = family_call(name)
    with fnp.config(deterministic=True):
        assert distinct(lambda: call(name, *operands, **options), 4) == 1


def added(x, indices):
    total = fnp.zeros(5, x.dtype)
    fnp.add.at(total, indices, x)
    return total


def convolved(x):
    images, filters = x.reshape(-1, 4, 8, 8), x[:288].reshape(8, 4, 3, 3)
    return fnp.grad(lambda *a: fnp.nn.conv2d(*a, padding=1) ** 2, (0, 1))(images, filters)


# In each, many terms of many sizes meet in few sums.
PROGRAMS = {
    "add.at": lambda x, i: [added(x, i)],
    "bincount": lambda x, i: [fnp.bincount(i, x)],
    "gradient of a gather": lambda x, i: [fnp.grad(lambda w: w[i] * x)(x[:5])],
    "gradient of two indices": lambda x, i: [fnp.grad(lambda w: w[i, i[::-1]] * x)(x[:25].reshape(5, 5))],
    "sums and scans": lambda x, i: [x.sum(), x.reshape(-1, 4).sum(0), x.var(), x.cumsum()],
    "products": lambda x, i: [x @ x, x[:64] @ x.reshape(64, -1), x.reshape(8, -1) @ x.reshape(-1, 8)],
    "convolution": lambda x, i: convolved(x),
}


def terms(device):
    size = 2**12 if device == "cpu" else 2**20
    values = RNG.standard_normal(size) * np.exp(2 * RNG.standard_normal(size))
    return fnp.array(values, fnp.float32), fnp.array(RNG.integers(0, 5, size))


@not_interpreted
@pytest.mark.parametrize("name", PROGRAMS)
def test_generated_kernels_and_library_calls(device, name):
    x, indices = terms(device)
    with fnp.config(deterministic=True):
        assert distinct(lambda: fnp.compute(PROGRAMS[name](x, indices)), 22) == 1


@pytest.mark.gpu
def test_without_the_setting_these_terms_do_not_repeat(kernels):
    x, indices = terms(kernels)
    assert distinct(lambda: [added(x, indices)], 22) > 1


@not_interpreted
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
def test_a_whole_training_run(device, wrap):
    def step(weights, words, targets):
        def loss(weights):
            table, W = weights
            return -fnp.nn.log_softmax(fnp.tanh(table[words]) @ W)[fnp.arange(len(words)), targets].mean()

        fnp.nn.sgd_step(weights, fnp.grad(loss)(weights), lr=0.5)
        fnp.compute(weights)

    def train():
        rng = np.random.default_rng(1)
        weights = [fnp.array(rng.standard_normal(shape, np.float32)) for shape in ((7, 16), (16, 7))]
        for _ in range(30):
            step(weights, *map(fnp.array, rng.integers(0, 7, (2, 512))))
        return weights

    step = wrap(step)
    with fnp.config(deterministic=True):
        assert distinct(train, 3) == 1
