"""First values of parameters, drawn as Keras draws them by default."""

import math
from typing import Any

import numpy as np


def glorot(rng: Any, size: tuple[int, ...], inputs: int, outputs: int, dtype: Any) -> Any:
    """Uniform, with a variance that keeps signals level both ways (Glorot and Bengio, 2010)."""
    if np.ndim(size) != 1:
        raise TypeError(f"size takes one length for each spatial axis, as in (3, 3), not {size}")
    limit = math.sqrt(6 / (math.prod(size) * (inputs + outputs)))
    return rng.uniform(-limit, limit, (*size, inputs, outputs)).astype(dtype)


def orthonormal_rows(rng: Any, rows: int, columns: int, dtype: Any) -> Any:
    q, r = np.linalg.qr(rng.standard_normal((columns, rows)))
    # The signs make the draw uniform.
    return np.ascontiguousarray((q * np.sign(np.diag(r))).T, dtype)


def zero_bias(is_wanted: bool, shape: Any, dtype: Any) -> Any:
    return np.zeros(shape, dtype) if is_wanted else None
