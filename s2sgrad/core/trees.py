"""Takes nested tuples, lists, dicts and plain objects apart, and puts them together again."""

import argparse
import dataclasses
import enum
import functools
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace, WrapperDescriptorType
from typing import Any

from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.numba_classes import entries, is_typed, is_typed_dict, plain_class
from s2sgrad.core.packages import is_users

MAPPINGS = (dict, OrderedDict, defaultdict)
NAMESPACES = (SimpleNamespace, argparse.Namespace, threading.local)


def is_list_class(kind: Any) -> bool:
    """Numba's typed list is taken for Python's own."""
    return kind is list or is_typed(kind, "List")


@functools.cache
def is_plain_class(kind: Any) -> bool:
    """Whether an instance is no more than its attributes."""
    if issubclass(kind, enum.Enum | DeviceArray) or hasattr(kind, "__dlpack_device__"):
        return False
    if kind in NAMESPACES or dataclasses.is_dataclass(kind):
        return True
    is_compiled = kind is object or any(map(is_compiled_class, kind.__mro__[:-1]))
    return is_users(kind) and not is_compiled


def is_compiled_class(kind: Any) -> bool:
    """Whether it has a state or an operator that is not written in Python."""
    members = vars(kind).values()
    return isinstance(vars(kind).get("__new__"), BuiltinFunctionType) or any(
        isinstance(each, WrapperDescriptorType) and each.__objclass__ is kind for each in members
    )


@functools.cache
def slots_of(kind: Any) -> list[str]:
    members = {name: each for base in reversed(kind.__mro__) for name, each in vars(base).items()}
    return [
        name
        for name, each in members.items()
        if isinstance(each, MemberDescriptorType) and not name.startswith("__")
    ]


def is_mapping(container: Any) -> bool:
    """Whether its children are its items. Those of a mapping written in Python are attributes."""
    return isinstance(container, dict) or is_typed(type(container), "Dict")


def children(node: Any) -> dict[Any, Any] | None:
    """Returns a container's items by position, key or attribute, and None for a leaf."""
    kind: Any = type(node)
    if (
        kind is tuple
        or is_list_class(kind)
        or (isinstance(node, tuple) and hasattr(node, "_fields"))
    ):
        return dict(enumerate(node))
    if kind in MAPPINGS:
        return dict(node)
    if is_plain_class(kind):
        slots = {name: getattr(node, name) for name in slots_of(kind) if hasattr(node, name)}
        return slots | getattr(node, "__dict__", {})
    return entries(node)


def assemble(like: Any, keys: Iterable[Any], items: Iterable[Any]) -> Any:
    """The inverse of `children`, given a container or its class. It runs no constructor."""
    kind: Any = like if isinstance(like, type) else plain_class(like)
    if is_list_class(kind):
        return list(items)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    if kind is defaultdict:
        return defaultdict(
            None if like is kind else like.default_factory, zip(keys, items, strict=True)
        )
    if kind in MAPPINGS or is_typed_dict(kind):
        return kind(zip(keys, items, strict=True))
    record: Any = kind() if kind in NAMESPACES else object.__new__(kind)
    for key, item in zip(keys, items, strict=True):
        if key in slots_of(kind):
            object.__setattr__(record, key, item)
        else:
            vars(record)[key] = item
    return record


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    items = children(tree)
    if items is None:
        return function(tree)
    return assemble(tree, items, [map_leaves(function, item) for item in items.values()])


def map_instances(kind: Any, function: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of `tree` with `function(x)` for each outermost node `x` of that `kind`."""
    if isinstance(tree, kind):
        return function(tree)
    if (items := children(tree)) is None:
        return tree
    return assemble(tree, items, [map_instances(kind, function, each) for each in items.values()])


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in named_leaves(tree, "")]


def leaves_of(kind: Any, tree: Any) -> list[Any]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, kind)]


def named_leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each leaf with its path from the root, such as `layers_0_bias`."""
    items = children(tree)
    if items is None:
        yield name, tree
        return
    for key, item in zip(getattr(tree, "_fields", items), items.values(), strict=True):
        yield from named_leaves(item, f"{name}_{key}")


def with_leaves(tree: Any, replacements: Iterable[Any]) -> Any:
    remaining = iter(replacements)
    return map_leaves(lambda _: next(remaining), tree)


def outline(tree: Any, describe: Callable[[Any], Hashable]) -> Hashable:
    """Returns a key that is equal for trees with equal containers and descriptions of leaves."""
    items = children(tree)
    if items is None:
        return describe(tree)
    kind: Any = type(tree)
    parts = [outline(each, describe) for each in items.values()]
    if kind in MAPPINGS:
        parts += map(type, items)
        parts += [describe(tree.default_factory)] if kind is defaultdict else []
    return kind, *items, *parts


def layout(container: Any) -> tuple[Any, ...]:
    """Describes a container without its items: its class, its default factory and its keys."""
    factory = container.default_factory if type(container) is defaultdict else None
    return plain_class(container), factory, *(children(container) or ())


def nodes(tree: Any) -> Iterator[Any]:
    """Yields the containers as well as the leaves, each parent before its children."""
    yield tree
    for item in (children(tree) or {}).values():
        yield from nodes(item)
