"""Where a constant is needed and a run-time value is found, the code is specialised further.

An axis, a key or the number of `*arguments` may come from an integer argument, the size of an
array or the counter of a loop. The first two are then compiled in, and the loop is unrolled.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex
from s2sgrad.core.trees import assemble, children, leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.findings import Loop, StartOver
from s2sgrad.frontend.objects.columns import Rows
from s2sgrad.frontend.things.classify import is_static
from s2sgrad.frontend.things.values import DictView, Number, Object, OneOf, Text
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.nodes import Const, Value, known
from s2sgrad.ir.regions import IF, is_region
from s2sgrad.primitives.creation import size

MOST_UNROLLED = 256


def constant(cx: Context, thing: Any, what: str) -> Any:
    """`thing` as a Python object."""
    thing = frozen(cx, thing)
    if not is_static(thing):
        cx.insist(list(_values_in(cx, thing)))
        raise UnsupportedError(
            f"{what} has to be known when compiling",
            "Make it a constant or an argument, or keep the data in a NumPy array.",
        )
    return thing


def frozen(cx: Context, thing: Any) -> Any:
    """With Python's own dicts, and lists where the length is known, at every depth."""
    thing = cx.opened(thing)
    if isinstance(thing, DictView) and thing.part == "keys":
        return frozenset(cx.opened(thing.mapping))
    items = children(thing)
    if isinstance(thing, Complex) and is_static(thing):
        return thing.real + 1j * thing.imag
    return (
        thing if items is None else assemble(thing, items, [frozen(cx, x) for x in items.values()])
    )


def _values_in(cx: Context, thing: Any) -> Iterator[Value]:
    for leaf in leaves(thing):
        if isinstance(leaf, slice):
            yield from _values_in(cx, [leaf.start, leaf.stop, leaf.step])
        elif isinstance(leaf, Object) and isinstance(rows := cx.contents(leaf), Rows):
            yield from (*_values_in(cx, rows.count), rows.cause.value)
        elif isinstance(leaf, OneOf):
            yield leaf.tag
        elif isinstance(leaf, Text):
            yield from leaf.values
        elif isinstance(leaf, Number):
            yield leaf.value


def insist(cx: Context, values: Sequence[Value]) -> None:
    sources = _sources(cx, values)
    if sources is None:
        return
    if moving := [site for each, site in cx.moving_integers.items() if each in sources]:
        cx.findings.fixed_integers |= dict.fromkeys(moving)
        raise StartOver
    inputs = {found for each in sources if (found := _input(cx, each)) is not None}
    if not inputs <= cx.findings.exact:
        cx.findings.exact |= inputs
        raise StartOver
    unroll(cx, [cx.loops[each] for each in sources if each in cx.loops], MOST_UNROLLED)


def unroll_for(cx: Context, value: Value, most: int) -> None:
    """The same where a constant would merely be better: only for loops of `most` passes."""
    unroll(cx, [cx.loops[each] for each in _sources(cx, [value]) or () if each in cx.loops], most)


def unroll(cx: Context, loops: list[Loop], most: int) -> None:
    counts = {loop.site: known(loop.count) for loop in loops if loop.count is not None}
    sites = {site for site, count in counts.items() if count is not None and count <= most}
    if not sites <= cx.findings.unrolled:
        cx.findings.unrolled |= sites
        raise StartOver


def _sources(cx: Context, values: Sequence[Value]) -> set[Value] | None:
    """All that `values` are computed from. None if that includes data."""

    def operands(value: Value) -> list[Value]:
        op = value.op
        if value in cx.loops:
            return [each for each in [cx.loops[value].count] if each is not None]
        if op is None or _input(cx, value):
            return []
        if op.primitive is IF:
            return [*op.operands, *(arm.yields[op.results.index(value)] for arm in op.blocks)]
        return list(value.shape) if value.rank else op.operands

    def is_data(value: Value) -> bool:
        if value in cx.loops:
            return cx.loops[value].count is None
        is_given = _input(cx, value) or value in cx.moving_integers
        if isinstance(value, Const) or value.rank or is_given:
            return False
        op = value.op
        if op is None or op.primitive.has_effect or (is_region(op) and op.primitive is not IF):
            return True
        return op.primitive is not size and any(each.rank for each in op.operands)

    sources = closure(values, operands)
    return None if any(map(is_data, sources)) else sources


def _input(cx: Context, value: Value) -> tuple[Any, int | None] | None:
    """Its entry in `Findings.exact`, for an integer argument or a short axis of an array."""
    if value in cx.details:
        key, axis, example = cx.details[value]
        return (key, axis) if axis is None or example <= MOST_UNROLLED else None
    if value in cx.inputs:
        return None if value.rank or value.is_float else (cx.inputs[value][0], None)
    measurement = value.made_by(size)
    if measurement is None or measurement.operands[0] not in cx.inputs:
        return None
    (key, fetch), axis = cx.inputs[measurement.operands[0]], measurement["axis"]
    return (key, axis) if fetch(cx.settings.call).shape[axis] <= MOST_UNROLLED else None
