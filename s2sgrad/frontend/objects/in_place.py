"""Translates `x += y` and its like, which change a mutable object and replace any other."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.pandas_values import is_table_class
from s2sgrad.core.records import Table
from s2sgrad.frontend.arrays import zero_dimensional
from s2sgrad.frontend.arrays.operands import type_of
from s2sgrad.frontend.arrays.ufuncs import Operator
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control.float_errors import checked
from s2sgrad.frontend.objects import array_classes, tables
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.objects.operators import apply_operator, may_be_a_start, method_name
from s2sgrad.frontend.objects.subscripts import get_item, set_item
from s2sgrad.frontend.values.classify import class_of, describe, is_dict, is_list
from s2sgrad.frontend.values.symbolic import OneOf
from s2sgrad.library.pandas import members


def augmented(
    cx: Context, function: Operator, old: Any, other: Any, *, is_rebound: bool = True
) -> Any:
    """Applies the operator in place if it can, and returns the value to bind to the target."""
    again = partial(augmented, cx, function, is_rebound=is_rebound)
    if may_be_a_start(old):
        return cx.branch_on(old.present, old.cases, again, [old, other], 0)
    old = cx.definite(old)
    if isinstance(old, OneOf):
        return cx.in_each_case(lambda each: again(each, other), old)
    if isinstance(old, frozenset):
        cx.strategy.changes_sets.require()
        raise UnsupportedError("changing this set is not supported", "Write `s = s | t`.")
    if tables.is_unsure(old) or tables.is_unsure(other):
        return tables.as_either(cx, again, old, other)
    if isinstance(old, Table):
        return cx.call(members.update, old, apply_operator(cx, function, old, other))
    if is_table_class(class_of(old)):
        raise UnsupportedError("changing pandas' data is not supported", "Write `s = s + t`.")
    method = special(cx, old, method_name(function, "i"))
    if method is not None and (result := cx.call(method, other)) is not NotImplemented:
        return result
    if isinstance(old, list | dict) or is_list(old) or is_dict(old):
        return _augmented_container(cx, function, old, other)
    if array_classes.class_for(old):
        raise UnsupportedError(f"changing {describe(old)} is not supported", "Write `a = a + b`.")
    if class_of(old) is np.ndarray:
        # In place, a plain array takes no notice of the other's class.
        other = array_classes.lifted(cx, [old, other])[1]
        other = cx.call(np.asarray, other) if array_classes.is_ours(other) else other
    new = checked(cx, apply_operator(cx, function, old, other))
    if class_of(old) is not np.ndarray:
        return new
    if isinstance(new, Table):
        # NumPy writes to the array, and pandas then puts its labels on that.
        set_item(cx, old, ..., new.all_values)
        return replace(new, all_values=old)
    source, target = (type_of(cx, each)[0] for each in (new, old))
    if not np.can_cast(source, target, "same_kind"):
        cx.fail(TypeError, f"cannot store a result of dtype {source} in an array of {target}")
    if (rank := cx.call(np.ndim, new)) > cx.call(np.ndim, old):
        cx.fail(ValueError, f"cannot store a result with {rank} axes in {describe(old)}")
    if rank:
        set_item(cx, old, ..., new)
        return old
    return zero_dimensional.changed(cx, old, cx.call(np.array, new, target), is_rebound=is_rebound)


def _augmented_container(cx: Context, function: Operator, old: Any, other: Any) -> Any:
    if isinstance(old, list | dict):
        raise UnsupportedError(
            f"changing {describe(old)} is not supported here", "Return a new one instead."
        )
    if is_dict(old) and function is operator.or_:
        cx.call(dict.update, old, other)
        return old
    # A list has no arithmetic of its own, so Python asks the other operand before changing it.
    if is_list(old):
        kind = class_of(cx.definite(other))
        reflected = special(cx, other, method_name(function, "r"))
        if reflected is not None and (result := cx.call(reflected, old)) is not NotImplemented:
            return result
        if function is operator.add and not issubclass(kind, np.ndarray | np.generic):
            cx.call(list.extend, old, other)
            return old
    new = apply_operator(cx, function, old, other)
    if is_list(old) and is_list(new):
        set_item(cx, old, slice(None), new)
        return old
    return new


def with_item(cx: Context, old: Any, key: Any, obj: Any, *, is_rebound: bool = True) -> Any:
    """Returns the 0-d array that `old` becomes after `old[key] = obj`."""
    if key is not ... and key != () and type_of(cx, key)[0] != np.bool_:
        cx.fail(IndexError, "too many indices for an array without axes")
    vector = cx.call(np.array, (old,))
    set_item(cx, vector, ... if key is ... or key == () else ((key,),), obj)
    return zero_dimensional.changed(
        cx, old, cx.call(np.array, get_item(cx, vector, 0)), is_rebound=is_rebound
    )
