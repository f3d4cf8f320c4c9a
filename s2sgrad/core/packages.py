"""Whose code a function or a class is."""

import sys
import sysconfig
from typing import Any

_STANDARD = sysconfig.get_path("stdlib")
_FOREIGN = {"numpy", "scipy", "numba", "jax", "torch", "pandas", "matplotlib", "tqdm", "s2sgrad"}
_WRITTEN_TO_BE_READ = ("s2sgrad.library", "s2sgrad.nn")


def module_of(thing: Any) -> str:
    module = getattr(thing, "__module__", None)
    return module if isinstance(module, str) else ""


def package_of(thing: Any) -> str:
    return module_of(thing).partition(".")[0]


def is_library(thing: Any) -> bool:
    """Whether it is our own supported Python, whose lines and names users never see."""
    return module_of(thing).startswith(_WRITTEN_TO_BE_READ)


def is_users(thing: Any) -> bool:
    """Whether to read its source. Inside a library, a refusal would name a line beyond reach."""
    package = package_of(thing)
    if package in sys.stdlib_module_names and package != "__main__":
        # A script may have the name of a standard module.
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is not None and not file.startswith(_STANDARD)
    return package not in _FOREIGN or is_library(thing)
