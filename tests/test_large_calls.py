"""The benchmarks' sweep has every function that touches data, and its calls give NumPy's results."""

import re

import numpy as np
import pytest
import torch
from function_support import lookup, native_functions

import frontend as fnp
from asv_benchmarks import large_calls
from frontend._core.trees import leaves

_WITHOUT_DATA = """broadcast_shapes can_cast common_type diag_indices_from einsum_path empty empty_like
from_dlpack iscomplexobj isdtype isfortran isrealobj isscalar issubdtype iterable ix_ may_share_memory
min_scalar_type ndim promote_types result_type shape shares_memory size""".split()
_CALLS = [*large_calls.SWEEP, *large_calls.TINY]
_SYNONYMS = ["concat", "permute_dims", "row_stack"]


def test_the_sweep_has_every_function_that_touches_data():
    called = [lookup(np, name) for call in large_calls.SWEEP for name in re.findall(r"\bnp\.([\w.]+)", call)]
    missing = [name for name in native_functions() if not any(lookup(np, name) is f for f in called)]
    assert sorted({*missing} - {*_SYNONYMS}) == _WITHOUT_DATA


def _check(call, side):
    torch.manual_seed(0)
    inputs = {name: x.numpy() for name, x in large_calls.inputs_of(call, side, "cpu").items()}
    with np.errstate(all="ignore"):
        wanted = list(leaves(large_calls.as_function(call, np, side, inputs)()))
    ours = large_calls.as_function(call, fnp, side, {name: fnp.asarray(x) for name, x in inputs.items()})()
    for got, expected in zip(leaves(fnp.compute(ours)), wanted, strict=True):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        if call.startswith("?"):
            continue
        if expected.dtype.kind not in "fc":
            np.testing.assert_array_equal(got, expected)
        else:  # sums of up to a million terms, each side in its own order
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(got, expected, 0, np.finfo(expected.dtype).eps ** 0.7 * scale)


@pytest.mark.slow
@pytest.mark.parametrize("call", _CALLS)
def test_on_cpu(on_cpu, call):
    _check(call, 64)


@pytest.mark.gpu
@pytest.mark.parametrize("call", _CALLS)
def test_at_a_size_that_takes_the_paths_for_large_arrays(kernels, on_host, call):
    _check(call, 1088)
