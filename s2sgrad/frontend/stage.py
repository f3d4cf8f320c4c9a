"""Translates a Python function, for arguments of given types."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend import constants, expressions, statements
from s2sgrad.frontend.calling import calls, inlining
from s2sgrad.frontend.calling.nesting import Tracer
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.control import branches
from s2sgrad.frontend.findings import Findings, Settings, StartOver
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.outside import captures
from s2sgrad.frontend.outside.arguments import Spec
from s2sgrad.frontend.outside.changes import changes, report_progress
from s2sgrad.frontend.outside.exports import Exporter, returnable
from s2sgrad.frontend.outside.program import Program, Uses
from s2sgrad.frontend.reading.syntax import Node
from s2sgrad.frontend.rules import solvers  # noqa: F401 - it has intrinsics
from s2sgrad.frontend.things.state import SpoiledError
from s2sgrad.frontend.things.values import Array, Output
from s2sgrad.ir.nodes import FALSE, FLOAT, Value, const
from s2sgrad.library import registry
from s2sgrad.optimize.steady_sizes import steady_sizes

MOST_ATTEMPTS = 500

# By position or keyword: a name, a tree with a `Spec` for each number, and its key in the call.
Arguments = dict[Any, tuple[str, Any, Any]]


def stage(
    function: Any,
    name: str,
    arguments: Arguments,
    outputs: Any,
    static: Sequence[Any],
    settings: Settings,
) -> Program:
    """`outputs` and `static` hold keys of `arguments`."""
    registry.load()
    fixed = [
        x
        for key in static
        if key in arguments
        for x in leaves(arguments[key][1])
        if isinstance(x, Spec)
    ]
    findings = Findings(exact={(spec.source, None) for spec in fixed})
    for _ in range(MOST_ATTEMPTS):
        translator = _Translator(findings, settings)
        try:
            try:
                return translator.translate(function, name, arguments, outputs)
            except SpoiledError as refusal:
                translator.track_more_closely()
                raise UnsupportedError(refusal.problem, refusal.remedy, refusal.location) from None
        except StartOver:
            continue
        except UnsupportedError:
            if not translator.has_tables:
                raise
            findings.unrolls_tables = True
    raise UnsupportedError(
        f"this function needs over {MOST_ATTEMPTS} of its integers, sizes and loops compiled in",
        "Keep the data that they select from in NumPy arrays.",
    )


class _Translator(Context):
    def evaluate(self, node: Node) -> Any:
        return expressions.evaluate(self, node)

    def condition(self, node: Node) -> Value:
        return expressions.condition(self, node)

    def execute(self, block: list[Node]) -> None:
        statements.execute(self, block)

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return calls.call(self, function, list(arguments), keywords)

    def run(self, frame: Frame, arguments: dict[str, Any]) -> Any:
        return inlining.run(self, frame, arguments)

    def branch(
        self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        return branches.branch(self, condition, then, otherwise)

    def insist(self, values: Sequence[Value]) -> None:
        constants.insist(self, values)

    def report_progress(self, unless: Value | None) -> None:
        def report() -> list[Value]:
            with contextlib.suppress(Unreachable):
                while self.clean_ups and unless is not None:
                    *self.clean_ups, (count, clean_up) = self.clean_ups
                    self.frames = before[1][:count]
                    clean_up()
                if not self.settings.order:
                    with self.changing(keeps_order=False):
                        report_progress(self)
            return []

        before = self.state, self.frames, self.attempts, self.clean_ups
        self.state, self.attempts = self.state.copy(), []
        self.b.branch(FALSE if unless is None else unless, list, report)
        self.state, self.frames, self.attempts, self.clean_ups = before

    def track_more_closely(self) -> None:
        disturbed = {site for cell, site in self.tied_views.items() if cell.is_written}
        if not disturbed <= self.findings.exact_views:
            self.findings.exact_views |= disturbed
            raise StartOver
        for cause in self.list_causes:
            self.insist([cause])
        if not self.findings.needs_links:
            self.findings.needs_links = True
            raise StartOver
        if self.captures.watched and not self.findings.taps_in_place:
            self.findings.taps_in_place = True
            raise StartOver

    def translate(self, function: Any, name: str, arguments: Arguments, outputs: Any) -> Program:
        given = {
            key: captures.argument(
                self, tree, label, captures.item_getter(lambda call: call.arguments, place)
            )
            for key, (label, tree, place) in arguments.items()
        }
        export, parameters = Exporter(self, constants=True), self.b.block.parameters
        try:
            returned = Tracer(self).call(function, given, outputs)
            result = returnable(export(returned))
            left_behind = changes(self, export.values, returned, result)
        except Unreachable:
            self.captures.leaves_traces |= any(cell.is_written for cell in self.cells.values())
            ir = self.b.finish(name, [const(0, FLOAT)])
            return Program(ir, Output(0), self.captures, never_returns=True)
        finals = {k: self.read(Array(cell)) for k, cell in self.cells.items()}
        uses = Uses(
            list(self.cells),
            [
                k
                for k, cell in self.cells.items()
                if cell.is_written or finals[k] is not cell.initial
            ],
            [k for k, cell in self.cells.items() if cell in self.row_major],
            {parameters.index(each): reason for each, reason in self.held_constant.items()},
            [k for k, cell in self.cells.items() if cell.is_overwritten],
            [k for k, cell in self.cells.items() if cell.is_replaced],
        )
        self.captures.leaves_traces |= bool(uses.written)
        first_captured = len(parameters) - len(self.captures.inputs)
        if self.callbacks and (
            any(k >= first_captured for k in uses.written)
            or any(fetch in self.captures.containers for fetch, _ in left_behind.objects)
        ):
            raise self.callbacks[0]
        ir = self.b.finish(name, export.values + [finals[k] for k in uses.written])
        if self.settings.guesses_sizes and self.settings.experience.guesses_sizes:
            ir = steady_sizes(ir, [self.inputs[each][1](self.settings.call) for each in parameters])
        return Program(ir, result, self.captures, uses, left_behind)
