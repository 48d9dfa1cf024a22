"""The `device` fixture for pytest."""

from collections.abc import Iterator
from typing import Any

import pytest

from frontend._backends.devices import resolve
from frontend._transforms.config import config
from frontend.testing._check_op import kernel_device


def _kernel_device() -> Any:
    """Chosen at import, as Triton must know that it interprets before the tests define their kernels."""
    try:
        return kernel_device().partition(":")[0]
    except RuntimeError as error:
        return pytest.param("interpret", marks=pytest.mark.skip(reason=str(error)))


@pytest.fixture(params=["cpu", _kernel_device()])
def device(request: pytest.FixtureRequest) -> Iterator[str]:
    """Makes each device in turn the default, and gives its full name. Small arrays run there too."""
    with config(device=request.param, host_limit=0):
        yield resolve()
