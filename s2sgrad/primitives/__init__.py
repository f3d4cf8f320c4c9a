"""The operations of the IR, by family. Importing the package registers all of them."""

from s2sgrad.primitives import (
    arithmetic,
    checks,
    creation,
    functions,
    indexing,
    layout,
    logic,
    products,
    reductions,
)

__all__ = [
    "arithmetic",
    "checks",
    "creation",
    "functions",
    "indexing",
    "layout",
    "logic",
    "products",
    "reductions",
]
