"""Accumulates matrix products in place, and batches a loop's many thin products into few.

    for t in range(n):                  for t in range(n):
        d_w += x.T @ d_y        ->          xs[t], d_ys[t] = x, d_y
                                        d_w += stacked(xs).T @ stacked(d_ys)

The loop is strip-mined, so that the stacks stay small.
"""

import functools
from collections.abc import Sequence

from s2sgrad.ir.dataflow import users, viewed
from s2sgrad.ir.nodes import ONE, ZERO, Function, Op, Value, const
from s2sgrad.ir.regions import FOR, carried
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.arrays.inlined_arrays import inlined_arrays, is_large_product, readers_among
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.lower.loops.strip_mining import in_strips, keeps_its_shapes
from s2sgrad.primitives.arithmetic import add, multiply
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import Span, add_to, index, update
from s2sgrad.primitives.layout import broadcast, transpose
from s2sgrad.primitives.logic import maximum
from s2sgrad.primitives.products import matmul
from s2sgrad.primitives.reductions import is_small

# The inner size at which a product no longer waits on reading and writing its sum.
BATCH_DEPTH = 256


def add_in_place(function: Function) -> Function:
    """Works in place. `a + b` becomes `a += b` where `b` is a product or a loop carries `a`."""
    readers, inlined = users(function.body), inlined_arrays(function)

    def only_feeds(value: Value, op: Op) -> bool:
        others = readers_among(readers[value])
        is_argument = value in function.parameters
        return others == [op] and value.block is op.result.block and not is_argument

    for op in function.body.walk():
        for total, term in (op.operands, op.operands[::-1]) if op.primitive is add else ():
            is_spare = total.rank and total not in inlined and viewed(total) is total
            is_product = term.op is not None and is_large_product(term.op) and only_feeds(term, op)
            is_worthwhile = is_product or (total.op is None and not is_small(total))
            if is_spare and is_worthwhile and only_feeds(total, op):
                op.primitive, op.operands = add_to, [total, term]
                op.attributes = {"axes": ":" * total.rank}
                break
    return function


def batch_products(function: Function) -> Function:
    """The gradient of a weight that each step uses is a sum of `x.T @ d_y`, or of outer products.

    The factors of many steps are stacked instead, and multiplied once.
    """
    loops = [op for op in function.body.walk() if op.primitive is FOR and _has_matrices(op)]
    if not loops:
        return function
    batcher = _Batcher(function)
    batched = batcher.run(function)
    return batched if batcher.deferred else function


def _factors(term: Value) -> list[Value] | None:
    """The factors, if `term` is a product of matrices, or of a column and a row."""
    maker = term.op
    if maker is None or term.rank != 2 or is_small(term) or not term.is_float:
        return None
    if is_large_product(maker):
        return maker.operands
    spreads = [each.made_by(broadcast) for each in maker.operands if maker.primitive is multiply]
    vectors = {each["kept"]: each.operands[0] for each in spreads if each is not None}
    return [vectors[0,], vectors[1,]] if vectors.keys() == {(0,), (1,)} else None


class _Batcher(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.users = users(function.body)
        self.deferred: dict[Op, Value] = {}  # Each addition that is put off, with its sum.

    def visit(self, op: Op) -> None:
        if op in self.deferred:
            self.bind(op.result, self[self.deferred[op]])
        elif op.primitive is FOR and (batches := self.batches(op)):
            self.write_batched(op, batches)
        else:
            super().visit(op)

    def batches(self, loop: Op) -> list[tuple[int, list[Value]]]:
        """The slot of each sum, with the factors of a product that is added to it."""
        (body,), dependence, found = loop.blocks, Dependence(loop), []
        for total in carried(loop) if _has_matrices(loop) and keeps_its_shapes(loop) else ():
            additions = dependence.additions(total)
            for op in (x for x in additions if x.primitive is add and x in body.ops):
                for old, term in (op.operands, op.operands[::-1]):
                    factors = _factors(term) if len(self.users[term]) == 1 else None
                    if factors and all(n in self for f in factors for n in f.shape):
                        self.deferred[op] = old
                        found.append((carried(loop).index(total), factors))
        return found

    def write_batched(self, loop: Op, batches: list[tuple[int, list[Value]]]) -> None:
        b, (body,) = self.b, loop.blocks
        factors = list(dict.fromkeys((f, k) for _, pair in batches for k, f in enumerate(pair)))
        # Stacked along the axis that is summed: the second of a left factor, the first of a right.
        shapes = [
            [ONE, *self.all(f.shape)][-2:][:: 1 if k or f.rank == 1 else -1] for f, k in factors
        ]
        depths = [depth for depth, _ in shapes]
        deepest = maximum(functools.reduce(maximum, depths), 1)
        steps = maximum(const(BATCH_DEPTH) // deepest, 1).called("steps")

        def run_strip(first: Value, count: Value, state: Sequence[Value]) -> Sequence[Value]:
            def iteration(step: Value, *values: Value) -> list[Value]:
                following = self.inline(body, [first + step, *values[: len(state)]])
                stacks = values[len(state) :]
                for (factor, k), stack, depth in zip(factors, stacks, depths, strict=True):
                    rows = self[factor]
                    rows = transpose(rows, order=(1, 0)) if rows.rank == 2 and not k else rows
                    place = step if rows.rank == 1 else Span(step * depth, depth)
                    following.append(update.apply(b, [place, None], stack, rows))
                return following

            stacks = [
                b.emit(empty, steps * depth, width, dtype=f.dtype).called(
                    f"{f.name or 'factor'}_steps"
                )
                for (f, _), (depth, width) in zip(factors, shapes, strict=True)
            ]
            name = body.parameters[0].name
            values = b.loop(count, [*state, *stacks], iteration, name, reverse=loop.mode.reverse)
            filled = {
                factor: index.apply(b, [Span(ZERO, count * depth), None], stack)
                for factor, stack, depth in zip(factors, values[len(state) :], depths, strict=True)
            }
            for slot, (left, right) in batches:
                values[slot] += matmul(transpose(filled[left, 0], order=(1, 0)), filled[right, 1])
            return values[: len(state)]

        in_strips(self, loop, steps, run_strip)


def _has_matrices(loop: Op) -> bool:
    return any(each.rank == 2 for each in loop.results) and any(
        _factors(each) for op in loop.blocks[0].ops for each in op.results
    )
