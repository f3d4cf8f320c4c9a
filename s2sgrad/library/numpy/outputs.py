"""Writing a result to an array that exists: `out=`, `where=` and `np.copyto`."""

from typing import Any

import numpy as np

from s2sgrad.library.numpy.conversions import check_cast
from s2sgrad.library.registry import implements


def cast(x: Any, dtype: Any, casting: str) -> Any:
    is_python = isinstance(x, (int, float, complex)) and not isinstance(x, np.generic)
    check_cast(np.result_type(x, dtype) if is_python else np.asarray(x).dtype, dtype, casting)
    return np.asarray(x, dtype)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    values = cast(src, dst.dtype, casting)
    dst[...] = values if where is True else np.where(where, values, dst)


def delivered(result: Any, out: Any, where: Any, casting: str) -> Any:
    if isinstance(result, tuple):
        for part, target in zip(result, out, strict=True):
            copyto(target, part, casting, where)
        return out
    target = out[0] if isinstance(out, tuple) else out
    if not isinstance(target, np.ndarray):
        raise TypeError("`out` must be an array")
    copyto(target, result, casting, where)
    return target
