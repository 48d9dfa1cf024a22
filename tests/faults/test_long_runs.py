"""Training holds the memory of the host and of the device flat: for 100000 steps on a GPU."""

import gc
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from implementations import not_interpreted

import frontend as fnp
from frontend._core.counts import counts

pytestmark = [
    pytest.mark.unguarded,
    pytest.mark.usefixtures("fresh_plans"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]
WORDS, BATCH = 11, 32


class Usage(NamedTuple):
    objects: int  # Python's
    resident: int  # the rest are bytes
    arrays: int
    allocated: int
    reserved: int


def allowance(steps):
    """Over 100000 steps, less than one object in nine steps, and 100 bytes of the host's in each."""
    return Usage(200 + steps // 10, 2**23, 2**12, 2**17, 2**22)


def usage():
    fnp.synchronize()
    gc.collect()
    # Python's cache of attribute look-ups slowly fills with up to 4096 names.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    on_device = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    return Usage(sys.getallocatedblocks(), pages * os.sysconf("SC_PAGESIZE"), counts.live_bytes, *on_device)


def sgd_step(table, W, words, rate):
    """It learns each word's number. The indices are on the device, so each step may report a fault."""

    def loss(table, W):
        return ((fnp.tanh(table[words]) @ W - words / WORDS) ** 2).mean()

    value, (for_table, for_W) = fnp.value_and_grad(loss, (0, 1))(table, W)
    table -= rate * for_table
    W -= rate * for_W
    return fnp.compute(value, table, W)[0]


def excesses(step, steps, keep=lambda loss: None):
    """What has grown by more than its allowance, after the first tenth of the steps."""
    rng = np.random.default_rng(0)
    table, W = (fnp.array(rng.standard_normal(shape) / 3) for shape in ((WORDS, 8), 8))
    batches = rng.integers(0, WORDS, (16, BATCH))
    for number in range(steps):
        if number == steps // 10:
            before = usage()
        rate = 0.2 / (1 + number // 1000 / 100)  # without jit, each new one needs a new graph
        loss = step(table, W, fnp.array(batches[number % 16]), rate)
        keep(loss)
        if number % 200 == 0:
            assert loss.item() < 1
    growth = {name: late - early for name, late, early in zip(Usage._fields, usage(), before)}
    assert loss.item() < 1e-4
    return {name: size for (name, size), most in zip(growth.items(), allowance(steps)) if size > most}


@not_interpreted
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
@pytest.mark.slow
def test_memory_stays_flat(device, wrap):
    assert not excesses(wrap(sgd_step), 1500 if device == "cpu" else 100000)


@not_interpreted
@pytest.mark.slow
def test_a_leak_of_one_number_a_step_would_show(device):
    found = excesses(fnp.jit(sgd_step), 1500, keep=[].append)
    assert {"objects", "arrays"} <= set(found)
