"""`jacobian` and `hessian` take one derivative for each element, in a compiled loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.api.assembly import Assembly
from s2sgrad.api.derivation import Derivation, Transform, inner_program
from s2sgrad.api.parameters import Arguments
from s2sgrad.autodiff.checkpoints import Budget
from s2sgrad.autodiff.directions import directions_for, first_rows, tabulate
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.autodiff.reverse import Reverse
from s2sgrad.core.errors import ResultError, UnsupportedError
from s2sgrad.core.options import Wrt
from s2sgrad.core.records import Complex
from s2sgrad.core.trees import leaves_of, map_instances, nodes
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.nodes import FLOAT, ZERO, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives import python
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count, full, zeros_like
from s2sgrad.primitives.indexing import Span, index, update
from s2sgrad.primitives.layout import reshape, transpose
from s2sgrad.primitives.watching import tap
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Program

MODES = ("auto", "forward", "reverse")

Blocks = dict[tuple[int, int], Value]  # By the positions of an output and an argument.


class Jacobian(Transform):
    """The result has the structure of the outputs, and in each leaf that of the arguments."""

    suffix = "jacobian"

    def __init__(self, inner: Derivation, wrt: Wrt, mode: str = "auto") -> None:
        super().__init__(inner, wrt)
        if mode not in MODES:
            raise ValueError(f"mode is {mode!r}; the modes are {', '.join(MODES)}")
        self.mode = mode

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = inner_program(self, specs, settings)
        assembly = Assembly(self, specs, inner)
        result = assembly.differentiable_result(may_be_empty=False)
        table = _Table(assembly, settings.budget)
        if self.mode == "auto":
            blocks = assembly.b.branch(table.is_tall(), table.by_columns, table.by_rows)
        else:
            blocks = table.by_columns() if self.mode == "forward" else table.by_rows()
        found = dict(zip(table.pairs, blocks, strict=True))
        trees = assembly.wrt()

        def block(output: Output | Complex, leaf: Value) -> Any:
            if isinstance(output, Complex):
                return Complex(block(output.real, leaf), block(output.imag, leaf))
            pair = output.position, assembly.position(leaf)
            value = table.outputs[output.position]
            zeros = assembly.b.emit(
                full, const(0, result_dtype(value, leaf)), *value.shape, *leaf.shape
            )
            return assembly.output(found.get(pair, zeros))

        def rows(part: Output | Complex) -> Any:
            rank = table.outputs[leaves_of(Output, part)[0].position].rank
            return assembly.by_arguments(trees, partial(block, part), range(rank))

        if has_complex(trees) and has_complex(inner.result):
            raise ResultError(
                "a Jacobian of complex results by complex arguments is not supported. "
                "Return the real and imaginary parts, or use jvp or vjp."
            )
        return assembly.finish(map_instances(Output | Complex, rows, result))


class Hessian(Jacobian):
    suffix = "hessian"

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        super().__init__(inner, wrt, "forward")
        self.inner = Jacobian(inner, wrt, "reverse")


def has_complex(tree: Any) -> bool:
    return any(isinstance(each, Complex) for each in nodes(tree))


def result_dtype(output: Value, argument: Value) -> np.dtype[Any]:
    return np.result_type(*[each.dtype for each in (output, argument) if each.is_float] or [FLOAT])


class _Table:
    """The blocks of a Jacobian: one for each floating-point output and argument."""

    def __init__(self, assembly: Assembly, budget: Budget | None) -> None:
        self.assembly, self.budget, self.b = assembly, budget, assembly.b
        self.function, self.arguments = assembly.inner.function, assembly.arguments
        self.rows, self.columns = assembly.float_outputs(), assembly.active()
        self.pairs = [(row, column) for row in self.rows for column in self.columns]
        if taps := [op for op in self.function.body.walk() if op.primitive is tap]:
            raise UnsupportedError(
                "watching inside a Jacobian is not supported, since it runs this line many times",
                "Watch its arguments and its result instead.",
                taps[0].origin.location,
            )
        self.start = (
            python.mark(self.b) if any(map(python.calls_python, self.function.body.ops)) else None
        )
        self.outputs = inline(self.b, self.function, self.arguments)

    def again(self) -> list[Value]:
        """Returns the arguments for one more run, which replays the draws and prints nothing."""
        if self.start is not None:
            python.rewind(self.b, self.start)
        return self.arguments

    def is_tall(self) -> Value:
        """Whether forward mode needs no more passes than reverse mode."""
        passes = sum((element_count(self.outputs[k]) for k in self.rows), ZERO)
        if len(self.rows) == 1 and not self.outputs[self.rows[0]].rank:
            passes = const(0) if any(self.arguments[k].rank for k in self.columns) else passes
        return sum((element_count(self.arguments[k]) for k in self.columns), ZERO) <= passes

    def by_columns(self) -> list[Value]:
        blocks: Blocks = {}
        for column in self.columns:

            def derivatives(units: list[Value], column: int = column) -> list[list[Value]]:
                directions = [{column: unit} for unit in units]
                _, *tangents = jvp(self.b, self.function, self.again(), *directions)
                tangents = [self.assembly.unless_overflowed(x, self.outputs) for x in tangents]
                return [[each[row] for row in self.rows] for each in tangents]

            pairs, width = [(row, column) for row in self.rows], directions_for(self.function)
            blocks |= self.fill(pairs, self.arguments[column], derivatives, width, leading=False)
        return [blocks[pair] for pair in self.pairs]

    def by_rows(self) -> list[Value]:
        reverse = Reverse(self.function, self.columns, self.rows, self.budget, tests_overflow=True)
        if [self.outputs[row].rank for row in self.rows] == [0]:
            seeds: list[Value] = [const(1, self.outputs[self.rows[0]].dtype)]
            _, gradients = reverse.together(self.b, self.again(), seeds)
            return [convert(each, dtype=result_dtype(seeds[0], each)) for each in gradients]
        blocks: Blocks = {}
        _, residuals = reverse.forward(self.b, self.again())
        for row in self.rows:

            def derivatives(units: list[Value], row: int = row) -> list[list[Value]]:
                seeds = [
                    units[0] if k == row else zeros_like(self.b, self.outputs[k]) for k in self.rows
                ]
                return [reverse.backward(self.b, residuals, seeds)]

            pairs = [(row, column) for column in self.columns]
            blocks |= self.fill(pairs, self.outputs[row], derivatives, 1, leading=True)
        return [blocks[pair] for pair in self.pairs]

    def fill(
        self,
        pairs: list[tuple[int, int]],
        varied: Value,
        derivatives: Callable[[list[Value]], list[list[Value]]],
        width: int,
        leading: bool,
    ) -> Blocks:
        """Builds the blocks whose `leading` or trailing axes run over the elements of `varied`.

        `derivatives` takes `width` directions at once. Those past the last element are zero.
        """
        b, count = self.b, element_count(varied)
        ends = [(self.outputs[row], self.arguments[column]) for row, column in pairs]
        dtypes, others = [result_dtype(*pair) for pair in ends], [pair[leading] for pair in ends]
        if not varied.rank:
            (parts,) = derivatives([const(1, varied.dtype)])
            return {
                k: convert(x, dtype=dtype) for k, x, dtype in zip(pairs, parts, dtypes, strict=True)
            }

        def unit(position: Value) -> Value:
            zeros = b.emit(full, const(0, varied.dtype), count + (width - 1)).called("direction")
            ones = update.apply(b, [position], zeros, const(1, varied.dtype))
            return reshape(index.apply(b, [Span(ZERO, count)], ones), *varied.shape)

        def block(table: Value) -> Value:
            rows = first_rows(b, table, count)
            if leading:
                return reshape(rows, *varied.shape, *rows.shape[1:])
            columns = transpose(rows, order=(*range(1, rows.rank), 0))
            return reshape(columns, *rows.shape[1:], *varied.shape)

        likes = [Value(dtype, other.shape) for other, dtype in zip(others, dtypes, strict=True)]
        tables = tabulate(
            b, count, width, likes, lambda places: derivatives(list(map(unit, places)))
        )
        return dict(zip(pairs, map(block, tables), strict=True))
