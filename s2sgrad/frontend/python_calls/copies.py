"""Finds what a call to Python could change or keep, given that it gets copies of arguments."""

import inspect
import sys
from typing import Any

import numpy as np

from s2sgrad.core.static import is_static
from s2sgrad.core.trees import children, leaves, nodes
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Array, Element, Maybe, Object, OneOf
from s2sgrad.signature.placeholders import Symbolic


def reference_counts(tree: Any) -> list[int]:
    """Counts the references to each mutable part of `tree`. A view refers to its base."""
    mutable = (x for x in nodes(tree) if isinstance(x, np.ndarray) or children(x) is not None)
    return [sys.getrefcount(each) for each in mutable if not isinstance(each, tuple)]


def objects_in(tree: Any) -> list[Any]:
    """What a call could change, besides the copies that it is given."""
    objs = [getattr(x, "__self__", x) if inspect.isroutine(x) else x for x in leaves(tree)]
    return [x for x in objs if not (isinstance(x, Symbolic | np.ndarray) or is_static(x))]


def arrays_in(cx: Context, tree: Any) -> list[Array]:
    return [each for each in mutable_in(cx, tree) if isinstance(each, Array)]


def mutable_in(cx: Context, tree: Any, around: tuple[Object, ...] = ()) -> list[Array | Object]:
    found: list[Array | Object] = []
    for leaf in leaves(tree):
        if isinstance(leaf, Object) and leaf not in around:
            found += [leaf, *mutable_in(cx, cx.contents(leaf), (*around, leaf))]
        elif isinstance(leaf, Element):
            found.append(leaf.home)
        elif isinstance(leaf, Array):
            found.append(leaf)
        elif isinstance(leaf, Maybe | OneOf):
            found += mutable_in(cx, leaf.value if isinstance(leaf, Maybe) else leaf.options, around)
    return found
