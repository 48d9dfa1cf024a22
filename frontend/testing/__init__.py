"""Compare arrays and kernels with NumPy under pytest.

`from frontend.testing import device`, in a conftest.py, gives a fixture that runs a test once on
`cpu` and once on the kernels: on `cuda`, or on `interpret` where there is no GPU.
"""

from typing import Any

import numpy as np

from frontend.testing import _asserts
from frontend.testing._asserts import (
    assert_allclose,
    assert_almost_equal,
    assert_array_almost_equal,
    assert_array_equal,
    assert_array_less,
    assert_array_max_ulp,
    assert_close,
    assert_equal,
)
from frontend.testing._check_op import check_op
from frontend.testing._memory import guarded_memory

__all__ = [
    "assert_allclose",
    "assert_almost_equal",
    "assert_array_almost_equal",
    "assert_array_equal",
    "assert_array_less",
    "assert_array_max_ulp",
    "assert_close",
    "assert_equal",
    "check_op",
    "guarded_memory",
]


def __getattr__(name: str) -> Any:
    if name == "device":  # only this needs pytest
        from frontend.testing._fixtures import device

        return device
    if name in np.testing.__all__:
        found = getattr(np.testing, name)
        return _asserts.accepting_arrays(found) if "equal" in name or "nulp" in name else found
    raise AttributeError(f"module 'frontend.testing' has no attribute {name!r}")
