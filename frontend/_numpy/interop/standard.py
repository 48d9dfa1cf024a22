"""What the Python array API standard asks for beyond NumPy's functions."""

import sys
from typing import Any

import numpy as np

from frontend._backends import devices
from frontend._core.array import Array
from frontend._core.dtypes import COMPLEX128, FLOAT64, INT64
from frontend._numpy.calls.arguments import choice

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")


def namespace_of(self: Array, *, api_version: str | None = None) -> Any:
    choice("__array_namespace__", "api_version", api_version, (None, *API_VERSIONS))
    return sys.modules["frontend"]


class __array_namespace_info__:
    __module__ = "frontend"

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return devices.resolve()

    def devices(self) -> list[str]:
        return devices.available()

    def default_dtypes(self, *, device: Any = None) -> dict[str, np.dtype]:
        devices.resolve(device)
        return {
            "real floating": FLOAT64,
            "complex floating": COMPLEX128,
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, np.dtype]:
        devices.resolve(device)
        return dict(np.__array_namespace_info__().dtypes(kind=kind))
