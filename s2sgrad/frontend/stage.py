"""Translates a Python function, for arguments of given types."""

from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import map_leaves, named_leaves, with_leaves
from s2sgrad.frontend import calls, expressions, names, statements
from s2sgrad.frontend.arguments import Spec
from s2sgrad.frontend.context import Context, Findings, StartOver, Unreachable
from s2sgrad.frontend.operands import operand
from s2sgrad.frontend.program import Output, Program
from s2sgrad.frontend.state import SpoiledError
from s2sgrad.frontend.syntax import Node
from s2sgrad.frontend.values import Array, Symbolic, describe, number_type
from s2sgrad.ir.nodes import FLOAT, Value, const
from s2sgrad.library import registry


def stage(
    function: Any,
    name: str,
    arguments: dict[Any, tuple[str, Any]],
    *,
    boundscheck: bool,
    specialized: bool,
) -> Program:
    """`arguments` holds, by position or keyword, a name and a tree with `Spec` for its numbers."""
    registry.load()
    findings = Findings()
    while True:
        translator = _Translator(findings, boundscheck=boundscheck, specialized=specialized)
        try:
            return translator.translate(function, name, arguments)
        except StartOver:
            continue
        except SpoiledError as refusal:
            disturbed = {site for cell, site in translator.tied_views.items() if cell.is_written}
            if not disturbed <= findings.exact_views:
                findings.exact_views |= disturbed
                continue
            if findings.needs_links:
                raise UnsupportedError(refusal.problem, refusal.remedy, refusal.location) from None
            findings.needs_links = True


class _Translator(Context):
    def evaluate(self, node: Node) -> Any:
        return expressions.evaluate(self, node)

    def condition(self, node: Node) -> Value:
        return expressions.condition(self, node)

    def execute(self, block: list[Node]) -> None:
        statements.execute(self, block)

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return calls.call(self, function, list(arguments), keywords)

    def translate(self, function: Any, name: str, arguments: dict[Any, tuple[str, Any]]) -> Program:
        given = {key: self.parameters(*argument) for key, argument in arguments.items()}
        positional = [given.pop(key) for key in list(given) if isinstance(key, int)]
        outputs: list[Value] = []

        def output(thing: Any) -> Any:
            thing = self.definite(thing, "the result")
            kind = number_type(thing)
            if kind is not None or isinstance(thing, Array):
                outputs.append(operand(self, thing))
                return Output(len(outputs) - 1, weak=kind is not None and kind[1])
            if isinstance(thing, Symbolic):
                raise UnsupportedError(
                    f"returning {describe(thing)} is not supported",
                    "Return numbers, arrays, and tuples, lists or dicts of them.",
                )
            return thing

        try:
            result = map_leaves(output, self.call(function, *positional, **given))
        except Unreachable:
            ir = self.b.finish(name, [const(0, FLOAT)])
            return Program(ir, Output(0), self.captures, never_returns=True)
        finals = {k: self.read(Array(cell)) for k, cell in self.cells.items()}
        written = [
            k for k, cell in self.cells.items() if cell.is_written or finals[k] is not cell.initial
        ]
        ir = self.b.finish(name, outputs + [finals[k] for k in written])
        row_major = [k for k, cell in self.cells.items() if cell in self.row_major]
        arrays = list(self.cells)
        return Program(ir, result, self.captures, arrays, written, row_major, writes_back=True)

    def parameters(self, name: str, tree: Any) -> Any:
        things = [
            names.parameter(self, leaf, path) if isinstance(leaf, Spec) else leaf
            for path, leaf in named_leaves(tree, name)
        ]
        return with_leaves(tree, things)
