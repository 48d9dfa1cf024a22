"""Each op under torch's own checks, under torch.compile, on a side stream and in a CUDA graph."""

import inspect
import pickle

import pytest
import torch
from pytorch_cases import BY_NAME, CASES, assert_same, each

import tritonops

pytestmark = pytest.mark.unguarded  # the guards replace functions of torch that its tracers must know


def test_the_table_has_every_op():
    others = {"BoostedPhrases", "FactoredLayer", "NGramModel", "check_errors", "launch", "nn", "reference"}
    assert BY_NAME.keys() == set(tritonops.__all__) - others


@each(BY_NAME.values())
def test_the_registered_op_takes_the_arguments_of_the_function(case):
    function, ops = getattr(tritonops, case.name), getattr(torch.ops.tritonops, case.name)
    schema = getattr(ops, "return_final", ops.default)._schema
    declared = [
        argument.name for argument in schema.arguments if not argument.name.endswith(("_number", "_names"))
    ]
    assert declared == [
        name for name in inspect.signature(function).parameters if name not in ("rng", "lm", "boost")
    ]
    assert tuple(i for i, argument in enumerate(schema.arguments) if argument.is_write) == case.overwritten
    assert pickle.loads(pickle.dumps(function)) is function


@each(CASES)
@pytest.mark.slow
def test_opcheck(case, device):
    ops = getattr(torch.ops.tritonops, case.name)
    op = ops.return_final if "return_final" in case.options else ops.default
    args = case.leaves(case.arguments(device))
    args = [x.detach() if i in case.overwritten else x for i, x in enumerate(args)]
    options = dict(case.options)
    if count := len(case.weights):
        args[1 : 1 + count], options["weights_names"] = [args[1 : 1 + count]], " ".join(case.weights)
    for argument in op._schema.arguments:  # a schema wants lists, and numbers apart from tensors
        if "List" in str(argument.type) and isinstance(options.get(argument.name), int):
            options[argument.name] = [options[argument.name]]
        if argument.name.endswith("_number") and argument.name.removesuffix("_number") in options:
            options[argument.name] = options.pop(argument.name.removesuffix("_number"))
    assert set(torch.library.opcheck(op, tuple(args), options).values()) == {"SUCCESS"}


@each([case for case in CASES if case.has_gradient])
def test_gradcheck(case, device):
    assert torch.autograd.gradcheck(case, case.leaves(case.arguments(device)), fast_mode=True)


@each(CASES)
def test_one_compiled_graph_serves_every_size(case, device, compiled):
    function = compiled(lambda *args: case(*args), dynamic=True)
    for n, stance in ((11, "default"), (13, "fail_on_recompile")):
        args = case.arguments(device, n=n, seed=n)
        with torch.compiler.set_stance(stance):
            found = case.with_gradients(args, function)
        assert_same(found, case.with_gradients(args))


def _fill(buffers, args):
    for buffer, x in zip(buffers, args):
        if torch.is_tensor(x):
            buffer.copy_(x)


@pytest.mark.gpu
@each(CASES)
def test_a_side_stream(case):
    """The operands arrive late on that stream, so a kernel on any other would read the stale ones."""
    buffers, args, side = case.arguments("cuda", seed=1), case.arguments("cuda"), torch.cuda.Stream()
    expected = case.with_gradients(args)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        stale = [x.cpu() for x in case.with_gradients(buffers)]
        torch.cuda._sleep(10**8)
        _fill(buffers, args)
        found = case.with_gradients(buffers)
    torch.cuda.synchronize()
    assert_same(found, expected)
    assert not torch.equal(stale[0], expected[0].cpu())


@pytest.mark.gpu
@each(CASES)
def test_a_cuda_graph_follows_its_inputs(case):
    buffers, graph, side = case.arguments("cuda", seed=1), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        case.with_gradients(buffers)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=side):
        found = case.with_gradients(buffers)
    for seed in (2, 3):
        args = case.arguments("cuda", seed=seed)
        _fill(buffers, args)
        graph.replay()
        assert_same(found, case.with_gradients(args))
    tritonops.check_errors()
