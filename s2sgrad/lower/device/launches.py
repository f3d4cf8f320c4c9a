"""Builds the kernels, and their launches in host code.

The scalars that kernels make stay in numbered cells, which the host reads only when it has to.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from s2sgrad.ir.dataflow import free_values, users, viewed
from s2sgrad.ir.nodes import INT, ONE, ZERO, DType, Function, Op, Value, const
from s2sgrad.ir.regions import carried, inputs, is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.dependence import Dependence
from s2sgrad.lower.device.formulas import expand_formulas
from s2sgrad.lower.device.kernel_body import Thread, cell_dtype
from s2sgrad.lower.device.long_sums import compensated_loop
from s2sgrad.lower.device.placement import (
    origins,
)
from s2sgrad.optimize.pipeline import run_passes
from s2sgrad.optimize.simplify import simplify
from s2sgrad.primitives import device
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.reductions import max_, min_

# A kernel with totals has no more blocks than this, since one thread adds up what they leave.
MOST_PARTIALS = 512
_REDUCTIONS = {"sums": device.narrow_sum, "maxima": max_, "minima": min_}


@dataclass
class _Batch:
    """What the next kernel of one thread is to do."""

    ops: list[Op] = field(default_factory=list)
    # Those of grids come first: each with its start, kind, partials and their number.
    totals: dict[Value, tuple[Value, str, Value, Value]] = field(default_factory=dict)
    results: set[Value] = field(default_factory=set)


class Launcher(Rewriter):
    """All versions of an array are bound to one value of the host's."""

    def __init__(self, function: Function, claim: Callable[[str], str]) -> None:
        super().__init__()
        self.claim, self.users = claim, users(function.body)
        self.cells: dict[Value, int] = {}
        self.memories: dict[DType, Value] = {}
        self.reads: dict[Value, Value] = {}
        self.batch, self.is_recursive = _Batch(), False

    # Scalars

    def is_on_host(self, old: Value) -> bool:
        read = self.reads.get(old)
        is_read = read is not None and any(read.block is each.block for each in self.b.scopes)
        return is_read or old in self

    def __getitem__(self, old: Value) -> Value:
        if old in self.batch.results:
            self.flush()
        if not self.is_on_host(old):
            assert old.block is not None
            # Once, ahead of any loop that only uses it.
            with self.b.inside(self.b.scopes[old.block.depth]):
                self.reads[old] = device.read(*self.cell(old))
        if old in self:
            return super().__getitem__(old)
        return convert(self.reads[old], dtype=old.dtype).called(old.name)

    def cell(self, old: Value) -> tuple[Value, Value]:
        dtype = cell_dtype(old.dtype)
        if dtype not in self.memories:
            with self.b.inside(self.b.scopes[0]):
                self.memories[dtype] = self.b.emit(device.cells, 0, dtype=dtype)
            self.memories[dtype].called(f"{dtype.name}_cells")
        number = self.cells.setdefault(old, len(self.cells))
        return self.memories[dtype], const(number * INT.itemsize // dtype.itemsize)

    def imported(self, old: Value) -> Value | tuple[Value, Value]:
        return self[old] if self.is_on_host(old) else self.cell(old)

    # Kernels

    def put_off(self, op: Op) -> None:
        self.batch.ops.append(op)
        self.batch.results.update(each for each in op.results if not each.rank)
        sources = origins(op)
        for result in (each for each in op.results if each.rank):
            (origin,) = sources[result]
            self.values[result] = self[origin]

    def thread(self, ops: Sequence[Op]) -> Thread:
        origin = next((op.origin for op in ops if op.origin.location), self.b.origin)
        line = f"line_{origin.location.line}" if origin.location else "kernel"
        return Thread(self.claim(f"d_{line}" if origin.derived else line), self.imported)

    def launch(self, thread: Thread, count: Value) -> Value:
        kernel = run_passes(thread.b.finish(thread.name, []), simplify, expand_formulas)
        new = dict(zip(thread.b.block.parameters, kernel.parameters, strict=True))
        used = users(kernel.body)
        given = {value: new[each] for value, each in thread.arguments.items() if new[each] in used}
        scratch = [new[each] for each in thread.scratch.values()]
        kernel.parameters[:] = [*given.values(), *scratch, *[new[thread.room]] * bool(scratch)]
        arguments = [
            each if each.rank else convert(each, dtype=cell_dtype(each.dtype)) for each in given
        ]
        return self.b.emit(device.launch, count, *arguments, kernel=kernel, scratch=len(scratch))

    def flush(self, moves: Sequence[tuple[Value, Value]] = ()) -> None:
        """Launch what was put off. It ends by moving each source to the cell of its channel."""
        batch, self.batch = self.batch, _Batch()
        if not (batch.ops or batch.totals or moves):
            return
        thread = self.thread(batch.ops)
        for result, parts in batch.totals.items():
            thread.bind(result, self.finish_total(thread, *parts))
        thread.visit_all(batch.ops)
        inside = {x for op in batch.ops for inner in op.walk() for x in (inner, *inner.blocks)}
        kept = [each for each in batch.results if not inside.issuperset(self.users[each])]
        kept.sort(key=lambda each: each.serial)
        values = [
            (target, thread[source]) for target, source in [*zip(kept, kept, strict=True), *moves]
        ]
        for target, value in values:
            memory, position = map(thread.argument, self.cell(target))
            stored = convert(value, dtype=memory.dtype)
            thread.b.effect(device.poke, memory, position, stored, adds=False)
        self.launch(thread, ONE)
        # A deeper call would overwrite the cells.
        self.all(kept if self.is_recursive else ())

    def clear_the_way(self, loop: Op) -> list[Op]:
        """Gives what each thread of the loop had better do for itself first, to save a launch."""
        batch, ops = self.batch, [inner for op in self.batch.ops for inner in op.walk()]
        arrays = {each for op in ops for each in op.operands if each.rank}
        is_pure = not any(op.primitive.has_effect or op.primitive.writes_in_place for op in ops)
        if is_pure and not arrays and batch.results.isdisjoint(free_values(loop)):
            return []
        inside = {x for op in (*ops, *loop.walk()) for x in (op, *op.blocks) if x is not loop}
        written = {self[each] for each in inputs(loop) if each.rank}
        if (
            is_pure
            and not (batch.totals or any(map(is_region, ops)))
            and written.isdisjoint(self[viewed(each)] for each in arrays)
            and all(inside.issuperset(self.users[each]) for each in batch.results)
        ):
            self.batch = _Batch()
            return batch.ops
        self.flush()
        return []

    def launch_grid(self, loop: Op) -> None:
        count, prologue = self[loop.operands[1]], self.clear_the_way(loop)
        thread, (body,), kinds, b = self.thread([loop]), loop.blocks, _kinds_of_totals(loop), self.b
        thread.visit_all(prologue)
        for first, parameter, result in zip(inputs(loop), carried(loop), loop.results, strict=True):
            if result.rank:
                self.values[result] = self[first]
                thread.bind(parameter, thread[first])

        def run_pass(item: Value, *totals: Value) -> list[Value]:
            scalars = [each for each in body.parameters if not each.rank]
            thread.bind_all(scalars, [item, *totals])
            thread.visit_all(body.ops)
            return thread.all(each for each in body.yields if not each.rank)

        with thread.b.at(loop.origin):
            starts = [_REDUCTIONS[kind].identity(each.dtype) for each, kind in kinds.items()]
            stop = thread.argument(count, "count")
            name = body.parameters[0].name or "item"
            totals = thread.b.loop(stop, starts, run_pass, name, 0, parallel=True)
        partials = {}
        for (result, kind), total in zip(kinds.items(), totals, strict=True):
            with b.inside(b.scopes[0]):
                memory = b.emit(device.allocate, MOST_PARTIALS, dtype=cell_dtype(total.dtype))
            partials[result] = memory.called(f"{result.name or 'total'}_parts")
            operands = thread.argument(memory), convert(total, dtype=memory.dtype)
            thread.b.effect(device.store_block_total, *operands, kind=kind)
        blocks = self.launch(thread, count)
        # Totals are finished ahead of all else in a batch, so none may start from what that makes.
        if not self.batch.results.isdisjoint(inputs(loop)) and self.batch.ops:
            self.flush()
        for result, memory in partials.items():
            first = inputs(loop)[loop.results.index(result)]
            self.batch.totals[result] = first, kinds[result], memory, blocks.called("blocks")
            self.batch.results.add(result)

    def finish_total(self, thread: Thread, first: Value, kind: str, *partials: Value) -> Value:
        b, reduction, (memory, blocks) = thread.b, _REDUCTIONS[kind], map(thread.argument, partials)

        def step(k: Value, total: Value) -> list[Value]:
            return [reduction.combine(total, convert(device.peek(memory, k), dtype=total.dtype))]

        start = [reduction.identity(first.dtype)]
        slots = [0] if (kind, first.dtype.name) == ("sums", "float32") else []
        (total,) = compensated_loop(b, (ZERO, blocks), start, slots, step, "block")
        return reduction.combine(thread[first], total)


def _kinds_of_totals(loop: Op) -> dict[Value, str]:
    dependence, kinds = Dependence(loop), {}
    for parameter, result in zip(carried(loop), loop.results, strict=True):
        if not result.rank:
            kind = dependence.combination(parameter)
            assert kind is not None
            kinds[result] = kind
    return kinds
