import pytest

import tritonops


@pytest.fixture(params=["kernels", "reference"])
def ops(request):
    return tritonops if request.param == "kernels" else tritonops.reference
