"""What compiled code takes for granted about its arguments, and the Python that checks it.

The fast path, `@njit` callers, C functions and exports all check these guards. A structure guard
takes an argument apart. A value guard names a number or an array by its position among the
program's parameters.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.core.device_arrays import described
from s2sgrad.core.records import Packed, Sparse
from s2sgrad.core.static import is_same_static
from s2sgrad.core.trees import MAPPINGS, children
from s2sgrad.signature.program import Uses
from s2sgrad.signature.specs import MODEST_INTEGER, SMALL_AXIS, Spec, spec_of, specs_in


@dataclass(frozen=True, eq=False)
class Place:
    """An argument, or a part of one."""

    label: str = ""  # For messages, such as `p['spring'].rest`.
    is_loose: bool = False  # Whether only its numbers and arrays matter, as in a tangent.


class Leaf(NamedTuple):
    place: Place
    like: Any  # A `Spec` or an example, which gives the dtype and rank.


class Static(NamedTuple):
    place: Place
    value: Any


class Container(NamedTuple):
    place: Place
    like: Any
    parts: dict[Any, Place]  # By position, key or attribute.


class Comparison(NamedTuple):
    position: int
    axis: int | None  # The axis whose size is compared, or None for a number.
    relation: str
    number: float


class IsTangent(NamedTuple):
    position: int
    primal: int  # The array whose shape it must have.


class IsRowMajor(NamedTuple):
    position: int


class Disjoint(NamedTuple):
    written: int
    other: int  # If it is the same array, no two of its elements may overlap.


StructureGuard = Leaf | Static | Container
ValueGuard = Comparison | IsTangent | IsRowMajor | Disjoint


def structure_guards(tree: Any, place: Place) -> Iterator[StructureGuard]:
    """The guards for an argument like `tree`, with each container before its parts."""
    if place.is_loose and not specs_in(tree):
        return
    if (items := children(tree)) is None:
        is_leaf = isinstance(tree, Spec) or spec_of(described(tree), False)
        yield Leaf(place, tree) if is_leaf else Static(place, tree)
        return
    step = "[{!r}]" if type(tree) in (tuple, list, *MAPPINGS) else ".{}"
    if isinstance(tree, Packed):
        items, step = {"values": tree.values}, ""
    elif isinstance(tree, Sparse):
        del items["kind"]
    elif isinstance(tree, tuple | list):
        items = dict(zip(getattr(tree, "_fields", items), tree, strict=True))
    elif place.is_loose:
        items = {key: item for key, item in items.items() if specs_in(item)}
    parts = {key: replace(place, label=place.label + step.format(key)) for key in items}
    yield Container(place, tree, parts)
    for key, item in items.items():
        yield from structure_guards(item, parts[key])


def spec_guards(spec: Spec, k: int, exact: Mapping[int | None, Any]) -> Iterator[ValueGuard]:
    """The guards on the value or the sizes of parameter `k`. For `exact`, see `Captures`."""
    if None in exact:
        yield Comparison(k, None, "==", np.asarray(exact[None]).item())
    elif spec.bounded and not spec.type.sizes:
        yield from (Comparison(k, None, ">=", 0), Comparison(k, None, "<", MODEST_INTEGER))
    for axis, size in enumerate(spec.type.sizes):
        if (size := exact.get(axis, size)) is not None:
            yield Comparison(k, axis, "==", size)
        elif spec.bounded:
            yield Comparison(k, axis, ">", SMALL_AXIS)


def memory_guards(uses: Uses, count: int) -> Iterator[ValueGuard]:
    """The guards on the layouts and overlaps of the first `count` parameters."""
    arrays = [k for k in uses.arrays if k < count]
    yield from (IsRowMajor(k) for k in uses.row_major if k < count)
    yield from (Disjoint(k, other) for k in uses.written if k in arrays for other in arrays)


class GuardPrinter:
    """Writes guards as Python. The user's strings appear only through `repr`.

    A subclass says how a type is told: by identity, by Numba's types, or in an export by name.
    """

    on_failure = ""  # The statement to run when a guard fails, in place of raising.

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"np": np}
        # By position, each number and array as the kernel takes it, and as it was given.
        self.names: dict[int, str] = {}
        self.originals: dict[int, str] = {}

    def name_for(self, obj: Any) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = obj
        return name

    def claim(self, hint: str) -> str:
        """A new variable."""
        return self.name_for(None)

    def require(self, condition: str, complaint: str = "", kind: type = ValueError) -> None:
        failure = self.on_failure or f"raise {kind.__name__}({complaint!r})"
        self.lines += [f"if not ({condition}):", f"    {failure}"]

    def unpack(self, tree: Any, variable: str, root: Place) -> None:
        """Checks that `variable` is like `tree`, and gives each of its parts a variable."""
        variables = {root: variable}
        for guard in structure_guards(tree, root):
            name = variables[guard.place]
            match guard:
                case Leaf():
                    self.leaf(guard, name)
                case Static():
                    self.static(guard, name)
                case Container():
                    names = [self.claim(f"{name}_{key}") for key in guard.parts]
                    variables.update(zip(guard.parts.values(), names, strict=True))
                    self.container(guard, name, names)

    def leaf(self, guard: Leaf, name: str) -> None:
        """Checks a number or an array, and enters it in `names`."""
        raise NotImplementedError

    def container(self, guard: Container, name: str, parts: list[str]) -> None:
        """Checks a container, and assigns its items to the variables `parts`."""
        raise NotImplementedError

    def helper(self, name: str) -> str:
        """The name under which the generated code has a support function."""
        raise NotImplementedError

    def static(self, guard: Static, name: str) -> None:
        self.require(self.is_same(name, guard.value))

    def is_same(self, name: str, value: Any) -> str:
        if value is None:
            return f"{name} is None"
        if type(value) in (str, bytes):
            return f"type({name}) is {type(value).__name__} and {name} == {value!r}"
        return f"{self.name_for(is_same_static)}({name}, {self.name_for(value)})"

    def condition(self, guard: ValueGuard, names: Mapping[int, str] | Sequence[str]) -> str:
        match guard:
            case Comparison(k, _, "==", float(number)) if np.isnan(number):
                return f"np.isnan({names[k]})"
            case Comparison(k, _, "==", float(number)) if not number:
                return f"{names[k]} == {number} and np.signbit({names[k]}) == {np.signbit(number)}"
            case Comparison(k, axis, relation, number):
                subject = names[k] if axis is None else f"{names[k]}.shape[{axis}]"
                return f"{subject} {relation} {number_literal(number)}"
            case IsTangent(k, primal):
                return f"{names[k]}.shape == {names[primal]}.shape"
            case IsRowMajor(k):
                return f"{self.originals[k]}.flags.c_contiguous"
            case Disjoint(k, other) if k == other:
                return f"not {self.helper('overlaps_itself')}({self.originals[k]})"
            case Disjoint(k, other):
                return f"not {self.helper('overlap')}({self.originals[k]}, {self.originals[other]})"

    def complaint(self, guard: ValueGuard, function: str, labels: Sequence[str]) -> str:
        match guard:
            case IsTangent(_, primal):
                return f"the tangent of {labels[primal]} has another shape"
            case IsRowMajor(k):
                return f"{labels[k]} is written through a reshape, so it must be C-contiguous"
            case Disjoint(k, j):
                fault = "its elements overlap one another" if k == j else f"overlaps {labels[j]}"
                return f"{labels[k]} is written to, and {fault}: pass a copy"
        return f"{function} was compiled for {self.condition(guard, labels)}"


def number_literal(number: float) -> str:
    return repr(number).replace("inf", "np.inf").replace("nan", "np.nan")
