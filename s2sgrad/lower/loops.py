"""Turns whole-array operations into loop nests over their elements."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from s2sgrad.ir.affine import offset_between
from s2sgrad.ir.dataflow import users, viewed
from s2sgrad.ir.nodes import Function, Op, Value, const
from s2sgrad.ir.primitive import Indices, Read
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.fusion import calls_blas, fused_arrays
from s2sgrad.optimize.unroll import MOST_ITERATIONS
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import empty, full, pack, positions, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.gathering import Scatter, scatter_add
from s2sgrad.primitives.indexing import (
    Selector,
    Write,
    accumulate,
    index,
    load,
    locate,
    selected_shape,
    update,
)
from s2sgrad.primitives.layout import copy
from s2sgrad.primitives.products import Matmul, gemm, unflipped
from s2sgrad.primitives.reductions import sum_

# Takes a position in the nest and the array so far, and gives the array with one more write.
Step = Callable[[list[Value], Value], Value]


def expand_arrays(function: Function) -> Function:
    return _Expander(function).run(function)


class _Expander(Rewriter):
    """Array operations are first copied as they are; those that nobody reads whole then die."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.fused = fused_arrays(function)
        self.users = users(function.body)
        self.in_memory: set[Value] = set()

    def visit(self, op: Op) -> None:
        primitive = op.primitive
        has_arrays = any(each.rank for each in op.operands + op.results)
        if is_region(op) or not has_arrays or primitive is size:
            return super().visit(op)
        new = replace(op, operands=self.all(op.operands))
        if isinstance(primitive, Write):
            result = self.write(primitive, primitive.selectors(new), *new.operands[:2])
        elif isinstance(primitive, Scatter):
            result = self.scatter(primitive, new)
        elif not op.result.rank and primitive.fusible:
            result = primitive.element(self.b, new, [], self.read)
        else:
            result = self.b.emit(primitive, *new.operands, **op.attributes)
            if op.result not in self.fused:
                result = self.store(result.called(op.result.name), self.spare_operand(op))
        return self.bind(op.result, result)

    def is_fused(self, array: Value) -> bool:
        return array.op is not None and array.op.primitive.fusible and array not in self.in_memory

    def read(self, array: Value, indices: Indices) -> Value:
        return self.reader({})(array, indices)

    def reader(self, current: dict[Value, Value]) -> Read:
        """Reads elements, taking some arrays in their `current` versions."""

        def read(array: Value, indices: Indices) -> Value:
            if array.op is None or not self.is_fused(array):
                return load(current.get(array, array), indices)
            with self.b.at(array.op.origin):
                return array.op.primitive.element(self.b, array.op, indices, read)

        return read

    def nest(self, sizes: Sequence[Value], array: Value, step: Step) -> Value:
        def level(indices: list[Value], array: Value) -> Value:
            if len(indices) == len(sizes):
                return step(indices, array)
            unroll = MOST_ITERATIONS if len(indices) + 1 == len(sizes) else 1
            name = "ijkl"[len(indices) % 4]
            return self.b.loop(
                sizes[len(indices)], [array], lambda i, a: [level([*indices, i], a)], name, unroll
            )[0]

        return level([], array)

    def spare_operand(self, op: Op) -> Value | None:
        """An operand that nothing else reads, whose memory can hold the result."""
        for each in op.operands if isinstance(op.primitive, Elementwise) else ():
            is_local = each.block is op.result.block and (each.op is not None or self.b.block.depth)
            readers = {
                user for user in self.users[each] if getattr(user, "primitive", None) is not size
            }
            is_real = each not in self.fused and viewed(each) is each
            if (
                each.rank
                and each.dtype == op.result.dtype
                and is_local
                and is_real
                and readers == {op}
            ):
                return self[each]
        return None

    def store(self, array: Value, spare: Value | None = None) -> Value:
        """`array` in memory."""
        op, b = array.op, self.b
        if op is None or not (self.is_fused(array) or op.primitive is pack):
            return array
        # Outside loops, `np.zeros` and `copy` read better, and allocation costs nothing.
        if op.primitive in (full, copy) and not any(scope.repeats for scope in b.scopes):
            self.in_memory.add(array)
            return array
        if spare is not None and not self.is_fused(spare):
            return self.write(update, [None] * array.rank, spare, array)
        if self.adds_rows(op):
            return self.sum_rows(op)
        target = b.emit(empty, *array.shape, dtype=array.dtype).called(array.name)
        if op.primitive is pack:
            for position, element in zip(positions(op["sizes"]), op.operands, strict=True):
                target = update.apply(b, position, target, element)
            return target
        if calls_blas(op):
            flips = [unflipped(each) for each in op.operands]
            matrices = [x if f is None else f for x, f in zip(op.operands, flips, strict=True)]
            return gemm(
                target, *map(self.store, matrices), flips=tuple(f is not None for f in flips)
            )
        return self.write(update, [None] * array.rank, target, array)

    def adds_rows(self, op: Op) -> bool:
        """Whether a sum runs across rows, so that adding row by row follows memory."""
        if isinstance(op.primitive, Matmul):
            return [each.rank for each in op.operands] == [1, 2]
        return op.primitive is sum_ and op.operands[0].rank - 1 not in op["axes"]

    def sum_rows(self, op: Op) -> Value:
        b, primitive, whole = self.b, op.primitive, op.operands[-1]
        kept = (1,) if isinstance(primitive, Matmul) else sum_.kept(op)
        dtype = sum_.working_dtype(whole.dtype)

        def step(indices: list[Value], totals: Value) -> Value:
            term = self.read(whole, indices)
            if isinstance(primitive, Matmul):
                term = primitive.times(self.read(op.operands[0], indices[:1]), term)
            term = convert(term, dtype=dtype)
            return accumulate.apply(b, [indices[axis] for axis in kept], totals, term)

        zeros = b.emit(full, const(0, dtype), *op.result.shape).called(op.result.name)
        totals = self.nest(whole.shape, self.store(zeros), step)
        return self.store(convert(totals, dtype=whole.dtype))

    def write(
        self, primitive: Write, selectors: list[Selector], array: Value, value: Value
    ) -> Value:
        value = self.apart_from(array, selectors, value)

        def step(indices: list[Value], current: Value) -> Value:
            element = self.reader({array: current})(value, indices) if value.rank else value
            return primitive.apply(self.b, locate(selectors, indices), current, element)

        return self.nest(selected_shape(array, selectors), array, step)

    def scatter(self, primitive: Scatter, op: Op) -> Value:
        array = op.operands[0]
        op.operands[1:] = [self.apart_from(array, [], each) for each in op.operands[1:]]
        write, values = accumulate if primitive is scatter_add else update, op.operands[1]

        def step(indices: list[Value], current: Value) -> Value:
            element = self.read(values, indices) if values.rank else values
            return write.apply(self.b, primitive.locate(op, indices, self.read), current, element)

        return self.nest(primitive.picked_shape(op), array, step)

    def apart_from(self, array: Value, written: list[Selector], value: Value) -> Value:
        """`value`, safe from a write to `array`. With nothing `written`, any element may be."""
        if not self.overlaps(value, array, written, aligned=bool(written)):
            return value
        return self.store(value if self.is_fused(value) else self.b.emit(copy, value))

    def overlaps(self, value: Value, array: Value, written: list[Selector], aligned: bool) -> bool:
        """Whether `value` reads an element of `array` that an earlier step may have written.

        `aligned`: each element of `value` is read in the step that has its own position.
        """
        op = value.op
        if not value.rank or op is None or not self.is_fused(value):
            is_same = value is array and aligned and all(each is None for each in written)
            return viewed(value) is array and not is_same
        if op.primitive is index and op.operands[0] is array:
            read = index.selectors(op)
            is_apart = any(
                isinstance(a, Value) and isinstance(b, Value) and offset_between(a, b)
                for a, b in zip(read, written, strict=False)
            )
            return not (is_apart or (aligned and read == written))
        aligned = aligned and isinstance(op.primitive, Elementwise)
        return any(self.overlaps(each, array, written, aligned) for each in op.operands)
