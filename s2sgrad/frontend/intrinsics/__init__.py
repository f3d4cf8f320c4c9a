"""Functions that the frontend translates itself. The rest are written in Python, in `library`."""

import functools
import pkgutil
from importlib import import_module


@functools.cache
def load() -> None:
    """Each module registers its intrinsics as it is imported."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        import_module(module.name)
