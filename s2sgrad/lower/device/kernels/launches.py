"""Builds the kernels, and their launches in host code.

The scalars that kernels make stay in numbered cells, which the host reads only when it has to.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

from s2sgrad.ir.dataflow import free_values, users, viewed
from s2sgrad.ir.nodes import INT, ONE, ZERO, DType, Function, LoopMode, Op, Value, const
from s2sgrad.ir.regions import inputs, is_region, repeats
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.device.kernels.formulas import expand_formulas
from s2sgrad.lower.device.kernels.kernel_body import Thread, cell_dtype
from s2sgrad.lower.device.kernels.long_sums import compensate_sums
from s2sgrad.lower.device.kernels.placement import has_shared_loops, origins
from s2sgrad.lower.device.kernels.scratch import room_for
from s2sgrad.lower.device.kernels.team_body import Team, TeamOfGrid
from s2sgrad.lower.device.scheduling.grids import BLOCK
from s2sgrad.lower.device.scheduling.totals import REDUCTIONS, kinds_of_totals
from s2sgrad.optimize.pipeline import run_passes
from s2sgrad.optimize.simplify import simplify
from s2sgrad.primitives import device
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.logic import maximum

# A kernel with totals has no more blocks than this, since one block adds up what they leave.
MOST_PARTIALS = 4096


class _Total(NamedTuple):
    """A grid's reduction whose partial results, one for each block, are still to be combined."""

    result: Value
    first: Value
    kind: str
    partials: Value


@dataclass
class _Batch:
    """The operations that wait for the next kernel of one thread or one block."""

    ops: list[Op] = field(default_factory=list)
    # The kernel finishes these first, with a whole block. The key is the number of partial results.
    totals: dict[Value, list[_Total]] = field(default_factory=dict)
    results: set[Value] = field(default_factory=set)


class Launcher(Rewriter):
    """Emits host code. All versions of an array are bound to one value there."""

    def __init__(self, function: Function, claim: Callable[[str], str]) -> None:
        super().__init__()
        self.claim, self.users = claim, users(function.body)
        self.cells: dict[Value, int] = {}
        self.memories: dict[DType, Value] = {}
        self.reads: dict[Value, Value] = {}
        self.batch, self.is_recursive = _Batch(), False

    # Scalars

    def is_on_host(self, old: Value) -> bool:
        return old in self or (old in self.reads and self.b.sees(self.reads[old]))

    def __getitem__(self, old: Value) -> Value:
        if old in self.batch.results:
            self.flush()
        if not self.is_on_host(old):
            assert old.block is not None
            # The host reads the cell once, ahead of any loop that only uses the value.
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
        # A loop for one thread would meet a team's barriers at each of its writes.
        kinds = {has_shared_loops(x) for x in (*self.batch.ops, op) if any(map(repeats, x.walk()))}
        if len(kinds) > 1:
            self.flush()
        self.batch.ops.append(op)
        self.batch.results.update(each for each in op.results if not each.rank)
        sources = origins(op)
        for result in (each for each in op.results if each.rank):
            (origin,) = sources[result]
            self.values[result] = self[origin]

    def thread(self, ops: Sequence[Op], kind: type[Thread] = Thread) -> Thread:
        origin = next((op.origin for op in ops if op.origin.location), self.b.origin)
        line = f"line_{origin.location.line}" if origin.location else "kernel"
        return kind(self.claim(f"d_{line}" if origin.derived else line), self.imported)

    def launch(
        self, thread: Thread, ops: Sequence[Op], count: Value, team: Value, totals: bool = False
    ) -> Value:
        kernel = thread.b.finish(thread.name, [])
        kernel = run_passes(kernel, simplify, compensate_sums, expand_formulas)
        new = dict(zip(thread.b.block.parameters, kernel.parameters, strict=True))
        used = users(kernel.body)
        given = {value: new[each] for value, each in thread.arguments.items() if new[each] in used}
        scratch = [new[each] for each in thread.scratch.values()]
        kernel.parameters[:] = [*given.values(), *scratch, *([new[thread.room]] if scratch else [])]
        arguments = [
            each if each.rank else convert(each, dtype=cell_dtype(each.dtype)) for each in given
        ]
        room = room_for(ops, lambda old: self[old] if self.is_on_host(old) else None)
        options = {"kernel": kernel, "scratch": len(scratch), "totals": totals}
        return self.b.emit(device.launch, count, team, room, *arguments, **options)

    def flush(self, moves: Sequence[tuple[Value, Value]] = ()) -> None:
        """Launches the batch. Its kernel ends by storing each source in the cell of its channel."""
        batch, self.batch = self.batch, _Batch()
        if not (batch.ops or batch.totals or moves):
            return
        is_shared = any(map(has_shared_loops, batch.ops))
        thread = self.thread(batch.ops, Team if is_shared else Thread)
        inside = {x for op in batch.ops for inner in op.walk() for x in (inner, *inner.blocks)}
        kept = [each for each in batch.results if not inside.issuperset(self.users[each])]
        kept.sort(key=lambda each: each.serial)
        wholes = [
            pair for blocks, each in batch.totals.items() for pair in _add_up(thread, blocks, each)
        ]
        if wholes and not is_shared:
            thread.leave_to_first_thread()
        for total, whole in wholes:
            thread.bind(total.result, REDUCTIONS[total.kind].combine(thread[total.first], whole))
        thread.visit_all(batch.ops)
        if is_shared and (kept or moves):
            # Other threads may still be reading a cell that is about to change.
            thread.b.effect(device.barrier)
            thread.leave_to_first_thread()
        pairs = [*zip(kept, kept, strict=True), *moves]
        for target, value in [(target, thread[source]) for target, source in pairs]:
            memory, position = map(thread.argument, self.cell(target))
            stored = convert(value, dtype=memory.dtype)
            thread.b.effect(device.poke, memory, position, stored, adds=False)
        team = reduce(maximum, [*batch.totals, ONE]) if wholes else ZERO
        self.launch(thread, batch.ops, ONE, const(BLOCK) if is_shared else team)
        # A deeper call would overwrite the cells.
        self.all(kept if self.is_recursive else ())

    def prologue_for(self, loop: Op) -> list[Op]:
        """Launches the batch if the loop needs it, or gives it as a prologue for every thread."""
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
        count, prologue = self[loop.operands[1]], self.prologue_for(loop)
        team, kinds, b = loop.mode.team, kinds_of_totals(loop), self.b
        thread = self.thread([loop], TeamOfGrid if team else Thread)
        thread.visit_all(prologue)
        for first, result in zip(inputs(loop), loop.results, strict=True):
            if result.rank:
                self.values[result] = self[first]
        stop = thread.argument(count, "count")
        totals = []
        for result, total in thread.share(loop, ZERO, stop, "block" if team else "thread").items():
            with b.inside(b.scopes[0]):
                memory = b.emit(device.allocate, MOST_PARTIALS, dtype=cell_dtype(total.dtype))
            memory.called(f"{result.name or 'total'}_parts")
            # The threads of a team already agree.
            whole = total if team else thread.over_block(total, kinds[result])
            place = thread.argument(memory), thread.register(device.block_index, "block")
            stored = convert(whole, dtype=memory.dtype)
            thread.in_first_thread(
                partial(thread.b.effect, device.poke, *place, stored, adds=False)
            )
            first = inputs(loop)[loop.results.index(result)]
            totals.append(_Total(result, first, kinds[result], memory))
        blocks = self.launch(thread, [loop], count, const(team), bool(totals))
        # Totals are finished ahead of all else in a batch, so none may start from what that makes.
        if not self.batch.results.isdisjoint(inputs(loop)) and self.batch.ops:
            self.flush()
        if totals:
            self.batch.totals[blocks.called("blocks")] = totals
            self.batch.results.update(each.result for each in totals)


def _add_up(thread: Thread, blocks: Value, totals: list[_Total]) -> list[tuple[_Total, Value]]:
    """All threads of one block combine the partial results of a grid's blocks."""

    def step(k: Value, *sums: Value) -> list[Value]:
        terms = [device.peek(thread.argument(each.partials), k) for each in totals]
        return [
            REDUCTIONS[each.kind].combine(total, convert(term, dtype=total.dtype))
            for each, total, term in zip(totals, sums, terms, strict=True)
        ]

    starts = [REDUCTIONS[each.kind].identity(each.first.dtype) for each in totals]
    sums = thread.b.loop(
        thread.argument(blocks), starts, step, "block", 0, mode=LoopMode(among="lane")
    )
    return [(each, thread.over_block(x, each.kind)) for each, x in zip(totals, sums, strict=True)]
