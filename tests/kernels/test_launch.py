import os
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl

import tritonops
from frontend.testing import assert_array_equal
from tritonops.runtime.launcher import counts


@triton.jit
def scaled_copy(out, x, n, stride, scale, BLOCK: tl.constexpr, ADD: tl.constexpr = 0):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, tl.load(x + places * stride, mask=places < n) * scale + ADD, mask=places < n)


def run(x, scale=2.0, **options):
    out = torch.empty(len(x), dtype=x.dtype, device=x.device)
    tritonops.launch(scaled_copy, (-(-len(x) // 128),), out, x, len(x), x.stride(0), scale, 128, **options)
    return out


def test_a_cached_launch_never_serves_another_specialisation(on):
    x = torch.arange(1000.0, device=on)
    for _ in range(2):
        for part in (x[:256], x[:1], x[:255], x[1:257], x[:512:2], x[:256].double(), x[:0]):
            assert_array_equal(run(part), part * 2)
        assert_array_equal(run(x, 1), x)
        assert_array_equal(run(x, 3, ADD=5), x * 3 + 5)
        assert_array_equal(run(x, 3, ADD=6, num_warps=1), x * 3 + 6)


def test_a_new_value_does_not_compile(on):
    x = torch.arange(1000.0, device=on)
    run(x[:301])
    before = counts.compiles
    assert_array_equal(run(x[:777], 0.5), x[:777] / 2)
    assert counts.compiles == before


def test_a_bad_grid():
    with pytest.raises(ValueError, match="1 to 3 axes"):
        tritonops.launch(scaled_copy, (1, 1, 1, 1))


@pytest.mark.gpu
def test_a_host_tensor_is_refused_even_after_a_cached_launch(on):
    x = torch.ones(256, device=on)
    run(x), run(x)
    with pytest.raises(ValueError, match="cpu tensor"):
        tritonops.launch(scaled_copy, (2,), x, x.cpu(), 256, 1, 2.0, 128)


@pytest.mark.gpu
@pytest.mark.unguarded
def test_launches_follow_the_current_stream(on):
    x, side = torch.zeros(256, device=on), torch.cuda.Stream()
    run(x), run(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**8)
        out = run(x.fill_(4))
    side.synchronize()
    assert_array_equal(out, 8)


def test_cpu_tensors_need_no_triton():
    script = """
import sys; sys.modules["triton"] = None
import torch, tritonops, frontend as fnp
assert tritonops.gemv(torch.ones(2, 3), torch.ones(3)).tolist() == [3, 3]
fnp.config.set(device="cpu")
assert fnp.nn.ctc(fnp.zeros((1, 1, 1)), [[]], [1]).item() == 0
"""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    assert subprocess.run([sys.executable, "-c", script], env=environment, check=False).returncode == 0
