"""Takes the examples of a loop a batch at a time, where each is multiplied by one same matrix.

    for i in range(n):                  for first in range(0, n, 128):
        y[i] = tanh(w @ x[i])   ->          y[first:][:128] = tanh(x[first:][:128] @ w.T)

Every value that differs between examples gets a first axis. So does `vmap` become one product.
"""

from collections.abc import Sequence
from dataclasses import replace

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import flows, reached_from, versions_of
from s2sgrad.ir.nodes import FLOAT, Function, Op, Type, Value, const
from s2sgrad.ir.regions import FOR, IF, carried, controls, counter_of, inputs, is_region
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.lower.loops.strip_mining import keeps_its_shapes
from s2sgrad.lower.numerics.exact_rounding import decisive_values
from s2sgrad.primitives.arithmetic import add, subtract
from s2sgrad.primitives.checks import assume
from s2sgrad.primitives.creation import empty, full, iota, pack, positions, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Access, Selector, Span, index, selected_shape, update
from s2sgrad.primitives.layout import broadcast, transpose
from s2sgrad.primitives.logic import minimum
from s2sgrad.primitives.products import Matmul
from s2sgrad.primitives.reductions import Reduction, is_small, sum_

BATCH = 128  # Enough rows to fill a product's tiles, and few enough to stay in the cache.
FEWEST_EXAMPLES = 8


def batch_examples(function: Function) -> Function:
    loops = (op for op in function.body.walk() if op.primitive is FOR and _has_products(op))
    found = {op: each for op in loops if (each := _Examples(op)).can_batch()}
    decisive = decisive_values(function) if found else set()
    chosen = {
        op: x for op, x in found.items() if all(r.rank or r not in decisive for r in op.results)
    }
    return _Batcher(chosen).run(function) if chosen else function


def _has_products(loop: Op) -> bool:
    return any(isinstance(op.primitive, Matmul) for op in loop.walk())


class _Examples:
    def __init__(self, loop: Op) -> None:
        (body,) = loop.blocks
        self.loop, self.counter = loop, counter_of(loop)
        self.ops = list(body.walk())
        # The loop's own results: tables with a row for each example, and sums over them.
        self.tables = set().union(*(versions_of(x, body) for x in carried(loop) if x.rank))
        dependence = Dependence(loop)
        self.sums = {op for x in carried(loop) if not x.rank for op in dependence.additions(x)}
        self.totals = {*(x for x in carried(loop) if not x.rank), *(op.result for op in self.sums)}
        plain = (op for op in self.ops if op.primitive is not size)
        self.varying = reached_from([self.counter], flows(plain)) - self.tables - self.totals

    def can_batch(self) -> bool:
        loop, count = self.loop, affine(self.loop.operands[1]) - affine(self.loop.operands[0])
        if (
            not (count.terms or count.constant >= FEWEST_EXAMPLES)
            or loop.mode.snapshots is not None
        ):
            return False
        dependence = Dependence(loop)
        is_apart = all(
            dependence.is_kept_apart(x) if x.rank else x.is_float and dependence.additions(x)
            for x in carried(loop)
        )
        is_plain = is_apart and keeps_its_shapes(loop) and self.sums <= set(loop.blocks[0].ops)
        return is_plain and any(map(self.gains, self.ops)) and all(map(self.has_rule, self.ops))

    def gains(self, op: Op) -> bool:
        matrices = (x for x in op.operands if x.rank == 2 and x not in self.varying)
        is_product = isinstance(op.primitive, Matmul) and op.result in self.varying
        return is_product and op.result.is_float and not all(map(is_small, matrices))

    def has_rule(self, op: Op) -> bool:
        primitive, varying = op.primitive, self.varying
        # A matrix for each example would be too much to hold for a whole batch.
        if any(x in varying and x.rank > 1 and not is_small(x) for x in op.results):
            return False
        if any(n in varying for x in op.results for n in x.shape):
            return False
        if is_region(op):
            is_simple = primitive in (FOR, IF) and self.tables.isdisjoint(op.results)
            return (
                is_simple
                and varying.isdisjoint(controls(op))
                and (primitive is IF or keeps_its_shapes(op))
            )
        if isinstance(primitive, Access):
            return self.can_access(op)
        if primitive in (size, assume) or varying.isdisjoint(op.operands):
            return primitive is size or (
                self.tables.isdisjoint(op.operands) and not primitive.runs_once
            )
        if op in self.sums:
            return primitive in (add, subtract)
        if isinstance(primitive, Matmul):
            return all(x.rank == 1 for x in op.operands if x in varying) and op.result.rank <= 1
        is_known = isinstance(primitive, Elementwise | Reduction) or primitive in (
            full,
            broadcast,
            pack,
        )
        return is_known and self.tables.isdisjoint(op.operands) and op.result.dtype.kind in "fb"

    def can_access(self, op: Op) -> bool:
        """Only an array from outside is indexed by the counter, and only by the counter itself."""
        assert isinstance(op.primitive, Access)
        array, selectors = op.operands[0], op.primitive.selectors(op)
        moving = [x for x in op.operands[op.primitive.first_selector :] if x in self.varying]
        if not moving:
            return array not in self.tables and self.tables.isdisjoint(op.operands[1:])
        is_by_counter = moving == [self.counter] and self.counter in selectors
        is_outer = array in self.tables or (op.primitive is index and array not in self.varying)
        is_flat = sum(not isinstance(each, Value) for each in selectors) <= 1
        return is_by_counter and is_outer and is_flat and self.tables.isdisjoint(op.operands[1:])


class _Batcher(Rewriter):
    def __init__(self, chosen: dict[Op, _Examples]) -> None:
        super().__init__()
        self.chosen = chosen

    def visit(self, op: Op) -> None:
        if op not in self.chosen:
            return super().visit(op)
        start, stop = self.all(op.operands[:2])

        def run_batch(number: Value, *state: Value) -> list[Value]:
            first = (start + number * BATCH).called("first")
            rows = Span(first, minimum(const(BATCH), stop - first).called("count"))
            return _Batch(self, self.chosen[op], rows).run_body(state)

        count, mode = (stop - start + (BATCH - 1)) // BATCH, replace(op.mode, reverse=False)
        finals = self.b.loop(count, self.all(inputs(op)), run_batch, "batch", 0, mode=mode)
        return self.bind_all(op.results, finals)


class _Batch(Rewriter):
    def __init__(self, outer: Rewriter, examples: _Examples, rows: Span) -> None:
        super().__init__(outer.b)
        self.values, self.examples, self.rows = dict(outer.values), examples, rows
        self.varying = examples.varying

    def run_body(self, state: Sequence[Value]) -> list[Value]:
        counters = self.b.emit(iota, self.rows.length) + self.rows.start
        return self.inline(self.examples.loop.blocks[0], [counters, *state])

    def stacked(self, old: Value, shape: Sequence[Value]) -> Value:
        """It has a first axis of examples, and then that shape."""
        new, sizes = self[old], [self.rows.length, *shape]
        if not new.rank:
            return self.b.emit(full, new, *sizes)
        kept = [0] * (old in self.varying) + list(range(1, old.rank + 1))
        return self.b.emit(broadcast, new, *sizes, kept=tuple(kept))

    def shape_of(self, old: Value) -> Sequence[Value]:
        return self[old].shape[old in self.varying :]

    def visit(self, op: Op) -> None:
        primitive = op.primitive
        if is_region(op) or (self.varying.isdisjoint(op.operands) and op not in self.examples.sums):
            return super().visit(op)
        if primitive is size:
            return self.bind(op.result, self.shape_of(op.operands[0])[op["axis"]])
        if primitive is assume:
            return None
        rule = (
            self.summed
            if op in self.examples.sums
            else self.accessed
            if isinstance(primitive, Access)
            else self.multiplied
            if isinstance(primitive, Matmul)
            else self.computed
        )
        return self.bind(op.result, rule(op))

    def summed(self, op: Op) -> Value:
        terms = (
            self[x] if x in self.examples.totals else sum_(self.stacked(x, ()), axes=(0,))
            for x in op.operands
        )
        return op.primitive(*terms)

    def computed(self, op: Op) -> Value:
        b, primitive, count = self.b, op.primitive, self.rows.length
        if isinstance(primitive, Reduction):
            return primitive(self[op.operands[0]], axes=tuple(axis + 1 for axis in op["axes"]))
        if primitive is pack:
            packed = b.emit(empty, count, *op["sizes"], dtype=op.result.dtype)
            for place, each in zip(positions(op["sizes"]), op.operands, strict=True):
                packed = update.apply(b, [None, *place], packed, self[each])
            return packed
        if primitive in (full, broadcast):
            kept = (0, *(axis + 1 for axis in op.attributes.get("kept", ())))
            return b.emit(
                broadcast, self[op.operands[0]], count, *self.all(op.operands[1:]), kept=kept
            )
        shape = next((self.shape_of(each) for each in op.operands if each.rank), ())
        operands = [self.stacked(x, shape) if self[x].rank else self[x] for x in op.operands]
        return b.emit(primitive, *operands, **op.attributes)

    def multiplied(self, op: Op) -> Value:
        assert isinstance(op.primitive, Matmul)
        left, right = op.operands
        if left in self.varying and right in self.varying:
            return sum_(op.primitive.times(self[left], self[right]), axes=(1,))
        if left in self.varying:
            return op.primitive(self[left], self[right])
        matrix = transpose(self[left], order=(1, 0)) if left.rank == 2 else self[left]
        return op.primitive(self[right], matrix)

    def accessed(self, op: Op) -> Value:
        assert isinstance(op.primitive, Access)
        array, old = op.operands[0], op.primitive.selectors(op)
        selectors: list[Selector] = list(op.primitive.selectors(self.remapped(op)))
        whole, is_flipped = self[array], False
        if self.examples.counter in old:
            axis = old.index(self.examples.counter)
            selectors[axis], is_flipped = (
                self.rows,
                not all(isinstance(x, Value) for x in old[:axis]),
            )
        else:
            selectors, whole = [None, *selectors], self.stacked(array, self.shape_of(array))
        if op.primitive is index:
            part = index.apply(self.b, selectors, whole)
            return transpose(part, order=(1, 0)) if is_flipped else part
        value = self[op.operands[1]]
        if value.rank:
            shape = selected_shape(
                Value(FLOAT, self.shape_of(array)), op.primitive.selectors(self.remapped(op))
            )
            value = self.stacked(op.operands[1], shape)
            value = transpose(value, order=(1, 0)) if is_flipped else value
        return op.primitive.apply(self.b, selectors, whole, value)

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        is_stacked = channel in self.varying
        return [
            replace(plain, type=Type(channel.dtype, (None, *plain.type.sizes)))
            if is_stacked
            else plain
        ]

    def send(self, channel: Value, source: Value) -> list[Value]:
        is_stacked = channel in self.varying
        return [self.stacked(source, self.shape_of(source)) if is_stacked else self[source]]
