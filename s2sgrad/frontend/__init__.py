"""Python source to IR, by partial evaluation.

What is static (modules, functions, strings, tuples) stays a Python object and is gone afterwards.
Numbers and arrays become IR values. `stage` is the way in, and `context` what all parts share.
"""
