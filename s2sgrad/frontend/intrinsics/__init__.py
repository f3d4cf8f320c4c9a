"""Functions that the frontend translates itself. The rest are written in Python, in `library`."""

import functools
import pkgutil
from importlib import import_module


@functools.cache
def load() -> None:
    """Imports every module of this package, which registers its intrinsics."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        import_module(module.name)
