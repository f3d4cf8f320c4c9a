"""Caches programs and their source on disk, so that a later process need not differentiate.

The key is the translation's fingerprint, so nothing stale can be found. The user's own objects are
stored as their places in it and in the arguments.
"""

import copy
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from s2sgrad.backends.source.module import Module
from s2sgrad.core import disk
from s2sgrad.core.errors import Location
from s2sgrad.core.records import Complex
from s2sgrad.core.trees import assemble, children
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.fingerprint import Anchors, Fingerprints
from s2sgrad.ir.incremental import Steps, dumps, loads
from s2sgrad.ir.nodes import Function, Type
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Backward, Program, Uses
from s2sgrad.signature.specs import Spec


class _NotStorableError(Exception):
    pass


class Cache:
    """The entries of one translation. `recipe` says what is made of it, and how."""

    def __init__(
        self, primal: Program, specs: Any, recipe: object, anchors: Anchors, place: Location | None
    ) -> None:
        """`place` is where the function is defined."""
        self.primal, self.anchors, self._fingerprints = primal, anchors, Fingerprints(anchors)
        self.objects: list[Any] = [None, tuple, list, Complex]
        self._places = {id(obj): k for k, obj in enumerate(self.objects)}
        outline = [list(self._outline(each)) for each in (specs, primal.result)]
        uses, captures = primal.uses, primal.captures
        # This part stays as it is when the function is edited.
        self._lineage = disk.digest(place and place.file, primal.function.name, outline[0], recipe)
        self.key = disk.digest(
            self._fingerprints([primal.function, place]),
            outline,
            vars(uses) | {"held_constant": list(uses.held_constant)},
            primal.changes and (primal.changes.first_output, primal.changes.is_other),
            primal.never_returns,
            [spec.key for _, spec in captures.inputs],
            captures.has_derivatives,
            captures.wants_threads,
            recipe,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._places = {id(obj): k for k, obj in enumerate(self.objects)}

    @cached_property
    def steps(self) -> Steps:
        """What earlier compilations of the function have made of its helpers."""
        return Steps(self._lineage, self._fingerprints.closed())

    def of_program(self, primal: Program) -> "Cache":
        other = copy.copy(self)
        other.primal = primal
        return other

    def of_part(self, part: object) -> "Cache":
        other = copy.copy(self)
        other.key, other._lineage = disk.digest(self.key, part), disk.digest(self._lineage, part)
        return other

    def _outline(self, tree: Any) -> Iterator[Any]:
        if isinstance(tree, Spec):
            yield tree.key, tree.is_constant
        elif isinstance(tree, Output):
            yield tree.position, tree.weak
        elif (items := children(tree)) is None:
            yield self._number(tree), type(tree).__name__
        else:
            yield self._number(type(tree)), type(tree).__name__, len(items)
            for key, item in items.items():
                yield key if type(key) in (int, str) else [self._number(key)]
                yield from self._outline(item)

    def _number(self, obj: Any) -> int:
        if id(obj) not in self._places:
            self._places[id(obj)] = len(self.objects)
            self.objects.append(obj)
        return self._places[id(obj)]

    def _place(self, obj: Any) -> int:
        if id(obj) not in self._places or obj is defaultdict:
            raise _NotStorableError
        return self._places[id(obj)]

    # The program, without the bodies of its functions

    def save_program(self, program: Program) -> None:
        uses, backward = program.uses, program.backward
        try:
            entry = {
                "function": signature_of(program.function),
                "result": self._encoded(program.result),
                "uses": [uses.arrays, uses.written, uses.row_major],
            }
            if backward is not None:
                trees = map(self._encoded, (backward.result, backward.like))
                dtypes = [each.name for each in backward.dtypes]
                entry["backward"] = [signature_of(backward.function), *trees, dtypes]
        except _NotStorableError:
            return
        disk.write(self.key, entry)

    def load_program(self) -> Program | None:
        entry, primal = disk.read(self.key), self.primal
        if entry is None:
            return None
        result, uses = self._decoded(entry["result"]), Uses(*entry["uses"])
        program = Program(stub(*entry["function"]), result, primal.captures, uses)
        if "backward" in entry:
            signature, gradient, like, dtypes = entry["backward"]
            trees = self._decoded(gradient), self._decoded(like)
            program.backward = Backward(stub(*signature), *trees, list(map(np.dtype, dtypes)))
        return program

    def _encoded(self, tree: Any) -> Any:
        if isinstance(tree, Output):
            return {"output": [tree.position, tree.weak, tree.is_slope]}
        if (items := children(tree)) is None:
            return {"object": self._place(tree)}
        keys = [key if type(key) in (int, str) else [self._place(key)] for key in items]
        return {
            "kind": self._place(type(tree)),
            "keys": keys,
            "items": list(map(self._encoded, items.values())),
        }

    def _decoded(self, entry: Any) -> Any:
        if "output" in entry:
            return Output(*entry["output"])
        if "object" in entry:
            return self.objects[entry["object"]]
        keys = [self.objects[key[0]] if isinstance(key, list) else key for key in entry["keys"]]
        return assemble(self.objects[entry["kind"]], keys, map(self._decoded, entry["items"]))

    # The program's source, for each way of lowering it

    def save_module(self, level: object, module: Module) -> None:
        with suppress(KeyError):
            disk.write(disk.digest(self.key, level), dumps(module, self.anchors))

    def load_module(self, level: object) -> Module | None:
        entry = disk.read(disk.digest(self.key, level))
        return None if entry is None else loads(entry, self.anchors)


def signature_of(function: Function) -> list[Any]:
    ends = function.parameters, function.outputs
    return [function.name, *([[v.name, v.dtype.name, v.type.sizes] for v in end] for end in ends)]


def stub(name: str, parameters: list[Any], outputs: list[Any]) -> Function:
    b = Builder()
    values = [
        b.parameter(Type(np.dtype(dtype), tuple(sizes)), label)
        for label, dtype, sizes in parameters + outputs
    ]
    del b.block.parameters[len(parameters) :]
    return b.finish(name, values[len(parameters) :])
