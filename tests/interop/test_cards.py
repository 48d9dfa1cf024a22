"""Cards, drivers and builds of torch that cannot run kernels: each gets a message that names the cause."""

import types

import pytest
import torch

import frontend as fnp
from frontend import __main__ as self_check
from frontend._backends import devices
from tritonops.runtime import cards, graphs, launcher

WORKING = {"hip": None, "cuda": "13.0", "driver": (13, 0), "found": True, "name": "NVIDIA H100", "sm": (9, 0)}
OBSTACLES = pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"name": "Tesla V100", "sm": (7, 0)}, "Tesla V100 is sm_70"),
        ({"hip": "6.4", "cuda": None}, "ROCm"),
        (
            {"driver": (12, 4), "found": False},
            "built for CUDA 13.0, but the driver goes only up to CUDA 12.4",
        ),
        ({"cuda": None, "found": False}, "built without CUDA"),
        ({"found": False}, "the driver shows no card"),
    ],
)


@pytest.fixture
def machine(monkeypatch):
    """A function that makes torch and the driver describe another machine."""

    def describe(**changes):
        facts = types.SimpleNamespace(**WORKING | changes)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "hip", facts.hip)
        monkeypatch.setattr(torch.version, "cuda", facts.cuda)
        monkeypatch.setattr(cards, "driver_version", lambda: facts.driver)
        monkeypatch.setattr(devices, "_has_driver", lambda: facts.driver is not None)
        monkeypatch.setattr(devices, "_interpreting", lambda: False)
        card = types.SimpleNamespace(
            name=facts.name, major=facts.sm[0], minor=facts.sm[1], total_memory=2**30
        )
        answers = {
            "is_available": facts.found, "is_initialized": False, "device_count": int(facts.found),
            "get_device_name": facts.name, "get_device_capability": facts.sm, "get_device_properties": card,
        }  # fmt: skip
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return describe


@OBSTACLES
def test_the_default_device_says_why_it_is_the_cpu(machine, facts, cause):
    machine(**facts)
    with pytest.warns(RuntimeWarning, match=cause):
        assert devices._best_device.__wrapped__() == "cpu"


@OBSTACLES
def test_asking_for_the_gpu_names_the_cause(machine, facts, cause):
    machine(**facts)
    with pytest.raises(RuntimeError, match=cause):
        fnp.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match=cause):
        launcher._require_usable.__wrapped__(0)


@OBSTACLES
def test_the_self_check_names_the_cause(on_cpu, machine, facts, cause, capsys):
    machine(**facts)
    self_check._report_device()
    assert cause in capsys.readouterr().out.partition("GPU        not used, as")[2]


@pytest.mark.filterwarnings("error")
def test_no_warning_if_there_is_no_driver_or_the_cards_are_hidden(machine, monkeypatch):
    machine()
    assert devices._best_device.__wrapped__() == "cuda"
    machine(driver=None, found=False)
    assert devices._best_device.__wrapped__() == "cpu" and "libcuda" in devices.gpu_obstacle()
    machine(found=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices._best_device.__wrapped__() == "cpu" and "CUDA_VISIBLE_DEVICES=''" in devices.gpu_obstacle()


@pytest.mark.parametrize(
    ("name", "is_slow"),
    [
        *((name, False) for name in ("A100-SXM4-80GB", "A800 80GB PCIe", "A30", "H100 NVL", "GH200", "B200")),
        *((name, True) for name in ("GeForce RTX 4090", "RTX A3000", "A10", "L40S", "H20", "H800", "B300")),
    ],
)
def test_the_self_check_says_if_float64_is_slow(machine, monkeypatch, capsys, name, is_slow):
    machine(name=f"NVIDIA {name}")
    monkeypatch.setattr(fnp, "zeros", lambda shape: types.SimpleNamespace(device="cuda:0"))
    monkeypatch.setattr(graphs, "can_capture", lambda: True)
    self_check._report_device()
    assert ("float64    slow" in capsys.readouterr().out) == is_slow


@pytest.mark.gpu
def test_this_card_is_described(kernels, capsys):
    assert cards.obstacle() is None and cards.driver_version()[0] >= int(torch.version.cuda.split(".")[0])
    assert "there are only" in cards.obstacle(torch.cuda.device_count())
    self_check._report_device()
    assert f"{torch.cuda.get_device_name()}, sm_" in capsys.readouterr().out
