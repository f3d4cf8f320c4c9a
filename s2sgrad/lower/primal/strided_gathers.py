"""Gathers only what a strided slice keeps, as of sliding windows with a hop.

    y = x[places][::hop]        ->      y = x[places[::hop]]

The cotangent of the whole gather is then never formed.
"""

from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import ONE, Function, Op, Value
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.arrays.inlined_arrays import readers_among
from s2sgrad.primitives.gathering import gather, index_shape, leading_axes
from s2sgrad.primitives.indexing import Selector, Span, index
from s2sgrad.primitives.layout import transpose


def narrow_gathers(function: Function) -> Function:
    slices = [op for op in function.body.walk() if _skips(op)]
    narrower = _Narrower(function) if slices else None
    if narrower is None or not any(map(narrower.is_of_a_gather, slices)):
        return function
    return narrower.run(function)


def _skips(op: Op) -> bool:
    selectors = index.selectors(op) if op.primitive is index else []
    is_strided = any(isinstance(each, Span) and each.step is not ONE for each in selectors)
    return is_strided and "i" not in op["axes"]


class _Narrower(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.users = users(function.body)

    def private_maker(self, array: Value, reader: Op) -> Op | None:
        is_alone = readers_among(self.users[array]) == [reader]
        return array.op if is_alone and array.block is reader.result.block else None

    def is_of_a_gather(self, reader: Op) -> bool:
        maker = self.private_maker(reader.operands[0], reader)
        if maker is not None and maker.primitive is transpose:
            return self.is_of_a_gather(maker)
        return maker is not None and maker.primitive is gather

    def visit(self, op: Op) -> None:
        if not (_skips(op) and self.is_of_a_gather(op)):
            return super().visit(op)
        return self.bind(op.result, self.part_read_by(op, index.selectors(self.remapped(op))))

    def part_read_by(self, reader: Op, part: list[Selector]) -> Value:
        array = reader.operands[0]
        if array.op is None or not self.is_of_a_gather(reader):
            return index.apply(self.b, part, self[array])
        op = array.op
        if op.primitive is transpose:
            turned = [part[op["order"].index(k)] for k in range(len(part))]
            return transpose(self.part_read_by(op, turned), **op.attributes)
        start = leading_axes(op["axes"])
        stop = start + len(index_shape(op.operands[1:]))
        rest = iter(part[:start] + part[stop:])
        others = [None if k in op["axes"] else next(rest) for k in range(op.operands[0].rank)]
        places = [
            index.apply(self.b, part[start:stop], x) if x.rank else x
            for x in self.all(op.operands[1:])
        ]
        return gather(self.part_read_by(op, others), *places, **op.attributes)
