"""Turns whole-array operations into loop nests over their elements.

                                        y = np.empty(n)
    y = np.sin(x) * x           ->      for i in range(n):
                                            y[i] = sin(x[i]) * x[i]

A product of large matrices becomes a `gemm` on views.
"""

from s2sgrad.ir.affine import offset_between
from s2sgrad.ir.dataflow import users, viewed
from s2sgrad.ir.nodes import ZERO, Block, Function, Op, Value
from s2sgrad.ir.primitive import Indices, Read
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.arrays.inlined_arrays import inlined_arrays, is_large_product, readers_among
from s2sgrad.lower.arrays.matrix_views import matrix_view
from s2sgrad.lower.arrays.rows import reduction_of
from s2sgrad.optimize.unroll import MOST_ITERATIONS
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import empty, full, pack, positions, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.gathering import Scatter, scatter_add
from s2sgrad.primitives.indexing import (
    Selector,
    Write,
    accumulate,
    encode,
    free_axes,
    index,
    is_element_access,
    load,
    locate,
    selected_shape,
    update,
)
from s2sgrad.primitives.layout import copy
from s2sgrad.primitives.products import Matmul, gemm
from s2sgrad.primitives.reductions import Extremum, Sum


def expand_copies(function: Function) -> Function:
    """Expands what `insert_copies` has added. A copy of a whole array outside loops can stay."""
    copies = (op for op in function.body.walk() if op.primitive is copy)
    is_plain = all(
        op.result.block is function.body and viewed(op.operands[0]) is op.operands[0]
        for op in copies
    )
    return function if is_plain else expand_arrays(function)


def expand_arrays(function: Function, *, entirely: bool = False) -> Function:
    """With `entirely`, for a device, no fill or copy stays, and each sum gets its own loop."""
    if all(map(_is_expanded, function.body.walk())):
        return function
    return _Expander(function, entirely).run(function)


def _is_expanded(op: Op) -> bool:
    if is_region(op) or op.primitive is size or is_element_access(op):
        return True
    return not any(each.rank for each in op.operands + op.results)


class _Expander(Rewriter):
    """Array operations are first copied as they are; those that nothing reads whole then die."""

    def __init__(self, function: Function, entirely: bool) -> None:
        super().__init__()
        self.kept_whole = () if entirely else (full, copy)
        self.for_device = entirely
        self.inlined = inlined_arrays(function)
        self.users = users(function.body)
        self.in_memory: set[Value] = set()

    def visit(self, op: Op) -> None:
        primitive = op.primitive
        has_arrays = any(each.rank for each in op.operands + op.results)
        is_array_operation = has_arrays and op.results and not is_region(op)
        if not is_array_operation or primitive is size or self.feeds_gemm(op):
            return super().visit(op)
        new = self.remapped(op)
        if isinstance(primitive, Write):
            result = self.write(primitive, primitive.selectors(new), *new.operands[:2])
        elif isinstance(primitive, Scatter):
            result = self.scatter(primitive, new)
        elif not op.result.rank and primitive.fusible:
            result = primitive.element(self.b, new, [], self.read)
        else:
            result = self.b.emit(primitive, *new.operands, **op.attributes)
            if op.result not in self.inlined:
                spare = self.spare_operand(op, op.result)
                result = self.store(result.called(op.result.name), spare)
        return self.bind(op.result, result)

    def feeds_gemm(self, op: Op | Block) -> bool:
        """Whether `op` is a product that has been lowered already, or a view for one."""
        if isinstance(op, Block) or not op.primitive.is_view:
            return isinstance(op, Op) and op.primitive is gemm
        return bool(op.result.rank) and any(map(self.feeds_gemm, self.users[op.result]))

    def is_inlined(self, array: Value) -> bool:
        return array.op is not None and array.op.primitive.fusible and array not in self.in_memory

    def read(self, array: Value, indices: Indices) -> Value:
        return self.reader({})(array, indices)

    def reader(self, current: dict[Value, Value]) -> Read:
        """Reads elements, taking some arrays in their `current` versions."""

        def read(array: Value, indices: Indices) -> Value:
            if array.op is None or not self.is_inlined(array):
                return load(current.get(array, array), indices)
            with self.b.at(array.op.origin):
                return array.op.primitive.element(self.b, array.op, indices, read)

        return read

    def spare_operand(self, op: Op, result: Value) -> Value | None:
        """An array that only this expression reads, whose memory can hold its result."""
        for each in op.operands if isinstance(op.primitive, Elementwise) else ():
            if each in self.inlined and each.op is not None:
                if (spare := self.spare_operand(each.op, result)) is not None:
                    return spare
                continue
            is_local = each.block is result.block and (each.op is not None or self.b.block.depth)
            # On a device, an array that is made here may yet be computed where it is read.
            is_local = is_local and not (self.for_device and each.op and not each.op.blocks)
            fits = each.rank and each.dtype == result.dtype and viewed(each) is each
            if fits and is_local and set(readers_among(self.users[each])) == {op}:
                return self[each]
        return None

    def store(self, array: Value, spare: Value | None = None) -> Value:
        """Forms `array` in memory: in that of `spare`, if there is one."""
        op, b = array.op, self.b
        if op is None or not (self.is_inlined(array) or op.primitive is pack):
            return array
        # Outside loops, `np.zeros` and `copy` read better, and allocation costs nothing.
        if op.primitive in self.kept_whole and not any(scope.repeats for scope in b.scopes):
            self.in_memory.add(array)
            return array
        if spare is not None and not self.is_inlined(spare):
            return self.write(update, [None] * array.rank, spare, array)
        if not self.for_device and self.runs_across_rows(op):
            return self.reduce_rows(op)
        target = b.emit(empty, *array.shape, dtype=array.dtype).called(array.name)
        if op.primitive is pack:
            for position, element in zip(positions(op["sizes"]), op.operands, strict=True):
                target = update.apply(b, position, target, element)
            return target
        return self.write(update, [None] * array.rank, target, array)

    def runs_across_rows(self, op: Op) -> bool:
        """Whether a reduction keeps the last axis, so that going row by row follows memory."""
        if isinstance(op.primitive, Matmul):
            return [each.rank for each in op.operands] == [1, 2]
        is_free = isinstance(op.primitive, Sum | Extremum)
        return is_free and op.operands[0].rank - 1 not in op["axes"]

    def reduce_rows(self, op: Op) -> Value:
        b, primitive, whole = self.b, op.primitive, op.operands[-1]
        reduction = reduction_of(op)
        kept = (1,) if isinstance(primitive, Matmul) else reduction.kept(op)
        dtype = reduction.working_dtype(whole.dtype)

        def step(indices: list[Value], totals: Value) -> Value:
            term, place = self.read(whole, indices), [indices[axis] for axis in kept]
            if isinstance(primitive, Matmul):
                term = primitive.times(self.read(op.operands[0], indices[:1]), term)
            total = reduction.combine(load(totals, place), convert(term, dtype=dtype))
            return update.apply(b, place, totals, total)

        start = b.emit(full, reduction.identity(dtype), *op.result.shape).called(op.result.name)
        totals = b.nest(whole.shape, self.store(start), step, MOST_ITERATIONS)
        return self.store(convert(totals, dtype=whole.dtype))

    def write(
        self, primitive: Write, selectors: list[Selector], array: Value, value: Value
    ) -> Value:
        if value.op is not None and self.is_inlined(value) and is_large_product(value.op):
            return self.multiply(selectors, array, value.op, adds=primitive is not update)
        value = self.apart_from(array, selectors, value)

        def step(indices: list[Value], current: Value) -> Value:
            element = self.reader({array: current})(value, indices) if value.rank else value
            return primitive.apply(self.b, locate(selectors, indices), current, element)

        return self.b.nest(selected_shape(array, selectors), array, step, MOST_ITERATIONS)

    def multiply(self, selectors: list[Selector], array: Value, product: Op, adds: bool) -> Value:
        leading = product.result.shape[:-2]

        def readable(stack: Value) -> Value:
            stack = self.apart_from(array, [], stack)
            if matrix_view(self.b, stack, [ZERO] * len(leading), self.is_inlined) is not None:
                return stack
            return self.store(stack)

        def step(position: list[Value], current: Value) -> Value:
            views = [matrix_view(self.b, each, position, self.is_inlined) for each in stacks]
            part = list(selectors)
            for axis, each in zip(free_axes(selectors), position, strict=False):
                (part[axis],) = locate([part[axis]], [each])
            axes, places = encode(part)
            operands = [current, *(each for each in views if each is not None), *places]
            return self.b.emit(gemm, *operands, axes=axes, adds=adds, threads=1)

        stacks = list(map(readable, product.operands))
        with self.b.at(product.origin):
            return self.b.nest(leading, array, step)

    def scatter(self, primitive: Scatter, op: Op) -> Value:
        array = op.operands[0]
        op.operands[1:] = [self.apart_from(array, [], each) for each in op.operands[1:]]
        write, values = accumulate if primitive is scatter_add else update, op.operands[1]

        def step(indices: list[Value], current: Value) -> Value:
            element = self.read(values, indices) if values.rank else values
            return write.apply(self.b, primitive.locate(op, indices, self.read), current, element)

        return self.b.nest(primitive.picked_shape(op), array, step, MOST_ITERATIONS)

    def apart_from(self, array: Value, written: list[Selector], value: Value) -> Value:
        """`value`, safe from a write to `array`. With nothing `written`, any element may be."""
        if not self.overlaps(value, array, written, aligned=bool(written)):
            return value
        return self.store(value if self.is_inlined(value) else self.b.emit(copy, value))

    def overlaps(self, value: Value, array: Value, written: list[Selector], aligned: bool) -> bool:
        """Whether `value` reads an element of `array` that an earlier step may have written.

        `aligned`: each element of `value` is read in the step that has its own position.
        """
        op = value.op
        if not value.rank or op is None or not self.is_inlined(value):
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
