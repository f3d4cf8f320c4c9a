import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np
import s2sgrad as sg

def many_sizes_in_turn(x, rounds):
    total = 0.0
    for k in range(rounds):
        total += np.sort(x[: len(x) * (k + 8) // (rounds + 8)])[k]
    return total

f, x = sg.differentiate(many_sizes_in_turn, target="cpu"), np.arange(200_000.0)
for calls in (4, 10):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(calls):
        f(x, 24)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def test_repeated_calls_touch_no_new_pages_though_they_use_many_sizes():
    pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True
    )
    assert int(done.stdout) < 200
