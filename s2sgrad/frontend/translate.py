"""Translates a function for given argument types, and restarts until a strategy succeeds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.substitutes import SUBSTITUTES
from s2sgrad.core.trees import leaves
from s2sgrad.frontend import intrinsics, statements
from s2sgrad.frontend.aliasing.escalation import track_aliases_more_closely
from s2sgrad.frontend.aliasing.state import InvalidatedError
from s2sgrad.frontend.boundary import inputs
from s2sgrad.frontend.boundary.changes import changes, report_progress
from s2sgrad.frontend.boundary.outputs import Exporter, returnable
from s2sgrad.frontend.calling import calls
from s2sgrad.frontend.calling.helpers import leave_to_python
from s2sgrad.frontend.calling.inner_derivatives import Tracer
from s2sgrad.frontend.calling.lost_constants import restore_constants
from s2sgrad.frontend.context import Context, Recursive, Unreachable
from s2sgrad.frontend.control import branches, checks
from s2sgrad.frontend.nesting import nesting_depth
from s2sgrad.frontend.objects.array_classes import refuse_as_result
from s2sgrad.frontend.paths.exits import promote, try_out
from s2sgrad.frontend.restarts import Choices, Restart, Strategy, TooLongError
from s2sgrad.frontend.rules import solvers  # noqa: F401 - it has intrinsics
from s2sgrad.frontend.settings import Settings
from s2sgrad.frontend.values.symbolic import Array
from s2sgrad.ir.nodes import FLOAT, const
from s2sgrad.library import registry
from s2sgrad.optimize.steady_sizes import steady_sizes
from s2sgrad.signature.getters import Attribute, Fixed, Item
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Program, Uses
from s2sgrad.signature.specs import Spec

MOST_RESTARTS, MOST_SURVEYS = 500, 4
_STEPS = Recursive(statements.execute, calls.call, branches.branch, checks.check, report_progress)

# By position or keyword: a name, a tree with a `Spec` for each number, and its key in the call.
Arguments = dict[Any, tuple[str, Any, Any]]
_Attempt = Callable[[Context], Program]


def translate(
    function: Any,
    name: str,
    arguments: Arguments,
    outputs: Any,
    static: Sequence[Any],
    settings: Settings,
) -> Program:
    """`outputs` and `static` hold keys of `arguments`."""
    registry.load()
    intrinsics.load()
    fixed = leaves([arguments[key][1] for key in static if key in arguments])
    exact = {(each.source, None): None for each in fixed if isinstance(each, Spec)}
    # A call that is compiled again, for a form or a path, need not make the same restarts.
    key = (
        Strategy,
        id(function),
        settings.order,
        settings.keeps_order,
        settings.frozen_for,
        settings.profile.lists_streams,
    )
    strategy = settings.call.outcomes.setdefault(key, Strategy(exact=Choices(exact)))

    def attempt(cx: Context) -> Program:
        return _translate(cx, function, name, arguments, outputs)

    try:
        return _with_restarts(attempt, strategy, settings)
    except UnsupportedError as refusal:
        del settings.call.outcomes[key]
        if not isinstance(refusal, TooLongError):
            found = _survey(attempt, strategy, settings)
            refusal.others = refusal.others + [x for x in found if x.location != refusal.location]
        raise


def _survey(attempt: _Attempt, strategy: Strategy, settings: Settings) -> list[UnsupportedError]:
    for _ in range(MOST_SURVEYS):
        cx = Context(strategy, settings, _STEPS)
        found = cx.paths.survey = {}
        try:
            attempt(cx)
        except Restart:
            continue
        # What follows a refusal may fail in any way.
        except Exception:
            break
        break
    return list(found.values())


def _with_restarts(attempt: _Attempt, strategy: Strategy, settings: Settings) -> Program:
    for _ in range(MOST_RESTARTS):
        cx = Context(strategy, settings, _STEPS)
        with suppress(Restart), _escalating(cx):
            return attempt(cx)
    raise UnsupportedError(
        f"this function needs over {MOST_RESTARTS} of its integers, sizes and loops compiled in",
        "Keep the data that they select from in NumPy arrays.",
    )


@contextmanager
def _escalating(cx: Context) -> Iterator[None]:
    """Turns a refusal into a restart, where a costlier way to translate the function is left."""
    try:
        yield
    except UnsupportedError as refusal:
        strategy, is_too_long = cx.strategy, isinstance(refusal, TooLongError)
        if cx.paths.has_leftovers:
            raise Restart from None
        if isinstance(refusal, InvalidatedError):
            track_aliases_more_closely(cx)
        if cx.specializer.has_tables:
            strategy.unrolls_tables.require()
        may_inline = any(cx.outlines.made.values()) and not is_too_long
        # A package has many helpers, so all are inlined only for want of a constant.
        may_inline &= cx.paths.wants_constant or not cx.paths.obstacle(refusal).is_in_package
        strategy.inlines_all.attempt(refusal, applies=may_inline)
        if cx.paths.obstacle(refusal).is_in_package:
            leave_to_python(cx, refusal, only_if_sure=True)
        promote(cx, cx.paths.wanted)
        leave_to_python(cx, refusal)
        if isinstance(refusal, InvalidatedError):
            plain = UnsupportedError(refusal.problem, refusal.remedy, refusal.location)
            plain.calls = refusal.calls
            raise plain from None
        raise


def _translate(
    cx: Context, function: Any, name: str, arguments: Arguments, outputs: Any
) -> Program:
    given = {
        key: inputs.argument(cx, tree, label, Item(lambda call: call.arguments, place))
        for key, (label, tree, place) in arguments.items()
    }
    cx.captures.guards["substitutes"] = Attribute(Fixed(SUBSTITUTES), "pairs"), SUBSTITUTES.pairs
    export, parameters = Exporter(cx, constants=True), cx.b.block.parameters
    try:
        returned = Tracer(cx).call(function, given, outputs)
        result = returnable(export(returned))
        if cx.settings.order:
            refuse_as_result(export.objects)
        left_behind = changes(cx, export.values, returned, result)
    except Unreachable:
        restore_constants(cx, cx.b.block)
        cx.captures.leaves_traces |= any(cell.is_written for cell in cx.inputs.cells.values())
        ir = cx.b.finish(name, [const(0, FLOAT)])
        try_out(cx, ir)
        return Program(ir, Output(0), cx.captures, never_returns=True)
    if cx.paths.has_leftovers:
        raise Restart
    restore_constants(cx, cx.b.block)
    cells = cx.inputs.cells
    finals = {k: cx.read(Array(cell)) for k, cell in cells.items()}
    uses = Uses(
        list(cells),
        [k for k, cell in cells.items() if cell.is_written or finals[k] is not cell.initial],
        [k for k, cell in cells.items() if cell in cx.inputs.row_major],
        {parameters.index(each): reason for each, reason in cx.inputs.held_constant.items()},
        [k for k, cell in cells.items() if cell.is_overwritten],
        [k for k, cell in cells.items() if cell.is_replaced],
    )
    cx.captures.leaves_traces |= bool(uses.written)
    cx.captures.outer_objects = frozenset(cx.inputs.objects)
    first_captured = len(parameters) - len(cx.captures.inputs)
    if any(k >= first_captured for k in uses.written) and cx.effects.readers:
        raise cx.effects.readers[0]
    if cx.effects.callbacks and (
        any(k >= first_captured for k in uses.written)
        or any(fetch in cx.captures.containers for fetch, _ in left_behind.objects)
    ):
        raise cx.effects.callbacks[0]
    ir = cx.b.finish(name, export.values + [finals[k] for k in uses.written])
    try_out(cx, ir)
    if cx.settings.guesses_sizes:
        ir = steady_sizes(ir, [cx.inputs.sources[each][1](cx.settings.call) for each in parameters])
    cx.captures.depth = nesting_depth(ir)
    return Program(ir, result, cx.captures, uses, left_behind)
