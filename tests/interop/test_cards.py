"""Cards, drivers and builds of torch that cannot run kernels: each gets a message that names the cause."""

import ctypes
import os
import types

import pytest
import torch
from fake_nvidia import A100, V100, Management
from scripts import run_script

import frontend as fnp
from _tritonops import cards, nvidia
from frontend import __main__ as self_check
from frontend._backends import devices
from tritonops.runtime import graphs, launcher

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


@pytest.fixture(params=["torch alone", "the management library"])
def machine(request, monkeypatch):
    """A function that makes torch and the driver describe another machine."""
    monkeypatch.setattr(devices, "_usable", {"cpu"})
    monkeypatch.setattr(devices, "_named_gpus", set())
    monkeypatch.setattr(devices, "_backends", {"cpu": devices.backend_of("cpu")})

    def describe(**changes):
        facts = types.SimpleNamespace(**WORKING | changes)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "hip", facts.hip)
        monkeypatch.setattr(torch.version, "cuda", facts.cuda)
        monkeypatch.setattr(nvidia, "driver_version", lambda: facts.driver)
        monkeypatch.setattr(devices, "interpreting", lambda: False)
        listed = (nvidia.Card(facts.name, 10 * facts.sm[0] + facts.sm[1]),) * facts.found
        monkeypatch.setattr(nvidia, "installed_cards", lambda: None if "torch" in request.param else listed)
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
    monkeypatch.setattr(self_check, "backend_of", lambda device: None)
    self_check._report_device()
    assert ("float64    slow" in capsys.readouterr().out) == is_slow


def test_torch_has_the_last_word_when_the_backend_opens(machine, monkeypatch):
    machine()
    assert devices.resolve("cuda") == "cuda:0" and devices.available() == ["cpu", "cuda:0"]
    with pytest.raises(RuntimeError, match="only 1 GPUs"):
        devices.resolve("cuda:1")
    with pytest.raises(RuntimeError, match="process of its own"):
        devices.resolve("interpret")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="on cuda:0, but the driver shows no card"):
        devices.backend_of("cuda:0")
    assert devices.opened({"cuda:0"}) == [] and devices.opened() == [devices.backend_of("cpu")]


def test_a_bare_cuda_is_torchs_current_card_once_torch_has_started(machine, monkeypatch):
    machine()
    for name, answer in {"is_initialized": True, "device_count": 2, "current_device": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    assert devices.resolve("cuda") == "cuda:1"


@pytest.mark.parametrize(
    ("library", "variables", "expected"),
    [
        (Management(A100, A100), {}, ["A100", "A100"]),
        (Management(V100), {}, ["V100"]),
        (Management(A100, A100), {"CUDA_VISIBLE_DEVICES": "1"}, ["A100"]),
        (Management(A100, A100), {"CUDA_VISIBLE_DEVICES": "GPU-1"}, ["A100"]),
        (Management(A100), {"CUDA_VISIBLE_DEVICES": "-1"}, []),
        *((Management(A100, A100), {"CUDA_VISIBLE_DEVICES": x}, ["torch's"]) for x in ("2", "0,0", "MIG-0")),
        (Management(A100), {"CUDA_MPS_PIPE_DIRECTORY": "pipes"}, ["torch's"]),
        (Management(V100, A100), {"CUDA_VISIBLE_DEVICES": "1"}, ["torch's"]),
        (Management(A100, is_split=True), {}, ["torch's"]),
        (Management(A100, status=9), {}, ["torch's"]),
        (Management(), {}, ["torch's"]),
    ],
)
@pytest.mark.parametrize("machine", ["torch alone"], indirect=True)
def test_torch_is_asked_only_in_doubt(machine, monkeypatch, library, variables, expected):
    read_afresh = nvidia.installed_cards.__wrapped__
    machine(name="torch's")
    monkeypatch.setattr(nvidia, "installed_cards", read_afresh)
    monkeypatch.setattr(nvidia, "_DEVICE_FILES", [os.devnull])
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [card.name for card in cards.visible()] == expected


_NAMING = """
import os, sys, warnings, fake_nvidia
sys.path.insert(0, {folder!r})
driver = fake_nvidia.install()
import frontend as fnp
from frontend._backends.devices import resolve

def in_a_child():
    if not os.fork():
        try:
            print(resolve("cuda:0"), end=" ")
            print(resolve())
        except ImportError as error:
            print(error)
        sys.stdout.flush()
        os._exit(0)
    os.wait()

warnings.showwarning = lambda message, *_: print(message)
print(resolve(), flush=True)
assert fnp.arange(4.0).sum() == 6 and fnp.ones(1).device == resolve()
fnp.synchronize()
if resolve() != "cpu":
    in_a_child()
    driver.has_started = True  # by some other library
    in_a_child()
assert not {{"torch", "triton"}} & sys.modules.keys()
"""


@pytest.mark.parametrize(
    ("built_for", "expected"),
    [
        ("'13.0'", "cuda:0\ncuda:0 cuda:0\ncuda:0 torch was imported\n"),
        ("'14.0'", "arrays go to the CPU, as torch 9 is built for CUDA 14.0, but"),
        ("None", "arrays go to the CPU, as torch 9 is built without CUDA"),
    ],
)
def test_naming_the_device_imports_no_torch_and_leaves_the_gpu_to_children(tmp_path, built_for, expected):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text("raise ImportError('torch was imported')")
    (tmp_path / "torch" / "version.py").write_text(f"__version__, hip, cuda = '9', None, {built_for}")
    script = _NAMING.format(folder=str(tmp_path))
    assert run_script(script, CUDA_VISIBLE_DEVICES="0", FRONTEND_HOST_LIMIT="").startswith(expected)


@pytest.mark.gpu
def test_this_card_is_described(kernels, capsys):
    assert cards.obstacle() is None and nvidia.driver_version()[0] >= int(torch.version.cuda.split(".")[0])
    listed = nvidia.visible_cards()
    assert listed is None or sorted(card[:2] for card in listed) == sorted(x[:2] for x in cards.visible())
    assert "there are only" in cards.obstacle(torch.cuda.device_count())
    self_check._report_device()
    assert f"{torch.cuda.get_device_name()}, sm_" in capsys.readouterr().out
