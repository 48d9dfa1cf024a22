"""Random programs agree with NumPy, and their gradients with finite differences."""

import random
from unittest import mock

import numpy as np
import pytest
from random_programs import generate

import frontend as fnp
from frontend.compiler.memory import assign_buffers
from frontend.graph import elementwise, indexing, node, products, reductions, structure, views
from frontend.graph.primitive import Primitive
from frontend.runtime import plans
from frontend.testing import assert_allclose, assert_close

BATCHES = 10
PROGRAMS = {"cpu": 300, "interpret": 10, "cuda": 40}


def seeds(request, device, batch):
    return range(batch, request.config.getoption("--programs") or PROGRAMS[device.split(":")[0]], BATCHES)


def check_values(seed):
    program = generate(seed)
    expected, expected_reads = program.run(np, program.fresh_inputs())
    got, reads = program.run(fnp, program.fresh_inputs(fnp.array))
    order = random.Random(seed).sample(list(got), len(got))
    fnp.compute([got[name] for name in order[: seed % 4]])
    for name, actual, wanted in [
        *((name, got[name], expected[name]) for name in order),
        *zip("r" * 50, reads, expected_reads),
    ]:
        assert actual.dtype == wanted.dtype, f"{name} in program {seed}:\n{program}"
        # Up to 50 ops each amplify the rounding of values as large as 100.
        assert_close(actual, wanted, magnitude=1e4, err_msg=f"{name} in program {seed}:\n{program}")


def check_gradient(seed):
    program, rng = generate(seed), np.random.default_rng(seed)

    def loss(inputs, xp=fnp):
        values, _ = program.run(xp, inputs, reading=False)
        return sum((x * np.cos(np.arange(x.size)).reshape(x.shape)).sum() for x in values.values())

    gradient = fnp.compute(fnp.grad(loss)(program.fresh_inputs(fnp.array)))
    direction = {name: rng.standard_normal(x.shape) for name, x in program.inputs.items()}
    above, below = (
        loss({name: x + step * direction[name] for name, x in program.inputs.items()}, np)
        for step in (1e-7, -1e-7)
    )
    slope = sum((np.asarray(gradient[name]) * direction[name]).sum() for name in direction)
    assert_allclose(
        slope, (above - below) / 2e-7, rtol=1e-5, atol=1e-4, err_msg=f"program {seed}:\n{program}"
    )


@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.parametrize(
    "settings", [{}, {"exclude": ["fuse", "inplace"]}, {"eager": True}], ids=["fused", "unfused", "eager"]
)
def test_values(request, device, settings, batch):
    chosen = seeds(request, device, batch)
    if settings and device == "interpret" and batch % 5 and not request.config.getoption("--programs"):
        pytest.skip("each kernel is compiled twice afterwards, so few unfused programs are interpreted")
    with fnp.config(**settings):
        for seed in chosen:
            check_values(seed)


@pytest.mark.parametrize("batch", range(BATCHES))
def test_gradients(request, device, batch):
    for seed in seeds(request, device, batch):
        with fnp.config(deterministic=seed % 3 == 0):
            check_gradient(seed)


def test_the_generator_reaches_every_primitive(kernels):
    defined = set()
    for module in (elementwise, indexing, node, products, reductions, structure, views):
        defined |= {
            getattr(value, "primitive", value)
            for value in vars(module).values()
            if isinstance(value, Primitive | elementwise.Elementwise)
        }
    reached, layouts = set(), set()
    original = node.Node.__init__

    def spy(self, op, *args):
        reached.add(op)
        original(self, op, *args)

    # Recording is enough, so lines that must read a mask are run on the host.
    with mock.patch.object(node.Node, "__init__", spy):
        for seed in range(PROGRAMS["cpu"]):
            program = generate(seed)
            reads_masks = any("> .0123]" in line for line in program.lines)
            with (
                fnp.config(device="cpu" if reads_masks else kernels, deterministic=seed % 3 == 0),
                mock.patch("frontend.array.handle.flush_if_due"),
            ):
                fnp.grad(lambda inputs, run=program.run: list(run(fnp, inputs, False)[0].values()))(
                    program.fresh_inputs(fnp.array)
                )
            for value in program.run(np, program.fresh_inputs())[0].values():
                layouts |= (
                    {"empty"}
                    if value.size == 0
                    else {"negative"}
                    if min(value.strides, default=0) < 0
                    else set()
                )
            layouts |= {"overlap" for line in program.lines if "[1:] += " in line and "[:-1]" in line}
    assert defined - reached <= {node.PLACEHOLDER, node.PART}  # those belong to rewrites and plugins
    assert layouts == {"empty", "negative", "overlap"}


def first_failure(count):
    for seed in range(count):
        try:
            check_values(seed)
        except AssertionError:
            return seed
    return None


@pytest.fixture
def fresh_plans():
    plans.forget_plans()
    yield
    plans.forget_plans()


def test_catches_a_buffer_overwritten_under_its_readers(fresh_plans):
    def forgetful(steps, types, inputs, kept, inplace):
        return assign_buffers(steps, types, inputs, kept - inputs, inplace)

    with (
        fnp.config(device="cpu"),
        mock.patch("frontend.compiler.pipeline.assign_buffers", forgetful),
        mock.patch("frontend.runtime.buffers.Buffer.give_up"),
    ):
        assert first_failure(PROGRAMS["cpu"]) is not None


def test_catches_a_reshape_that_copies_where_numpy_aliases(fresh_plans):
    with (
        fnp.config(device="cpu"),
        mock.patch(
            "frontend.namespace.shaping.alias",
            lambda a, layout: fnp.array(np.asarray(a).reshape(layout.shape)),
        ),
    ):
        assert first_failure(PROGRAMS["cpu"]) is not None
