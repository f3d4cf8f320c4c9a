"""What compiled code is specialised on, for arguments and for values captured from outside."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.integer_slopes import IntegerSlopes
from s2sgrad.core.records import Labels, Opaque, Sparse, Stream
from s2sgrad.core.roles import passed_over
from s2sgrad.core.static import static_key
from s2sgrad.core.trees import children, leaves, outline
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.facts import INT_MAX, INT_MIN
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, DType, Type, Value, known
from s2sgrad.primitives.checks import assume
from s2sgrad.signature.placeholders import Symbolic

# Axes up to this size are compiled in. Any other is then known not to broadcast.
SMALL_AXIS = 4
# Integers from 0 up to this need no overflow or wraparound tests in index arithmetic.
MODEST_INTEGER = 2**31
_BOOKKEEPING = {
    *("__new__", "__init__", "__array_finalize__", "__repr__", "__str__", "__format__"),
    *("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__class_getitem__"),
}


class Spec(Symbolic):
    """Stands for a number or an array in a tree of arguments."""

    def __init__(
        self, type_: Type, weak: bool = False, bounded: bool = False, is_array: bool = False
    ) -> None:
        self.type, self.weak, self.is_array = type_, weak, is_array
        self.bounded = bounded  # An integer is modest, or an array's unknown axes are not small.

        self.is_swapped = False  # An array whose bytes are in the other order.
        self.is_constant = False  # It has no derivative, and a gradient holds its own value.
        self.may_move = False  # An integer that an inner derivative is taken by.
        self.source: Any = None  # Its position in a call. For an inner derivative, its value.

    @property
    def key(self) -> Hashable:
        return self.type, self.weak, self.bounded, self.is_array, self.is_swapped

    def parameter(self, b: Builder, name: str) -> Value:
        value = b.parameter(self.type, name)
        if self.bounded and not value.rank:
            b.effect(assume, value >= 0)
            b.effect(assume, value < MODEST_INTEGER)
        for size in value.shape if self.bounded else ():
            if known(size) is None:
                b.effect(assume, size > SMALL_AXIS)
        return value


def scalar_type(obj: Any) -> tuple[DType, bool] | None:
    """The dtype of a concrete number, and whether it is Python's own. None for anything else."""
    if isinstance(obj, np.generic):
        return (obj.dtype, False) if is_supported(obj.dtype) else None
    return (_WEAK_DTYPES[type(obj)], True) if type(obj) in _WEAK_DTYPES else None


def spec_of(obj: Any, specialized: bool) -> Spec | None:
    """The `Spec` of a number or an array. None for any other object."""
    if isinstance(obj, np.ndarray | DeviceArray):
        if isinstance(obj, np.ndarray) and has_own_behaviour(type(obj)):
            raise UnsupportedError(
                f"{type(obj).__name__} arguments are not supported",
                "Pass a plain array, from np.asarray or .filled().",
            )
        dtype = obj.dtype.newbyteorder("=")
        if not is_supported(dtype):
            raise _unsupported_dtype(dtype)
        sizes = tuple(n if specialized and n <= SMALL_AXIS else None for n in obj.shape)
        spec = Spec(Type(dtype, sizes), bounded=specialized and bool(sizes), is_array=True)
        spec.is_swapped = not obj.dtype.isnative
        return spec
    scalar = scalar_type(obj)
    if scalar is None:
        if isinstance(obj, np.number):
            raise _unsupported_dtype(np.result_type(obj))
        return None
    if type(obj) is int and not INT_MIN <= obj <= INT_MAX:
        raise UnsupportedError(f"the integer {obj} needs more than 64 bits", "Pass it as a float.")
    is_modest = specialized and scalar[0] == INT and bool(0 <= obj < MODEST_INTEGER)
    return Spec(Type(scalar[0]), scalar[1], is_modest)


def has_own_behaviour(kind: type) -> bool:
    """Whether a subclass changes what an array does, as `np.matrix` or one with units does."""
    return any(
        callable(member) or isinstance(member, property)
        for base in kind.__mro__
        if base not in (*np.memmap.__mro__, IntegerSlopes)
        for name, member in vars(base).items()
        if hasattr(np.ndarray, name) and name not in _BOOKKEEPING
    )


def _unsupported_dtype(dtype: np.dtype[Any]) -> UnsupportedError:
    return UnsupportedError(
        f"values of dtype {dtype} are not supported",
        "Use float64, float32, integers or booleans.",
    )


def kinds_of(arguments: Any, specialized: bool = False) -> Hashable:
    """A key for the structure, dtypes, ranks and static values of encoded arguments."""

    def describe(leaf: Any) -> Hashable:
        if (spec := spec_of(leaf, specialized)) is not None:
            return spec.key
        return (leaf.kind, leaf.place) if isinstance(leaf, Opaque) else static_key(leaf)

    return outline(arguments, describe)


def specs_in(tree: Any) -> list[Spec]:
    return [each for each in leaves(tree) if isinstance(each, Spec)]


def integers_in(tree: Any) -> Iterator[Spec]:
    """The integers that may get a derivative, which leaves out a layer's settings and constants."""
    if isinstance(tree, Spec) and tree.type.dtype.kind in "iu" and not tree.is_constant:
        yield tree
    for key, item in (children(tree) or {}).items():
        yield from () if key in passed_over(type(tree)) else integers_in(item)


def held_constant(specs: Any) -> Any:
    """Marks the parts of sparse matrices, random generators and labels as constant."""
    if isinstance(specs, Sparse | Stream | Labels):
        for spec in specs_in(specs):
            spec.is_constant = True
    else:
        for item in (children(specs) or {}).values():
            held_constant(item)
    return specs


_WEAK_DTYPES = {bool: BOOL, int: INT, float: FLOAT}


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biu" or (dtype.kind == "f" and dtype.itemsize in (4, 8))
