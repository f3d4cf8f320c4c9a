"""NumPy, `math` and builtins, written in the Python that s2sgrad supports.

The frontend inlines these like any helper, so each has every derivative on every target.
"""

from s2sgrad.library import arrays, builtins, math

__all__ = ["arrays", "builtins", "math"]
