"""Functions whose result depends on how an array is laid out in memory."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse, run_when_compiling
from s2sgrad.library.registry import implements


@run_when_compiling
def _letters(requirements: Any) -> str:
    return "".join(each[0].upper() for each in requirements or ())


@implements(np.require, order="inherited")
def require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    letters = _letters(requirements)
    if letters.strip("ACEF") or ("C" in letters and "F" in letters):
        refuse("only a layout can be required of an array", "Use .copy() for an array of its own.")
    return np.asarray(a, dtype, "C" if "C" in letters else "F" if "F" in letters else None)


def _runs_forwards(a: Any) -> Any:
    return not a.ndim or (a.strides[0] > 0 if a.ndim == 1 else a.flags.c_contiguous)


@implements(np.nditer)
def nditer(op: Any, flags: Any = None, *, order: str = "K") -> Any:
    """The plain form, which only reads, and gives the elements of each operand in step."""
    arrays = [np.asarray(each) for each in (op if isinstance(op, (list, tuple)) else [op])]
    if any(each not in ("refs_ok", "zerosize_ok") for each in flags or ()):
        refuse("these flags of np.nditer are not supported", "Loop over np.ndindex.")
    if order != "C" and not (order == "K" and all(_runs_forwards(each) for each in arrays)):
        refuse("np.nditer depends on the layout in memory", 'Give it order="C", or use `.flat`.')
    arrays = list(np.broadcast_arrays(*arrays))
    if not arrays[0].size and "zerosize_ok" not in (flags or ()):
        raise ValueError("np.nditer needs the flag zerosize_ok for an empty array")
    return iter(arrays[0].flat) if len(arrays) == 1 else zip(*[x.flat for x in arrays], strict=True)
