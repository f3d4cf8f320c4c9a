"""Boolean masks as positions."""

from typing import Any

import numpy as np

from s2sgrad.backends.support.cpu.basics import kernel

__all__ = ["nonzero"]


@kernel()
def nonzero(flags: Any, count: int) -> Any:
    positions, found = np.empty(count, np.int64), 0
    for k in range(len(flags)):
        if flags[k] and found < count:
            positions[found] = k
            found += 1
    return positions
