"""A function for one signature, compiled ahead of its calls, which can therefore compile nothing.

It has up to three versions. The tuned one takes something about the sizes of its example for
granted, the general one is right for all sizes, and the guarded one is also right where a
derivative meets zero times infinity. None writes to an argument, so after one has declined, the
next can run.
"""

import inspect
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from s2sgrad.backends.source.names import identifier
from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.records import Opaque
from s2sgrad.core.static import static_key
from s2sgrad.core.trees import leaves, map_leaves, outline
from s2sgrad.runtime.compiled_module import CompiledModule
from s2sgrad.runtime.dispatch import Arguments
from s2sgrad.signature.call import Call
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Program
from s2sgrad.signature.specs import MODEST_INTEGER, SMALL_AXIS, Spec, spec_of


def specs_in(tree: Any) -> list[Spec]:
    return [each for each in leaves(tree) if isinstance(each, Spec)]


def kinds_of(arguments: Arguments) -> Hashable:
    """What all versions take for granted of encoded arguments."""

    def describe(leaf: Any) -> Hashable:
        if (spec := spec_of(leaf, False)) is not None:
            return spec.key
        return (leaf.kind, leaf.place) if isinstance(leaf, Opaque) else static_key(leaf)

    return outline(arguments, describe)


@dataclass
class Version:
    variant: CompiledModule
    program: Program
    specs: list[Spec]
    captured: list[Any]  # What it takes after the arguments.

    def may_raise(self, kind: type[Exception]) -> bool:
        return any(each.kind is kind for each in self.variant.module.failures.values())

    def conditions(self, names: Sequence[str]) -> list[str]:
        """What must hold of the arguments, as Python, besides their dtypes and ranks."""
        found = []
        for spec, name in zip(self.specs, names, strict=False):
            exact = self.program.captures.exact.get(spec.source, {})
            if None in exact:
                found.append(_is_same(name, np.asarray(exact[None]).item()))
            elif spec.bounded and not spec.type.sizes:
                found.append(f"0 <= {name} < {MODEST_INTEGER}")
            for axis, size in enumerate(spec.type.sizes):
                if (size := exact.get(axis, size)) is not None:
                    found.append(f"{name}.shape[{axis}] == {size}")
                elif spec.bounded:
                    found.append(f"{name}.shape[{axis}] > {SMALL_AXIS}")
        return found


def _is_same(name: str, number: float) -> str:
    if number != number:
        return f"np.isnan({name})"
    test = f"{name} == {number!r}".removesuffix("inf") + "np.inf" * bool(np.isinf(number))
    is_zero = type(number) is float and not number
    return test + f" and np.signbit({name}) == {bool(np.signbit(number))}" * is_zero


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
    tangents: dict[int, int]  # For the position of each, that of the value whose shape it has.
    leaves_traces: bool  # Whether Python may have changed an array by the time that it raises.
    tuned: Version | None
    general: Version
    guarded: Version | None
    encoded: Callable[[Arguments], tuple[Call, Arguments]]
    again: Callable[[Arguments], "Frozen"]  # For the globals as they then are.

    @property
    def program(self) -> Program:
        return self.general.program

    @property
    def result(self) -> Any:
        """With the views that Python's would hold."""
        return (self.program.changes or self.program).result

    @property
    def versions(self) -> list[Version]:
        return [each for each in (self.tuned, self.general, self.guarded) if each]

    def inputs(self, call: Call, arguments: Arguments) -> dict[str, list[Any]] | None:
        """The numbers and arrays now in the arguments, and those that each version captures.

        A tuned version that no longer applies is left out. None if the general one does not.
        """
        if kinds_of(arguments) != self.kinds:
            return None
        if (general := self.program.captures.current(call)) is None:
            return None
        tuned = self.tuned.program.captures.current(call) if self.tuned else None
        return {"given": call.given, "general": general} | (
            {} if tuned is None else {"tuned": tuned}
        )

    def requirements(
        self, names: Sequence[str], originals: Sequence[str]
    ) -> Iterator[tuple[str, str]]:
        """Conditions as Python, with complaints. `originals` are in their own layouts."""
        labels = self.labels()
        for condition, wording in zip(*map(self.general.conditions, (names, labels)), strict=True):
            yield condition, f"{self.name} was compiled for {wording}"
        for tangent, value in self.tangents.items():
            if np.ndim(self.given[value]):
                complaint = f"the tangent of {labels[value]} has another shape"
                yield f"{names[tangent]}.shape == {names[value]}.shape", complaint
        for k in filter(range(len(originals)).__contains__, self.program.uses.row_major):
            complaint = f"{labels[k]} is written through a reshape, so it must be C-contiguous"
            yield f"{originals[k]}.flags.c_contiguous", complaint

    def constants(self, passed: Collection[int]) -> dict[int, Any]:
        """By position, the numbers and arrays of the arguments that callers do not pass."""
        for k in self.written().keys() - passed:
            raise UnsupportedError(
                f"this function writes to {self.labels()[k]}, which is compiled in",
                "Pass that array as an argument, or write to a copy.",
            )
        return {k: value for k, value in enumerate(self.given) if k not in passed}

    def overlaps(self, count: int) -> list[tuple[int, int]]:
        """Pairs among the first parameters that must share no memory. The first is written to."""
        arrays = [k for k in self.program.uses.arrays if k < count]
        return [(k, other) for k in self.overwritten(count) for other in arrays if other != k]

    def overwritten(self, count: int) -> list[int]:
        """The arrays among the first parameters that the user's code writes to."""
        uses = self.program.uses
        return [k for k in uses.written if k in uses.arrays and k < count]

    def labels(self) -> list[str]:
        """The user's names for the general version's parameters."""
        return [identifier(each.name) for each in self.program.function.parameters]

    def cotangent(self) -> Any:
        """What a pullback takes. The source of a `Spec` is the position of its result."""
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
        """For each argument that a call changes, the position of the output that it ends as."""
        positions = self.program.uses.written if self.program.changes else []
        first = len(self.program.function.outputs) - len(positions)
        return {k: output for output, k in enumerate(positions, first)}
