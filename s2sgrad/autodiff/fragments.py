"""Small functions that a derivative makes for its own use."""

from collections.abc import Callable, Sequence
from typing import Any

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Const, Function, Value
from s2sgrad.optimize.dead_code import remove_dead_code
from s2sgrad.primitives.checks import assume_sizes

# Makes a function callable from Python, on a list of numbers and arrays.
Compiler = Callable[[Function], Callable[[list[Any]], list[Any]]]


def stand_ins(b: Builder, originals: Sequence[Value]) -> list[Value]:
    """New parameters, whose sizes are equal where those of `originals` are."""
    parameters = [b.parameter(each.type, each.name) for each in originals]
    assume_sizes(b, parameters, originals)
    return parameters


def fragment(
    name: str, originals: Sequence[Value], body: Callable[..., Sequence[Value]]
) -> Function:
    """`body(b, *values)` as a function of values like `originals`. Constants are compiled in."""
    b = Builder()
    pairs = zip(stand_ins(b, originals), originals, strict=True)
    values = [old if isinstance(old, Const) else new for new, old in pairs]
    return remove_dead_code(b.finish(name, body(b, *values)))
