"""Tells the function, class or module that was compiled in from others of its name."""

import ast
import contextlib
import functools
import hashlib
import inspect
import textwrap
from typing import Any


def name_of(obj: Any) -> Any:
    """The name of a function, class, module or member of an enum."""
    return getattr(obj, "__qualname__", None) or getattr(obj, "__name__", None) or str(obj)


def home_of(obj: Any) -> str:
    """The public part of the name of the object's module, since packages rearrange the rest."""
    module = str(getattr(obj, "__module__", None) or "")
    return "__main__" if module == "__mp_main__" else module.partition("._")[0]


def digest_of(obj: Any) -> str | None:
    """A hash of the object's source without comments, if the source can be found."""
    obj = inspect.unwrap(obj)
    return _digest(getattr(obj, "__code__", obj)) if callable(obj) else None


@functools.lru_cache(maxsize=256)
def _digest(code: Any) -> str | None:
    with contextlib.suppress(OSError, SyntaxError, TypeError):
        tree: Any = ast.parse(textwrap.dedent(inspect.getsource(code)))
        return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16]
    return None


def is_the(obj: Any, name: str, home: str, digest: str | None = None) -> bool:
    """Only the user's own code has a `digest`, and for that code `__main__` matches any module."""
    if name_of(obj) != name:
        return False
    own, found = home_of(obj), digest and digest_of(obj)
    if not found:
        return own == home
    return found == digest and (own == home or "__main__" in (own, home))
