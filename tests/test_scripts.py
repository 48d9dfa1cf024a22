"""The benchmarks' whole programs on large arrays give NumPy's numbers."""

import numpy as np
import pytest

import frontend as fnp
from asv_benchmarks.further_scripts import FURTHER
from asv_benchmarks.scripts import LARGE, LOOPS, RANDOM
from frontend.testing import assert_close


@pytest.mark.parametrize("script", [*LOOPS, *LARGE, *FURTHER, *RANDOM])
def test_values(device, script):
    result, expected = script(fnp, small=True), script(np, small=True)
    assert (result.device, result.dtype) == (device, expected.dtype)
    assert np.isfinite(expected).all() and expected.any()
    # Rounding builds up over tens of ops.
    assert_close(result, expected, magnitude=abs(expected).max(), ulps=32)
