"""Nested tuples, lists, dicts, named tuples and dataclasses, taken apart and put together."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any


def is_record(node: Any) -> bool:
    """Whether `node` is an instance of a dataclass."""
    return dataclasses.is_dataclass(node) and not isinstance(node, type)


def children(node: Any) -> dict[Any, Any] | None:
    """What a container holds, by position, key or field. None for a leaf."""
    kind = type(node)
    if kind is tuple or kind is list or (isinstance(node, tuple) and hasattr(node, "_fields")):
        return dict(enumerate(node))
    if kind is dict:
        return dict(node)
    if is_record(node):
        declared = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        return declared | getattr(node, "__dict__", {})
    return None


def assemble(kind: type, keys: Iterable[Any], items: Iterable[Any]) -> Any:
    """The inverse of `children`. It runs none of the user's constructors."""
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    if kind is list:
        return list(items)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    record: Any = object.__new__(kind)
    for key, item in zip(keys, items, strict=True):
        object.__setattr__(record, key, item)
    return record


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    items = children(tree)
    if items is None:
        return function(tree)
    return assemble(type(tree), items, [map_leaves(function, item) for item in items.values()])


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in named_leaves(tree, "")]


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
    """A key that two trees share if their containers and the descriptions of their leaves do."""
    items = children(tree)
    if items is None:
        return describe(tree)
    parts: tuple[Any, ...] = type(tree), *items, *[outline(x, describe) for x in items.values()]
    return parts
