"""Legalisation: restates array operations as products, gathers, sums and loops, for a device.

y = convolution(x, w)       ->      y = gather(x, windows) @ w
y = a @ v                   ->      y = sum(a * v, axis=1)
y = sparse_product(a, v)    ->      for row, k in stored(a): y[row] += a.data[k] * v[a.indices[k]]
"""

from collections.abc import Callable
from dataclasses import replace

from s2sgrad.ir.nodes import INT, ONE, ZERO, Function, Op, Value, const
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives import sparse
from s2sgrad.primitives.arithmetic import convert, multiply, scale, wrapping_add, wrapping_multiply
from s2sgrad.primitives.convolution import Convolution
from s2sgrad.primitives.creation import element_count, empty, full, iota
from s2sgrad.primitives.device import last_writers, narrow_sum, stacked_product
from s2sgrad.primitives.gathering import gather, index_shape, nonzero, scatter, scatter_add
from s2sgrad.primitives.indexing import accumulate, load, update
from s2sgrad.primitives.layout import broadcast, reshape, transpose
from s2sgrad.primitives.logic import maximum, select
from s2sgrad.primitives.products import (
    Matmul,
    has_small_matrices,
    has_small_right_factor,
    matmul,
    scale_matmul,
)
from s2sgrad.primitives.reductions import is_small, sum_
from s2sgrad.primitives.scans import Scan, linear_recurrence, products_before, running_sum


def restate_arrays(function: Function) -> Function:
    return _Restater().run(function)


class _Restater(Rewriter):
    def visit(self, op: Op) -> None:
        restate = self.rule_for(op)
        if restate is None:
            return super().visit(op)
        return self.bind(op.result, restate(self.remapped(op)))

    def rule_for(self, op: Op) -> Callable[[Op], Value] | None:
        primitive = op.primitive
        if primitive in (running_sum, nonzero, scatter) and self.may_call_libraries():
            has_many = primitive is scatter and not is_small(Value(INT, scatter.picked_shape(op)))
            return self.scatter if has_many and index_shape(scatter.indices(op)) else None
        rules = {
            Matmul: lambda op: self.product(op.primitive, *op.operands),
            Convolution: self.convolution,
            Scan: self.scan,
            sparse.Product: self.sparse_product,
            sparse.SampledProduct: self.sampled_product,
            type(nonzero): self.nonzero,
            type(sum_): lambda op: narrow_sum(*op.operands, **op.attributes),
        }
        return next((rule for kind, rule in rules.items() if isinstance(primitive, kind)), None)

    def may_call_libraries(self) -> bool:
        """Inside a loop, a library call would keep that loop on the host."""
        return not any(each.repeats for each in self.b.scopes)

    def scatter(self, op: Op) -> Value:
        """Each element gathers the last value that is written to it, so no two threads race."""
        b, (array, values) = self.b, op.operands[:2]
        count, shape = element_count(array), scatter.picked_shape(op)
        writes = element_count(Value(INT, shape))

        def assigned() -> list[Value]:
            numbers = reshape(b.emit(iota, count), *array.shape)
            places = gather(numbers, *scatter.indices(op), **op.attributes)
            writers = last_writers(reshape(places, writes), count)
            new = values
            if values.rank:
                new = gather(reshape(values, writes), maximum(writers - 1, 0), axes=(0,))
            return [reshape(select(writers > 0, new, reshape(array, count)), *array.shape)]

        return reshape(b.branch(writes > 0, assigned, lambda: [array])[0], *array.shape)

    def product(self, primitive: Matmul, left: Value, right: Value) -> Value:
        b, op = self.b, Op(primitive, [left, right])
        shape = primitive.infer(op)[1]
        if has_small_matrices(op) or (right.rank > 1 and has_small_right_factor(op)):
            return primitive(left, right)
        if primitive is matmul and left.is_float and shape and not is_small(right):
            if left.rank > 2 and self.may_call_libraries():
                return stacked_product(left, right)
            left = left if left.rank > 1 else reshape(left, ONE, *left.shape)
            right = right if right.rank > 1 else reshape(right, *right.shape, ONE)
            return reshape(matmul(left, right), *shape)
        terms, inner = [*shape, left.shape[-1]], len(shape)
        stack = range(left.rank - 2)
        rows = b.emit(broadcast, left, *terms, kept=(*range(left.rank - 1), inner))
        if right.rank > 1:
            right = transpose(right, order=(*stack, right.rank - 1, right.rank - 2))
        columns = (*stack, inner - 1, inner) if right.rank > 1 else (inner,)
        times = primitive.times if left.is_float else wrapping_multiply
        return narrow_sum(
            times(rows, b.emit(broadcast, right, *terms, kept=columns)), axes=(inner,)
        )

    def convolution(self, op: Op) -> Value:
        """im2col: one product with the matrix of all windows."""
        assert isinstance(op.primitive, Convolution)
        b, (*_, corners, offsets, _), shape = self.b, op.operands, op.primitive.infer(op)[1]
        given = dict(zip(op.primitive.others, op.operands, strict=False))
        batch, points, taps, ins, outs = op.primitive.extents(
            replace(op, results=[Value(INT, shape)])
        )
        starts = b.emit(broadcast, corners, points, taps, kept=(0,))
        places = starts + b.emit(broadcast, offsets, points, taps, kept=(1,))
        times = scale_matmul if op.primitive.guarded else matmul
        rows, columns = batch * points, taps * ins

        def matrix(name: str) -> Value:
            if name == "inputs":
                return reshape(
                    gather(given[name], places, axes=(1,)).called("windows"), rows, columns
                )
            return reshape(given[name], columns if name == "kernel" else rows, outs)

        if op.primitive.factor == "outputs":
            return reshape(self.product(times, matrix("inputs"), matrix("kernel")), *shape)
        if op.primitive.factor == "kernel":
            windows = transpose(matrix("inputs"), order=(1, 0))
            return reshape(self.product(times, windows, matrix("outputs")), *shape)
        windows = self.product(times, matrix("outputs"), transpose(matrix("kernel"), order=(1, 0)))
        zeros = b.emit(full, const(0, windows.dtype), *shape)
        return scatter_add(zeros, reshape(windows, batch, points, taps, ins), places, axes=(1,))

    def scan(self, op: Op) -> Value:
        """A serial loop along the axis, inside independent loops over the other axes."""
        first, axis, primitive = op.operands[0], op["axis"], op.primitive

        def along(point: list[Value], result: Value) -> Value:
            def step(k: Value, result: Value, before: Value) -> list[Value]:
                place = [*point[:axis], k, *point[axis:]]
                x, *terms = (load(each, place) for each in op.operands)
                if primitive is linear_recurrence:
                    after = scale(x, before) + terms[0]
                elif primitive is products_before:
                    after = before * x if x.is_float else wrapping_multiply(before, x)
                else:
                    after = before + x if x.is_float else wrapping_add(before, x)
                written = after if primitive is running_sum else before
                return [update.apply(self.b, place, result, written), after]

            start = [result, const(primitive is products_before, first.dtype)]
            return self.b.loop(first.shape[axis], start, step, "k", reverse=op["reverse"])[0]

        others = [size for k, size in enumerate(first.shape) if k != axis]
        return self.b.nest(others, self.b.emit(empty, *first.shape, dtype=first.dtype), along)

    def nonzero(self, op: Op) -> Value:
        b, (flags, count) = self.b, op.operands

        def step(k: Value, found: Value, top: Value) -> list[Value]:
            return b.branch(
                load(flags, [k]),
                lambda: [update.apply(b, [top], found, k), top + 1],
                lambda: [found, top],
            )

        return b.loop(flags.shape[0], [b.emit(empty, count, dtype=INT), ZERO], step)[0]

    def over_stored(self, op: Op, step: Callable[..., Value]) -> Value:
        """Calls `step(result, k, row, column, rest)` for each stored element and dense column."""
        _, dense, indices, indptr, _ = op.operands

        def in_row(point: list[Value], result: Value) -> Value:
            row, *rest = point
            start, stop = (convert(load(indptr, [k]), dtype=INT) for k in (row, row + 1))

            def at(k: Value, result: Value) -> list[Value]:
                return [step(result, k, row, convert(load(indices, [k]), dtype=INT), rest)]

            return self.b.loop(stop, [result], at, "k", start=start)[0]

        zeros = self.b.emit(full, const(0, dense.dtype), *op.primitive.infer(op)[1])
        return self.b.nest([indptr.shape[0] - 1, *dense.shape[1:]], zeros, in_row)

    def sparse_product(self, op: Op) -> Value:
        data, x, times = *op.operands[:2], _times(op)

        def step(result: Value, k: Value, row: Value, column: Value, rest: list[Value]) -> Value:
            target, source = (column, row) if op["transposed"] else (row, column)
            term = times(load(data, [k]), load(x, [source, *rest]))
            return accumulate.apply(self.b, [target, *rest], result, term)

        return self.over_stored(op, step)

    def sampled_product(self, op: Op) -> Value:
        u, v, times = *op.operands[:2], _times(op)

        def step(result: Value, k: Value, row: Value, column: Value, rest: list[Value]) -> Value:
            term = times(load(u, [row, *rest]), load(v, [column, *rest]))
            return accumulate.apply(self.b, [k], result, term)

        return self.over_stored(op, step)


def _times(op: Op) -> Callable[[Value, Value], Value]:
    is_guarded = op.primitive in (sparse.scale_product, sparse.scale_sampled_product)
    return scale if is_guarded else multiply if op.result.is_float else wrapping_multiply
