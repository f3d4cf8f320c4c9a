"""Identifiers and comments made from the user's text, which can never act as code."""

import builtins
import keyword
import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import count

LONGEST_COMMENT = 80

SUPPORT = frozenset(
    {
        "add_in_any_order",
        "difference_fits",
        "gemm",
        "grow",
        "kernel",
        "opaque",
        "polygamma",
        "power_fits",
        "product_fits",
        "scale",
        "scale_matmul",
        "shrink",
        "span",
        "stretch",
        "sum_fits",
        "unscale",
        "wrapping_add",
        "wrapping_multiply",
        "wrapping_power",
        "wrapping_subtract",
    }
)
MODULES = {
    "math": "import math",
    "np": "import numpy as np",
    "special": "from scipy import special",
}
_BUILTINS = {"abs", "len", "max", "min", "range"} | {n for n in dir(builtins) if n[0].isupper()}
RESERVED = MODULES.keys() | _BUILTINS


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
