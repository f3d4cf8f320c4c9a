"""What an expression stands for while its function is compiled."""

from dataclasses import dataclass
from typing import Any

from numba import types


class OutsideSubset(Exception):  # noqa: N818 - the function is fine, and takes the long way
    """The function needs Numba's own front end."""


@dataclass(frozen=True)
class Native:
    """An LLVM value of a Numba type. `literal` is the number, if it is a constant."""

    value: Any
    type: Any
    literal: Any = None


@dataclass(frozen=True)
class Array:
    """A C-contiguous array. Its memory is kept alive by the reference in the slot `owner`."""

    data: Any
    shape: tuple[Any, ...]
    dtype: Any
    owner: int | None
    parent: Any = None  # The Python object, for an argument.

    @property
    def type(self) -> Any:
        return types.Array(self.dtype, len(self.shape), "C")


@dataclass(frozen=True)
class Static:
    """A module, function, dtype or string."""

    object: Any


Term = Native | Array | Static | tuple[Any, ...]
