"""Translates Python source to SSA IR, by partial evaluation.

Static values (modules, functions, strings, tuples) stay Python objects and leave no code. Numbers
and arrays become IR values. `translate` is the entry point, and `context` has the shared state.
"""
