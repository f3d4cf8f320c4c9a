"""Sums, products and extremes over axes."""

from collections.abc import Sequence

import numpy as np

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, ONE, ZERO, DType, Op, Value, const, known
from s2sgrad.ir.primitive import Cotangents, Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.arithmetic import (
    add,
    convert,
    multiply,
    negative,
    scale,
    wrapping_add,
    wrapping_multiply,
)
from s2sgrad.primitives.creation import full, static_count, uniform
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import index
from s2sgrad.primitives.layout import broadcast
from s2sgrad.primitives.logic import equal, greater, less, maximum, minimum, not_equal, select
from s2sgrad.primitives.scans import products_before
from s2sgrad.primitives.spelling import dtype_name

# Arrays of at most this many elements are handled one element at a time, without loops.
SMALL_ARRAY = 16


def is_small(value: Value) -> bool:
    count = static_count(value)
    return bool(value.rank) and count is not None and 0 < count <= SMALL_ARRAY


class Reduction(Primitive):
    """reduction(array; axes), with `axes` in ascending order."""

    fusible = True

    def kept(self, op: Op) -> tuple[int, ...]:
        return tuple(axis for axis in range(op.operands[0].rank) if axis not in op["axes"])

    def identity(self, dtype: DType) -> Value:
        raise NotImplementedError

    def combine(self, total: Value, term: Value) -> Value:
        raise NotImplementedError

    def working_dtype(self, dtype: DType) -> DType:
        return dtype

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, [op.operands[0].shape[axis] for axis in self.kept(op)]

    def fold(self, b: Builder, op: Op) -> Value | None:
        array = op.operands[0]
        if any(known(array.shape[axis]) != 1 for axis in op["axes"]):
            return None
        selectors = [const(0) if axis in op["axes"] else None for axis in range(array.rank)]
        return index.apply(b, selectors, array) if array.rank else array

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        (array,) = op.operands
        unroll = SMALL_ARRAY if is_small(array) else 1
        dtype = array.dtype if is_small(array) else self.working_dtype(array.dtype)

        def over(axes: Sequence[int], position: dict[int, Value], total: Value) -> Value:
            if not axes:
                term = read(array, [position[axis] for axis in range(array.rank)])
                term = convert(term, dtype=dtype)
                return term if total is self.identity(dtype) else self.combine(total, term)

            def step(i: Value, total: Value) -> list[Value]:
                return [over(axes[1:], position | {axes[0]: i}, total.called("total"))]

            return b.loop(array.shape[axes[0]], [total], step, "k", unroll)[0]

        position = dict(zip(self.kept(op), indices, strict=True))
        return convert(over(op["axes"], position, self.identity(dtype)), dtype=array.dtype)

    def spread(self, b: Builder, op: Op, reduced: Value) -> Value:
        """A value of the result's shape, repeated to the operand's."""
        return b.emit(broadcast, reduced, *op.operands[0].shape, kept=self.kept(op))

    def spell(self, op: Op, target: str) -> str:
        return f"np.{self.name}({_arguments(op)})"


def _arguments(op: Op) -> str:
    axes = op["axes"][0] if len(op["axes"]) == 1 else op["axes"]
    return f"{{0}}, axis={axes}" if op.result.rank else "{0}"


class Sum(Reduction):
    def identity(self, dtype: DType) -> Value:
        return const(0, dtype)

    def combine(self, total: Value, term: Value) -> Value:
        """NumPy's integers wrap around, though a count never does."""
        is_count = (op := term.made_by(convert)) is not None and op.operands[0].dtype == BOOL
        return add(total, term) if term.is_float or is_count else wrapping_add(total, term)

    def fold(self, b: Builder, op: Op) -> Value | None:
        """In a derivative, a common factor moves out: what is left is often a sum already known."""
        maker = op.operands[0].op
        if uniform(op.operands[0]) is const(0, op.operands[0].dtype):
            return b.emit(full, uniform(op.operands[0]), *self.infer(op)[1])
        if (
            maker
            and maker.primitive in (negative, multiply)
            and b.origin.derived
            and op.operands[0].is_float
        ):
            if maker.primitive is negative:
                return -b.emit(self, *maker.operands, **op.attributes)
            terms, factor = sorted(maker.operands, key=lambda each: -each.rank)
            if not factor.rank and known(factor) is None:
                return b.emit(self, terms, **op.attributes) * factor
        return super().fold(b, op)

    def working_dtype(self, dtype: DType) -> DType:
        # A running float32 total loses digits that NumPy's pairwise sum keeps.
        return FLOAT if dtype.kind == "f" else dtype

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return self(tangents[0], **op.attributes)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], self.spread(b, op, cotangent))

    def spell(self, op: Op, target: str) -> str:
        dtype, working = op.result.dtype, self.working_dtype(op.result.dtype)
        if dtype.itemsize == 8:
            return super().spell(op, target)
        # NumPy widens integers, and sums pairwise only in a layout that may not be ours.
        return f"np.sum({_arguments(op)}, dtype={dtype_name(working)}).astype({dtype_name(dtype)})"


class Prod(Reduction):
    """Over one axis, of floats or of 64-bit integers."""

    def identity(self, dtype: DType) -> Value:
        return const(1, dtype)

    def combine(self, total: Value, term: Value) -> Value:
        return (multiply if total.is_float else wrapping_multiply)(total, term)

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        (array,), (axis,) = op.operands, op["axes"]
        before, after = (products_before(array, axis=axis, reverse=way) for way in (False, True))
        return sum_(scale(scale(before, after), tangents[0]), **op.attributes)


class Extremum(Reduction):
    """Ties share the derivative equally."""

    def __init__(self, name: str, choose: Elementwise) -> None:
        super().__init__(name)
        self.choose = choose

    def identity(self, dtype: DType) -> Value:
        if dtype.kind == "f":
            return const(-np.inf if self.choose is maximum else np.inf, dtype)
        limits = np.iinfo(dtype)
        return const(limits.min if self.choose is maximum else limits.max, dtype)

    def combine(self, total: Value, term: Value) -> Value:
        return self.choose(total, term)

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        wins = equal(op.operands[0], self.spread(b, op, op.result))
        # Nothing equals a result that is NaN.
        winners = maximum(sum_(convert(wins, dtype=op.result.dtype), **op.attributes), 1)
        return sum_(select(wins, tangents[0], 0), **op.attributes) / winners


class Winner(Primitive):
    """winner(array; axis): the position of the first NaN, or else of the first extreme."""

    differentiable = False
    fusible = True

    def __init__(self, name: str, beats: Elementwise) -> None:
        super().__init__(name)
        self.beats = beats

    def infer(self, op: Op) -> Signature:
        return INT, [size for k, size in enumerate(op.operands[0].shape) if k != op["axis"]]

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        (array,), axis = op.operands, op["axis"]

        def at(k: Value) -> Value:
            return read(array, [*indices[:axis], k, *indices[axis:]])

        def step(k: Value, position: Value, best: Value) -> list[Value]:
            candidate = at(k)
            wins = self.beats(candidate, best.called("best"))
            if best.is_float:
                wins |= not_equal(candidate, candidate) & equal(best, best)
            return [select(wins, k, position), select(wins, candidate, best)]

        return b.loop(array.shape[axis], [ZERO, at(ZERO)], step, "k", start=ONE)[0]

    def spell(self, op: Op, target: str) -> str:
        return f"np.{self.name}({{0}}, axis={op['axis']})"


sum_ = Sum("sum")
product = Prod("prod")
max_ = Extremum("max", maximum)
min_ = Extremum("min", minimum)
argmax = Winner("argmax", greater)
argmin = Winner("argmin", less)


def total(value: Value) -> Value:
    return sum_(value, axes=tuple(range(value.rank))) if value.rank else value
