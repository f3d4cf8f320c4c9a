"""Decides whether a loop over like items is unrolled, from what its first pass has emitted."""

from collections.abc import Callable, Hashable, Iterable

from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects.like_items import are_alike, are_unchanged
from s2sgrad.frontend.reading.syntax import Node, assigned_names
from s2sgrad.frontend.values.symbolic import Array, Elements
from s2sgrad.ir.calls import summary, weight
from s2sgrad.ir.nodes import Function, Op, known
from s2sgrad.ir.regions import FOR, is_call, repeats, trip_count
from s2sgrad.optimize.inlining import outlines_everything

FEWEST_ITEMS = 3
LARGEST_GROWTH = 4000  # The most `weight` that unrolling may add.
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
    size, has_loop = weight(block.ops[first:]), _has_loop(block.ops[first:])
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


def _has_loop(ops: Iterable[Op]) -> bool:
    for op in (inner for each in ops for inner in each.walk()):
        count = trip_count(op) if op.primitive is FOR else None
        if repeats(op) and (count is None or count.terms or count.constant > SHORT_LOOP):
            return True
        if is_call(op) and _callee_has_loop(op["callee"]):
            return True
    return False


@summary
def _callee_has_loop(callee: Function) -> bool:
    return _has_loop(callee.body.ops)
