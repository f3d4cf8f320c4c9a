"""The functions that differentiated code calls in place of others. See `api.substitution`."""

from typing import Any


class Substitutes:
    def __init__(self) -> None:
        # It is replaced, and never changed, so that a guard need only look at its identity.
        self.pairs: tuple[tuple[Any, Any], ...] = ()

    def __reduce__(self) -> str:
        return "SUBSTITUTES"

    def set(self, function: Any, replacement: Any) -> None:
        others = (pair for pair in self.pairs if not _is_same(pair[0], function))
        self.pairs = (*others, *[(function, replacement)] * (replacement is not None))

    def get(self, function: Any) -> Any:
        return next((new for old, new in self.pairs if _is_same(old, function)), None)


def _is_same(a: Any, b: Any) -> bool:
    """A bound method is made anew each time that it is looked up."""
    return a is b or (type(a) is type(b) and hasattr(a, "__self__") and a == b)


SUBSTITUTES = Substitutes()
