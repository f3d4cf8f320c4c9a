"""Writing a result to an array that exists: `out=`, `where=` and `np.copyto`."""

from typing import Any

import numpy as np

from s2sgrad.library.numpy.conversions import check_cast
from s2sgrad.library.promotion import is_python_number
from s2sgrad.library.registry import implements


def cast(x: Any, dtype: Any, casting: str) -> Any:
    source = np.result_type(x, dtype) if is_python_number(x) else np.asarray(x).dtype
    check_cast(source, dtype, casting)
    return np.asarray(x, dtype)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    values = cast(src, dst.dtype, casting)
    dst[...] = values if where is True else np.where(where, values, dst)


def delivered(result: Any, out: Any, where: Any, casting: str) -> Any:
    if out is ...:
        # NumPy 2.3's way to ask for arrays, and never scalars.
        return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)
    if isinstance(result, tuple):
        for part, target in zip(result, out, strict=True):
            copyto(target, part, casting, where)
        return out
    target = out[0] if isinstance(out, tuple) else out
    if not isinstance(target, np.ndarray):
        raise TypeError("`out` must be an array")
    if np.ndim(result) > target.ndim:
        raise ValueError("`out` has fewer axes than the result")
    copyto(target, result, casting, where)
    return target
