"""Translates a helper once, as a function of its own, for all calls with like arguments.

    a = flux(y[0], p, 0)            function flux(c, p, j): ...
    b = flux(y[1], p, 4)      ->    a = call(y[0], p, 0; callee=flux)
                                    b = call(y[1], p, 4; callee=flux)

The helper is translated on a state of its own, which has only copies of its arguments. It may read
what is outside the whole function, while that is unchanged, and may change the arrays and objects
that it is passed. Anything else raises `NotOutlinable`, and the helper is then inlined.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.calling.forms import Assembler, CallForm, Flattener
from s2sgrad.frontend.calling.inner_derivatives import cut_out
from s2sgrad.frontend.calling.lost_constants import restore_constants
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.outlines import NotOutlinable, Open
from s2sgrad.frontend.values.symbolic import Array, Cell, Object
from s2sgrad.ir.affine import affine
from s2sgrad.ir.calls import emit_call, weight
from s2sgrad.ir.facts import INT_MAX, INT_MIN
from s2sgrad.ir.nodes import Const, Function, Op, Type, Value
from s2sgrad.ir.regions import is_call
from s2sgrad.optimize.inlining import SMALL_MODULE, outlines_everything
from s2sgrad.primitives.checks import assume, require
from s2sgrad.primitives.logic import equal
from s2sgrad.signature.specs import SMALL_AXIS

# Helpers are inlined until a translation has read so many of the user's statements or calls, or
# until their copies outweigh a small module.
MOST_INLINED_STATEMENTS, MOST_INLINED_CALLS = 600, 64
# Only so many sizes of a call are tested for equality by proof.
_MOST_PROVED = 8
_INTEGER_LIMITS = (2**16, 2**24, 2**32, 2**40)
# Results can double at each level of calls. So many count as one statement, up to a limit.
_RESULTS_IN_A_STATEMENT, _MOST_RESULTS = 8, 512

Run = Callable[[Context, Frame, dict[str, Any]], Any]


@dataclass
class _Outline:
    """A callee, and what a caller has to know of it."""

    function: Function
    outer: list[Value]  # What it takes after its arguments.
    reads: set[Cell | Object]  # What is outside the whole function, and has to be unchanged.
    # The form of its result and of its changes to objects. The outputs are the written arrays, the
    # new ones, and the scalars.
    result: Any
    changed: list[int]  # Positions among the objects of the arguments.
    written: list[int]  # Positions among the arrays of the arguments.
    new_arrays: int


def call_helper(cx: Context, frame: Frame, arguments: dict[str, Any], run: Run) -> Any:
    """Translates a call of one of the user's functions. `run` would inline it."""
    if (result := _call_outlined(cx, frame, arguments, run)) is not NotImplemented:
        return result
    block, first = cx.b.block, len(cx.b.block.ops)
    result = run(cx, frame, arguments)
    if cx.frames and not cx.strategy.outlines:
        cx.outlines.inlined.setdefault(frame.definition, {})[frame.site] = weight(block.ops[first:])
    return result


def _call_outlined(cx: Context, frame: Frame, arguments: dict[str, Any], run: Run) -> Any:
    """Emits a call and gives its result, or else gives `NotImplemented`."""
    if not _may_outline(cx, frame):
        return NotImplemented
    given = Flattener(cx)
    try:
        form = given.call(frame, arguments)
        roots = [cx.read(Array(cell)) for cell in given.cells]
    except (NotOutlinable, UnsupportedError):
        return NotImplemented
    # With only constants, the result may be one too.
    if not roots and all(isinstance(each, Const) for each in given.scalars):
        return NotImplemented
    sizes = _size_classes(cx, roots, given)
    dtypes = tuple(each.dtype for each in roots + given.scalars)
    bounds = tuple(_bounds(cx, given.scalars[k]) for k in given.integers)
    place = (
        bool(cx.counts.jitted_depth),
        any(each.recursion for each in cx.frames),
        *map(id, cx.substituted),
    )
    key = frame.definition, frame.function, frame.enclosing, place, form, dtypes, sizes, bounds
    if key not in cx.outlines.made:
        cx.outlines.made[key] = _try_to_outline(cx, frame, run, form, roots, given, sizes)
    outline: _Outline | None = cx.outlines.made[key]
    if outline is None or not _applies(cx, outline, given.cells, given.objects):
        return NotImplemented
    writes = [(given.met.index(given.cells[k]), j) for j, k in enumerate(outline.written)]
    results = emit_call(
        cx.b, outline.function, given.in_order(roots, given.scalars) + outline.outer, writes
    )
    cx.counts.statements += len(results) // _RESULTS_IN_A_STATEMENT
    cx.specializer.helpers[outline.function] = frame.definition
    for holder in outline.reads:
        cx.outlines.note_read(holder)
    for k, value in zip(outline.written, results, strict=False):
        cx.write(Array(given.cells[k]), value)
        # Unlike an assignment, the callee may leave elements as they were.
        given.cells[k].is_replaced = False
    first_scalar = len(outline.written) + outline.new_arrays
    new = [cx.state.allocate(x).cell for x in results[len(outline.written) : first_scalar]]
    assemble = Assembler(cx, given.cells + new, results[first_scalar:], given.objects)
    result, *changes = assemble(outline.result)
    for container, change in zip((given.objects[k] for k in outline.changed), changes, strict=True):
        cx.change(
            container, change if isinstance(change, list) else cx.contents(container) | change
        )
    return result


def _may_outline(cx: Context, frame: Frame) -> bool:
    strategy, settings, handlers = cx.strategy, cx.settings, cx.handlers
    is_plain = settings is cx.first_settings and settings.target != "cuda"
    if not is_plain or settings.frozen_for or settings.keeps_order or settings.watched:
        return False
    if strategy.inlines_all or frame.definition in strategy.kept_inline:
        return False
    is_caught = handlers.try_blocks or handlers.clean_ups or handlers.caught or handlers.is_strict
    if is_caught or cx.gpu.thread or cx.observed:
        return False
    if outlines_everything():
        return True
    cx.counts.calls += 1
    if (sites := cx.outlines.inlined.get(frame.definition)) and frame.site not in sites:
        cx.outlines.repeated += next(iter(sites.values()))
    if (
        cx.counts.statements > MOST_INLINED_STATEMENTS
        or cx.counts.calls > MOST_INLINED_CALLS
        or cx.outlines.repeated > SMALL_MODULE
    ):
        strategy.outlines.require()
    return bool(strategy.outlines and cx.frames)


def _size_classes(cx: Context, roots: list[Value], given: Flattener) -> tuple[Hashable, ...]:
    """For each size: itself if constant, or else the first equal one, and whether it is long."""
    sizes = [size for root in roots for size in root.shape] + [
        given.scalars[k] for k in given.lengths
    ]
    firsts: dict[Value, int] = {}

    def describe(position: int, size: Value) -> Hashable:
        if isinstance(size, Const):
            return int(size.number)
        if size not in firsts:
            same = (k for x, k in list(firsts.items())[:_MOST_PROVED] if cx.b.facts.equal(x, size))
            firsts[size] = next(same, position)
        return firsts[size], cx.b.facts.proves(affine(size) - SMALL_AXIS - 1)

    return tuple(describe(*pair) for pair in enumerate(sizes))


def _bounds(cx: Context, integer: Value) -> tuple[int, int]:
    """A wide range that it lies in. With that, the callee needs few tests for overflow."""
    low, high = cx.b.facts.interval(integer)
    limit = next((x for x in _INTEGER_LIMITS if -x <= low and high <= x), INT_MAX)
    return 0 if low >= 0 else INT_MIN if limit == INT_MAX else -limit, limit


def _try_to_outline(
    cx: Context,
    frame: Frame,
    run: Run,
    form: CallForm,
    roots: list[Value],
    given: Flattener,
    sizes: tuple[Any, ...],
) -> _Outline | None:
    b, before, forbidden = cx.b, cx.state, dict(cx.escaped.forbidden)
    with b.inside(b.scopes[0]):
        scope = b.scope()
    cx.state = State(links=None if before.links is None else {})
    cx.outlines.open.append(Open(len(cx.frames)))
    try:
        with b.inside(scope):
            cells, scalars = _parameters(cx, roots, given, sizes)
            arguments = Assembler(cx, cells, scalars)
            inner = arguments(form.arguments)
            cx.state.variables |= {key: arguments(each) for key, each in form.variables}
            start = cx.state.copy()
            result = run(cx, replace(frame, loops=[]), inner)
            summary, scope.block.yields = _summarized(cx, start, cells, arguments.objects, result)
        if cx.escaped.forbidden != forbidden:
            raise NotOutlinable
    except (NotOutlinable, Unreachable, UnsupportedError):
        # A refusal may be for want of a constant. If not, inlining meets it again.
        cx.escaped.forbidden = forbidden
        return None
    finally:
        cx.state, reads = before, cx.outlines.open.pop().reads
    restore_constants(cx, scope.block)
    function, outer = cut_out(scope.block, frame.definition.name)
    return _Outline(_shared(cx, frame, function), outer, reads, *summary)


def _parameters(
    cx: Context, roots: list[Value], given: Flattener, classes: tuple[Any, ...]
) -> tuple[list[Cell], list[Value]]:
    b, sizes, cells = cx.b, list[Value](), []

    def assume_class(size: Value) -> None:
        if isinstance(kind := classes[len(sizes)], tuple):
            first, is_long = kind
            b.effect(assume, size > SMALL_AXIS if is_long else size >= 0)
            b.effect(assume, equal(size, sizes[first] if first < len(sizes) else size))
        sizes.append(size)

    for root, cell in zip(roots, given.cells, strict=True):
        parameter = b.parameter(root.type, given.labels[cell])
        cells.append(cx.state.allocate(parameter).cell)
        for size in parameter.shape:
            assume_class(size)
    pairs = zip(given.scalars, given.names, strict=True)
    scalars = [b.parameter(Type(value.dtype), name) for value, name in pairs]
    for k in given.lengths:
        assume_class(scalars[k])
    for k in given.integers:
        low, high = _bounds(cx, given.scalars[k])
        b.effect(assume, scalars[k] >= low)
        b.effect(assume, scalars[k] <= high)
    cx.examples.originals |= zip(b.block.parameters, roots + given.scalars, strict=True)
    b.block.parameters = given.in_order(b.block.parameters, scalars)
    return cells, scalars


def _summarized(
    cx: Context, start: State, cells: list[Cell], objects: list[Object], result: Any
) -> tuple[tuple[Any, list[int], list[int], int], list[Value]]:
    """The last fields of an `_Outline`, and the values that the function gives."""
    state, returned = cx.state, Flattener(cx, cells, objects)
    returned.is_result = True
    changed = [k for k, x in enumerate(objects) if state.held_by(x) is not start.held_by(x)]
    changes = [_change(start.held_by(objects[k]), state.held_by(objects[k])) for k in changed]
    form = returned((result, *changes), "result")
    new = returned.cells[len(cells) :]
    if len(returned.met) > _MOST_RESULTS:
        raise NotOutlinable
    outer = [cell for cell in cx.inputs.cells.values() if state.stored(cell) is not cell.initial]
    older = [each for each in state.objects if each.fetch]
    if outer or any(state.held_by(each) is not start.held_by(each) for each in older):
        raise NotOutlinable
    for cell in new:
        others = state.overlapping(cell) - {cell}
        is_shared = any(x in returned.cells or x.initial is not None for x in others)
        if is_shared or cell.initial is not None or cell.is_read_only:
            raise NotOutlinable
    known_objects = {*returned.objects, *older}
    for each in returned.objects[len(objects) :]:
        if each.fetch or state.aliases_of(each) & known_objects:
            raise NotOutlinable
    if any(op.primitive.has_effect and not _is_check(op) for op in cx.b.block.walk()):
        raise NotOutlinable
    if any(map(state.is_outdated, cx.inputs.cells.values())):
        raise NotOutlinable
    finals = [cx.read(Array(cell)) for cell in returned.cells]
    written = [k for k, cell in enumerate(cells) if cell.is_written]
    return (form, changed, written, len(new)), [
        *(finals[k] for k in written),
        *finals[len(cells) :],
        *returned.scalars,
    ]


def _change(old: Any, new: Any) -> list[Any] | dict[Any, Any]:
    """All the items of a list, or the entries of a dict or an instance that are new."""
    if isinstance(new, list):
        return new
    if not (isinstance(new, dict) and list(new)[: len(old)] == list(old)):
        raise NotOutlinable
    return {key: each for key, each in new.items() if key not in old or each is not old[key]}


def _is_check(op: Op) -> bool:
    return op.primitive in (assume, require) or is_call(op)


def _shared(cx: Context, frame: Frame, function: Function) -> Function:
    """A Python float and a NumPy one give different forms, but often the same code."""
    made = (x.function for key, x in cx.outlines.made.items() if x and key[0] is frame.definition)
    fingerprint = cx.outlines.fingerprint
    like = (x for x in made if x.size() == function.size())
    return next((x for x in like if fingerprint(x) == fingerprint(function)), function)


def _applies(cx: Context, outline: _Outline, cells: list[Cell], objects: list[Object]) -> bool:
    """Whether the callee's view of memory holds at this call."""
    state = cx.state
    for each in outline.reads:
        if isinstance(each, Object):
            if each in state.objects and state.objects[each] is not each.initial():
                return False
        elif state.stored(each) is not each.initial or state.is_outdated(each):
            return False
    for container in (objects[k] for k in outline.changed):
        if container in outline.reads or state.aliases_of(container) & {*objects, *outline.reads}:
            return False
    for cell in (cells[k] for k in outline.written):
        near = state.overlapping(cell)
        is_plain = not any(x.is_read_only or x in cx.copies.widened for x in near)
        if not is_plain or near & {*cells, *outline.reads} != {cell} or cell in outline.reads:
            return False
    return True
