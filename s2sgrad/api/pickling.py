"""A `Function` as bytes, for a process that may lack the user's files.

The user's functions travel whole: code, source and the globals that they use. A class goes by name
where the other side has it, since a copy would not be the class of the arguments there.
"""

import contextlib
import functools
import io
import marshal
import pickle
import sys
import threading
import uuid
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.packages import is_local, module_of, package_of
from s2sgrad.frontend.reading.source import excerpt, nested_code, receive

_registering = threading.RLock()


def dumps(function: Wrapper) -> tuple[bytes, ...]:
    """Pickles of it, to be tried in turn."""
    by_name, names_classes = _dumps(function, copies_classes=False)
    if names_classes:
        # If a class cannot be copied, the other side has to have it.
        with contextlib.suppress(pickle.PicklingError, TypeError):
            return by_name, _dumps(function, copies_classes=True)[0]
    return (by_name,)


def loads(first: bytes, *others: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(first))
    try:
        function = unpickler.load()
    except (AttributeError, ImportError):
        if not others:
            raise
        return loads(*others)
    for code, lines in unpickler.load():
        receive(code, lines)
    return function


def _dumps(function: Wrapper, *, copies_classes: bool) -> tuple[bytes, bool]:
    words: set[str] = set()
    while True:
        file, known = io.BytesIO(), len(words)
        pickler = _Pickler(file, words, copies_classes)
        pickler.dump(function)
        # Code that was met later may use more of a module than was taken.
        if not pickler.has_modules or len(words) == known:
            pickler.dump(pickler.sources)
            return file.getvalue(), pickler.names_classes


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, words: set[str], copies_classes: bool) -> None:
        super().__init__(file)
        self.words = words  # The names and strings in the code so far.
        self.copies_classes = copies_classes
        self.sources: list[tuple[CodeType, list[str]]] = []
        self.has_modules = self.names_classes = False

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Wrapper):
            # With its state apart, a function can be among its own globals.
            return object.__new__, (type(thing),), thing.__getstate__()
        if isinstance(thing, CodeType):
            # cloudpickle would drop the name of its file. Version 2 gives the same bytes each time.
            return marshal.loads, (marshal.dumps(thing, 2),)
        if isinstance(thing, ModuleType) and is_local(thing.__name__):
            self.has_modules = True
            used = {name: each for name, each in vars(thing).items() if name in self.words}
            return _module, (thing.__name__, sorted(vars(thing).keys() - used.keys())), used
        if package_of(type(thing)) == "numba" and hasattr(type(thing), "_reduce_states"):
            # Numba would put the Python function in a pickle of its own.
            return _jitted, (thing._reduce_class(), thing._reduce_states())
        if isinstance(thing, functools._lru_cache_wrapper) and is_local(module_of(thing)):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if isinstance(thing, functools.cached_property):
            return functools.cached_property, (thing.func,), {"attrname": thing.attrname}
        if not isinstance(thing, FunctionType | type):
            return NotImplemented
        module = module_of(thing)
        is_local_class = isinstance(thing, type) and is_local(module)
        if is_local_class and not self.copies_classes and _by_name(thing) is thing:
            self.names_classes = True
            return NotImplemented
        with _copied(module):
            recipe = super().reducer_override(thing)
        if isinstance(thing, FunctionType) and recipe is not NotImplemented:
            self.note(thing)
        return recipe

    def note(self, function: FunctionType) -> None:
        for code in (function.__code__, *nested_code(function.__code__)):
            self.words.update(code.co_names, (x for x in code.co_consts if isinstance(x, str)))
        # The source may never be needed, and if it is, the other side says that it is missing.
        with contextlib.suppress(UnsupportedError):
            self.sources.append((function.__code__, excerpt(function)))


def _jitted(kind: Any, states: dict[str, Any]) -> Any:
    """With its old identity, Numba would give the original if this process has one."""
    return kind._rebuild(**states | ({"uuid": str(uuid.uuid4())} if "uuid" in states else {}))


def _module(name: str, left_behind: list[str]) -> ModuleType:
    def missing(attribute: str) -> Any:
        if attribute in left_behind and not attribute.startswith("__"):
            raise UnsupportedError(
                f"{name}.{attribute} was not pickled, since no code names it",
                "Refer to it by its name somewhere in the function.",
            )
        raise AttributeError(f"module {name!r} has no attribute {attribute!r}")

    module = ModuleType(name)
    vars(module)["__getattr__"] = missing
    return module


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _by_name(kind: Any) -> Any:
    module: Any = sys.modules.get(kind.__module__)
    return functools.reduce(
        lambda owner, x: getattr(owner, x, None), kind.__qualname__.split("."), module
    )


@contextlib.contextmanager
def _copied(module: str) -> Iterator[None]:
    """Inside it, cloudpickle copies what a local module defines."""
    with _registering, contextlib.ExitStack() as undo:
        is_copied = (
            module not in sys.modules or module in cloudpickle.list_registry_pickle_by_value()
        )
        if is_local(module) and not is_copied:
            cloudpickle.register_pickle_by_value(sys.modules[module])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[module])
        yield
