"""A call sees the globals, closure variables and helpers of that moment."""

from collections import deque

import numpy as np
import pytest
from support.checker import module_from

import s2sgrad as sg

SOURCE = """
import numpy as np
SCALE, POWER, WEIGHTS, TABLE = 2.0, 2, np.ones(5), {"shift": 0.0}

def helper(x):
    return x

def f(x):
    return SCALE * np.sum(WEIGHTS * helper(x + TABLE["shift"]) ** POWER)
"""


def test_globals_are_never_stale(tmp_path, target):
    module = module_from(tmp_path / "model.py", SOURCE)
    gradient = sg.differentiate(module.f, target=target).grad
    assert gradient(1.0) == 20.0
    first = gradient._dispatcher.latest
    module.SCALE = 3.0
    module.WEIGHTS[0] = 2.0
    module.TABLE["shift"] = 1.0
    assert gradient(1.0) == 72.0
    assert gradient._dispatcher.latest is first
    module.POWER = 3
    assert gradient(1.0) == 216.0
    module.helper = np.negative
    assert gradient(1.0) == -216.0
    module.WEIGHTS = np.ones((2, 3), np.int64)
    assert gradient(1.0) == -216.0


def test_closure_variables_are_never_stale():
    rate = 2.0
    gradient = sg.differentiate(lambda x: rate * x, target="numpy").grad
    assert gradient(1.0) == 2.0
    rate = 5.0
    assert gradient(1.0) == 5.0


def test_a_set_is_watched_and_another_mutable_object_refused():
    members = {1}
    f = sg.differentiate(lambda x: x if 3 in members else -x, target="numpy")
    assert f(1.0) == -1.0
    members.add(3)
    assert f(1.0) == 1.0
    members = deque([3])
    with pytest.raises(sg.UnsupportedError):
        f(1.0)
