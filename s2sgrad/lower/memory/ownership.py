"""Copy insertion: makes writes in place safe, by copying an array whose old contents are needed.

    b = update(a, v, i)                 b = a.copy()
    return b, a[i]              ->      b[i] = v
                                        return b, a[i]

Up to here arrays are values, and no pass has to think about memory. From here on, a write takes
over the memory of its operand, as do the channels of a region and the outputs of the function.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, replace

from s2sgrad.ir.dataflow import consumed_by, shared_results, viewed
from s2sgrad.ir.editing import insert
from s2sgrad.ir.liveness import Liveness
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import RECURSE, carried, controls, is_call, repeats
from s2sgrad.primitives.gathering import Scatter
from s2sgrad.primitives.indexing import update
from s2sgrad.primitives.layout import copy


@dataclass
class _Handover:
    """A place where the memory of `values[position]` is taken over."""

    block: Block
    op: Op | None  # None: the end of the block.
    values: list[Value]
    position: int
    live: Container[Value]
    loop_depth: int  # An array from outside the innermost loop is needed by the next iteration.


def insert_copies(function: Function, writable: Collection[int] = ()) -> Function:
    """Works in place. Only the parameters at the positions `writable` may be written to."""
    shared = shared_results(function.body)
    borrowed = shared | {v for k, v in enumerate(function.parameters) if k not in writable}

    def must_copy(at: _Handover) -> bool:
        array = at.values[at.position]
        assert array.block is not None
        is_needed = array in at.live or array.block.depth < at.loop_depth
        is_write = at.op is not None and at.op.primitive.writes_in_place
        is_repeated = array in at.values[at.position + 1 :] and not is_write
        return array in borrowed or viewed(array) is not array or is_needed or is_repeated

    views = _views_of_each_array(function)
    # A view that outlives its array is copied in the array's place: it is the smaller of the two.
    for at in list(_handovers(function, shared)):
        array = at.values[at.position]
        if not must_copy(at):
            for view in views[array]:
                if view in at.live and viewed(view) is array:
                    _copy_where_defined(view)
    for op in list(function.body.walk()):
        # NumPy's assignment is safe from overlap only where both sides have one stride.
        is_assignment = op.primitive is update or isinstance(op.primitive, Scatter)
        for k, operand in enumerate(op.operands[1:] if is_assignment else (), 1):
            if viewed(operand) is op.operands[0] and op.result.block is not None:
                op.operands[k] = _copy(op.result.block, op, operand)
    for at in list(_handovers(function, shared)):
        if must_copy(at):
            array = at.values[at.position]
            at.values[at.position] = _copy(at.block, at.op, array).called(_new_name(at))
    return function


def _views_of_each_array(function: Function) -> dict[Value, list[Value]]:
    """A view is listed under each view that it derives from too, since that may become a copy."""
    views = defaultdict(list)
    for op in function.body.walk():
        step: Op | None = op
        while step is not None and step.primitive.is_view and step.result.rank:
            views[step.operands[0]].append(op.result)
            step = step.operands[0].op
    return views


def _copy(block: Block, before: Op | None, array: Value) -> Value:
    copied = insert(block, before, copy, array)
    assert copied.op is not None
    cause = before or array.op or copied.op
    copied.op.origin = replace(cause.origin, role="copied")
    return copied


def _new_name(at: _Handover) -> str:
    """A copy is named for what it becomes."""
    op, own = at.op, at.values[at.position].name
    if op is None or op.primitive is RECURSE or is_call(op):
        return own
    ends = carried(op) if op.blocks else op.results
    return ends[at.position - len(controls(op)) if op.blocks else 0].name or own


def _copy_where_defined(view: Value) -> None:
    """Redefines `view` as a copy of the view that it was, so that its users need no change."""
    block, op = view.block, view.op
    assert block is not None
    assert op is not None
    original = insert(block, op, op.primitive, *op.operands, **op.attributes)
    op.primitive, op.operands, op.attributes = copy, [original], {}


def _handovers(function: Function, shared: set[Value]) -> Iterator[_Handover]:
    liveness = Liveness(function.body)

    def scan(block: Block, owner: Op | None, loop_depth: int) -> Iterator[_Handover]:
        for op in block.ops:
            live, taken = liveness.after[op].union(liveness.captured[op]), consumed_by(op)
            for k, operand in enumerate(op.operands[: 1 if op.primitive.writes_in_place else None]):
                if operand in taken:
                    yield _Handover(block, op, op.operands, k, live, loop_depth)
            for inner in op.blocks:
                yield from scan(inner, op, inner.depth if repeats(op) else loop_depth)
        later: Container[Value] = liveness.after[owner] if owner else ()
        for k, value in enumerate(block.yields):
            if value.rank and not (owner and owner.results[k] in shared):
                yield _Handover(block, None, block.yields, k, later, loop_depth)

    return scan(function.body, None, 0)
