"""Translates reading, assigning and deleting `container[key]`."""

import enum
import operator
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.pandas_values import is_column_class
from s2sgrad.core.records import Complex
from s2sgrad.core.static import is_static
from s2sgrad.frontend.arrays.array_subscripts import read_array, read_number, write_array
from s2sgrad.frontend.arrays.operands import as_plain_array, integer, type_of
from s2sgrad.frontend.arrays.positions import position, span
from s2sgrad.frontend.calling.gpu_names import is_kernel
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba import dicts
from s2sgrad.frontend.numba.conversions import as_stored
from s2sgrad.frontend.objects import array_classes, keys, lists, tables
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.python_calls.unknown import call_unknown
from s2sgrad.frontend.values.classify import class_of, describe, is_dict, is_list, number_type
from s2sgrad.frontend.values.symbolic import (
    UNBOUND,
    Array,
    Indexed,
    Number,
    Object,
    OneOf,
    Range,
    number,
)
from s2sgrad.ir.nodes import ZERO, Value, const, known
from s2sgrad.library import containers
from s2sgrad.library.cuda import launches
from s2sgrad.library.registry import COMPLEX_IMPLEMENTATIONS, SUBSCRIPTS
from s2sgrad.primitives.indexing import Span


def get_item(cx: Context, container: Any, key: Any) -> Any:
    container = cx.definite(container)
    if isinstance(container, OneOf) or isinstance(key, OneOf):
        return cx.in_each_case(partial(get_item, cx), container, key)
    if _has_options(key):
        return cx.in_each_case(lambda *items: get_item(cx, container, items), *key)
    if tables.is_unsure(container):
        return tables.as_either(cx, partial(get_item, cx, key=key), container)
    if isinstance(container, Array):
        return read_array(cx, container, _plain_key(cx, key))
    if isinstance(container, Complex):
        return cx.call(COMPLEX_IMPLEMENTATIONS[operator.getitem], container, key)
    if id(container) in SUBSCRIPTS:
        return cx.call(SUBSCRIPTS[id(container)], key)
    if is_kernel(container):
        return cx.call(launches.configured, container, key)
    if container is np.s_:
        return key
    if (method := special(cx, container, "__getitem__")) is not None:
        return cx.call(method, key)
    if is_list(container):
        return _list_item(cx, container, key)
    if dicts.is_searched(cx, container, key):
        return dicts.get_item(cx, container, key)
    if is_dict(container):
        return _dict_item(cx, container, keys.resolved(cx, container, key))
    if isinstance(container, tuple | list) and isinstance(key := cx.definite(key), Number):
        return lists.pick(cx, container, _position(cx, key, const(len(container))))
    if isinstance(container, Indexed):
        source, at = container.source, integer(cx, key, "an index")
        for check in source.checks:
            check()
        if source.most is None or known(at) is not None:
            return source.at(at)
        return lists.pick(cx, [source.at(const(k)) for k in range(source.most)], at)
    if isinstance(container, Range):
        return _range_item(cx, container, key)
    if isinstance(container, tuple | list | dict | str | range | enum.EnumType):
        key = constant(cx, key, f"this key to {describe(container)}")
        return cx.on_constants(operator.getitem, container, key)
    if number_type(container) and not type_of(cx, container)[1]:
        return read_number(cx, container, key)
    if container is None or number_type(container) or isinstance(container, Object):
        cx.fail(TypeError, f"{describe(container)} is not subscriptable")
    if is_column_class(class_of(container)) and tables.is_computed(cx, key):
        is_labelled = tables.is_labelled(container) and not tables.is_in_array_library(cx)
        return get_item(cx, (tables.lifted if is_labelled else as_plain_array)(cx, container), key)
    if (element := tables.element(cx, container, key)) is not None:
        return element
    refusal = UnsupportedError(
        f"indexing {describe(container)} is not supported here", "Pass its data as a NumPy array."
    )
    return call_unknown(cx, operator.getitem, [container, key], {}, refusal)


def _plain_key(cx: Context, key: Any) -> Any:
    """Converts pandas' columns and masked arrays in the subscript of an array to plain arrays."""
    if type(key) is tuple:
        return tuple(_plain_key(cx, each) for each in key)
    if array_classes.is_ours(key) or array_classes.class_for(key):
        return cx.call(np.asarray, key)
    return as_plain_array(cx, key)


def _has_options(key: Any) -> bool:
    return type(key) is tuple and any(isinstance(each, OneOf) for each in key)


def _position(cx: Context, key: Any, size: Value) -> Value:
    return position(cx, integer(cx, key, "an index"), size)


def _indices(cx: Context, key: slice, size: Value) -> Range:
    start, count, step = span(cx, key, size) or Span(ZERO, size)
    return Range(start, start + count * step, step)


def _range_item(cx: Context, integers: Range, key: Any) -> Any:
    count = integer(cx, cx.call(len, integers), "a length")
    if not isinstance(key, slice):
        return number(integers.start + integers.step * _position(cx, key, count), weak=True)
    part = _indices(cx, key, count)
    start, stop = (integers.start + integers.step * each for each in (part.start, part.stop))
    return Range(start, stop, integers.step * part.step)


def _is_written_out(cx: Context, container: Object, key: slice) -> bool:
    """Whether the list's length and the slice are both known when compiling."""
    contents = cx.contents(container)
    if isinstance(contents, list) and not all(map(number_type, contents)):
        for bound in (key.start, key.stop, key.step):
            if isinstance(bound, Number):
                cx.specializer.unroll_for(bound.value, len(contents))
    return isinstance(contents, list) and is_static(key)


def _list_item(cx: Context, container: Object, key: Any) -> Any:
    size = lists.length(cx, container)
    if not isinstance(key, slice):
        return lists.get(cx, container, _position(cx, key, size))
    if _is_written_out(cx, container, key):
        return cx.new(list, cx.on_constants(operator.getitem, cx.contents(container), key))
    return cx.call(containers.taken, container, _indices(cx, key, size))


def _dict_item(cx: Context, container: Object, key: Any) -> Any:
    if container.factory is not None and key not in cx.contents(container):
        set_item(cx, container, key, cx.call(container.factory))
    return cx.on_constants(operator.getitem, cx.contents(container), key)


def set_item(cx: Context, container: Any, key: Any, obj: Any) -> None:
    """Translates `container[key] = obj`, or a deletion if `obj` is `UNBOUND`."""
    container, deletes = cx.definite(container), obj is UNBOUND
    if isinstance(container, OneOf) or isinstance(key, OneOf):
        cx.in_each_case(partial(set_item, cx, obj=obj), container, key)
    elif _has_options(key):
        cx.in_each_case(lambda *items: set_item(cx, container, items, obj), *key)
    elif tables.is_unsure(container):
        tables.as_either(cx, partial(set_item, cx, key=key, obj=obj), container)
    elif isinstance(container, Array) and not deletes:
        write_array(cx, container, _plain_key(cx, key), as_plain_array(cx, obj))
    elif isinstance(container, Complex) and not deletes:
        cx.call(COMPLEX_IMPLEMENTATIONS[operator.setitem], container, key, obj)
    elif (
        method := special(cx, container, "__delitem__" if deletes else "__setitem__")
    ) is not None:
        cx.call(method, key, *([] if deletes else [obj]))
    elif is_list(container):
        _set_list_item(cx, container, key, obj)
    elif dicts.is_searched(cx, container, key, obj):
        dicts.set_item(cx, container, key, obj)
    elif is_dict(container):
        key = keys.resolved(cx, container, key)
        if deletes:
            cx.on_constants(operator.getitem, cx.contents(container), key)
        cx.change_entry(container, key, as_stored(cx, container, key, obj))
    elif isinstance(container, tuple | str | Object | None) or (
        number_type(container) and not getattr(container, "is_array", False)
    ):
        cx.fail(TypeError, f"{describe(container)} does not support item assignment")
    else:
        raise UnsupportedError(
            f"changing an item of {describe(container)} is not supported here",
            "Keep the values in a NumPy array with at least one axis.",
        )


def _set_list_item(cx: Context, container: Object, key: Any, obj: Any) -> None:
    size = lists.length(cx, container)
    if not isinstance(key, slice):
        at = _position(cx, key, size)
        if obj is not UNBOUND:
            return lists.put(cx, container, at, obj)
        if cx.b.facts.equal(at + 1, size):
            return lists.truncate(cx, container, at)
        key = slice(number(at, weak=True), number(at + 1, weak=True))
    items = cx.call(list, () if obj is UNBOUND else obj)
    if _is_written_out(cx, container, key) and isinstance(cx.contents(items), list):
        changed = list(cx.contents(container))
        if obj is UNBOUND:
            cx.on_constants(operator.delitem, changed, key)
        else:
            cx.on_constants(operator.setitem, changed, key, cx.contents(items))
        return cx.change(container, changed)
    spliced = cx.call(
        containers.spliced, container, _indices(cx, key, size), None if obj is UNBOUND else items
    )
    return lists.take_over(cx, container, spliced)
