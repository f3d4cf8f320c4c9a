"""Inlining: replaces a call with a copy of its callee.

    function square(x): return x * x
    y = square(a)                       ->      y = a * a

A call stays where its callee is large and is used more than once, or would make its caller too
large. A small module is inlined whole, since that costs little and hides nothing from later passes.
"""

import os
from collections import Counter
from collections.abc import Callable

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.calls import calls_in, functions_of, inlined_weight, own_weight
from s2sgrad.ir.nodes import Function, Op
from s2sgrad.ir.regions import FOR, is_call, repeats
from s2sgrad.ir.rewriter import Rewriter

# All in the units of `weight`, which has about two for a scalar operation.
SMALL_MODULE, SMALL_CALLEE, LARGEST_GROWTH, LARGEST_VECTOR_LOOP = 3000, 40, 800, 600
LARGEST_MODULE = 2_000_000


def outlines_everything() -> bool:
    """For tests: every helper that can be a function of its own is one, and stays one."""
    return bool(os.environ.get("S2SGRAD_OUTLINE_ALL"))


def inline_calls(function: Function, chosen: Callable[[Op], bool] = is_call) -> Function:
    """Inlines the `chosen` calls, and those of that kind which they bring. By default, all."""
    calls = list(filter(chosen, calls_in(function)))
    if not calls:
        return function
    if sum(inlined_weight(op["callee"]) for op in calls) > LARGEST_MODULE:
        raise UnsupportedError(
            "this transform has to inline the function's helpers, which would make it too large",
            "Turn repeated calls into a loop.",
            calls[0].origin.location,
        )
    return _Inliner(chosen).run(function)


class _Inliner(Rewriter):
    def __init__(self, chosen: Callable[[Op], bool]) -> None:
        super().__init__()
        self.chosen = chosen

    def copy_call(self, op: Op) -> None:
        if not self.chosen(op):
            return super().copy_call(op)
        inner = _Inliner(self.chosen)
        inner.b = self.b
        return self.bind_all(op.results, inner.inline(op["callee"].body, self.all(op.operands)))


def is_small_module(function: Function) -> bool:
    sizes = (inlined_weight(op["callee"]) for op in calls_in(function))
    return not outlines_everything() and sum(sizes) <= SMALL_MODULE


def count_calls(root: Function) -> Counter[Function]:
    return Counter(op["callee"] for each in functions_of(root) for op in calls_in(each))


def worth_inlining(
    caller: Function, callee_of: Callable[[Op], Function], counts: Counter[Function]
) -> set[Op]:
    """`callee_of` gives what a call would bring in, and `counts` the calls of each old callee."""
    if outlines_everything():
        return set()
    chosen, room = set(), LARGEST_GROWTH
    for op in calls_in(caller):
        size = own_weight(callee_of(op))
        if size <= SMALL_CALLEE:
            chosen.add(op)
        elif counts[op["callee"]] == 1 and size <= room:
            chosen.add(op)
            room -= size
    for loop in (op for op in caller.body.walk() if op.primitive is FOR):
        ops = list(loop.blocks[0].walk())
        callees = {op: callee_of(op) for op in ops if is_call(op)}
        if sum(map(own_weight, callees.values())) <= LARGEST_VECTOR_LOOP:
            inside = [*ops, *(op for each in set(callees.values()) for op in each.body.walk())]
            is_outer = any(repeats(op) or (is_call(op) and op not in callees) for op in inside)
            chosen.update(() if is_outer else callees)
    return chosen
