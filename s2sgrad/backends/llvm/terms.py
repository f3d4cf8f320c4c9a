"""What an expression stands for while its function is compiled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba import types


class OutsideSubset(Exception):  # noqa: N818 - no error: Numba compiles the function
    """The function needs Numba's own front end."""


@dataclass(frozen=True)
class Native:
    """An LLVM value of a Numba type. `literal` is the number, if it is a constant."""

    value: Any
    type: Any
    literal: Any = None


@dataclass(frozen=True)
class Array:
    """An array, kept alive by the reference in the slot `owner`, or else by the caller."""

    data: Any
    shape: tuple[Any, ...]
    dtype: Any
    owner: int | None
    strides: tuple[Any, ...] | None = None  # In elements. None: it is C-contiguous.

    @property
    def type(self) -> Any:
        return types.Array(self.dtype, len(self.shape), "C" if self.strides is None else "A")

    @property
    def fields(self) -> list[Any]:
        return [self.data, *self.shape, *(self.strides or ())]

    def with_fields(self, fields: Sequence[Any]) -> "Array":
        end = 1 + len(self.shape)
        strides = self.strides and tuple(fields[end:])
        return Array(fields[0], tuple(fields[1:end]), self.dtype, self.owner, strides)

    def steps(self, builder: Any) -> tuple[Any, ...]:
        """The strides, also of a contiguous array."""
        steps = [self.shape[0].type(1)]
        for size in self.shape[:0:-1] if self.strides is None else ():
            steps.insert(0, builder.mul(steps[0], size))
        return self.strides or tuple(steps)


@dataclass(frozen=True)
class Static:
    """A module, function, dtype or string."""

    object: Any


Term = Native | Array | Static | tuple[Any, ...]


def values_in(term: Term) -> list[Any]:
    """The LLVM values of a term that have to be passed to another function: all but constants."""
    if isinstance(term, tuple):
        return [value for each in term for value in values_in(each)]
    if isinstance(term, Static):
        return []
    values = term.fields if isinstance(term, Array) else [term.value]
    return [each for each in values if not isinstance(each, ir.Constant)]


def with_values(term: Term, counterparts: Mapping[Any, Any]) -> Term:
    def counterpart(value: Any) -> Any:
        return value if isinstance(value, ir.Constant) else counterparts[value]

    if isinstance(term, tuple):
        return tuple(with_values(each, counterparts) for each in term)
    if isinstance(term, Array):
        return term.with_fields(list(map(counterpart, term.fields)))
    return replace(term, value=counterpart(term.value)) if isinstance(term, Native) else term
