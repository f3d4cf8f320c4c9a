"""The modules of primitives, untyped: here they take and give arrays, not values of the IR."""

from importlib import import_module
from typing import Any


def _module(name: str) -> Any:
    return import_module(f"s2sgrad.primitives.linalg.{name}")


determinants, factors, routines = map(_module, ["determinants", "factors", "routines"])
solves, spectra = map(_module, ["solves", "spectra"])
