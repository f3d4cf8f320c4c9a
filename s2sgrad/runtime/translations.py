"""Keeps translations on disk, so that a later process need not read the user's function again.

The key describes all the code that the function and its arguments lead to. The entry is a pickle,
in which the user's objects stand as their numbers, and those of packages as locators. Its guards
are then checked as for any call. A translation that refers to any other object is not stored.
"""

import functools
import io
import pickle
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import CellType, CodeType, FunctionType, GenericAlias, ModuleType, UnionType
from typing import Any

import cloudpickle
import numpy as np

from s2sgrad.core import disk
from s2sgrad.core.packages import is_users_module, module_of, package_of
from s2sgrad.core.stack import recursion_limit
from s2sgrad.core.static import FROZEN_CLASSES
from s2sgrad.core.substitutes import SUBSTITUTES
from s2sgrad.ir.incremental import dumps, loads
from s2sgrad.ir.nodes import Function
from s2sgrad.ir.records import flattened, unflattened
from s2sgrad.library import registry
from s2sgrad.runtime.cache import Cache, signature_of, stub
from s2sgrad.runtime.locators import Locator, Locators, locator_of
from s2sgrad.runtime.reachable import (
    VALUES,
    IndescribableError,
    Reachable,
    is_importable,
)
from s2sgrad.signature.call import GETTER_ERRORS, Call
from s2sgrad.signature.getters import Fixed
from s2sgrad.signature.program import Program

# Their instances hold no state of a translation or of a call.
_PLAIN_MODULES = ("s2sgrad.core", "s2sgrad.signature", "s2sgrad.primitives.checks")
_PLAIN_CLASSES = {
    "Type",
    "Origin",
    "LoopMode",
    "Label",
    "Cache",
    "Anchors",
    "Fingerprints",
    "Locator",
}
# What our own closures are made of.
_PARTS = (tuple, frozenset, slice, list, dict, set, Counter, functools.partial, CellType, CodeType)


@dataclass
class Translation:
    """The user's function in the IR. From the disk, `program` has no body until `in_full`."""

    program: Program
    in_full: Callable[[], Program]
    hides_nan: bool
    cache: Cache | None


class StoredTranslation:
    """The entry for one function and its argument types. `recipe` has all else that counts."""

    def __init__(self, function: Any, specs: Any, recipe: object) -> None:
        self._reachable = Reachable(specs, (function, SUBSTITUTES.pairs))
        self._key = disk.digest(
            self._reachable.description, recipe, recursion_limit.users(), sys.flags.optimize
        )

    def load(self, call: Call) -> Translation | None:
        """None if there is none, or if it does not apply to this call."""
        if (entry := disk.read(self._key)) is None:
            return None
        try:
            program, hides_nan, cache, assumed = _loaded(entry["program"], self._reachable.objects)
            for locator in assumed:
                locator.found()
        except (*GETTER_ERRORS, ImportError, IndescribableError):
            return None
        program.function = stub(*entry["signature"])
        if program.captures.current(call) is None:
            return None
        # Not the reachable objects, which would keep the user's data alive.
        text, anchors = entry["body"], cache.anchors

        @functools.cache
        def in_full() -> Program:
            registry.load()
            whole: Program = replace(program, function=loads(text, anchors))
            return whole

        return Translation(program, in_full, hides_nan, cache)

    def save(self, translation: Translation) -> None:
        program, cache, reachable = translation.program, translation.cache, self._reachable
        captures = program.captures
        if cache is None or captures.watched or not captures.is_portable:
            return
        bare = replace(program, function=None, captures=replace(captures, unguarded={}))  # type: ignore[arg-type]
        numbers = {k: x for k, x in reachable.numbers.items() if k not in reachable.opaque}
        known = [each for each in reachable.objects if id(each) in numbers]
        getters = [fetch for fetch, _ in (*captures.guards.values(), *captures.inputs)]
        try:
            packaged = (Fixed(each) for each in known if id(each) in reachable.packaged)
            assumed = [*map(locator_of, packaged), *map(locator_of, captures.unguarded.values())]
            head = _dumped(
                [bare, translation.hides_nan, cache.of_program(bare), assumed],
                numbers,
                Locators(known, getters),
                {*reachable.opaque, *captures.outer_objects},
                set(map(id, captures.constants)),
            )
            body = dumps(program.function, cache.anchors)
        except (IndescribableError, KeyError, RecursionError, TypeError, pickle.PicklingError):
            return
        disk.write(
            self._key, {"program": head, "body": body, "signature": signature_of(program.function)}
        )


def _dumped(
    obj: Any, numbers: dict[int, int], locators: Locators, forbidden: set[int], constants: set[int]
) -> bytes:
    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, obj: Any) -> int | Locator | None:
            if type(obj) in VALUES or id(obj) in numbers or id(obj) in constants:
                return numbers.get(id(obj))
            if (locator := locators.get(id(obj))) is not None:
                return locator
            is_globals = type(obj) is dict and "__builtins__" in obj
            if not is_globals and id(obj) not in forbidden and _is_plain(obj):
                return None
            if not locators.by_name(obj) or (locator := locators.get(id(obj))) is None:
                raise IndescribableError
            return locator

        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, Function):
                return unflattened, tuple(flattened(obj))
            return super().reducer_override(obj)

    Pickler(file := io.BytesIO()).dump(obj)
    return file.getvalue()


def _is_plain(obj: Any) -> bool:
    """Whether a copy of it, or its name, stands for it in any process."""
    kind = type(obj)
    if (
        kind in _PARTS
        or isinstance(obj, (np.generic, np.dtype, Function, *FROZEN_CLASSES))
        or is_importable(obj)
    ):
        return True
    if isinstance(obj, UnionType | GenericAlias) or package_of(kind) == "typing":
        return True  # The annotations of a closure.
    if isinstance(obj, ModuleType):
        return not is_users_module(obj)
    if kind is FunctionType:
        return package_of(obj) in ("s2sgrad", "cloudpickle")
    if kind is Call:
        return obj.arguments is None
    is_ours = package_of(kind) == "s2sgrad"
    return is_ours and (
        module_of(kind).startswith(_PLAIN_MODULES) or kind.__name__ in _PLAIN_CLASSES
    )


def _loaded(text: bytes, objects: list[Any]) -> Any:
    found: dict[int, tuple[Any, Locator]] = {}

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int | Locator) -> Any:
            if isinstance(key, int):
                return objects[key]
            if id(key) not in found:
                found[id(key)] = key.found(), key
            return found[id(key)][0]

    return Unpickler(io.BytesIO(text)).load()
