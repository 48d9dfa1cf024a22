"""frontend.distributed: under torchrun, and as the one rank of a plain process."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import frontend as fnp
from frontend import distributed
from frontend.testing import assert_array_equal

ROOT = Path(__file__).parent.parent
CHECKS = ROOT / "tests" / "distributed_checks.py"


def environment(device):
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return os.environ | loopback | {"FRONTEND_DEVICE": device, "OMP_NUM_THREADS": "1", "PYTHONPATH": path}


def run(ranks, device, *command):
    torchrun = f"""-m torch.distributed.run --nproc-per-node {ranks}
        --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"""
    command = [sys.executable, *torchrun.split(), *command]
    with subprocess.Popen(
        command, env=environment(device), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            printed, errors = process.communicate(timeout=300)
        finally:
            process.terminate()  # torchrun passes this on to the ranks, as it could not a kill
    assert process.returncode == 0, errors
    return printed


def pass_the_checks(ranks, *devices):
    printed = run(ranks, devices[0], CHECKS, *devices)
    assert set(re.findall(rf"rank (\d+) of {ranks} passed", printed)) == set(map(str, range(ranks)))


@pytest.mark.slow
def test_two_ranks_over_gloo(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    pass_the_checks(2, "cpu", *([] if torch.cuda.is_available() else ["interpret"]))


@pytest.mark.gpu
def test_a_rank_on_each_gpu_over_nccl():
    pass_the_checks(torch.cuda.device_count(), "cuda", "cpu")


@pytest.mark.gpu
def test_two_ranks_on_one_gpu_go_through_the_host(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0])
    pass_the_checks(2, "cuda")


@pytest.mark.slow
def test_the_digits_example_on_two_ranks_follows_one_with_twice_the_batch(
    not_joined, on_cpu, tmp_path, monkeypatch, capsys
):
    script = str(ROOT / "examples" / "read_digits.py")
    command = [script, "--steps", "20", "--picture", str(tmp_path / "picture.png"), "--batch"]
    monkeypatch.setattr(sys, "argv", [*command, "8"])
    runpy.run_path(script, run_name="__main__")
    printed = capsys.readouterr().out + run(2, "cpu", *command, "4")
    alone, together = map(float, re.findall(r"held-out loss (\S+)", printed))
    assert together == pytest.approx(alone, rel=1e-4)


LEAVES_EARLY = """
import atexit, os, sys, pytest, torch.distributed
from frontend.distributed import all_reduce, init, rank

groups = torch.distributed.distributed_c10d._world.pg_map  # one that is left can abort Python as it ends
atexit.register(lambda: len(groups) > 1 and os._exit(3))
torch.distributed.init_process_group("gloo", sys.argv[1], rank=int(sys.argv[2]), world_size=2)
init(timeout=120)
assert all_reduce(1) == 2
if rank() == 0:
    pytest.raises(RuntimeError, all_reduce, 1).match("another rank has ended")
    pytest.raises(RuntimeError, all_reduce, 1).match("out of step")
"""


@pytest.mark.slow
def test_a_group_of_torchs_is_joined_and_a_rank_that_ends_is_noticed(tmp_path):
    command = [sys.executable, "-c", LEAVES_EARLY, (tmp_path / "store").as_uri()]
    processes = [subprocess.Popen([*command, rank], env=environment("cpu")) for rank in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()


@pytest.fixture
def not_joined(monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    monkeypatch.setattr("frontend.distributed._membership._world", None)


@pytest.fixture
def alone(not_joined):
    distributed.init()


def test_init_comes_first(not_joined):
    for call in (distributed.rank, distributed.world_size, lambda: distributed.all_reduce(1.0)):
        with pytest.raises(RuntimeError, match=r"init\(\) first"):
            call()
    with pytest.raises(ValueError, match="timeout"):
        distributed.init(timeout=0)


def test_a_plain_process_is_one_rank(alone, device):
    assert (distributed.rank(), distributed.world_size()) == (0, 1)
    x = fnp.arange(3.0)
    for collective in (distributed.all_reduce, distributed.broadcast, fnp.jit(distributed.all_reduce)):
        y = collective(x)
        y += 1
        assert (x.tolist(), y.tolist()) == ([0, 1, 2], [1, 2, 3])
    assert_array_equal(np.asarray(distributed.all_gather(x)), np.arange(3.0)[None], strict=True)


def test_bad_calls_are_refused(alone, on_cpu):
    x = fnp.ones((2, 3))
    with pytest.raises(ValueError, match="op must be one of 'sum'"):
        distributed.all_reduce(x, "prod")
    with pytest.raises(ValueError, match="root must be a rank from 0 to 0, got 1"):
        distributed.broadcast(x, 1)
    with pytest.raises(TypeError, match="strings"):
        distributed.all_gather({"name": "text"})
    for transformed in (
        fnp.vmap(distributed.all_reduce),
        fnp.checkpoint(distributed.all_reduce),
        fnp.jit(fnp.vmap(distributed.all_reduce)),
        lambda x: fnp.scan(distributed.all_reduce, sequences=[x]),
    ):
        with pytest.raises(RuntimeError, match="cannot call all_reduce, which has an effect"):
            fnp.grad(transformed)(x)
