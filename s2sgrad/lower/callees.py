"""Lowers the functions that a lowered function calls, each once, and callers first.

    function f(a, x):                   def f(a, x):
        return update(a, x, 0)    ->        a[0] = x
    b = f(a, x; writes=((0, 0),))       f(a, x)

A result that takes over the memory of an operand is left in that very memory.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from s2sgrad.ir.calls import functions_of
from s2sgrad.ir.editing import insert
from s2sgrad.ir.incremental import remembered_copy
from s2sgrad.ir.nodes import Block, Function, Op
from s2sgrad.ir.regions import is_call
from s2sgrad.lower.memory.arguments import stays_in_place
from s2sgrad.lower.tuning import Tuning
from s2sgrad.primitives.layout import overwrite

# Takes a function, the positions of the parameters that it may write to, and how to tune it.
Lowering = Callable[[Function, Collection[int], Tuning], Function]
Writes = tuple[tuple[int, int], ...]


def lower_callees(
    lowered: Function, lower_alone: Lowering, tuning: Tuning, settings: Callable[[Function], object]
) -> Function:
    """Works in place on `lowered`, and leaves the old callees as they were.

    `settings` gives all else that decides what `lower_alone` makes of a callee.
    """
    calls: dict[Function, dict[Writes, list[Op]]] = defaultdict(lambda: defaultdict(list))
    on_threads: set[Op] = set()

    def find_calls(block: Block, is_on_threads: bool) -> None:
        for op in block.ops:
            if is_call(op):
                calls[op["callee"]][op.attributes.get("writes", ())].append(op)
                on_threads.update([op] if is_on_threads else [])
            for inner in op.blocks:
                find_calls(inner, is_on_threads or op.mode.parallel)

    find_calls(lowered.body, False)
    tuning = replace(tuning, example=None, typical=None, checks_finite=False, show_loops=None)
    for callee in reversed(functions_of(lowered)[:-1]):
        for writes, ops in calls[callee].items():
            is_on_threads = not on_threads.isdisjoint(ops)
            own = replace(
                tuning,
                threads=1 if is_on_threads else tuning.threads,
                is_compared=any("is_compared" in op.attributes for op in ops),
            )
            step = partial(_in_place, callee, dict(writes), lower_alone, own)
            new = remembered_copy("lower", callee, [writes, own, settings(callee)], step)
            for op in ops:
                op.attributes["callee"] = new
            find_calls(new.body, is_on_threads)
    return lowered


def _in_place(
    callee: Function, writes: dict[int, int], lower: Lowering, tuning: Tuning
) -> Function:
    """An array whose contents would end up elsewhere is only read, and is filled at the end."""
    writable = set(writes)
    while True:
        new = lower(callee, writable, tuning)
        moved = {k for k in writable if not stays_in_place(new, k, writes[k])}
        if not moved:
            break
        writable -= moved
    for k in sorted(writes.keys() - writable):
        final = new.outputs[writes[k]]
        new.outputs[writes[k]] = insert(new.body, None, overwrite, new.parameters[k], final)
    return new
