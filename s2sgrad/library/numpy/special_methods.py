"""The operators of arrays, called by name: `a.__mul__(b)` or `np.ndarray.__setitem__(a, k, v)`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHERS = "lt le gt ge eq ne neg pos abs invert getitem setitem contains"


SPECIAL_METHODS: dict[str, Any] = {f"__{x.__name__}__": x for x in (len, iter, float, int, bool)}
SPECIAL_METHODS["__array__"] = np.asarray
IN_PLACE = {getattr(operator, f"__{x}__"): getattr(operator, f"__i{x}__") for x in _BINARY.split()}


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: function(b, a)


for _name in f"{_BINARY} {_OTHERS}".split():
    SPECIAL_METHODS[f"__{_name}__"] = getattr(operator, f"__{_name}__")
for _name in _BINARY.split():
    SPECIAL_METHODS[f"__r{_name}__"] = _reflected(getattr(operator, f"__{_name}__"))
    SPECIAL_METHODS[f"__i{_name}__"] = getattr(operator, f"__i{_name}__")
