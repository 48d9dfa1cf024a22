"""Pickle an Array. Pickles name `unpickled` and this module, so neither may ever move."""

import pickle
from typing import Any

import numpy as np

from frontend._array.reading import read, refuse_if_watched
from frontend._core.array import Array
from frontend._numpy.io import dumps
from frontend._numpy.io.replacing import writing


def reduced(self: Array) -> tuple[Any, ...]:
    refuse_if_watched(self, "a pickle")
    return unpickled, (dumps.VERSION, dumps.storable(read(self)), dumps.described(self))


def unpickled(version: int, values: np.ndarray, facts: dict[str, Any]) -> Array:
    try:
        dumps.require_known(version)
    except ValueError as error:
        raise ValueError(f"cannot unpickle an array: {error}") from None
    return dumps.rebuilt(values, facts)


def to_bytes(self: Array) -> bytes:
    return pickle.dumps(self)


def to_file(self: Array, file: Any) -> None:
    with writing(file) as stream:
        pickle.dump(self, stream)
