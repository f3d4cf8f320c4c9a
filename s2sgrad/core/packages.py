"""Tells whether a function or a class is the user's, ours or another package's."""

import functools
import site
import sys
import sysconfig
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

_STANDARD = sysconfig.get_path("stdlib")
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
_CUPY = ("cupy", "cupyx", "cupy_backends")
_NUMBA = ("numba", "numba_cuda_mlir")
_FOREIGN = {
    *("numpy", "scipy", "jax", "torch", "pandas", "matplotlib", "tqdm", "s2sgrad"),
    *_CUPY,
    *_NUMBA,
}
# Packages that go into a pickle by name, and are never copied.
_EVERYWHERE = {*_FOREIGN, "cloudpickle", "gast", "llvmlite"}
# The modules that users know as `cuda`.
NUMBA_CUDA = ("numba.cuda", "numba_cuda_mlir.cuda", "numba_cuda_mlir.numba_cuda")
_WRITTEN_TO_BE_READ = ("s2sgrad.interop.formulas", "s2sgrad.library", "s2sgrad.nn")


def module_of(obj: Any) -> str:
    module = getattr(obj, "__module__", None)
    return module if isinstance(module, str) else ""


def package_of(obj: Any) -> str:
    return module_of(obj).partition(".")[0]


def is_cupys(obj: Any) -> bool:
    return package_of(obj) in _CUPY


def is_numbas(obj: Any) -> bool:
    return package_of(obj) in _NUMBA


def is_numba_cudas(obj: Any) -> bool:
    return f"{module_of(obj)}.".startswith(("numba.cuda.", "numba_cuda_mlir."))


def is_numba_type(obj: Any) -> bool:
    """Whether `obj` is a type such as `numba.float32`. Each CUDA package has its own copy."""
    return is_numbas(type(obj)) and ".types." in module_of(type(obj))


def is_library(obj: Any) -> bool:
    """Whether `obj` belongs to our library in supported Python, whose lines users never see."""
    return module_of(obj).startswith(_WRITTEN_TO_BE_READ)


def is_users(obj: Any) -> bool:
    """Whether to translate the source of `obj`, even where it meets no derivative."""
    package = package_of(obj)
    if package in sys.stdlib_module_names and package != "__main__":
        # A script may have the name of a standard module.
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is not None and not file.startswith(_STANDARD)
    return package not in _FOREIGN or is_library(obj)


def is_local(module: str) -> bool:
    """Whether `module` is the user's own and not installed, so that other machines may lack it."""
    file = getattr(sys.modules.get(module), "__file__", None)
    is_installed = file is None or file.startswith((_STANDARD, *_INSTALLED))
    is_missing = module == "__main__" or module not in sys.modules
    package = module.partition(".")[0]
    return is_missing or not (is_installed or package in _EVERYWHERE or _is_recorded(package))


def is_installed(obj: Any) -> bool:
    """Whether `obj` belongs to a package, of which a program is likely to need only a little."""
    return not is_library(obj) and _is_installed(module_of(obj))


@functools.cache
def _is_installed(module: str) -> bool:
    return not is_local(module)


def is_readable(obj: Any) -> bool:
    """Whether the source of `obj` may be translated, at least where a derivative needs that."""
    package = package_of(obj)
    return is_users(obj) or package in ("numpy", "scipy") or package in sys.stdlib_module_names


@functools.cache
def _is_recorded(package: str) -> bool:
    """Whether an installer's RECORD lists the package, as after `pip install --target`."""
    from importlib import metadata

    if (file := getattr(sys.modules.get(package), "__file__", None)) is None:
        return False
    root = Path(file).parents[Path(file).stem == "__init__"]
    entry = f"\n{Path(file).relative_to(root).as_posix()},"
    records = (each.read_text("RECORD") for each in metadata.distributions(path=[str(root)]))
    return any(entry in f"\n{each}" for each in records)


def required(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency. If that is missing, the error names the extra to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module}: pip install 's2sgrad[{extra}]'", name=error.name
        ) from error


def is_users_own(obj: Any) -> bool:
    return is_users(obj) and not is_library(obj)


def is_users_module(obj: Any) -> bool:
    return isinstance(obj, ModuleType) and is_users_own(SimpleNamespace(__module__=obj.__name__))
