"""Complex numbers, as pairs of real ones."""

from typing import Any

import numpy as np

from s2sgrad.library.registry import implements


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return np.asarray(x).dtype.kind == "c"
