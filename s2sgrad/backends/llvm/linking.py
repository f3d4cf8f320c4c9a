"""Libraries of LLVM code that is not optimised yet, and which of them are objects of their own.

A *unit* is a kernel that is too long to inline. It is optimised alone and cached under a hash of
its code, so it is compiled once for all the callers and processes that need it.
"""

import contextlib
import hashlib
import marshal
import pickle
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FunctionType
from typing import Any

import numba
from numba.core import codegen

from s2sgrad.backends.interface import EMITTED
from s2sgrad.core import disk
from s2sgrad.core.packages import package_of
from s2sgrad.ir.dataflow import closure

UNIT_PREFIX = "s2sgrad.unit."

_uses_disk = ContextVar("uses_disk", default=False)


class Unoptimized(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that is only linked to: it is optimised and emitted as part of its callers."""

    symbol: str | None = None  # Its function's name, if it is a unit.
    # For a unit that is in the cache: what generates its code, should that be needed after all.
    fill: Callable[[], object] | None = None

    def add_linking_library(self, library: Any) -> None:
        # In a recursion, that library is still being made.
        self._linking_libraries.append(library)

    def finalize(self) -> None:
        pass

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _get_module_for_linking(self) -> Any:
        """Numba's own libraries ask for this, and need all of the code."""
        module, _ = self.linked(lambda _: False)
        for each in module.functions:
            if not each.is_declaration and each.linkage.name == "external":
                each.linkage = "linkonce_odr"
        return module

    def linked(self, is_apart: Callable[[Any], object]) -> tuple[Any, list["Unoptimized"]]:
        """Its code with all that it calls, and the libraries that were left out as `is_apart`."""
        own, apart, numbas = {self: None}, dict[Unoptimized, None](), dict[Any, None]()
        for library in (pending := [self]):
            if (fill := library.fill) is not None:
                library.fill = None
                fill()
            for each in (x for x in library._linking_libraries if x not in own):
                group = (
                    (apart if is_apart(each) else own) if isinstance(each, Unoptimized) else numbas
                )
                pending += [each] * (group is own)
                group[each] = None
        module = self._final_module.clone()
        for each in list(own)[1:]:
            module.link_in(each._final_module, preserve=True)
        # Of these, only what is called by now is linked.
        for each in numbas:
            module.link_in(each._get_module_for_linking(), preserve=True)
        return module, list(apart)


@contextlib.contextmanager
def using_disk(cache: bool) -> Iterator[None]:
    token = _uses_disk.set(cache)
    try:
        yield
    finally:
        _uses_disk.reset(token)


def read(*key: object) -> Any:
    return disk.read(disk.digest(*key, numba.__version__)) if _uses_disk.get() else None


def write(entry: Any, *key: object) -> None:
    if _uses_disk.get():
        disk.write(disk.digest(*key, numba.__version__), entry)


def result_of_unit(symbol: str) -> Any:
    """The type of its result, or None unless the cache knows it as a unit."""
    entry = read(symbol)
    return None if entry is None else pickle.loads(entry)


def note_unit(symbol: str, result: Any) -> None:
    write(pickle.dumps(result), symbol)


def symbol_for(function: FunctionType, *details: object) -> str | None:
    """A name that only the same code has. None unless it is emitted or is support code."""
    namespace = function.__globals__
    if package_of(function) != "s2sgrad":
        return None

    def callees(each: FunctionType) -> list[FunctionType]:
        found = (getattr(namespace.get(x), "py_func", None) for x in each.__code__.co_names)
        return [x for x in found if x is not None and x.__globals__ is namespace]

    # Support code changes only with the version, which is a part of every key.
    reached = closure([function], callees) if namespace.get(EMITTED) else ()
    name = function.__module__, function.__qualname__, details
    text = b"".join([ascii(name).encode(), *sorted(map(_bytecode, reached))])
    return f"{UNIT_PREFIX}{hashlib.sha256(text).hexdigest()[:32]}"


def _bytecode(function: FunctionType) -> bytes:
    """All of it but its line numbers."""
    code = function.__code__
    return marshal.dumps((code.co_name, code.co_code, code.co_consts, code.co_names), 2)
