"""Instruments each loop that was proved independent, to test the proof against its accesses.

for i in range(n):                  for i in range(n):
    a[i] = a[k]             ->          next_iteration(); touch(k); touch(i, writes=True)
                                        a[i] = a[k]
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.errors import InternalError, Location
from s2sgrad.core.views import as_slice
from s2sgrad.ir.dataflow import versions_of
from s2sgrad.ir.nodes import BOOL, Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, LOOPS, carried, inputs, is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.indexing import accumulate, decode, encode, update
from s2sgrad.primitives.parallel import own_copy, threads_for
from s2sgrad.primitives.products import gemm, matmul
from s2sgrad.primitives.python import call_python

_NOBODY, _SEVERAL = -1, -2


class LongEnough(Exception):  # noqa: N818 - it is control flow, not an error
    """The run has logged as many iterations as it was asked to."""


class _Claim:
    """The claim that no iteration of a loop touches an element that another one writes."""

    def __init__(self, name: str, location: Location | None) -> None:
        self.name, self.location = name, location

    def begin(self, *shape: int) -> None:
        self.writer, self.toucher = (np.full(shape, _NOBODY) for _ in range(2))
        self.current = _NOBODY

    def next_iteration(self) -> None:
        self.current += 1

    def touch(self, axes: str, writes: bool, *numbers: Any) -> None:
        part = tuple(map(_key, decode(axes, numbers)))
        others = self.toucher if writes else self.writer
        if not np.isin(others[part], (_NOBODY, self.current)).all():
            raise InternalError(
                f"a loop was proved independent, but two of its passes meet in {self.name}\n"
                f"  {self.location}"
            )
        is_first = np.isin(self.toucher[part], (_NOBODY, self.current))
        self.toucher[part] = np.where(is_first, self.current, _SEVERAL)
        if writes:
            self.writer[part] = self.current


def _key(selector: Any) -> Any:
    """NumPy's index for a selector that holds numbers."""
    if isinstance(selector, tuple):
        return as_slice(*selector)
    return slice(None) if selector is None else selector


def with_access_log(function: Function, most: int) -> tuple[Function, list[Callable[..., Any]]]:
    """The logging function, which stops after `most` iterations, and the routines that it calls."""
    logger = _Logger(function, most)
    return logger.run(function), logger.routines if logger.claims else []


def _claimed(loop: Op) -> list[int]:
    dependence, is_marked = Dependence(loop), loop.mode.independent
    return [
        slot
        for slot, each in enumerate(carried(loop))
        if each.rank
        and (dependence.is_kept_apart(each) or (is_marked and not dependence.additions(each)))
    ]


class _Logger(Rewriter):
    def __init__(self, function: Function, most: int) -> None:
        super().__init__()
        self.routines: list[Callable[..., Any]] = []
        self.left = most
        self.claims = {
            (loop, slot): _Claim(carried(loop)[slot].name or "an array", loop.origin.location)
            for loop in function.body.walk()
            if loop.primitive is FOR
            for slot in _claimed(loop)
        }
        self.open: list[tuple[_Claim, set[Value]]] = []  # With the versions of each one's array.

    def call(self, routine: Callable[..., Any], *operands: Value) -> None:
        self.routines.append(routine)
        number = len(self.routines) - 1
        self.b.emit(call_python, *operands, routine=number, label="log", dtype=BOOL, rank=0)

    def count_iteration(self) -> None:
        self.left -= 1
        if self.left < 0:
            raise LongEnough

    def visit(self, op: Op) -> None:
        outer = list(self.open)
        for (loop, slot), claim in self.claims.items():
            if loop is op:
                self.call(claim.begin, *self[inputs(op)[slot]].shape)
                self.open.append((claim, versions_of(carried(op)[slot], op.blocks[0])))
        for k, operand in enumerate(() if is_region(op) or op.primitive is size else op.operands):
            for claim in (claim for claim, versions in outer if operand in versions):
                axes, numbers = encode(op.primitive.part(op, k) or ())
                writes = op.primitive.writes_in_place and not k
                self.call(partial(claim.touch, axes, writes), *self.all(numbers))
        self.copy_for_python(op)
        self.open = outer

    def copy_for_python(self, op: Op) -> None:
        """The copy runs as plain NumPy, on one thread."""
        if op.primitive is gemm:
            new = self.remapped(op)
            write, (array, *factors) = accumulate if op["adds"] else update, new.operands[:3]
            self.bind(op.result, write.apply(self.b, gemm.selectors(new), array, matmul(*factors)))
        elif op.primitive in (own_copy, threads_for):
            self.bind(op.result, self[op.operands[0]])
        elif op.primitive is FOR:
            self.copy_region(op).mode = replace(op.mode, parallel=False)
        else:
            super().visit(op)

    def visit_block(self, op: Op, block: Block) -> None:
        if op.primitive in LOOPS:
            self.call(self.count_iteration)
        for (loop, _), claim in self.claims.items():
            if loop is op:
                self.call(claim.next_iteration)
        super().visit_block(op, block)
