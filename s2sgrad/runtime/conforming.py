"""Checks that a tangent or cotangent has the structure and shapes of what it belongs to."""

from typing import Any

import numpy as np

from s2sgrad.core.trees import assemble, children, leaves


def is_float(leaf: Any) -> bool:
    return isinstance(leaf, float | np.floating) or (
        isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f"
    )


def float_leaves(tree: Any) -> list[Any]:
    return [leaf for leaf in leaves(tree) if is_float(leaf)]


def conform(given: Any, like: Any, role: str, owner: str) -> Any:
    """`given` in the containers and dtypes of `like`, with None where `like` holds no float."""
    expected = children(like)
    if expected is None:
        return _conform_leaf(given, like, role, owner) if is_float(like) else None
    is_sequence = isinstance(like, tuple | list)
    items = (
        dict(enumerate(given))
        if is_sequence and np.ndim(given if isinstance(given, np.ndarray) else 0)
        else children(given)
    )
    needed = [key for key, item in expected.items() if float_leaves(item)]
    if items is None and not needed:
        items = {}
    is_complete = items is not None and set(needed) <= items.keys() <= expected.keys()
    if items is None or not is_complete or (is_sequence and items and len(items) != len(expected)):
        raise ValueError(f"{role} is {_outline(given)}, but {owner} is {_outline(like)}")
    parts = [
        conform(items.get(k), item, f"{role}[{k!r}]", f"{owner}[{k!r}]")
        for k, item in expected.items()
    ]
    return assemble(type(like), expected, parts)


def _conform_leaf(given: Any, like: Any, role: str, owner: str) -> Any:
    try:
        array = np.asarray(given)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{role} is {_outline(given)}, but {owner} is real, with shape {np.shape(like)}"
        )
    if array.shape != np.shape(like):
        raise ValueError(f"{role} has shape {array.shape}, but {owner} has shape {np.shape(like)}")
    array = array.astype(np.result_type(like), copy=False)
    return array if array.ndim else array[()]


def _outline(tree: Any) -> str:
    items = children(tree)
    if isinstance(tree, np.ndarray):
        return f"an array of {tree.dtype} with shape {tree.shape}"
    if items is None:
        return "None" if tree is None else f"a {type(tree).__name__}"
    contents = f"of {len(items)}" if isinstance(tree, tuple | list) else f"with {list(items)}"
    return f"a {type(tree).__name__} {contents}"
