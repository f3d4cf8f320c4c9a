"""Encodes the arguments of a call as trees of real numbers and arrays. `decoding` undoes it."""

import copy
import functools
import gc
import sys
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray, described
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.numba_classes import identity
from s2sgrad.core.packages import module_of
from s2sgrad.core.records import Complex, Opaque, Packed, Record, Sparse, Stream, Structured
from s2sgrad.core.static import is_static
from s2sgrad.core.structured import columns_of
from s2sgrad.core.trees import assemble, children, is_list_class, leaves, outline

# A longer list of numbers of one type is passed as an array, whose length is not compiled in.
LONGEST_LIST = 16

_PACKED_TYPES = (float, int, np.float64, np.float32, np.int64)


class Cycle:
    """The kind of an opaque object that contains itself."""


class Call:
    """The state of one call from Python: its arguments, and the objects that it has met."""

    def __init__(self, arguments: Any) -> None:
        self.arguments = arguments
        self.given: list[Any] = []  # The numbers and arrays in the encoded arguments.
        self.objects: list[Any] = []  # What each `Stream` and `Opaque` stands for.
        self.containers: list[Any] = []  # The mutable containers in the arguments.
        self.functions: list[Any] = []  # The callables inside containers in the arguments.
        self.open_files: list[Any] = []  # Opened by `with`, and closed if the call raises.
        self.is_on_device = False  # Whether any argument is.
        self.outcomes: dict[Hashable, Any] = {}  # Memoised results. See `once`.

    def resumed(self) -> "Call":
        """Returns a copy for one run of a pullback, since several threads may run that at once."""
        other = copy.copy(self)
        other.outcomes, other.objects = dict(self.outcomes), list(self.objects)
        return other

    def place_of(self, obj: Any) -> int:
        self.objects.append(obj)
        return len(self.objects) - 1

    def encoded(self, tree: Any, ancestors: tuple[int, ...] = ()) -> Any:
        if type(tree) is float or (type(tree) is np.ndarray and tree.dtype.kind in "fiub"):
            return tree
        if isinstance(tree := described(tree), DeviceArray):
            self.is_on_device = True
            return self.as_record(tree) or tree
        if (place := identity(tree)) in ancestors:
            return Opaque(Cycle, self.place_of(tree))
        record, items = self.as_record(tree), children(tree)
        if items is not None and not isinstance(tree, tuple | Record):
            self.containers.append(tree)
        if record is not None:
            return record
        if items is not None:
            return assemble(
                tree, items, [self.encoded(x, (*ancestors, place)) for x in items.values()]
            )
        is_numeric = isinstance(tree, np.ndarray) and tree.dtype.kind in "fiub"
        if type(tree) is np.matrix or module_of(type(tree)).startswith("numpy.ma"):
            # A masked array or a matrix is data, which the library takes apart where it is used.
            is_numeric = False
        if ancestors and callable(tree):
            self.functions.append(tree)
        is_compiled_in = is_numeric or is_static(tree) or callable(tree)
        return tree if is_compiled_in else Opaque(type(tree), self.place_of(tree))

    def referred_to(self) -> set[int]:
        """Returns the ids of all that `functions` are bound to, as by `self.step = self.euler`."""
        found, pending = set(), list(self.functions)
        while pending:
            if id(obj := pending.pop()) not in found:
                found.add(id(obj))
                pending += bound_to(obj)
        return found

    def as_record(self, obj: Any) -> Record | None:
        if isinstance(obj, complex | np.complexfloating) or (
            isinstance(obj, np.ndarray | DeviceArray) and obj.dtype.kind == "c"
        ):
            return Complex(obj.real, obj.imag)
        if (columns := columns_of(obj)) is not None:
            return Structured(tuple(self.as_record(x) or x for x in columns), obj.dtype, type(obj))
        if is_list_class(type(obj)) and len(obj) > LONGEST_LIST:
            kind, *others = set(map(type, obj))
            is_uniform = kind in _PACKED_TYPES and not others
            if is_uniform and (kind is not int or max(map(abs, obj)) < 2**63):
                return Packed(np.array(obj), kind if kind in (float, int) else None)
        if isinstance(obj, np.random.Generator | np.random.RandomState):
            key = Stream, id(obj)
            if key not in self.outcomes:
                self.outcomes[key] = self.place_of(obj)
            return Stream(type(obj), self.outcomes[key])
        sparse = sys.modules.get("scipy.sparse")
        if sparse and sparse.issparse(obj) and obj.format in ("csr", "csc") and obj.ndim == 2:
            data = self.as_record(obj.data) or obj.data
            return Sparse(type(obj), obj.format, obj.shape, data, obj.indices, obj.indptr)
        return None


def bound_to(obj: Any) -> list[Any]:
    if isinstance(obj, MethodType):
        return [obj.__self__]
    if isinstance(obj, functools.partial):
        return [obj.func, *obj.args, *obj.keywords.values()]
    if isinstance(obj, FunctionType):
        cells = gc.get_referents(*obj.__closure__ or ())
        return [*cells, *(obj.__defaults__ or ())]
    return list(getattr(obj, "_bound", {}).values()) if isinstance(obj, Wrapper) else []


def once(key: Hashable, find: Callable[..., Any]) -> Callable[..., Any]:
    """Memoises `find(call, ...)` under `key`, for the duration of each call."""

    def find_once(call: Call, *arguments: Any) -> Any:
        if key not in call.outcomes:
            call.outcomes[key] = find(call, *arguments)
        return call.outcomes[key]

    return find_once


Getter = Callable[[Call], Any]
# What a getter raises once the value that it reads is gone.
GETTER_ERRORS = (LookupError, AttributeError, ValueError, TypeError)


def fingerprint(tree: Any) -> Any:
    """Returns the structure and the bytes of `tree`, to tell later whether it has changed."""

    def describe(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.number | float | int | complex | str):
            return (x := np.asarray(leaf)).dtype, x.shape, x.tobytes()
        return type(leaf)

    return outline(Call(None).encoded(tree), describe), *map(opaque_contents, leaves(tree))


def opaque_contents(leaf: Any) -> Any:
    """What may change in an array that is encoded as opaque: objects, a mask, a matrix."""
    if isinstance(leaf, np.ndarray) and leaf.dtype == object:
        return leaf.tobytes(), leaf.size <= 256 and fingerprint(list(leaf.flat))
    if "numpy.ma" in sys.modules and type(leaf) is np.ma.MaskedArray:
        fill = repr(leaf.view().fill_value)
        return leaf.shape, leaf.data.tobytes(), leaf.mask.tobytes(), leaf.hardmask, fill
    return (leaf.shape, leaf.tobytes()) if type(leaf) is np.matrix else None
