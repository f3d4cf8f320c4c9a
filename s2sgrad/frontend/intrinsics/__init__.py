"""Functions that the frontend translates itself. The rest are written in Python, in `library`."""

from s2sgrad.frontend.intrinsics import (
    arrays,
    complex_numbers,
    containers,
    copies,
    devices,
    iterators,
    markers,
    objects,
    scalars,
    streams,
    tables,
)
from s2sgrad.frontend.intrinsics.registry import INTRINSICS

__all__ = [
    "INTRINSICS",
    "arrays",
    "complex_numbers",
    "containers",
    "copies",
    "devices",
    "iterators",
    "markers",
    "objects",
    "scalars",
    "streams",
    "tables",
]
