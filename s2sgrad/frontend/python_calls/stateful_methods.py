"""Reads a package's method to tell whether it changes its object, as `DisjointSet.merge` does."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from s2sgrad.ir.dataflow import closure

# Arrays and functions, such as splines, are values: their methods only fill caches in place.
_OF_VALUES = {"__array_priority__", "__array_ufunc__", "__call__"}


@functools.cache
def changes_its_object(kind: Any, name: str) -> bool:
    """Whether it assigns through `self`, or calls a method that does."""
    if name.startswith("__") or _OF_VALUES.intersection(dir(kind)):
        return False

    def callees(method: str) -> Iterator[str]:
        calls = (x.func for x in _through_self(kind, method) if isinstance(x, ast.Call))
        return (
            x.attr for x in calls if isinstance(x, ast.Attribute) and isinstance(x.value, ast.Name)
        )

    nodes = (x for method in closure([name], callees) for x in _through_self(kind, method))
    return any(isinstance(getattr(x, "ctx", None), ast.Store | ast.Del) for x in nodes)


def _through_self(kind: type, name: str) -> Iterator[ast.AST]:
    """The attributes, subscripts and calls in a method that start from its first parameter."""
    method = inspect.getattr_static(kind, name, None)
    if not isinstance(method, FunctionType):
        return
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
    except (OSError, SyntaxError):
        return
    for node in ast.walk(tree):
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript | ast.Call):
            root = root.func if isinstance(root, ast.Call) else root.value
        if root is not node and isinstance(root, ast.Name) and root.id == "self":
            yield node
