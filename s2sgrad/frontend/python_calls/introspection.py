"""Refuses functions that inspect frames, addresses or memory layout.

An unknown function is called from the compiler's frames, on row-major copies. These would notice.
"""

import inspect
import itertools
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.calling.titles import title
from s2sgrad.frontend.control.float_errors import refuse_loud_modes
from s2sgrad.frontend.values.symbolic import Array, Object

# How many arguments each needs to leave its caller's variables alone.
_READS_THE_FRAME: dict[Any, int | None] = {
    **dict.fromkeys([eval, exec], 2),
    dir: 1,
    **dict.fromkeys([breakpoint, sys._getframe, inspect.currentframe, inspect.stack]),
}
_READS_IDENTITY = (id, hash, weakref.ref, weakref.proxy)
# With what to write instead.
_READS_MEMORY: dict[Any, str] = {
    np.require: "Use np.asarray, np.ascontiguousarray or np.asfortranarray.",
    **dict.fromkeys([np.nditer, np.nested_iters], "Loop over `.flat` or np.ndindex."),
    **dict.fromkeys([memoryview, np.ndarray, np.frombuffer], "Use the array, or a reshape of it."),
    **dict.fromkeys(
        [np.isfortran, np.shares_memory, np.may_share_memory, byte_bounds, np.ndarray.tobytes],
        "Ask outside the function, and pass the answer in.",
    ),
}


def refuse_introspection(function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
    def is_among(functions: Any) -> bool:
        return any(function is each for each in functions)

    given = leaves([list(arguments), keywords])
    if is_among(_READS_THE_FRAME):
        enough = _READS_THE_FRAME[function]
        namespaces = [each for each in arguments[:enough] if each is not None]
        if enough is None or len(namespaces) < enough:
            raise UnsupportedError(
                f"{title(function)} looks at its caller's variables, which are compiled away",
                "Name the variables directly, or keep them in a dict.",
            )
    if is_among(_READS_IDENTITY) and any(isinstance(x, Array | Object) for x in given):
        raise UnsupportedError(
            f"{title(function)} depends on an object's address, which compiled code does not keep",
            "Compare with `is`, or number the objects.",
        )
    is_by_value = function is np.ndarray.tobytes and len(given) == 1
    if is_among(_READS_MEMORY) and not is_by_value and any(isinstance(x, Array) for x in given):
        raise UnsupportedError(
            f"{title(function)} depends on the layout in memory", _READS_MEMORY[function]
        )
    if is_among([np.seterr, np.errstate]):
        refuse_loud_modes(given)
    if function is itertools.groupby:
        raise UnsupportedError(
            "itertools.groupby is not supported, since each group ends when the next is taken",
            "Compare each key with the one before, or group outside the function.",
        )
