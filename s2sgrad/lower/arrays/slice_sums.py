"""Adds overlapping slices of an array in one sweep: the adjoint of a stencil becomes a gather.

d_u[:-2] += a
d_u[1:-1] += b          ->      d_u += pad(a, 0) + pad(b, 1) + pad(c, 2)
d_u[2:] += c
"""

from collections import defaultdict
from functools import reduce

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import ONE, TRUE, ZERO, Function, Op, Value
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.arrays.inlined_arrays import is_large_product, readers_among
from s2sgrad.primitives.creation import number_in, uniform
from s2sgrad.primitives.indexing import Selector, Span, accumulate, free_axes, update
from s2sgrad.primitives.reductions import is_small
from s2sgrad.primitives.shifts import pad

WIDEST_MARGIN = 16


def sum_slices(function: Function) -> Function:
    if not any(map(_is_nearly_whole, function.body.walk())):
        return function
    summer = _Summer(function)
    summed = summer.run(function)
    return summed if summer.has_summed else function


def _is_nearly_whole(op: Op) -> bool:
    """Whether it adds to all but a margin of an array or of a row, or writes that into zeros."""
    is_sum = op.primitive is accumulate and op.origin.derived
    if not (is_sum or (op.primitive is update and number_in(op.operands[0]) == 0)):
        return False
    array, value = op.operands[:2]
    if not (value.rank and value.is_float) or is_small(value) or uniform(value) is not value:
        return False
    pairs = zip(accumulate.selectors(op), array.shape, strict=True)
    spans = [(x, affine(size) - affine(x.length)) for x, size in pairs if isinstance(x, Span)]
    return not (value.op and is_large_product(value.op)) and all(
        x.step is ONE
        and not (margin.terms or affine(x.start).terms)
        and margin.constant <= WIDEST_MARGIN
        for x, margin in spans
    )


class _Summer(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.users, self.has_summed = users(function.body), False
        self.waiting: dict[Value, list[Op]] = {}  # The additions that each version still lacks.

    def visit(self, op: Op) -> None:
        if op.primitive is update and "i" not in op["axes"] and self.can_pad(op):
            self.has_summed = True
            return self.bind(op.result, self.padded(op))
        if not (op.primitive is accumulate and op.origin.derived):
            return super().visit(op)
        chain, array = [*self.waiting.pop(op.operands[0], []), op], self[op.operands[0]]
        readers = readers_among(self.users[op.result])
        reader = readers[0] if len(readers) == 1 else None
        is_sum = isinstance(reader, Op) and reader.primitive is accumulate and reader.origin.derived
        if is_sum and self.only_adds_to(reader, op.result):
            self.waiting[op.result] = chain
            self.values[op.result] = array
            return None
        return self.bind(op.result, self.added(array, chain))

    def only_adds_to(self, reader: object, array: Value) -> bool:
        assert isinstance(reader, Op)
        return reader.operands[0] is array and reader.result.block is array.block

    def can_pad(self, op: Op) -> bool:
        sizes = self[op.operands[1]].shape
        return _is_nearly_whole(op) and all(self.b.facts.proves(affine(n) - 1) for n in sizes)

    def padded(self, op: Op) -> Value:
        selectors, array = accumulate.selectors(self.remapped(op)), self[op.operands[0]]
        value, axes = self[op.operands[1]], free_axes(selectors)
        starts = [x.start if isinstance(x := selectors[k], Span) else ZERO for k in axes]
        pairs = zip(axes, value.shape, strict=True)
        sizes = [own if selectors[k] is None else array.shape[k] for k, own in pairs]
        with self.b.at(op.origin):
            return self.b.emit(pad, value, TRUE, *starts, *sizes)

    def added(self, array: Value, chain: list[Op]) -> Value:
        rows: dict[tuple[Selector, ...], list[Op]] = defaultdict(list)
        for op in filter(self.can_pad, chain):
            selectors = accumulate.selectors(self.remapped(op))
            rows[tuple(x if isinstance(x, Value) else None for x in selectors)].append(op)
        for row, ops in rows.items():
            # An array that is computed here anyway takes even one slice in the same sweep.
            is_fresh = (
                array.op is not None and array.op.primitive.fusible and "i" not in ops[0]["axes"]
            )
            if ops[1:] or is_fresh:
                total = reduce(Value.__add__, map(self.padded, ops))
                array = accumulate.apply(self.b, row, array, total)
                chain, self.has_summed = [op for op in chain if op not in ops], True
        for op in chain:
            with self.b.at(op.origin):
                array = self.b.emit(accumulate, array, *self.all(op.operands[1:]), **op.attributes)
        return array
