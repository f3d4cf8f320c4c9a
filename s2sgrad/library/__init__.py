"""NumPy, SciPy, `math` and builtins, written in the Python that s2sgrad supports.

The frontend inlines these like any helper, so each has every derivative on every target. They
may also call a primitive, with its operands by position and its attributes by keyword.
"""
