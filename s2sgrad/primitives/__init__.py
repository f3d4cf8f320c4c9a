"""The operations of the IR, by family. Importing the package registers those that others name."""

from s2sgrad.primitives import arithmetic, checks, functions, indexing, logic, reductions, special

__all__ = ["arithmetic", "checks", "functions", "indexing", "logic", "reductions", "special"]
