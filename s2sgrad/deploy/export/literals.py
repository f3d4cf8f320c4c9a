"""Values as the Python source that makes them."""

import base64
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.deploy.script import tuple_of
from s2sgrad.signature.guards import number_literal

LONGEST_LISTED = 64  # A larger array is compressed.


class NoLiteralError(Exception):
    pass


def dtype_literal(dtype: np.dtype[Any]) -> str:
    return "np.bool_" if dtype.kind == "b" else f"np.{dtype.name}"


def literal(value: Any, helper: Callable[[str], str]) -> str:
    """`helper` gives the name under which the module has a support function."""

    def spelled(each: Any) -> str:
        return literal(each, helper)

    kind = type(value)
    if kind is float:
        return number_literal(value)
    if value is None or kind in (bool, int, str, bytes):
        return repr(value)
    if kind is complex:
        return f"complex({spelled(value.real)}, {spelled(value.imag)})"
    if kind is tuple:
        return tuple_of(map(spelled, value))
    if kind is list:
        return f"[{', '.join(map(spelled, value))}]"
    if kind is dict:
        return f"{{{', '.join(f'{spelled(k)}: {spelled(x)}' for k, x in value.items())}}}"
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "biufc":
        raise NoLiteralError
    dtype = dtype_literal(value.dtype)
    if not value.ndim:
        return f"{dtype}({spelled(value.item())})"
    if 0 < value.size <= LONGEST_LISTED:
        return f"np.array({spelled(value.tolist())}, {dtype})"
    text = base64.b64encode(zlib.compress(value.tobytes())).decode()
    lines = "".join(f'\n    "{text[k : k + 92]}"' for k in range(0, len(text), 92))
    return f"{helper('decoded')}(\n    {value.dtype.str!r},\n    {value.shape},{lines},\n)"
