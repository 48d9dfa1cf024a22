"""Questions about dtypes."""

from typing import Any

import numpy as np

from frontend.array.handle import Array
from frontend.graph.dtypes import BOOL, as_dtype
from frontend.graph.promotion import promote


def result_type(*arrays_and_dtypes: Any) -> np.dtype:
    """The dtype that these promote to. Python numbers adapt to the arrays beside them."""

    def spec(value: Any) -> Any:
        if type(value) in (bool, int, float):
            return BOOL if type(value) is bool else type(value)
        return as_dtype(value.dtype if isinstance(value, Array | np.ndarray | np.generic) else value)

    return promote(*map(spec, arrays_and_dtypes))
