"""Fuses array operations, one axis at a time.

    e = np.exp(x)                       for i in range(n):
    s = e.sum()                 ->          e_i = exp(x[i])
    m = (e * x).sum()                       s, m = s + e_i, m + e_i * x[i]

A group of operations becomes a loop over their first axis, whose body does the same to single rows.
An array that only the group reads is then never formed. The rows are arrays in their turn, so a
softmax ends up as three short loops over a row that is still in the cache.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from s2sgrad.ir.dataflow import values_read, viewed
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.arrays.fusion_groups import Group, groups_in, reduces_rows, written_shape
from s2sgrad.lower.arrays.inlined_arrays import inlined_arrays, is_large_product
from s2sgrad.lower.arrays.rows import operand_axes, picked_row, reduction_of, row_of, take_row
from s2sgrad.optimize.pipeline import run_passes
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import empty, full
from s2sgrad.primitives.gathering import Scatter, scatter_add
from s2sgrad.primitives.indexing import Write, accumulate, add_to, free_axes, load, locate, update
from s2sgrad.primitives.products import Matmul


def fuse(function: Function) -> Function:
    while True:
        inlined = inlined_arrays(function)
        blocks = function.blocks()
        plans = {block: groups for block in blocks if (groups := groups_in(block, inlined))}
        if not plans:
            return function
        function = run_passes(function, _Fuser(inlined, plans).run)


class _Fuser(Rewriter):
    def __init__(self, inlined: set[Value], plans: dict[Block, list[Group]]) -> None:
        super().__init__()
        self.inlined, self.plans = inlined, plans

    def run(self, function: Function) -> Function:
        self.copy_parameters(function)
        self.write_block(function.body)
        return self.b.finish(function.name, self.all(function.outputs))

    def visit_block(self, op: Op, block: Block) -> None:
        self.write_block(block)

    def write_block(self, block: Block) -> None:
        if block not in self.plans:
            return self.visit_all(block.ops)
        for position, group in enumerate(self.plans[block], 1):
            # Copied as whole arrays, the steps give the loop its shapes. They are dead after it.
            for step in group.steps:
                self.copy_with_expression(step.op, block)
            if group.steps[1:]:
                others = (step for later in self.plans[block][position:] for step in later.steps)
                needed = {value for step in others for value in step.reads}.union(block.yields)
                _Loop(self, group, needed).write()
        return None

    def copy_with_expression(self, op: Op, block: Block) -> None:
        """An inlined array is copied anew for each reader, as its operands may have been."""
        for value in values_read(op):
            if value in self.inlined and value.op is not None and value.block is block:
                self.copy_with_expression(value.op, block)
        self.visit_all([op])


class _Loop:
    def __init__(self, fuser: _Fuser, group: Group, needed: set[Value]) -> None:
        self.fuser, self.b = fuser, fuser.b
        self.steps, self.needed = group.steps, needed
        self.ops = [step.op for step in group.steps]
        self.rows: dict[tuple[Value, int, Value], Value] = {}
        # What the loop carries, by the result that it starts as.
        self.state: dict[Value, Value] = {}
        self.homes: dict[Value, Value] = {}  # For a write in place, the key of what it writes to.
        self.overwritten: dict[Value, Value] = {}  # For a spare array, the result that takes it.

    def write(self) -> None:
        b, first = self.b, self.ops[0]
        for op in self.ops:
            with b.at(op.origin):
                self.find_memory(op)
        with b.at(first.origin):
            name = "ijkl"[sum(scope.repeats for scope in b.scopes) % 4]
            finals = b.loop(self.length(first), list(self.state.values()), self.iteration, name)
            self.state = dict(zip(self.state, finals, strict=True))
            for result in (op.result for op in self.ops):
                if (key := self.homes.get(result, result)) in self.state:
                    self.fuser.bind(result, convert(self.state[key], dtype=result.dtype))

    def copied(self, op: Op) -> Op:
        return replace(op, operands=self.fuser.all(op.operands), results=self.fuser.all(op.results))

    def length(self, op: Op) -> Value:
        new = self.copied(op)
        if op.primitive.writes_in_place:
            return written_shape(new)[0]
        return (new.operands[0] if reduces_rows(op) else new.result).shape[0]

    def find_memory(self, op: Op) -> None:
        b, result, shape = self.b, op.result, self.fuser[op.result].shape
        target = op.operands[0] if op.primitive.writes_in_place else None
        if reduces_rows(op):
            reduction = reduction_of(op)
            identity = reduction.identity(reduction.working_dtype(result.dtype))
            self.state[result] = b.emit(full, identity, *shape).called(result.name or "total")
        elif target is not None and target.op not in self.ops:
            self.state[result], self.homes[result] = self.fuser[target], result
        elif target in self.homes and target not in self.needed and self.is_last_to_read(op):
            self.homes[result] = self.homes[target]
        elif result in self.needed and (spare := self.spare_array(result)) is not None:
            self.state[result], self.overwritten[spare] = self.fuser[spare], result
        elif result in self.needed:
            self.state[result] = b.emit(empty, *shape, dtype=result.dtype).called(result.name)

    def spare_array(self, result: Value) -> Value | None:
        """A vector that nothing reads after this loop, and each iteration only at its own index."""
        fitting = (x for x in self.spare if x.block is result.block and x.dtype == result.dtype)
        return next((x for x in fitting if result.rank == 1 and x not in self.overwritten), None)

    @cached_property
    def spare(self) -> list[Value]:
        axes: dict[Value, set[int | None]] = defaultdict(set)
        for step in self.steps:
            for array, each in step.reads.items():
                axes[viewed(array)] |= each if viewed(array) is array else {None}
        written = {op.operands[0] for op in self.ops if op.primitive.writes_in_place}
        taken, elsewhere = written.union(map(viewed, self.needed)), {None, *self.ops}
        vectors = (x for x, each in axes.items() if x.rank == 1 and each == {0})
        return [x for x in vectors if x.op not in elsewhere and x not in taken]

    def is_last_to_read(self, write: Op) -> bool:
        later = self.steps[self.ops.index(write) + 1 :]
        return not any(write.operands[0] in step.reads for step in later)

    def iteration(self, counter: Value, *state: Value) -> list[Value]:
        self.state = dict(zip(self.state, state, strict=True))
        for array, key in self.overwritten.items():
            self.rows[array, 0, counter] = load(self.state[key], [counter])
        for op in self.ops:
            with self.b.at(op.origin):
                if reduces_rows(op):
                    self.reduce(op, counter)
                elif isinstance(op.primitive, Scatter):
                    self.scatter(op, counter)
                elif op.result in self.homes:
                    self.write_in_place(op, counter)
                else:
                    self.make_row(op, counter)
        return list(self.state.values())

    def reduce(self, op: Op, counter: Value) -> None:
        total, rows = self.state[op.result], [self.row(each, 0, counter) for each in op.operands]
        reduction = reduction_of(op)
        if isinstance(op.primitive, Matmul):
            term = op.primitive.times(*rows)
        else:
            term = self.b.emit(reduction, rows[0], axes=tuple(axis - 1 for axis in op["axes"][1:]))
        term = convert(term, dtype=total.dtype)
        if total.rank:
            self.state[op.result] = add_to.apply(self.b, [None] * total.rank, total, term)
        else:
            self.state[op.result] = reduction.combine(total, term)

    def value_written(self, op: Op, counter: Value) -> Value:
        value = op.operands[1]
        return self.row(value, 0, counter) if value.rank else self.fuser[value]

    def scatter(self, op: Op, counter: Value) -> None:
        positions = [self.row(v, 0, counter) if v.rank else self.fuser[v] for v in op.operands[2:]]
        write = accumulate if op.primitive is scatter_add else update
        array, value = self.state[op.result], self.value_written(op, counter)
        self.state[op.result] = write.apply(self.b, picked_row(op, positions), array, value)

    def write_in_place(self, op: Op, counter: Value) -> None:
        assert isinstance(op.primitive, Write)
        selectors, key = op.primitive.selectors(self.copied(op)), self.homes[op.result]
        axis, value = free_axes(selectors)[0], self.value_written(op, counter)
        (selectors[axis],) = locate([selectors[axis]], [counter])
        self.state[key] = op.primitive.apply(self.b, selectors, self.state[key], value)
        if not axis:
            self.rows[op.result, 0, counter] = take_row(self.b, self.state[key], 0, counter)

    def make_row(self, op: Op, counter: Value) -> None:
        b, result = self.b, op.result
        if isinstance(op.primitive, Write):
            old, value = self.row(op.operands[0], 0, counter), self.value_written(op, counter)
            if rest := op.primitive.selectors(self.copied(op))[1:]:
                row = op.primitive.apply(b, rest, old, value)
            else:
                row = value if op.primitive is update else old + value
        else:
            row = self.compute(op, 0, counter)
        if result in self.state:
            place = [counter, *[None] * row.rank]
            self.state[result] = update.apply(b, place, self.state[result], row)
            # A product can be written straight into its place, and read from there.
            if row.rank == 2 and row.op is not None and is_large_product(row.op):
                row = take_row(b, self.state[result], 0, counter)
        self.rows[result, 0, counter] = row if result in self.state else row.called(result.name)

    def row(self, array: Value, axis: int, position: Value) -> Value:
        key = array, axis, position
        if key not in self.rows:
            if array in self.fuser.inlined and array.op is not None:
                with self.b.at(array.op.origin):
                    self.rows[key] = self.compute(array.op, axis, position)
            else:
                self.rows[key] = take_row(self.b, self.fuser[array], axis, position)
        return self.rows[key]

    def compute(self, op: Op, axis: int, position: Value) -> Value:
        if operand_axes(op, axis) is None:
            return op.primitive.element(self.b, self.copied(op), [position], load)

        def operand_row(k: int, axis: int, position: Value) -> Value:
            return self.row(op.operands[k], axis, position)

        return row_of(self.b, self.copied(op), axis, position, operand_row)
