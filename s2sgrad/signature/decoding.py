"""Builds Python's result from the outputs of compiled code."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import as_given, is_on_device
from s2sgrad.core.integer_slopes import as_integer_slope, is_integer_slope
from s2sgrad.core.pandas_values import as_pandas
from s2sgrad.core.records import (
    Complex,
    Deferred,
    Held,
    Opaque,
    Packed,
    Sparse,
    Stream,
    Structured,
    Table,
)
from s2sgrad.core.structured import joined_fields
from s2sgrad.core.trees import assemble, children, map_instances
from s2sgrad.core.views import interleaved
from s2sgrad.signature.call import Call, once
from s2sgrad.signature.jitclasses import as_numbas
from s2sgrad.signature.placeholders import Foreign, Output, Shared

Decoder = Callable[[Call, Sequence[Any]], Any]


def decoder(tree: Any) -> Decoder:
    """Returns a function that builds Python's value, with an output for each `Output` in `tree`."""
    if isinstance(tree, Output):
        position = tree.position
        if tree.is_slope:
            return lambda _, outputs: as_integer_slope(outputs[position])
        if tree.weak:
            return lambda _, outputs: outputs[position].item()
        return lambda _, outputs: outputs[position]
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
    finish = _RECORDS.get(type(tree), as_numbas)
    return lambda call, outputs: finish(
        assemble(tree, items, [part(call, outputs) for part in parts])
    )


def _complex(parts: Complex) -> Any:
    is_there = is_on_device(parts.real)
    return parts.real + 1j * parts.imag if is_there else joined(parts.real, parts.imag)


def joined(real: Any, imag: Any) -> Any:
    if type(real) is float:
        return complex(real, imag)
    if (whole := interleaved(real, imag)) is not None:
        return whole
    number = np.empty(np.shape(real), np.result_type(real, np.complex64))
    number.real, number.imag = real, imag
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
        return map_instances(np.ndarray, lambda x: x.take(k, axis), packed.values)

    return list(map(row, range(first.shape[axis])))


_RECORDS: dict[type, Any] = {
    Complex: _complex,
    Packed: _list,
    Structured: joined_fields,
    Table: as_pandas,
    Sparse: lambda x: x.kind((x.data, x.indices, x.indptr), shape=x.shape),
}
