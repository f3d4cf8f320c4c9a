"""Finds what lowered code does with the memory of its array arguments.

Its one pass, `address_by_strides`, lets the code take an argument in any layout:

    def f(a, i):                ->      def f(a, i, start, stride_0, stride_1, size_0, size_1):
        return a[i, 2]                      return a[start + i * stride_0 + 2 * stride_1]
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from s2sgrad.ir.dataflow import channel_edges, uses, versions_of
from s2sgrad.ir.editing import insert, like
from s2sgrad.ir.nodes import INT, ZERO, Block, Function, Op, Value
from s2sgrad.ir.regions import CHECKED_CALL, FOR, IF, is_call, is_region, repeats, written_by
from s2sgrad.lower.estimates import UNKNOWN_COUNT, Estimates
from s2sgrad.primitives.arithmetic import add, multiply
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.indexing import Access, is_element_access, selected_shape
from s2sgrad.primitives.layout import copy
from s2sgrad.primitives.python import call_python, reports_progress

# Code that touches fewer than one element in this many is not worth a copy of the array.
SPARSE = 8


@dataclass
class MemoryUse:
    """Arrays are known by their positions among the parameters."""

    fails_late: bool = False  # Whether the code may raise after a write to an argument.
    moved: list[int] = field(default_factory=list)  # Written arrays that end up in a copy.
    touches: list[float] = field(default_factory=list)  # How many elements of each, roughly.
    strided: list[int] = field(default_factory=list)  # See `address_by_strides`.
    any_layout: list[int] = field(default_factory=list)  # For a target that runs NumPy's own code.


def memory_use(function: Function, writable: Collection[int], estimates: Estimates) -> MemoryUse:
    versions = [
        versions_of(each, function.body) if each.rank else set() for each in function.parameters
    ]
    copied = {op.operands[0] for op in function.body.walk() if op.primitive is copy}
    written = set().union(*(versions[k] for k in writable))
    return MemoryUse(
        _fails_late(function.body, written, has_written=False),
        [k for k in writable if copied & versions[k] or _is_mixed(function, versions[k])],
        [_touches(function.body, each, estimates) if each else 0 for each in versions],
    )


def _fails_late(block: Block, written: set[Value], *, has_written: bool) -> bool:
    for op in block.ops:
        writes = any(array in written for x in op.walk() for array, _ in written_by(x))
        if op.primitive is CHECKED_CALL and (has_written or writes):
            return True
        if has_written and op.primitive in (require, call_python):
            return True
        inside = has_written or (writes and repeats(op))
        if any(_fails_late(each, written, has_written=inside) for each in op.blocks):
            return True
        has_written |= writes
    return False


def _passes_on(op: Op) -> bool:
    """Whether it leaves the elements of its operands to other operations."""
    return (is_region(op) and not is_call(op)) or op.primitive is size or reports_progress(op)


def _touches(block: Block, versions: set[Value], estimates: Estimates) -> float:
    total = 0.0
    for op in block.ops:
        runs = 1 if op.primitive is IF else UNKNOWN_COUNT
        runs = estimates.iterations([op]) if op.primitive is FOR else runs
        total += runs * sum(_touches(each, versions, estimates) for each in op.blocks)
        if _passes_on(op):
            continue
        for k, array in enumerate(op.operands):
            if isinstance(op.primitive, Access) and not k and array in versions:
                total += estimates.elements(selected_shape(array, op.primitive.selectors(op)))
            elif array in versions:
                total = math.inf
    return total


def address_by_strides(function: Function, position: int) -> bool:
    """Have code that uses single elements of an argument take it in any layout. Works in place.

    The parameter becomes all the memory that the array spans. Further ones give the place of its
    first element, then its strides, then its sizes. False if the code needs more of the array.
    """
    array = function.parameters[position]
    versions, rank = versions_of(array, function.body), array.rank
    users = [x for value, x in uses(function.body) if value in versions and isinstance(x, Op)]
    accesses = {x for x in users if is_element_access(x) and x.operands[0] in versions}
    is_simple = all(x in accesses or _passes_on(x) for x in users)
    if not is_simple or _is_mixed(function, versions):
        return False
    names = [array.name + x for x in ("_start", *["_stride"] * rank, *["_size"] * rank)]
    start, *rest = added = [like(Value(INT, name=each), function.body) for each in names]
    function.parameters.extend(added)
    for block in function.blocks():
        for op in list(block.ops):
            if op in accesses:
                assert isinstance(op.primitive, Access)
                place, first = start, op.primitive.first_selector
                for index, stride in zip(op.operands[first:], rest[:rank], strict=True):
                    offset = insert(block, op, multiply, index, stride)
                    place = insert(block, op, add, place, offset)
                op.operands[first:], op.attributes["axes"] = [place], "i"
            elif op.primitive is size and op.operands[0] in versions:
                op.primitive, op.operands = add, [rest[rank + op["axis"]], ZERO]
                op.attributes = {}
    length = insert(function.body, next(iter(function.body.ops), None), size, array, axis=0)
    for each in versions:
        each.shape = (length,)
    return True


def stays_in_place(function: Function, position: int, output: int) -> bool:
    """Whether that output of lowered code is sure to lie in the memory of that parameter."""
    versions = versions_of(function.parameters[position], function.body)
    return function.outputs[output] in versions and not _is_mixed(function, versions)


def _is_mixed(function: Function, versions: set[Value]) -> bool:
    """Whether another array flows into a channel that holds one of the `versions`."""
    edges = (each for op in function.body.walk() if is_region(op) for each in channel_edges(op))
    return any(source not in versions and target in versions for source, target in edges)
