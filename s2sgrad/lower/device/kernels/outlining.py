"""Outlining: splits a function into kernels and the host code that launches them.

    parallel for i in range(n):         def kernel(x, y, n): y[thread] = f(x[thread])
        y[i] = f(x[i])          ->      launch(kernel, n, x, y, n)

Each parallel loop is a kernel. Whatever else touches elements of arrays is gathered into kernels of
one thread, so that the host waits only for what decides a size, a branch or a loop of its own.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from s2sgrad.ir.dataflow import has_effects, values_read
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import LOOPS, RECURSIVE, carried, inputs, is_region
from s2sgrad.ir.rewriter import Port
from s2sgrad.lower.device.kernels.kernel_body import cell_dtype
from s2sgrad.lower.device.kernels.launches import Launcher
from s2sgrad.lower.device.kernels.placement import (
    device_scalars,
    fits_a_thread,
    is_parallel,
    needs_a_thread,
    numbers_for_cells,
)
from s2sgrad.lower.device.scheduling.nests import is_in_library
from s2sgrad.optimize.pipeline import run_passes
from s2sgrad.optimize.simplify import simplify
from s2sgrad.primitives import device
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import index
from s2sgrad.primitives.layout import Grow, copy
from s2sgrad.primitives.products import gemm
from s2sgrad.primitives.python import call_python


class Outline(NamedTuple):
    host: Function
    cells: int
    numbers: dict[int, str]  # The parameters that fill the first cells: positions and dtypes.


def outline(function: Function, claim: Callable[[str], str]) -> Outline:
    """`claim` gives a kernel its name."""
    outliner = _Outliner(function, claim)
    host = run_passes(outliner.run(function), simplify)
    numbers = {function.parameters.index(each): each.dtype.name for each in outliner.numbers}
    return Outline(host, len(outliner.cells), numbers)


class _Outliner(Launcher):
    def __init__(self, function: Function, claim: Callable[[str], str]) -> None:
        super().__init__(function, claim)
        self.numbers = numbers_for_cells(function)
        self.on_device = device_scalars(function, self.numbers)
        self.cells = {each: position for position, each in enumerate(self.numbers)}

    def run(self, function: Function) -> Function:
        self.copy_parameters(function)
        for each in self.numbers:
            del self.values[each]
        self.visit_all(function.body.ops)
        self.flush()
        return self.b.finish(function.name, list(map(self.output, function.outputs)))

    def output(self, old: Value) -> Value:
        if self.is_on_host(old) or old.dtype != cell_dtype(old.dtype):
            return self[old]
        return device.in_cell(*self.cell(old))

    def visit(self, op: Op) -> None:
        b, primitive = self.b, op.primitive
        has_operands = all(map(self.is_on_host, values_read(op)))
        has_operands = has_operands and not (op.blocks and self.on_device.intersection(op.results))
        if is_parallel(op):
            self.launch_grid(op)
        elif fits_a_thread(op) and (needs_a_thread(op) or not has_operands):
            self.put_off(op)
        elif primitive is empty:
            self.bind(op.result, b.emit(device.allocate, *self.all(op.operands), **op.attributes))
        elif primitive is gemm:
            self.flush()
            new = self.remapped(op)
            array, left, right = new.operands[:3]
            part = index.apply(b, gemm.selectors(new), array)
            b.effect(device.multiply_matrices, part, left, right, adds=op["adds"])
            self.bind(op.result, array)
        elif is_in_library(op) or primitive is copy or isinstance(primitive, Grow):
            self.flush()
            operands = self.all(op.operands)
            self.bind(
                op.result, b.emit(device.in_library, *operands, routine=primitive, **op.attributes)
            )
        else:
            # Checks and prints keep their order.
            is_ordered = has_effects(op) and any(map(has_effects, self.batch.ops))
            if is_ordered or primitive is call_python or (is_region(op) and not fits_a_thread(op)):
                self.flush()
            super().visit(op)

    # The host's own regions

    def copy_region(self, op: Op) -> Op:
        if op.primitive in LOOPS:
            for parameter, result in zip(carried(op), op.results, strict=True):
                if parameter in self.on_device:
                    self.cells[result] = self.cells.setdefault(parameter, len(self.cells))
            self.hand_over(carried(op), inputs(op))
        was_recursive = self.is_recursive
        self.is_recursive |= op.primitive is RECURSIVE
        region = super().copy_region(op)
        self.is_recursive = was_recursive
        return region

    def visit_block(self, op: Op, block: Block) -> None:
        self.visit_all(block.ops)
        if not fits_a_thread(op):
            self.hand_over(op.results, block.yields)

    def hand_over(self, channels: Sequence[Value], sources: Sequence[Value]) -> None:
        pairs = list(zip(channels, sources, strict=True))
        # The moves may overwrite the cell of a loop's parameter.
        self.all(x for channel, x in pairs if channel not in self.on_device and x.op is None)
        self.flush([(channel, x) for channel, x in pairs if channel in self.on_device])

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        return [] if channel in self.on_device else [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [] if channel in self.on_device else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        if values:
            self.bind(channel, values[0])
