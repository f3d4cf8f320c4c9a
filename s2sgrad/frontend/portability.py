"""Tells which computations on constants give the same in every process that has the same code.

A translation that rests on any other is not stored.
"""

import enum
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from s2sgrad.core.packages import is_users
from s2sgrad.core.trees import leaves

# These look at no item of their first operand.
_LOOKUPS = (operator.contains, operator.delitem, operator.getitem, operator.setitem)


def is_portable(function: Any, arguments: Sequence[Any], result: Any) -> bool:
    if isinstance(result, frozenset | bool):
        arguments = [tuple(x) if isinstance(x, frozenset) else x for x in arguments]
    is_lookup = any(function is each for each in _LOOKUPS)
    looked_at = arguments[1:2] if is_lookup else [function, *arguments]
    return not any(map(_is_unsteady, leaves(list(looked_at))))


def _is_unsteady(obj: Any) -> bool:
    """The order of a set depends on the process, and the user's methods may read anything."""
    if isinstance(obj, frozenset):
        return len(obj) > 1
    kind = obj if isinstance(obj, type) else type(obj)
    hooks = (
        getattr(each, "__func__", each)
        for base in (kind.__mro__ if issubclass(kind, enum.Enum | str | int | float) else ())
        for name, each in vars(base).items()
        if name.startswith("_")
    )
    return any(isinstance(each, FunctionType) and is_users(each) for each in hooks)
