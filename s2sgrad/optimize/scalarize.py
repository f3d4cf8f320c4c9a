"""Scalar replacement: turns small arrays of known shape into scalars, which live in registers.

    for t in range(n):                  for t in range(n):
        v = np.sin(v)           ->          v_0, v_1 = sin(v_0), sin(v_1)
    return v.sum()                      return v_0 + v_1

Such an array is rebuilt as a `pack` of its elements. Reading a `pack` at a known position folds
to the element, so the `pack` itself dies unless something needs real memory.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from s2sgrad.ir.dataflow import channel_edges, closure
from s2sgrad.ir.nodes import Const, Function, Op, Type, Value, known
from s2sgrad.ir.regions import RECURSIVE, is_region
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.primitives.creation import empty, pack, positions
from s2sgrad.primitives.gathering import Picking
from s2sgrad.primitives.indexing import Access, Accumulate, Write, load, locate, selected_shape
from s2sgrad.primitives.layout import Resize
from s2sgrad.primitives.reductions import Extremum, is_small


def scalarize(function: Function) -> Function:
    values = (value for op in function.body.walk() for value in op.operands + op.results)
    if not any(map(is_small, values)):
        return function
    return _Scalarizer(_held_in_memory(function)).run(function)


def _held_in_memory(function: Function) -> set[Value]:
    """Arrays that are indexed by run-time values, and all that share a buffer with those."""
    seeds, linked = [], defaultdict(list)
    for op in function.body.walk():
        edges = list(channel_edges(op))
        if isinstance(op.primitive, Picking):
            seeds.append(op.operands[0])
        if op.primitive.writes_in_place:
            edges.append((op.operands[0], op.result))
        for a, b in edges:
            linked[a].append(b)
            linked[b].append(a)
            if a.rank and (a.type != b.type or op.primitive is RECURSIVE):
                seeds.append(a)
        if isinstance(op.primitive, Access):
            selectors = op.operands[op.primitive.first_selector :]
            if not all(isinstance(each, Const) for each in selectors):
                seeds.append(op.operands[0])
    return closure(seeds, linked.__getitem__)


class _Scalarizer(Rewriter):
    def __init__(self, in_memory: set[Value]) -> None:
        super().__init__()
        self.in_memory = in_memory

    def is_split(self, value: Value) -> bool:
        return is_small(value) and value not in self.in_memory

    def visit(self, op: Op) -> None:
        primitive = op.primitive
        # A chain of `maximum` would not share the derivative equally among three ties.
        if is_region(op) or primitive.has_effect or isinstance(primitive, Resize | Extremum):
            return super().visit(op)
        new = self.remapped(op)
        arrays = [each for each in op.operands if each.rank]
        has_rule = primitive.fusible or primitive is empty
        # A sum over a long axis is a loop, which one copy for each element would multiply.
        is_direct = isinstance(primitive, Access) or all(map(is_small, arrays))
        if isinstance(primitive, Write) and self.is_split(op.result):
            self.bind_elements(op.result, self.written(new))
        elif has_rule and is_direct and self.is_split(op.result):
            indices = positions(_sizes(op.result))
            elements = [primitive.element(self.b, new, k, load) for k in indices]
            self.bind_elements(op.result, elements)
        elif has_rule and arrays and not op.result.rank and all(map(is_small, arrays)):
            self.bind(op.result, primitive.element(self.b, new, [], load))
        else:
            super().visit(op)
        return None

    def written(self, op: Op) -> list[Value]:
        assert isinstance(op.primitive, Write)
        (array, value), selectors = op.operands[:2], op.primitive.selectors(op)
        elements = {tuple(k): load(array, k) for k in positions(_sizes(op.result))}
        for index in positions([known(size) for size in selected_shape(array, selectors)]):
            position = tuple(locate(selectors, index))
            element = load(value, index) if value.rank else value
            # A position out of bounds lies behind a check that fails.
            if position in elements:
                adds = isinstance(op.primitive, Accumulate)
                elements[position] = elements[position] + element if adds else element
        return list(elements.values())

    def bind_elements(self, array: Value, elements: Sequence[Value]) -> None:
        for element, name in zip(elements, element_names(array), strict=True):
            element.called(name)
        self.bind(array, self.b.emit(pack, *elements, sizes=_sizes(array)))

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        if not self.is_split(channel):
            return [plain]
        return [Port(Type(channel.dtype), name) for name in element_names(channel)]

    def send(self, channel: Value, source: Value) -> list[Value]:
        if not self.is_split(channel):
            return [self[source]]
        return [load(self[source], position) for position in positions(_sizes(channel))]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        if self.is_split(channel):
            self.bind_elements(channel, values)
        else:
            super().receive(channel, values)


def _sizes(array: Value) -> tuple[int, ...]:
    return tuple(known(size) for size in array.shape)


def element_names(array: Value) -> list[str]:
    suffixes = ["".join(map(str, position)) for position in np.ndindex(*_sizes(array))]
    return [array.name and f"{array.name}_{suffix}" for suffix in suffixes]
