"""Generated Python that is about to run, and in which nothing of the user's is spelled out."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from s2sgrad.runtime.loading import load


def tuple_of(items: Iterable[str]) -> str:
    texts = list(items)
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


class Script:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._things: dict[str, Any] = {"np": np}

    def name_for(self, obj: Any) -> str:
        name = f"c{len(self._things)}"
        self._things[name] = obj
        return name

    def function(self, name: str, parameters: Iterable[str]) -> Any:
        """The one whose body the lines are."""
        header = f"def {name}({', '.join(parameters)}):"
        namespace = load("\n    ".join([header, *self.lines]) + "\n", name)
        namespace.update(self._things)
        return namespace[name]
