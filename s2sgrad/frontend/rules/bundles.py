"""Packs the floats of a structure into one value, so that one operation can stand for them all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.frontend.boundary.outputs import Exporter, imported
from s2sgrad.frontend.context import Context
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, ZERO, Value
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count, empty
from s2sgrad.primitives.indexing import Span, index, update
from s2sgrad.primitives.layout import reshape


class Bundle:
    """An abstract value, exported as a tree and its IR values."""

    def __init__(self, cx: Context, obj: Any) -> None:
        self.cx, export = cx, Exporter(cx, constants=True)
        self.tree, self.values = export(obj), export.values
        self.floats = [each for each in self.values if each.is_float]

    def holding(self, floats: Sequence[Value]) -> Any:
        """Rebuilds the structure with other floats."""
        remaining = iter(floats)
        values = [next(remaining) if each.is_float else each for each in self.values]
        return imported(self.cx, self.tree, values)


def joined(b: Builder, parts: Sequence[Value], *, flat: bool = False) -> Value:
    """Concatenates `parts` into a vector. A single part is kept, and only flattened if `flat`."""
    if len(parts) == 1:
        return reshape(parts[0], element_count(parts[0])) if flat and parts[0].rank else parts[0]
    dtype = np.result_type(*[each.dtype for each in parts] or [FLOAT])
    whole = b.emit(empty, sum(map(element_count, parts), ZERO), dtype=dtype)
    for part, span in zip(parts, _spans(parts), strict=True):
        part = convert(reshape(part, span.length) if part.rank else part, dtype=dtype)
        whole = update.apply(b, [span if part.rank else span.start], whole, part)
    return whole


def split(b: Builder, whole: Value, likes: Sequence[Value]) -> list[Value]:
    if len(likes) == 1:
        return [reshape(whole, *likes[0].shape) if whole.rank else whole]
    return [
        convert(
            reshape(index.apply(b, [span], whole), *like.shape)
            if like.rank
            else index.apply(b, [span.start], whole),
            dtype=like.dtype,
        )
        for like, span in zip(likes, _spans(likes), strict=True)
    ]


def _spans(parts: Sequence[Value]) -> list[Span]:
    counts = list(map(element_count, parts))
    return [Span(sum(counts[:k], ZERO), count) for k, count in enumerate(counts)]
