"""Python's values as trees of real numbers and arrays, on the way in, and back on the way out."""

import copy
import functools
import gc
import sys
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray, as_given, described, is_on_device
from s2sgrad.core.integer_slopes import as_integer_slope, is_integer_slope
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.pandas_values import as_pandas
from s2sgrad.core.records import (
    Complex,
    Deferred,
    Held,
    Opaque,
    Packed,
    Record,
    Sparse,
    Stream,
    Table,
)
from s2sgrad.core.trees import assemble, children, is_list_class, map_leaves
from s2sgrad.core.views import interleaved
from s2sgrad.frontend.things.classify import is_static
from s2sgrad.frontend.things.values import Foreign, Output, Symbolic

# A longer list of numbers of one type is passed as an array, whose length is not compiled in.
LONGEST_LIST = 16

_PACKED_TYPES = (float, int, np.float64, np.float32, np.int64)


class Cycle:
    """The kind of an opaque object that contains itself."""


class Call:
    """One call from Python."""

    def __init__(self, arguments: Any) -> None:
        self.arguments = arguments
        self.given: list[Any] = []  # The numbers and arrays among them, once encoded.
        self.objects: list[Any] = []  # What each `Stream` and `Opaque` stands for.
        self.containers: list[Any] = []  # Those among the arguments that can be changed.
        self.functions: list[Any] = []  # Those that such containers hold.
        self.open_files: list[Any] = []  # Those of `with` statements, to close if it is cut short.
        self.is_on_device = False  # Whether any argument is.
        self.outcomes: dict[Hashable, Any] = {}  # Of what has to be worked out only once.

    def resumed(self) -> "Call":
        """A copy for more work, which several threads may each do."""
        other = copy.copy(self)
        other.outcomes, other.objects = dict(self.outcomes), list(self.objects)
        return other

    def place_of(self, thing: Any) -> int:
        self.objects.append(thing)
        return len(self.objects) - 1

    def encoded(self, tree: Any, ancestors: tuple[int, ...] = ()) -> Any:
        if type(tree) is float or (type(tree) is np.ndarray and tree.dtype.kind in "fiub"):
            return tree
        if isinstance(tree := described(tree), DeviceArray):
            self.is_on_device = True
            return self.as_record(tree) or tree
        if id(tree) in ancestors:
            return Opaque(Cycle, self.place_of(tree))
        record, items = self.as_record(tree), children(tree)
        if items is not None and not isinstance(tree, tuple | Record):
            self.containers.append(tree)
        if record is not None:
            return record
        if items is not None:
            return assemble(
                tree, items, [self.encoded(x, (*ancestors, id(tree))) for x in items.values()]
            )
        is_numeric = isinstance(tree, np.ndarray) and tree.dtype.kind in "fiub"
        if ancestors and callable(tree):
            self.functions.append(tree)
        is_compiled_in = is_numeric or is_static(tree) or callable(tree)
        return tree if is_compiled_in else Opaque(type(tree), self.place_of(tree))

    def referred_to(self) -> set[int]:
        """The ids of what those functions are bound to, as after `self.step = self.euler`."""
        found, pending = set(), list(self.functions)
        while pending:
            if id(thing := pending.pop()) not in found:
                found.add(id(thing))
                pending += bound_to(thing)
        return found

    def as_record(self, thing: Any) -> Record | None:
        if isinstance(thing, complex | np.complexfloating) or (
            isinstance(thing, np.ndarray | DeviceArray) and thing.dtype.kind == "c"
        ):
            return Complex(thing.real, thing.imag)
        if is_list_class(type(thing)) and len(thing) > LONGEST_LIST:
            kind, *others = set(map(type, thing))
            if (
                kind in _PACKED_TYPES
                and not others
                and (kind is not int or max(map(abs, thing)) < 2**63)
            ):
                return Packed(np.array(thing), kind if kind in (float, int) else None)
        if isinstance(thing, np.random.Generator | np.random.RandomState):
            key = Stream, id(thing)
            if key not in self.outcomes:
                self.outcomes[key] = self.place_of(thing)
            return Stream(type(thing), self.outcomes[key])
        sparse = sys.modules.get("scipy.sparse")
        if sparse and sparse.issparse(thing) and thing.format in ("csr", "csc") and thing.ndim == 2:
            data = self.as_record(thing.data) or thing.data
            return Sparse(type(thing), thing.format, thing.shape, data, thing.indices, thing.indptr)
        return None


def bound_to(thing: Any) -> list[Any]:
    if isinstance(thing, MethodType):
        return [thing.__self__]
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if isinstance(thing, FunctionType):
        cells = gc.get_referents(*thing.__closure__ or ())
        return [*cells, *(thing.__defaults__ or ())]
    return list(getattr(thing, "_bound", {}).values()) if isinstance(thing, Wrapper) else []


Decoder = Callable[[Call, Sequence[Any]], Any]


class Shared(Symbolic):
    """A part of a tree that stands in several places, and is to be one object in all of them."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree


def decoder(tree: Any) -> Decoder:
    """Makes Python's value from a call and its outputs. `tree` has an `Output` for each."""
    if isinstance(tree, Output):
        position = tree.position
        if tree.is_slope:
            return lambda _, outputs: as_integer_slope(outputs[position])
        return (
            (lambda _, outputs: outputs[position].item())
            if tree.weak
            else lambda _, outputs: outputs[position]
        )
    if isinstance(tree, Foreign):
        return lambda call, _: as_given(tree.fetch(call))
    if isinstance(tree, Opaque):
        return lambda call, _: call.objects[tree.place]
    if isinstance(tree, Shared):
        return once(tree, decoder(tree.tree))
    items = children(tree)
    if items is None:
        return lambda call, outputs: tree
    parts = [decoder(each) for each in items.values()]
    if isinstance(tree, Stream | Held):
        return lambda call, outputs: call.objects[int(parts[1](call, outputs))]
    if isinstance(tree, Deferred):
        function, arguments = parts
        return lambda call, outputs: function(call, outputs)(*arguments(call, outputs))
    if type(tree) is tuple:
        return lambda call, outputs: tuple([part(call, outputs) for part in parts])
    finish = _RECORDS.get(type(tree), lambda same: same)
    return lambda call, outputs: finish(
        assemble(tree, items, [part(call, outputs) for part in parts])
    )


def once(key: Hashable, find: Callable[..., Any]) -> Callable[..., Any]:
    """`find`, which takes a call first, with one outcome for each call."""

    def find_once(call: Call, *arguments: Any) -> Any:
        if key not in call.outcomes:
            call.outcomes[key] = find(call, *arguments)
        return call.outcomes[key]

    return find_once


def _complex(parts: Complex) -> Any:
    if type(parts.real) is float:
        return complex(parts.real, parts.imag)
    if is_on_device(parts.real):
        return parts.real + 1j * parts.imag
    if (whole := interleaved(parts.real, parts.imag)) is not None:
        return whole
    number = np.empty(np.shape(parts.real), np.result_type(parts.real, np.complex64))
    number.real, number.imag = parts.real, parts.imag
    return number[()]


def _list(packed: Packed) -> list[Any]:
    if is_integer_slope(packed.values) and not packed.axis:
        return list(map(as_integer_slope, packed.values))
    if isinstance(packed.values, np.ndarray) and not packed.axis:
        return packed.values.tolist() if packed.kind else list(packed.values)
    axis, first = len(packed.axis), packed.values
    while (items := children(first)) is not None:
        first = next(iter(items.values()))

    def row(k: int) -> Any:
        return map_leaves(
            lambda x: x.take(k, axis) if isinstance(x, np.ndarray) else x, packed.values
        )

    return list(map(row, range(first.shape[axis])))


_RECORDS: dict[type, Any] = {
    Complex: _complex,
    Packed: _list,
    Table: as_pandas,
    Sparse: lambda x: x.kind((x.data, x.indices, x.indptr), shape=x.shape),
}
