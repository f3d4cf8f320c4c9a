"""How often the host calls on the device. None of it but launches may grow with the steps."""

import numpy as np
import pytest
from benchmarked import workload
from checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.core.trees import map_leaves


def counts_of(device, name, *args, tolerance=1e-10):
    f = sg.value_and_grad(workload(name).objective)
    given = map_leaves(lambda x: device.upload(x) if np.ndim(x) else x, args)
    device.counts.clear()
    result = f(*given)
    counts = dict(device.counts)
    expected = f.with_options(target="numpy")(*args)
    assert_close(map_leaves(device.download, result), expected, tolerance)
    # The scalar result goes back, to stay on the device like the rest.
    assert counts.pop("uploads") == 1
    return counts


@pytest.mark.parametrize("steps", [5, 9])
def test_heat2d(emulated, steps):
    counts = counts_of(emulated, "heat2d", *(sample(8, 9, seed=k) for k in range(3)), 0.1, steps)
    assert counts == {"launches": 4 * steps + 6, "allocations": 8, "synchronisations": 1}


def test_springs(emulated):
    counts = counts_of(emulated, "springs", *workload("springs").inputs(2e-4))
    assert counts == {"launches": 4, "allocations": 5, "synchronisations": 1}


def test_mlp(emulated):
    shapes = (9, 8), (8,), (8, 7), (7,), (7, 6), (6,), (10, 9)
    *params, x = (sample(*each, seed=k).astype(np.float32) for k, each in enumerate(shapes))
    counts = counts_of(emulated, "mlp", tuple(params), x, np.arange(10) % 6, tolerance=1e-5)
    assert counts == {"launches": 28, "products": 8, "allocations": 32, "synchronisations": 1}
