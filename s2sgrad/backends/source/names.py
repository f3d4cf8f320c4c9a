"""Identifiers and comments made from the user's text, which can never act as code."""

import builtins
import functools
import keyword
import pkgutil
import textwrap
import unicodedata
from collections.abc import Iterator
from importlib import import_module
from itertools import count

LONGEST_COMMENT = 80

MODULES = {
    "math": "import math",
    "np": "import numpy as np",
    "special": "from scipy import special",
}
_BUILTINS = {"abs", "len", "max", "min", "range"} | {n for n in dir(builtins) if n[0].isupper()}
RESERVED = MODULES.keys() | _BUILTINS


@functools.cache
def support_modules(target: str) -> dict[str, str]:
    """For each support function of a target, the module that defines it."""
    package = import_module(f"s2sgrad.backends.support.{target}")
    modules = [each.name for each in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")]
    own = {name: module for module in modules for name in import_module(module).__all__}
    # The host's scalar arithmetic is CPython's.
    return support_modules("numpy") | own if target == "cuda" else own


def identifier(text: str) -> str:
    """A name like `text`. Python compares identifiers in their NFKC form."""
    letters = (c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", text))
    name = unicodedata.normalize("NFKC", "".join(letters)).strip("_") or "value"
    name = name if name.isidentifier() else f"v{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def variants(text: str) -> Iterator[str]:
    """`x`, `x_2`, `x_3` and so on; for no name at all, `t1`, `t2`."""
    name = identifier(text)
    if text:
        yield name
    for number in count(2 if text else 1):
        yield f"{name}_{number}" if text else f"t{number}"


def comment(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    return "# " + textwrap.shorten(printable, LONGEST_COMMENT, placeholder=" ...")
