"""What a block of threads does with one item of a kernel.

All its threads run the item's own code alike, and they share out the loops marked `lanes`. Only the
first makes a write that is outside those. Barriers keep each write apart from all other accesses.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from s2sgrad.ir.nodes import ONE, LoopMode, Op, Value
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.regions import inputs
from s2sgrad.lower.device.kernels.kernel_body import Import, Thread
from s2sgrad.lower.device.scheduling.totals import REDUCTIONS, kinds_of_totals
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.device import (
    SharedAccumulate,
    accumulate_atomically,
    accumulate_by_warps,
    barrier,
    block_index,
    lanes_gone,
    return_if,
)
from s2sgrad.primitives.indexing import Write


class Team(Thread):
    def __init__(self, name: str, outside: Import) -> None:
        super().__init__(name, outside)
        self.is_apart = False  # Whether each thread is on a pass of its own.

    def needs_barriers(self, write: Primitive) -> bool:
        return write.writes_in_place

    def in_scratch(self, start: Value) -> tuple[Value, Value]:
        return self.register(block_index, "block") * self.room + start, ONE

    def synchronize(self) -> None:
        if not (self.b.block.ops and self.b.block.ops[-1].primitive is barrier):
            self.b.effect(barrier)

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
        # What all lanes add to one element has been made a total.
        how = accumulate_atomically if how is accumulate_by_warps else how
        plain = partial(super().write, array, position, term, how)
        if self.is_apart:
            return plain()
        with self.apart(writes=self.needs_barriers(how)):
            return self.in_first_lane(plain)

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
                self.b.effect(return_if, self.b.emit(lanes_gone) > 0)
        kinds = kinds_of_totals(op)
        for first, result in zip(self.all(inputs(op)), op.results, strict=True):
            if result.rank:
                self.bind(result, first)
            else:
                whole = self.over_block(totals[result], kinds[result])
                self.bind(result, REDUCTIONS[kinds[result]].combine(first, whole))
        return None


class TeamOfGrid(Team):
    """In a parallel loop, nothing reads what is added to atomically."""

    def needs_barriers(self, write: Primitive) -> bool:
        return write.writes_in_place and not isinstance(write, SharedAccumulate)
