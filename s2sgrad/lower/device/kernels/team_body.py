"""Lowers the body of a kernel for a team: a block of threads that works on one item.

All its threads run the item's code redundantly, but for the `shared` loops, whose iterations they
divide. Only the first thread makes a write outside those loops. Barriers separate each write from
all other accesses.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from s2sgrad.ir.nodes import ONE, LoopMode, Op, Value
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.regions import inputs
from s2sgrad.lower.device.kernels.kernel_body import Import, Thread
from s2sgrad.lower.device.scheduling.totals import REDUCTIONS, kinds_of_totals
from s2sgrad.primitives import device
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.indexing import Write


class Team(Thread):
    def __init__(self, name: str, outside: Import) -> None:
        super().__init__(name, outside)
        self.is_apart = False  # Whether each thread is in an iteration of its own.

    def needs_barriers(self, write: Primitive) -> bool:
        return write.writes_in_place

    def in_scratch(self, start: Value) -> tuple[Value, Value]:
        return self.register(device.block_index, "block") * self.room + start, ONE

    def synchronize(self) -> None:
        if not (self.b.block.ops and self.b.block.ops[-1].primitive is device.barrier):
            self.b.effect(device.barrier)

    @contextmanager
    def apart(self, *, writes: bool) -> Iterator[None]:
        if writes:
            self.synchronize()
        self.is_apart = True
        yield
        self.is_apart = False
        if writes:
            self.synchronize()

    def write(self, array: Value, position: Sequence[Value], term: Value, how: Write) -> None:
        # A sum that all threads make into one element has already become a total.
        how = device.accumulate_atomically if how is device.accumulate_by_warps else how
        plain = partial(super().write, array, position, term, how)
        if self.is_apart:
            return plain()
        with self.apart(writes=self.needs_barriers(how)):
            return self.in_first_thread(plain)

    def over(self, shape: Sequence[Value], step: Callable[..., None], *point: Value) -> list[Value]:
        if self.is_apart or len(point) + 1 != len(shape):
            return super().over(shape, step, *point)
        with self.apart(writes=True):
            inner = partial(self.over, shape, step, *point)
            return self.b.loop(shape[-1], [], inner, "k", 0, mode=LoopMode(among="lane"))

    def visit(self, op: Op) -> None:
        if not op.mode.shared:
            return super().visit(op)
        with self.apart(writes=any(self.needs_barriers(each.primitive) for each in op.walk())):
            totals = self.share(op, self[op.operands[0]], self[op.operands[1]], "lane")
            if any(each.primitive is require for each in op.walk()):
                self.b.effect(device.return_if, self.b.emit(device.lanes_gone) > 0)
        kinds = kinds_of_totals(op)
        for first, result in zip(self.all(inputs(op)), op.results, strict=True):
            if result.rank:
                self.bind(result, first)
            else:
                whole = self.over_block(totals[result], kinds[result])
                self.bind(result, REDUCTIONS[kinds[result]].combine(first, whole))
        return None


class TeamOfGrid(Team):
    """A team in a parallel loop. Nothing there reads an atomic sum, so that needs no barrier."""

    def needs_barriers(self, write: Primitive) -> bool:
        return write.writes_in_place and not isinstance(write, device.SharedAccumulate)
