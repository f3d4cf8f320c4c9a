"""A function for one signature, compiled ahead of calls that cannot compile anything more.

It has up to three versions. The tuned one takes something about the sizes of its example for
granted, the general one is right for all sizes, and the guarded one is also right where a
derivative meets zero times infinity. None writes to an argument, so after one has declined, the
next can run.
"""

import inspect
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from s2sgrad.backends.source.names import identifier
from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.trees import map_leaves
from s2sgrad.runtime.compiled_module import CompiledModule
from s2sgrad.runtime.dispatch import Arguments
from s2sgrad.signature.call import Call
from s2sgrad.signature.guards import IsTangent, ValueGuard, memory_guards
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Program
from s2sgrad.signature.specs import Spec, kinds_of


@dataclass
class Version:
    role: str  # "tuned", "general" or "guarded".
    compiled: CompiledModule
    program: Program
    guards: list[ValueGuard]  # On the values and sizes of the arguments.
    inputs: list[Any]  # An example for each parameter: the arguments, then the captured values.

    def may_raise(self, *kinds: type[Exception]) -> bool:
        return any(each.kind in kinds for each in self.compiled.module.failures.values())


@dataclass
class Frozen:
    name: str
    location: Location | None
    signature: inspect.Signature
    target: str
    examples: Arguments  # As they were given.
    arguments: Arguments  # The same, with a `Spec` for each number and array.
    given: list[Any]  # The examples' numbers and arrays, by the `source` of their specs.
    kinds: Hashable  # Of the examples.
    tangents: dict[int, int]  # By the position of each tangent, the position of its primal.
    leaves_traces: bool  # Whether Python may have changed an array by the time that it raises.
    tuned: Version | None
    general: Version
    guarded: Version | None
    encoded: Callable[[Arguments], tuple[Call, Arguments]]
    again: Callable[[Arguments], "Frozen"]  # Freezes it again, with the current globals.

    @property
    def program(self) -> Program:
        return self.general.program

    @property
    def result(self) -> Any:
        """The tree of results, with the views that Python's result would hold."""
        return (self.program.changes or self.program).result

    @property
    def versions(self) -> list[Version]:
        return [each for each in (self.tuned, self.general, self.guarded) if each]

    def inputs(self, call: Call, arguments: Arguments) -> dict[str, list[Any]]:
        """The current `inputs` of the "general" and the "tuned" version, where they still apply."""
        if kinds_of(arguments) != self.kinds:
            return {}
        found = {}
        for version in (self.general, self.tuned):
            if version and (captured := version.program.captures.current(call)) is not None:
                found[version.role] = call.given + captured
        return found if "general" in found else {}

    def guards(self, count: int) -> list[ValueGuard]:
        """What every call must meet. Only the first `count` parameters can share memory."""
        shapes = [IsTangent(k, x) for k, x in self.tangents.items() if np.ndim(self.given[x])]
        return [*self.general.guards, *shapes, *memory_guards(self.program.uses, count)]

    def left_out(self, passed: Collection[int]) -> list[int]:
        """The positions of the arguments that callers do not pass, such as defaults."""
        for k in self.written().keys() - passed:
            raise UnsupportedError(
                f"this function writes to {self.labels()[k]}, which is compiled in",
                "Pass that array as an argument, or write to a copy.",
            )
        return [k for k in range(len(self.given)) if k not in passed]

    def labels(self) -> list[str]:
        """The user's names for the general version's parameters."""
        return [identifier(each.name) for each in self.program.function.parameters]

    def cotangent(self) -> Any:
        """The specs of the pullback's argument. The `source` of each is its output's position."""
        assert self.program.backward is not None
        outputs = self.program.function.outputs

        def spec(leaf: Any) -> Spec | None:
            if not (isinstance(leaf, Output) and outputs[leaf.position].is_float):
                return None
            found = Spec(outputs[leaf.position].type)
            found.source = leaf.position
            return found

        return map_leaves(spec, self.program.backward.like)

    def written(self) -> dict[int, int]:
        """For each argument that a call changes, the output that has its final contents."""
        positions = self.program.uses.written if self.program.changes else []
        first = len(self.program.function.outputs) - len(positions)
        return {k: output for output, k in enumerate(positions, first)}
