import logging
import os

import pytest

os.environ["S2SGRAD_VERIFY"] = "1"


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["S2SGRAD_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["numpy", "cpu"])
def target(request):
    return request.param


@pytest.fixture(autouse=True)
def every_kernel_takes_the_short_way(caplog):
    """Numba's own front end would give the same results, only far later."""
    caplog.set_level(logging.INFO, "s2sgrad.backends.jit")
    yield
    assert not [each.message for each in caplog.get_records("call") if "front end" in each.message]
