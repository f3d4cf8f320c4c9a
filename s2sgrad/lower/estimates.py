"""Estimates the sizes of arrays and the trip counts of loops. A bad one costs only speed."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import with_operands
from s2sgrad.ir.nodes import INT, Function, Op, Value, const, known
from s2sgrad.ir.regions import FOR, counter_of, trip_count
from s2sgrad.optimize.examples import Example
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.parallel import threads_for

UNKNOWN_COUNT = 1024


class Estimates:
    """They come from the arguments of one call, with each counter at the middle of its range."""

    def __init__(self, function: Function, arguments: Sequence[Any] | None) -> None:
        self.example = None if arguments is None else Example(function, arguments, checked=True)
        self.loops = {counter_of(op): op for op in function.body.walk() if op.primitive is FOR}
        self.parameters = function.parameters
        self.numbers: dict[Value, int | None] = {}

    def number(self, form: Affine) -> int | None:
        total = form.constant
        for atom, factor in form.terms:
            if atom not in self.numbers:
                self.numbers[atom] = self._atom(atom)
            if (number := self.numbers[atom]) is None:
                return None
            total += factor * number
        return total

    def guess(self, form: Affine) -> int | None:
        """Where there are no arguments, each size is taken to be large."""
        if self.example is None:
            for atom in with_operands(atom for atom, _ in form.terms):
                if atom.made_by(size) or atom in self.parameters:
                    self.numbers.setdefault(atom, UNKNOWN_COUNT)
        return self.number(form)

    def _atom(self, atom: Value) -> int | None:
        exact, op = self.example.number(atom) if self.example else None, atom.op
        if exact is not None:
            return int(known(exact))
        if op is not None and op.primitive is threads_for:
            return self.number(affine(op.operands[0]))
        if atom in self.loops:
            start, stop = map(affine, self.loops[atom].operands[:2])
            twice = self.number(start + stop)
            return twice and twice // 2
        if op is not None and op.primitive is size:
            length = op.operands[0].shape[op["axis"]]
            return None if length is atom else self.number(affine(length))
        if op is None or not isinstance(op.primitive, Elementwise):
            return None
        numbers = [self.number(affine(x)) if x.dtype == INT else None for x in op.operands]
        if None in numbers:
            return None
        operands = [const(each) for each in numbers]
        return int(known(op.primitive.evaluate(Op(op.primitive, [*operands], op.attributes))))

    def count(self, form: Affine, unknown: int = UNKNOWN_COUNT) -> int:
        number = self.number(form)
        return unknown if number is None else max(number, 0)

    def elements(self, sizes: Iterable[Value]) -> int:
        return math.prod(self.count(affine(each)) for each in sizes)

    def iterations(self, levels: Iterable[Op]) -> int:
        return math.prod(self.count(trip_count(each)) for each in levels)
