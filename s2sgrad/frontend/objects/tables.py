"""Dispatches operations that mix pandas' columns and tables with computed values.

An operation on such objects alone is left to pandas, at entry. In any other, each becomes a
`Table`, and `library.pandas` does what pandas would.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from s2sgrad.core import pandas_values
from s2sgrad.core.packages import module_of, package_of
from s2sgrad.core.pandas_values import is_indexer_class, is_labelled_class, is_table_class
from s2sgrad.core.records import Labels, Sparse, Table
from s2sgrad.core.static import is_static
from s2sgrad.frontend.arrays.operands import as_plain_array, truth
from s2sgrad.frontend.arrays.ufuncs import UFUNCS
from s2sgrad.frontend.constants import frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import class_of
from s2sgrad.frontend.values.symbolic import Number, Returned
from s2sgrad.library.pandas import arithmetic, indexing, labels, numpy_functions
from s2sgrad.signature.placeholders import Foreign

# The functions of these packages convert their arguments to arrays.
_ARRAY_LIBRARIES = tuple(f"s2sgrad.library.{x}" for x in ("numpy", "scipy", "random", "complex"))
_TAKE_EITHER = (list.append, setattr, labels.is_table, labels.lifted)
_OPERATORS = {ufunc: function for function, ufunc in UFUNCS.items()}


def is_labelled(obj: Any) -> bool:
    return is_labelled_class(class_of(obj))


def is_unsure(obj: Any) -> bool:
    """Whether it is a table on some paths and an array on others."""
    return isinstance(obj, Table) and obj.is_labelled is not True


def as_either(cx: Context, action: Callable[..., Any], *objs: Any) -> Any:
    """Branches to `action(*objs)`, with the first unsure value as a table and as an array."""
    k = next(k for k, each in enumerate(objs) if is_unsure(each))
    cases = replace(objs[k], is_labelled=True), objs[k].all_values
    return cx.branch_on(truth(cx, objs[k].is_labelled), cases, action, objs, k)


def is_computed(cx: Context, obj: Any) -> bool:
    """Whether `obj` is a run-time value, which pandas cannot be given at entry."""
    if isinstance(obj, Table):
        return True
    is_pythons = isinstance(obj, Foreign) or package_of(type(obj)) == "pandas"
    return not (is_pythons or is_static(frozen(cx, obj)))


def _meet(cx: Context, objs: Sequence[Any]) -> bool:
    """Whether there is a pandas object among them, and pandas cannot do the work."""
    has_tables = any(is_table_class(class_of(each)) for each in objs)
    return has_tables and any(is_computed(cx, each) for each in objs)


def keeps_labels(cx: Context, objs: Sequence[Any]) -> bool:
    """Whether an operation on `objs` has to be done by `library.pandas`."""
    if not any(map(is_labelled, objs)) or any(isinstance(each, Sparse) for each in objs):
        return False
    return not is_in_array_library(cx) and _meet(cx, objs)


def is_in_array_library(cx: Context) -> bool:
    return bool(cx.frames) and module_of(cx.frame.function).startswith(_ARRAY_LIBRARIES)


def without_tables(cx: Context, objs: Sequence[Any]) -> list[Any]:
    """Replaces pandas' objects by their arrays, unless pandas can do the work at entry."""
    return [as_plain_array(cx, each) for each in objs] if _meet(cx, objs) else list(objs)


def operated(cx: Context, function: Any, objs: Sequence[Any]) -> Any:
    given = [each if is_labelled(each) else as_plain_array(cx, each) for each in objs]
    return cx.call(arithmetic.operated, function, *given)


def handed_over(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """The result of a known function that pandas takes over, or else `NotImplemented`."""
    objs, owner = [*arguments, *keywords.values()], getattr(function, "__self__", None)
    if any(map(is_unsure, arguments)) and function not in _TAKE_EITHER:
        return as_either(cx, partial(cx.call, function, **keywords), *arguments)
    if not (any(map(is_labelled, arguments)) and keeps_labels(cx, objs)):
        return NotImplemented
    if isinstance(function, np.ufunc):
        if function in _OPERATORS and len(objs) == len(arguments) == function.nin:
            return operated(cx, _OPERATORS[function], arguments)
        return cx.call(numpy_functions.by_ufunc, function, *arguments, **keywords)
    if not is_labelled(arguments[0]):
        return NotImplemented
    if isinstance(owner, np.ufunc) and function.__name__ in ("reduce", "accumulate"):
        return cx.call(numpy_functions.reduced, owner, function.__name__, *arguments, **keywords)
    is_numpys = package_of(function) in ("numpy", "scipy")
    if (handler := numpy_functions.handler_for(function) if is_numpys else None) is None:
        return NotImplemented
    return cx.call(handler, lifted(cx, arguments[0]), *arguments[1:], **keywords)


def element(cx: Context, indexer: Any, key: Any) -> Any:
    """`column.iloc[i]`, `table.loc[i, "name"]` and their like for a computed `i`. Else None."""
    row, *column = key if type(key) is tuple and len(key) == 2 else (key,)
    is_integer = isinstance(row, Number) and row.value.dtype.kind in "iu"
    if not (is_indexer_class(class_of(indexer)) and is_integer):
        return None
    if not all(isinstance(each, int | str) for each in column):
        return None
    if not (found := cx.call(pandas_values.column_behind, indexer, *column)):
        return None
    ours = cx.call(indexing.Indexer, lifted(cx, found[0]), "iloc" if found[1] else "loc")
    return cx.call(operator.getitem, ours, row)


def makes_arrays(function: Any, objs: Sequence[Any]) -> bool:
    """Whether it is the library's version of a method of NumPy's or SciPy's, given a `Table`."""
    is_ours = isinstance(function, FunctionType) and module_of(function).startswith(
        _ARRAY_LIBRARIES
    )
    return is_ours and any(isinstance(each, Table) for each in objs)


def lifted(cx: Context, obj: Any) -> Any:
    if isinstance(obj, Table) or not is_labelled(obj):
        return obj
    values, *indexes = cx.call(pandas_values.parts_of, obj)
    return Table(class_of(obj), values, tuple(labelled(cx, each) for each in indexes))


def labelled(cx: Context, index: Foreign) -> Labels:
    """Returns the labels of `index`. Equal indexes share one `Labels`, so that paths can merge."""
    if isinstance(index, Returned):
        return Labels(index)
    known, call = cx.inputs.captured.setdefault(Labels, []), cx.settings.call
    for other in known:
        if other is index:
            return Labels(index)
        if pandas_values.are_alike(other.fetch(call), index.fetch(call)):

            def is_still_alike(call: Any, other: Foreign = other) -> bool:
                return pandas_values.are_alike(other.fetch(call), index.fetch(call))

            cx.captures.guards[other, index] = is_still_alike, True
            return Labels(other)
    known.append(index)
    return Labels(index)
