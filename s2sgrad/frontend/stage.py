"""Translates a Python function, for arguments of given types."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves, map_leaves
from s2sgrad.frontend import branches, calls, captures, constants, expressions, inlining, statements
from s2sgrad.frontend.arguments import Getter, Spec
from s2sgrad.frontend.context import Context, Findings, Frame, Settings, StartOver, Unreachable
from s2sgrad.frontend.exports import Exporter, returnable
from s2sgrad.frontend.nesting import Tracer
from s2sgrad.frontend.program import Changes, Program, Uses
from s2sgrad.frontend.state import SpoiledError
from s2sgrad.frontend.syntax import Node
from s2sgrad.frontend.values import UNBOUND, Array, Foreign, Object, Output
from s2sgrad.frontend.views import View
from s2sgrad.ir.nodes import FLOAT, Value, const
from s2sgrad.library import registry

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
    while True:
        translator = _Translator(findings, settings)
        try:
            try:
                return translator.translate(function, name, arguments, outputs)
            except SpoiledError as refusal:
                translator.track_more_closely()
                raise UnsupportedError(refusal.problem, refusal.remedy, refusal.location) from None
        except StartOver:
            continue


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

    def track_more_closely(self) -> None:
        """Start over with a costlier way to follow shared memory, if one is left."""
        disturbed = {site for cell, site in self.tied_views.items() if cell.is_written}
        if not disturbed <= self.findings.exact_views:
            self.findings.exact_views |= disturbed
            raise StartOver
        for cause in self.list_causes:
            self.insist([cause])
        if not self.findings.needs_links:
            self.findings.needs_links = True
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
            result = returnable(export(Tracer(self).call(function, given, outputs)))
            changes = Changes(len(export.values), self.changed_objects(export))
        except Unreachable:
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
        )
        ir = self.b.finish(name, export.values + [finals[k] for k in uses.written])
        return Program(ir, result, self.captures, uses, changes)

    def changed_objects(self, export: Exporter) -> list[tuple[Getter, Any]]:
        changed = []
        for container, contents in list(self.state.objects.items()):
            if container.fetch is not None and contents is not container.initial():
                self.captures.changed_kinds.add(container.kind)
                changed.append(
                    (container.fetch, returnable(export(self.with_identities(container))))
                )
        return changed

    def with_identities(self, container: Object) -> Object:
        """A copy in which arrays and objects from outside stand for themselves, not for copies."""
        contents, parameters = self.contents(container), self.b.block.parameters
        arrays = {cell: self.inputs[parameters[k]][1] for k, cell in self.cells.items()}

        def kept(thing: Any) -> Any:
            if (
                isinstance(thing, Array)
                and thing.cell in arrays
                and thing.view == View.whole(thing.cell.rank)
            ):
                return Foreign(np.ndarray, arrays[thing.cell])
            if isinstance(thing, Object):
                return (
                    self.with_identities(thing)
                    if thing.fetch is None
                    else Foreign(thing.kind, thing.fetch)
                )
            return thing

        if isinstance(contents, dict) and container.fetch is not None:
            initial, fetch = container.initial(), container.fetch
            same = [key for key, each in contents.items() if initial.get(key, UNBOUND) is each]
            contents = contents | {
                key: Foreign(object, captures.item_getter(fetch, key)) for key in same
            }
        return self.new(
            container.kind,
            map_leaves(kept, contents) if isinstance(contents, list | dict) else contents,
        )
