import pytest
import torch

from tritonops.runtime import devices


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("interpret", marks=pytest.mark.seldom_interpreted),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ]
)
def device(request, monkeypatch):
    """torch's name for a device on which the references run, or the interpreted kernels, or the real ones."""
    if request.param == "cpu":
        monkeypatch.setattr(devices, "interpreting", lambda: False)
    elif request.param == "interpret" and not devices.interpreting():
        pytest.skip("needs TRITON_INTERPRET=1")
    return "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture
def compiled(device):
    """`torch.compile` as one graph. Inductor would take too long over C++ on the CPU."""
    backend = "inductor" if device == "cuda" else "aot_eager"
    torch.compiler.reset()
    # The cache would not notice a change to an op's Python code, and a pool of compilers is slow to start.
    with torch._inductor.config.patch(fx_graph_cache=False, compile_threads=1):
        yield lambda function, **options: torch.compile(
            function, **{"fullgraph": True, "backend": backend} | options
        )
    torch.compiler.reset()
