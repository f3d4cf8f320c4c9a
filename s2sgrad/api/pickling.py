"""Pickles a `Function` for a process that may lack the user's files.

The user's functions travel whole: code, source and the globals that they use. A class goes by name
where the other side has it, since a copy would not be the class of the arguments there, unless its
methods would read other values there.
"""

import contextlib
import functools
import io
import marshal
import pickle
import random
import sys
import threading
import uuid
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from s2sgrad.api.class_state import Place, at, state_of, summary
from s2sgrad.api.derivation import Plain
from s2sgrad.api.received import Copies, Received
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.generators import state_holder
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.packages import is_local, module_of, package_of
from s2sgrad.frontend.reading.source import excerpt, nested_code, receive

# By a key that is the same on both sides. For NumPy's `Generator`, it is the `BitGenerator`.
Generators = dict[Any, Any]

_registering = threading.RLock()
# Loading a copy of one of these, cloudpickle would overwrite the original's methods.
_copied_classes: weakref.WeakSet[Any] = weakref.WeakSet()


class _Appendix(NamedTuple):
    """What follows the function in a pickle."""

    sources: list[tuple[CodeType, list[str]]]
    copies: Copies
    functions: dict[Place, FunctionType]
    classes: list[type]  # The classes that were pickled by name.
    state: dict[Place, Any]  # A summary of each value that their methods read.
    generators: Generators  # A generator that such a method reads is given by its `Place`.


def dumps(function: Wrapper, generators: Generators | None = None) -> tuple[bytes, ...]:
    """Returns pickles of `function`, to be tried in turn: with classes by name, then by value.

    Given `generators`, it lists its random generators there, and leaves their states out.
    """
    by_name, names_classes = _dumps(function, generators, copies_classes=False)
    if names_classes:
        # If a class cannot be copied, the other side has to have it.
        with contextlib.suppress(pickle.PicklingError, TypeError):
            return by_name, _dumps(function, generators, copies_classes=True)[0]
    return (by_name,)


def loads(*pickles: bytes) -> Any:
    return with_generators(*pickles)[0]


def with_generators(first: bytes, *others: bytes) -> tuple[Any, Generators]:
    try:
        function, appendix = _loaded(first)
    except (AttributeError, ImportError):
        if not others:
            raise
        return with_generators(*others)
    if differences := [x for x, known in appendix.state.items() if summary(at(x)) != known]:
        classes = tuple(appendix.classes)
        can_copy = bool(others) and _copied_classes.isdisjoint(classes)
        if can_copy:
            function, appendix = _loaded(*others)
        # A refusal waits for a call, since a pool of processes hangs if unpickling fails.
        copies = appendix.copies
        copies.differences, copies.classes, copies.has_own_classes = differences, classes, can_copy
    generators = appendix.generators.items()
    return function, {k: state_holder(at(x)) if type(x) is tuple else x for k, x in generators}


def _loaded(pickled: bytes) -> tuple[Any, _Appendix]:
    unpickler = pickle.Unpickler(io.BytesIO(pickled))
    function, appendix = unpickler.load(), unpickler.load()
    for code, lines in appendix.sources:
        receive(code, lines)
    appendix.copies.functions = appendix.functions
    return function, appendix


def _dumps(
    function: Wrapper, generators: Generators | None, *, copies_classes: bool
) -> tuple[bytes, bool]:
    words: set[str] = set()
    while True:
        file, known = io.BytesIO(), len(words)
        pickler = _Pickler(file, words, generators, copies_classes)
        pickler.dump(function)
        # Code that was met later may use more of a module than was taken.
        if not pickler.has_modules or len(words) == known:
            pickler.dump(pickler.appendix())
            return file.getvalue(), bool(pickler.classes)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self, file: io.BytesIO, words: set[str], generators: Generators | None, copies_classes: bool
    ) -> None:
        super().__init__(file)
        self.words = words  # The names and strings in the code so far.
        self.generators, self.copies_classes = generators, copies_classes
        self.sources: list[tuple[CodeType, list[str]]] = []
        self.functions: dict[Place, FunctionType] = {}
        self.classes: list[type] = []
        self.own_generators: Generators = {}
        self.copies = Copies()
        self.has_modules = False

    def appendix(self) -> _Appendix:
        source = "".join(line for _, lines in self.sources for line in lines)
        state = state_of(self.classes, self.words, source)
        for place, each in state.items():
            if self.lists(state_holder(each), place):
                self.own_generators[place] = place
        summaries = {place: summary(each) for place, each in state.items()}
        return _Appendix(
            self.sources,
            self.copies,
            self.functions,
            self.classes,
            {place: each for place, each in summaries.items() if each is not None},
            self.own_generators,
        )

    def lists(self, obj: Any, key: Any) -> bool:
        """Adds `obj` to `generators` if it is one, and says so. A subclass may hold anything."""
        is_generator = type(obj) is random.Random or (
            isinstance(obj, np.random.BitGenerator | np.random.RandomState)
            and package_of(type(obj)) == "numpy"
        )
        if self.generators is not None and is_generator:
            self.generators[key] = obj
        return self.generators is not None and is_generator

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Wrapper):
            # With its state apart, a function can be among its own globals.
            return object.__new__, (type(obj),), obj.__getstate__()
        if type(obj) in (Plain, Received):
            return object.__new__, (Received,), vars(obj) | {"copies": self.copies}
        if self.lists(obj, key := (self.copies_classes, len(self.own_generators))):
            self.own_generators[key] = obj
            is_legacy = isinstance(obj, np.random.RandomState)
            return type(obj), (obj._bit_generator if is_legacy else 0,)
        if isinstance(obj, CodeType):
            # cloudpickle would drop the name of its file. Version 2 gives the same bytes each time.
            return marshal.loads, (marshal.dumps(obj, 2),)
        if isinstance(obj, ModuleType) and is_local(obj.__name__):
            self.has_modules = True
            used = {name: each for name, each in vars(obj).items() if name in self.words}
            return _module, (obj.__name__, sorted(vars(obj).keys() - used.keys())), used
        if package_of(type(obj)) == "numba" and hasattr(type(obj), "_reduce_states"):
            # Numba would put the Python function in a pickle of its own.
            return _jitted, (obj._reduce_class(), obj._reduce_states())
        if isinstance(obj, functools._lru_cache_wrapper) and is_local(module_of(obj)):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, functools.cached_property):
            return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
        if not isinstance(obj, FunctionType | type):
            return NotImplemented
        module = module_of(obj)
        is_local_class = isinstance(obj, type) and is_local(module)
        may_go_by_name = is_local_class and not self.copies_classes and sys.modules.get(module)
        if may_go_by_name and at((module, obj.__qualname__)) is obj:
            self.classes.append(obj)
            return NotImplemented
        if is_local_class:
            _copied_classes.add(obj)
        with _copied(module):
            recipe = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and recipe is not NotImplemented:
            self.note(obj)
        return recipe

    def note(self, function: FunctionType) -> None:
        if "<" not in function.__qualname__:
            self.functions[module_of(function), function.__qualname__] = function
        for code in (function.__code__, *nested_code(function.__code__)):
            self.words.update(code.co_names, (x for x in code.co_consts if isinstance(x, str)))
        # The source may never be needed, and if it is, the other side says that it is missing.
        with contextlib.suppress(UnsupportedError):
            self.sources.append((function.__code__, excerpt(function)))


def _jitted(kind: Any, states: dict[str, Any]) -> Any:
    """Rebuilds an `@njit` function under a new id, or Numba would return this process's own."""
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


@contextlib.contextmanager
def _copied(module: str) -> Iterator[None]:
    """In this context, cloudpickle pickles what a local module defines by value."""
    with _registering, contextlib.ExitStack() as undo:
        is_copied = (
            module not in sys.modules or module in cloudpickle.list_registry_pickle_by_value()
        )
        if is_local(module) and not is_copied:
            cloudpickle.register_pickle_by_value(sys.modules[module])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[module])
        yield
