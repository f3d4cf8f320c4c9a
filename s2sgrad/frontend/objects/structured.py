"""Finds the calls and the attributes that concern structured arrays, which the library handles."""

import functools
import inspect
from contextlib import suppress
from typing import Any

import numpy as np

from s2sgrad.core.packages import is_numba_type, package_of
from s2sgrad.core.records import Structured
from s2sgrad.core.static import is_static
from s2sgrad.core.structured import has_numeric_fields
from s2sgrad.frontend.arrays.windows import lay_out
from s2sgrad.frontend.constants import frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import is_dict, is_list
from s2sgrad.library.numpy.structured import FUNCTIONS
from s2sgrad.signature.placeholders import next_age

_OF_NUMBAS_ARRAYS = frozenset(dir(np.ndarray)) - {"base", "data", "device"}
_signature = functools.cache(inspect.signature)


def concerns(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> bool:
    """Whether a function of NumPy's or SciPy's is given a structured array, or has to make one."""
    if any(isinstance(each, Structured) for each in (*arguments, *keywords.values())):
        return package_of(function) in ("numpy", "scipy")
    is_maker = function in FUNCTIONS and "dtype" in _signature(FUNCTIONS[function]).parameters
    given = _bound(function, arguments, keywords) if is_maker else None
    return given is not None and _dtype(cx, given.get("dtype")) is not None


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Translates such a call, or returns `NotImplemented` if only Python can make it."""
    if (given := _bound(function, arguments, keywords)) is None:
        return NotImplemented
    if "dtype" in given:
        given["dtype"] = _dtype(cx, given["dtype"])
        if given["dtype"] is None:
            return NotImplemented
    since = next_age()
    # In NumPy the fields are interleaved, so none is contiguous.
    return lay_out(cx.call(FUNCTIONS[function], **given), None, since)


def _bound(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> dict[str, Any] | None:
    if function in FUNCTIONS:
        with suppress(TypeError):
            return _signature(FUNCTIONS[function]).bind(*arguments, **keywords).arguments
    return None


def _dtype(cx: Context, obj: Any) -> Any:
    """The structured dtype that `obj` spells, or None."""
    if is_numba_type(obj):
        obj = getattr(obj, "dtype", None)
    elif (is_list(obj) or is_dict(obj) or isinstance(obj, str)) and is_static(frozen(cx, obj)):
        obj = cx.on_constants(np.dtype, frozen(cx, obj))
    return obj if has_numeric_fields(obj) else None


def has_field(cx: Context, obj: Any, name: str) -> bool:
    """Whether `obj.name` means `obj[name]`, as it does for a recarray and in Numba."""
    if not isinstance(obj, Structured) or name not in obj.dtype.names or cx.frame.is_library:
        return False
    if cx.counts.jitted_depth:
        return issubclass(obj.numpy_class, np.void) or name not in _OF_NUMBAS_ARRAYS
    return obj.numpy_class in (np.recarray, np.record) and not hasattr(obj.numpy_class, name)
