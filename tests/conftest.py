import os

import pytest

os.environ["S2SGRAD_VERIFY"] = "1"


@pytest.fixture(params=["numpy", "cpu"])
def target(request):
    return request.param
