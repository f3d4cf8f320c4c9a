"""Says why a function that has been compiled before is compiled again."""

import reprlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from s2sgrad.core.records import Opaque
from s2sgrad.core.static import is_same_static
from s2sgrad.core.trees import named_leaves
from s2sgrad.signature.call import GETTER_ERRORS, Call
from s2sgrad.signature.program import Program
from s2sgrad.signature.specs import Spec, spec_of


def other_arguments(old: dict[Any, Any], new: dict[Any, Any], name_of: Callable[[Any], str]) -> str:
    """Both have a `Spec` for each number and array."""
    before, after = (
        {
            name: leaf
            for key, tree in each.items()
            for name, leaf in named_leaves(tree, name_of(key))
        }
        for each in (old, new)
    )
    for name in [*after, *before]:
        if name not in before or name not in after:
            return f"{name} is {'new among' if name in after else 'gone from'} the arguments"
        was, now = _described(before[name]), _described(after[name])
        if was != now:
            return f"{name} is {now}, and was {was}"
        if not (
            isinstance(after[name], Spec | Opaque) or is_same_static(before[name], after[name])
        ):
            return f"{name} is another object, which is compiled in"
    return "the arguments have other types or sizes"


def _described(leaf: Any) -> str:
    if isinstance(leaf, Spec):
        python = {"f": "a float", "b": "a bool"}.get(leaf.type.dtype.kind, "an int")
        return python if leaf.weak else str(leaf.type)
    if leaf is None or type(leaf) in (str, bool):
        return reprlib.repr(leaf)
    return f"a {(leaf.kind if isinstance(leaf, Opaque) else type(leaf)).__name__}"


def other_captures(program: Program, call: Call) -> str:
    """For a program whose guards fail on this call."""
    captures = program.captures
    for key, (fetch, expected) in captures.guards.items():
        try:
            if is_same_static(fetch(call), expected):
                continue
        except GETTER_ERRORS:
            pass
        words = list(_words_in(key))
        if words in ([], ["code"], ["defaults"]) or "exact" in words:
            return "an integer, a size or a helper that is compiled in has changed"
        return f"{'.'.join(x for x in words if x != 'exists')} has changed, and is compiled in"
    parameters = program.function.parameters[len(call.given) :]
    for (fetch, spec), parameter in zip(captures.inputs, parameters, strict=False):
        try:
            if (found := spec_of(fetch(call), spec.bounded)) is not None and found.key == spec.key:
                continue
        except GETTER_ERRORS:
            pass
        return f"{parameter.name} is no longer {_described(spec)}"
    return "a value that it reads has changed"


def _words_in(key: Hashable) -> Iterator[str]:
    if isinstance(key, str):
        yield key
    for part in key if isinstance(key, tuple) else ():
        yield from _words_in(part)
