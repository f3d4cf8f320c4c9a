import os

import pytest
from support.tiers import current_turn, tier_of

os.environ["S2SGRAD_VERIFY"] = "1"
os.environ.setdefault("S2SGRAD_CHECK_LOOPS", "2000")
# With a worker on each core, BLAS's own threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    turn = current_turn()
    for item in items:
        is_extra = item.get_closest_marker("cubins") or item.get_closest_marker("gpu")
        if not is_extra and (tier := tier_of(item.nodeid, turn)) != "quick":
            item.add_marker(tier)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["S2SGRAD_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["numpy", "cpu"])
def target(request):
    return request.param


@pytest.fixture
def unchecked_loops(monkeypatch):
    """For a test that measures memory: the check runs the function once more, on copies."""
    monkeypatch.delenv("S2SGRAD_CHECK_LOOPS")
