"""Small tools for writing Python source."""

from collections.abc import Iterable
from typing import Any

from s2sgrad.backends.source.names import variants
from s2sgrad.runtime.loading import load


def tuple_of(items: Iterable[str]) -> str:
    texts = list(items)
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {each}" if each else "" for each in lines]


def claim(hint: str, taken: set[Any]) -> str:
    """An identifier like `hint` that is not in `taken`, and is added to it."""
    name = next(each for each in variants(hint) if each not in taken)
    taken.add(name)
    return name


def define(name: str, parameters: Iterable[str], body: list[str], scope: dict[str, Any]) -> Any:
    """The function with that body, whose globals include `scope`."""
    header = f"def {name}({', '.join(parameters)}):"
    namespace = load("\n".join([header, *indented(body), ""]), name)
    namespace.update(scope)
    return namespace[name]
