"""Random programs agree with NumPy, and their gradients with finite differences."""

import random
from unittest import mock

import numpy as np
import pytest
from random_programs import generate

import frontend as fnp
from frontend._compiler.memory import assign_buffers
from frontend._core import node
from frontend._core import views as core_views
from frontend._core.buffers import growth
from frontend._core.primitive import Primitive
from frontend._core.settings import DEFAULT_HOST_LIMIT
from frontend._ir import elementwise, indexing, products, reductions, structure, views
from frontend._ir.program import between
from frontend._runtime.bound_plan import BoundPlan
from frontend._transforms.running import nodes_in
from frontend.testing import assert_allclose, assert_close

BATCHES = 10
PROGRAMS = {"cpu": 300, "interpret": 10, "cuda": 40}


def seeds(request, device, batch):
    return range(batch, request.config.getoption("--programs") or PROGRAMS[device.split(":")[0]], BATCHES)


def batches(interpreted):
    """Each interpreted kernel is compiled afterwards, so the interpreter takes one batch in so many."""
    marks = [
        [pytest.mark.slow] * bool(n) + [pytest.mark.seldom_interpreted] * bool(n % interpreted)
        for n in range(BATCHES)
    ]
    return pytest.mark.parametrize("batch", [pytest.param(n, marks=marks[n]) for n in range(BATCHES)])


def check_values(seed):
    program = generate(seed)
    expected, expected_reads = program.run(np, program.fresh_inputs())
    got, reads = program.run(fnp, program.fresh_inputs(fnp.array))
    order = random.Random(seed).sample(list(got), len(got))
    fnp.compute([got[name] for name in order[: seed % 4]])
    compare(
        seed, [*((name, got[name], expected[name]) for name in order), *zip("r" * 50, reads, expected_reads)]
    )


def check_jitted(seed, calls):
    """Each call has other values. Results are compared last, so a later call must not have changed them."""
    program, pairs = generate(seed), []
    jitted = fnp.jit(lambda inputs: program.run(fnp, inputs, reading=False)[0])
    for call in range(calls):
        scale = 1 - call * 2**-20
        on_host, given = (program.fresh_inputs(lambda x: xp.array(x * scale)) for xp in (np, fnp))  # noqa: B023
        expected, got = program.run(np, on_host)[0], jitted(given)
        pairs += [(name, got[name], expected[name]) for name in expected]
        pairs += [(f"the argument {name}", given[name], on_host[name]) for name in given]
        for name, value in expected.items():  # a write to a result shows in its aliases
            if call == 0 and isinstance(value, np.ndarray) and value.flags.writeable and seed % 3 == 0:
                value += 1
                got[name] += 1
    compare(seed, pairs)


def compare(seed, triples):
    program = generate(seed)
    for name, actual, wanted in triples:
        assert actual.dtype == wanted.dtype, f"{name} in program {seed}:\n{program}"
        # Up to 50 ops each amplify the rounding of values as large as 100.
        assert_close(actual, wanted, magnitude=1e4, err_msg=f"{name} in program {seed}:\n{program}")


def check_gradient(seed, transforms=False):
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
    if transforms:
        f = loss if program.reads_masks else fnp.checkpoint(loss)
        moved = fnp.jvp(f, [program.fresh_inputs(fnp.array)], [direction])[1]
        assert_allclose(moved, slope, 1e-9, 1e-9, err_msg=f"program {seed}:\n{program}")
    if transforms and not program.reads_masks:
        stacks = program.fresh_inputs(lambda x: fnp.array([x * 0.9, x]))
        for name, both in fnp.vmap(fnp.grad(f))(stacks).items():
            assert_allclose(both[1], gradient[name], 1e-9, 1e-9, err_msg=f"program {seed}:\n{program}")


@batches(interpreted=1)
def test_values(request, device, batch):
    for seed in seeds(request, device, batch):
        check_values(seed)


@batches(interpreted=5)
@pytest.mark.parametrize(
    "settings", [{"exclude": ["fuse", "inplace"]}, {"eager": True}], ids=["unfused", "eager"]
)
def test_values_op_by_op(request, device, settings, batch):
    with fnp.config(**settings):
        for seed in seeds(request, device, batch):
            check_values(seed)


@pytest.mark.unguarded  # CUDA graphs share their memory, guard bands and all
@batches(interpreted=3)
def test_values_under_jit(request, device, batch):
    for seed in seeds(request, device, batch):
        if not generate(seed).reads_masks:
            check_jitted(seed, calls=5 if device.startswith("cuda") else 2)


@batches(interpreted=5)
def test_values_as_if_the_arrays_were_large(request, device, as_if_large, batch):
    for seed in seeds(request, device, batch):
        check_values(seed)


@batches(interpreted=1)
def test_gradients(request, device, batch):
    for seed in seeds(request, device, batch):
        with fnp.config(deterministic=seed % 3 == 0):
            check_gradient(seed)


@pytest.mark.unguarded
@batches(interpreted=BATCHES)
@pytest.mark.parametrize("limit", [DEFAULT_HOST_LIMIT, 64], ids=["default", "splitting"])
def test_values_and_gradients_with_host_values(request, device, limit, batch):
    with fnp.config(host_limit=limit):
        for seed in seeds(request, device, batch):
            check_values(seed)
            check_gradient(seed, transforms=seed % 7 == 0)
            if seed % 7 == 1 and not generate(seed).reads_masks:
                check_jitted(seed, calls=2)


@batches(interpreted=BATCHES)
def test_forward_mode_checkpoint_and_vmap_agree_with_the_gradient(request, device, batch):
    for seed in seeds(request, device, batch)[::4]:
        check_gradient(seed, transforms=True)


def test_the_generator_reaches_every_primitive(kernels, monkeypatch):
    defined = set()
    for module in (elementwise, indexing, node, products, reductions, structure, views, core_views):
        defined |= {
            getattr(value, "primitive", value)
            for value in vars(module).values()
            if isinstance(value, Primitive | elementwise.Elementwise)
        }
    reached, layouts = set(), set()

    def note(*trees):
        """The ops behind these arrays."""
        reached.update(x.op for x in between([], nodes_in(trees)))

    # Recording is enough, so lines that must read a mask are run on the host.
    with monkeypatch.context() as patches:
        patches.setattr(growth, "depth_limit", 2**20)
        for seed in range(PROGRAMS["cpu"]):
            program = generate(seed)
            with fnp.config(device="cpu" if program.reads_masks else kernels, deterministic=seed % 3 == 0):

                def results(inputs, run=program.run):
                    note(values := list(run(fnp, inputs, False)[0].values()))
                    return values

                note(fnp.grad(results)(program.fresh_inputs(fnp.array)))
                if seed % 10 == 0:
                    note(fnp.jvp(results, [program.fresh_inputs(fnp.array)], [program.inputs]))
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


def test_catches_a_buffer_overwritten_under_its_readers(fresh_plans):
    def forgetful(steps, types, inputs, kept, inplace):
        return assign_buffers(steps, types, inputs, kept - inputs, inplace)

    def unguarded(*args):
        plan = BoundPlan(*args)
        plan.given_up = ()
        return plan

    with (
        fnp.config(device="cpu"),
        mock.patch("frontend._compiler.pipeline.assign_buffers", forgetful),
        mock.patch("frontend._runtime.plans.BoundPlan", unguarded),
    ):
        assert first_failure(PROGRAMS["cpu"]) is not None


def test_catches_a_reshape_that_copies_where_numpy_aliases(fresh_plans):
    reshape = fnp.Array.reshape
    with (
        fnp.config(device="cpu"),
        mock.patch.object(fnp.Array, "reshape", lambda *args: reshape(*args).copy()),
    ):
        assert first_failure(PROGRAMS["cpu"]) is not None
