"""`jacobian` and `hessian`: one derivative for each element, in a compiled loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.api.derivation import Assembly, Derivation, Transform, inner_program
from s2sgrad.api.parameters import Arguments
from s2sgrad.api.reverse_mode import float_outputs
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.autodiff.reverse import Reverse
from s2sgrad.core.errors import ResultError
from s2sgrad.core.options import Wrt
from s2sgrad.core.records import Complex, Packed
from s2sgrad.core.trees import assemble, children, leaves, map_leaves
from s2sgrad.frontend.findings import Settings
from s2sgrad.frontend.outside.program import Program
from s2sgrad.frontend.things.values import Output
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, ZERO, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives import python
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count, empty, full, zeros_like
from s2sgrad.primitives.indexing import Selector, update

MODES = ("auto", "forward", "reverse")

Blocks = dict[tuple[int, int], Value]  # By the positions of an output and an argument.


class Jacobian(Transform):
    """The result has the structure of the outputs, and in each leaf that of the arguments."""

    suffix = "jacobian"

    def __init__(self, inner: Derivation, wrt: Wrt, mode: str = "auto") -> None:
        if mode not in MODES:
            raise ValueError(f"mode is {mode!r}; the modes are {', '.join(MODES)}")
        super().__init__(inner, wrt)
        self.mode = mode

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = inner_program(self, specs, settings)
        if not any(isinstance(leaf, Output) for leaf in leaves(inner.result)):
            raise ResultError(f"{self.inner.name} returns no number or array to differentiate")
        assembly = Assembly(self, specs, inner)
        table = _Table(assembly)
        if self.mode == "auto":
            blocks = assembly.b.branch(table.is_tall(), table.by_columns, table.by_rows)
        else:
            blocks = table.by_columns() if self.mode == "forward" else table.by_rows()
        found = dict(zip(table.pairs, blocks, strict=True))
        trees = self.grouped([assembly.given[key] for key in self.keys])

        def block(output: Output, leaf: Any) -> Any:
            if not isinstance(leaf, Value):
                return leaf
            if leaf in assembly.constant:
                return assembly.output(leaf)
            pair = output.position, assembly.arguments.index(leaf)
            value = table.outputs[output.position]
            zeros = assembly.b.emit(full, const(0, _dtype(value, leaf)), *value.shape, *leaf.shape)
            return assembly.output(found.get(pair, zeros))

        def blocks_of(output: Output, tree: Any) -> Any:
            items = children(tree)
            if items is None:
                return block(output, tree)
            if isinstance(tree, Packed):
                return Packed(
                    block(output, tree.values), None, range(table.outputs[output.position].rank)
                )
            return assemble(tree, items, [blocks_of(output, each) for each in items.values()])

        def row(output: Any) -> Any:
            return blocks_of(output, trees) if isinstance(output, Output) else output

        if _has_complex(trees) and _has_complex(inner.result):
            raise ResultError(
                "a Jacobian of complex results by complex arguments is not supported. "
                "Return the real and imaginary parts, or use jvp or vjp."
            )
        return assembly.finish(map_leaves(row, inner.result))


class Hessian(Jacobian):
    suffix = "hessian"

    def __init__(self, inner: Derivation, wrt: Wrt) -> None:
        super().__init__(inner, wrt, "forward")
        self.inner = Jacobian(inner, wrt, "reverse")


def _has_complex(tree: Any) -> bool:
    return isinstance(tree, Complex) or any(map(_has_complex, (children(tree) or {}).values()))


def _dtype(output: Value, argument: Value) -> np.dtype[Any]:
    return np.result_type(*[each.dtype for each in (output, argument) if each.is_float] or [FLOAT])


class _Table:
    """The blocks of a Jacobian: one for each floating-point output and argument."""

    def __init__(self, assembly: Assembly) -> None:
        self.b, self.function, self.arguments = (
            assembly.b,
            assembly.inner.function,
            assembly.arguments,
        )
        self.rows, self.columns = float_outputs(assembly.inner), assembly.active()
        self.pairs = [(row, column) for row in self.rows for column in self.columns]
        self.start = (
            python.mark(self.b) if any(map(python.calls_python, self.function.body.ops)) else None
        )
        self.outputs = inline(self.b, self.function, self.arguments)

    def again(self) -> list[Value]:
        """The arguments for one more run, which repeats the first one's draws and no print."""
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

            def derivatives(unit: Value, column: int = column) -> list[Value]:
                _, tangents = jvp(self.b, self.function, self.again(), {column: unit})
                return [tangents[row] for row in self.rows]

            pairs = [(row, column) for row in self.rows]
            blocks |= self.fill(pairs, self.arguments[column], derivatives, leading=False)
        return [blocks[pair] for pair in self.pairs]

    def by_rows(self) -> list[Value]:
        reverse = Reverse(self.function, self.columns, self.rows)
        if [self.outputs[row].rank for row in self.rows] == [0]:
            seeds: list[Value] = [const(1, self.outputs[self.rows[0]].dtype)]
            _, gradients = reverse.together(self.b, self.again(), seeds)
            return [convert(each, dtype=_dtype(seeds[0], each)) for each in gradients]
        blocks: Blocks = {}
        _, residuals = reverse.forward(self.b, self.again())
        for row in self.rows:

            def derivatives(unit: Value, row: int = row) -> list[Value]:
                seeds = [
                    unit if k == row else zeros_like(self.b, self.outputs[k]) for k in self.rows
                ]
                return reverse.backward(self.b, residuals, seeds)

            pairs = [(row, column) for column in self.columns]
            blocks |= self.fill(pairs, self.outputs[row], derivatives, leading=True)
        return [blocks[pair] for pair in self.pairs]

    def fill(
        self,
        pairs: list[tuple[int, int]],
        varied: Value,
        derivatives: Callable[[Value], list[Value]],
        leading: bool,
    ) -> Blocks:
        """The blocks whose `leading` or trailing axes run over the elements of `varied`."""
        b = self.b

        def over(position: list[Value], blocks: list[Value]) -> list[Value]:
            if len(position) < varied.rank:
                size = varied.shape[len(position)]
                return b.loop(
                    size, blocks, lambda k, *blocks: over([*position, k], list(blocks)), "k"
                )
            parts = derivatives(
                _put(b, zeros_like(b, varied), list(position), const(1, varied.dtype))
            )
            rests: list[list[Selector]] = [[None] * part.rank for part in parts]
            return [
                _put(b, block, [*position, *rest] if leading else [*rest, *position], part)
                for block, part, rest in zip(blocks, parts, rests, strict=True)
            ]

        def blank(row: int, column: int) -> Value:
            output, argument = self.outputs[row], self.arguments[column]
            shape, dtype = (*output.shape, *argument.shape), _dtype(output, argument)
            return (
                b.emit(empty, *shape, dtype=dtype).called("jacobian") if shape else const(0, dtype)
            )

        return dict(zip(pairs, over([], [blank(*pair) for pair in pairs]), strict=True))


def _put(b: Builder, array: Value, selectors: list[Selector], part: Value) -> Value:
    part = convert(part, dtype=array.dtype)
    return update.apply(b, selectors, array, part) if array.rank else part
