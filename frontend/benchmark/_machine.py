"""Describe the hardware and software behind a result, without host names or paths."""

import importlib.metadata
import platform
import re

from asv.machine import Machine


def hardware() -> dict[str, str]:
    """asv's description of a machine, which is named for its processor and card."""
    import torch  # slow, and only a run needs it

    facts: dict[str, str] = Machine.get_defaults()
    facts["gpu"] = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    words = re.sub(r"\((R|TM)\)|@.*|\b(CPU|Processor)\b", "", facts["cpu"], flags=re.IGNORECASE)
    name = "-".join(re.findall(r"[A-Za-z0-9]+", f"{words} x{facts['num_cpu']} {facts['gpu']}"))
    return {"machine": name, **{key: facts[key] for key in ("cpu", "num_cpu", "gpu")}}


def software() -> dict[str, str]:
    versions = {"python": ".".join(platform.python_version_tuple()[:2])}
    for name in ("torch", "triton", "numpy"):
        try:
            versions[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            versions[name] = "none"
    return versions
