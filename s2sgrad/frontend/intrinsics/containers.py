"""Intrinsics that make tuples, lists and dicts, and the methods that the library builds on."""

import argparse
import operator
from collections import OrderedDict, defaultdict
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.records import Complex, Record
from s2sgrad.core.roles import passed_over
from s2sgrad.core.static import is_static
from s2sgrad.core.tree_map import matching, tree_map
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.arrays.operands import type_of
from s2sgrad.frontend.constants import constant, frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control.iteration import unpack
from s2sgrad.frontend.intrinsics.registry import INTRINSICS, intrinsic
from s2sgrad.frontend.objects import keys, lists
from s2sgrad.frontend.objects.dynamic_lists import Numbers, Rows
from s2sgrad.frontend.objects.in_place import augmented
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.objects.operators import apply_operator
from s2sgrad.frontend.objects.subscripts import get_item, set_item
from s2sgrad.frontend.objects.tables import is_labelled
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.in_turn import call_in_turn
from s2sgrad.frontend.values.classify import class_of, is_dict, is_list, number_type
from s2sgrad.frontend.values.symbolic import UNBOUND, Array, DictView, Object
from s2sgrad.ir.nodes import known
from s2sgrad.library import containers
from s2sgrad.library.numpy.special_methods import IN_PLACE
from s2sgrad.library.sets import Set

intrinsic(operator.getitem)(lambda cx, a, b, /: get_item(cx, a, b))
intrinsic(operator.setitem)(lambda cx, a, b, c, /: set_item(cx, a, b, c))
intrinsic(operator.delitem)(lambda cx, a, b, /: set_item(cx, a, b, UNBOUND))
for _plain, _in_place in IN_PLACE.items():
    intrinsic(_in_place)(
        lambda cx, a, b, /, *, plain=_plain: augmented(cx, plain, a, b, is_rebound=False)
    )
intrinsic(slice)(lambda cx, *bounds: slice(*bounds))
intrinsic(tuple)(lambda cx, iterable=(), /: tuple(unpack(cx, iterable)))


@intrinsic(list)
def make_list(cx: Context, iterable: Any = (), /) -> Object:
    contents = cx.contents(iterable) if is_list(iterable) else iterable
    if isinstance(contents, tuple | list):
        return cx.new(list, list(contents))
    if isinstance(contents, Rows) and isinstance(contents.kind, Numbers):
        return cx.new(list, contents)
    if (
        isinstance(iterable, Array)
        and iterable.rank == 1
        and known(cx.state.shape(iterable)[0]) is None
    ):
        return cx.new(list, lists.of_numbers(cx.read(iterable), weak=False))
    collected: Object = cx.call(containers.listed, iterable)
    return collected


@intrinsic(list.append)
def append(cx: Context, container: Any, item: Any, /) -> None:
    if isinstance(container, list):
        set_item(cx, container, 0, item)
    lists.append(cx, cx.definite(container), item)


@intrinsic(frozenset)
def make_frozenset(cx: Context, iterable: Any = (), /) -> frozenset[Any]:
    return frozenset(constant(cx, unpack(cx, iterable), "an item of a set"))


@intrinsic(set)
def make_set(cx: Context, iterable: Any = (), /) -> Any:
    items = tuple(unpack(cx, iterable))
    if cx.strategy.changes_sets or keys.is_computed(cx, {}, items):
        return cx.call(Set, items)
    return make_frozenset(cx, items)


def _make_dict(kind: type, cx: Context, items: Any = (), /, **keywords: Any) -> Object:
    contents = cx.opened(items)
    if not isinstance(contents, dict):
        if hasattr(class_of(contents), "keys"):
            items = cx.call(containers.pairs_of, items)
        pairs = [unpack(cx, pair, 2) for pair in unpack(cx, items)]
        contents = cx.contents(keys.filled(cx, pairs))
    return cx.new(kind, contents | keywords)


INTRINSICS |= {kind: partial(_make_dict, kind) for kind in (dict, OrderedDict)}


@intrinsic(defaultdict)
def make_defaultdict(cx: Context, factory: Any = None, /, *items: Any, **keywords: Any) -> Object:
    container = _make_dict(defaultdict, cx, *items, **keywords)
    container.factory = factory
    return container


for _name in ("keys", "values", "items"):
    intrinsic(getattr(dict, _name), getattr(OrderedDict, _name))(
        lambda cx, mapping, /, *, name=_name: DictView(mapping, name)
    )


@intrinsic(operator.contains)
def contains(cx: Context, container: Any, item: Any, /) -> Any:
    if (method := special(cx, container, "__contains__")) is not None:
        return cx.call(bool, cx.call(method, item))
    if is_labelled(container):
        return cx.call(cx.call(getattr, container, "__contains__"), item)
    if class_of(container) is np.ndarray:
        return cx.call(bool, cx.call(np.any, apply_operator(cx, operator.eq, container, item)))
    if class_of(container) is argparse.Namespace:
        container = cx.call(vars, container)
    if class_of(container) is str and not is_static((container, item)):
        return call_in_turn(ExportedCall(cx, operator.contains, container, item))
    mapping = (
        container.mapping
        if isinstance(container, DictView) and container.part == "keys"
        else container
    )
    if is_dict(mapping) and keys.is_computed(cx, cx.contents(mapping), item):
        return keys.resolved(cx, mapping, item) in cx.contents(mapping)
    contents, item = cx.opened(container), frozen(cx, item)
    if is_static(item) and (isinstance(contents, dict) or is_static(contents)):
        return cx.on_constants(operator.contains, contents, item)
    return cx.call(containers.has_item, container, item)


@intrinsic(tree_map)
def mapped_tree(cx: Context, fn: Any, first: Any, /, *others: Any, statistics: Any = False) -> Any:
    first, statistics = cx.definite(first), constant(cx, statistics, "`statistics`")
    if class_of(first) is np.ndarray or isinstance(first, Complex) or number_type(first):
        return cx.call(fn, first, *others) if type_of(cx, first)[0].kind in "fc" else first
    items = _children(cx, first)
    if items is None and is_list(first):
        return cx.call(containers.mapped_items, fn, first, *others, statistics=statistics)
    if items is None:
        return first
    rest = [cx.on_constants(matching, items, _children(cx, each, len(items))) for each in others]
    kept = passed_over(class_of(first), statistics)
    parts = [
        x if k in kept else mapped_tree(cx, fn, x, *(y[k] for y in rest), statistics=statistics)
        for k, x in items.items()
    ]
    if not isinstance(first, Object):
        return assemble(first, items, parts)
    return cx.new(
        first.kind, parts if is_list(first) else dict(zip(items, parts, strict=True)), first.factory
    )


def _children(cx: Context, tree: Any, count: int | None = None) -> dict[Any, Any] | None:
    tree = cx.definite(tree)
    if is_list(tree) and count is not None:
        return children(unpack(cx, tree, count))
    contents = cx.contents(tree) if isinstance(tree, Object) else tree
    return None if isinstance(contents, Record) else children(contents)
