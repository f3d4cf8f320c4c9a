"""Decides whether a loop over like items is unrolled, from what its first pass has emitted."""

from collections.abc import Callable, Hashable, Iterable

from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects.like_items import are_alike, are_unchanged
from s2sgrad.frontend.reading.syntax import Node, assigned_names
from s2sgrad.frontend.values.symbolic import Array, Elements
from s2sgrad.ir.calls import summary
from s2sgrad.ir.nodes import Function, Op, known
from s2sgrad.ir.regions import FOR, is_call, repeats, trip_count
from s2sgrad.optimize.inlining import outlines_everything

FEWEST_ITEMS = 3
# In scalar operations: the most that unrolling may add, and what an array operation comes to.
LARGEST_GROWTH, ARRAY_OPERATION = 2000, 10
SHORT_LOOP = 16


def is_rolled(cx: Context, node: Node, source: Elements) -> bool:
    rolls = (
        _key(cx, node) in cx.strategy.rolled and _may_roll(cx, source) and _are_alike(cx, source)
    )
    cx.specializer.has_tables |= rolls
    return rolls


def try_first_pass(cx: Context, node: Node, source: Elements, run: Callable[[], object]) -> None:
    """Runs it, and restarts if the other passes are better not written out."""
    if not _may_roll(cx, source):
        run()
        return
    before, block, first = cx.state.copy(), cx.b.block, len(cx.b.block.ops)
    run()
    size, has_loop = _weight(inner for op in block.ops[first:] for inner in op.walk())
    # Where each pass hands an array to the next, none could free its tape.
    carried = assigned_names(node.body) & cx.frame.definition.live_in_loop[node]
    is_chain = any(isinstance(cx.state.variables.get((cx.frame, x)), Array) for x in carried)
    is_long = size * (known(source.count) - 1) > LARGEST_GROWTH or outlines_everything()
    repays = (is_long or (has_loop and not is_chain)) and _are_alike(cx, source)
    if repays and all(are_unchanged(cx, items, before) for items in source.choices or ()):
        cx.strategy.rolled.require([_key(cx, node)])


def _key(cx: Context, node: Node) -> Hashable:
    return node, cx.location


def _may_roll(cx: Context, source: Elements) -> bool:
    is_free = source.most is None or source.choices is not None
    return is_free and not cx.strategy.unrolls_tables and (known(source.count) or 0) >= FEWEST_ITEMS


def _are_alike(cx: Context, source: Elements) -> bool:
    return all(are_alike(cx, items) for items in source.choices or ())


def _weight(ops: Iterable[Op]) -> tuple[int, bool]:
    """How much code they come to, and whether they have a long loop."""
    size, has_loop = 0, False
    for op in ops:
        size += ARRAY_OPERATION if any(each.rank for each in op.results) else 1
        count = trip_count(op) if op.primitive is FOR else None
        has_loop |= repeats(op) and (
            count is None or bool(count.terms) or count.constant > SHORT_LOOP
        )
        has_loop |= is_call(op) and _has_loop(op["callee"])
    return size, has_loop


@summary
def _has_loop(callee: Function) -> bool:
    return _weight(callee.body.walk())[1]
