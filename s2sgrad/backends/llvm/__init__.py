"""A fast front end to Numba, for the plain subset of Python that kernels are written in.

Numba's own front end rebuilds control flow from bytecode, and infers types by iteration, which
takes ten times as long as LLVM does. Here one walk over the syntax tree gives LLVM IR. The types
and meanings of operators and calls still come from Numba, as do wrappers and machine code.
"""
