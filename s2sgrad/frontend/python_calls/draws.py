"""Draws a loop's random numbers ahead of it, so that a device can run the loop as a kernel.

    for i in range(n):                    table = <the n draws, in their order>
        x[i] = rng.standard_normal()  ->  for i in range(n): x[i] = table[i]

The generators give the same numbers, and are left in the same states.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.ir.nodes import INT, ONE, ZERO, Function, Op, Value
from s2sgrad.ir.regions import FOR, is_invariant, recurses
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.library.functions import applied
from s2sgrad.library.random.draws import draw
from s2sgrad.optimize.pipeline import clean_up
from s2sgrad.primitives.creation import element_count
from s2sgrad.primitives.indexing import Span, index, load
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.logic import maximum
from s2sgrad.primitives.python import MARK, call_python, calls_python
from s2sgrad.signature.call import Call
from s2sgrad.signature.captures import Captures, Draw

# Of these, one call for many numbers gives what many calls give.
_STREAMS = ("random", "random_sample", "standard_normal")


class _Repeat(NamedTuple):
    """The draws of a loop. Each number here is a position among the operands of the table."""

    passes: int
    items: list["_Repeat | _One"]


class _One(NamedTuple):
    routine: Draw
    size: int
    values: slice


def draw_ahead(
    function: Function, captures: Captures, is_parallel: Callable[[Op], bool]
) -> Function:
    """Hoists draws, and adds their routines to `captures`.

    `is_parallel` says whether only its draws keep a loop in order.
    """
    calls = [op for op in function.body.walk() if op.primitive is call_python]
    routines, count = captures.routines, len(captures.routines)
    # A derivative inside, and code that is compiled again, replay the draws one by one.
    if not calls or captures.learns or any(op["routine"] == MARK for op in calls):
        return function
    if not any(isinstance(routines[op["routine"]], Draw) for op in calls):
        return function
    function = _Drawer(routines, is_parallel).run(clean_up(function))
    captures.sites |= {k: k for k in range(count, len(routines))}
    return function


class _Drawer(Rewriter):
    def __init__(
        self, routines: list[Callable[..., Any]], is_parallel: Callable[[Op], bool]
    ) -> None:
        super().__init__()
        self.routines, self.is_parallel = routines, is_parallel
        self.table: Value | None = None
        # For each draw and each loop around one: how far into a pass of its own loop it begins,
        # and that loop. For each loop, the length of a pass.
        self.places: dict[Op, tuple[Value, Op]] = {}
        self.lengths: dict[Op, Value] = {}

    def visit(self, op: Op) -> None:
        b = self.b
        if self.table is not None and op.primitive is call_python:
            start, shape = self.position(op), self.all(op.operands[: op["rank"]])
            if not shape:
                return self.bind(op.result, load(self.table, [start]))
            part = index.apply(b, [Span(start, element_count(Value(INT, shape)))], self.table)
            return self.bind(op.result, reshape(part, *shape))
        if self.table is not None or not self.is_worthwhile(op):
            return super().visit(op)
        operands: list[Value] = []
        plan, length = self.planned(op, operands)
        (dtype,) = {each["dtype"] for each in op.walk() if each.primitive is call_python}
        self.routines.append(Draw(lambda call, *values: (_table, (plan, dtype, call, values))))
        attributes = {"routine": len(self.routines) - 1, "label": "draws", "dtype": dtype}
        self.table = b.emit(call_python, length, *operands, **attributes, rank=1).called("draws")
        super().visit(op)
        self.table = None
        return None

    def is_worthwhile(self, loop: Op) -> bool:
        draws = [op for op in loop.walk() if op.primitive is call_python]
        if loop.primitive is not FOR or len({op["dtype"] for op in draws}) != 1:
            return False
        if recurses(loop) or not self.is_fixed(loop, loop):
            return False
        # Any other table could be far larger than what the loop holds at a time.
        is_flat = all(op in loop.blocks[0].ops and not op["rank"] for op in draws)
        return is_flat or self.is_parallel(loop)

    def is_fixed(self, op: Op, outermost: Op) -> bool:
        """Whether all the calls that it makes are draws, which are known before `outermost`."""
        if op.primitive is call_python:
            given, inner = op.operands, []
            if not isinstance(self.routines[op["routine"]], Draw):
                return False
        elif op.primitive is FOR and not op.mode.reverse:
            given, inner = op.operands[:2], list(filter(calls_python, op.blocks[0].ops))
        else:
            return False
        is_known = all(is_invariant(x, outermost) for x in given)
        return is_known and all(self.is_fixed(x, outermost) for x in inner)

    def planned(self, op: Op, operands: list[Value]) -> tuple[_Repeat | _One, Value]:
        """Returns the plan of the draws in `op`, and how many numbers they give."""
        first = len(operands)
        if op.primitive is call_python:
            routine, given = self.routines[op["routine"]], self.all(op.operands)
            assert isinstance(routine, Draw)
            size: Value = ONE
            for length in given[: op["rank"]]:
                size = size * maximum(length, 0)
            operands += [size, *given[op["rank"] :]]
            return _One(routine, first, slice(first + 1, len(operands))), size
        passes = maximum(self[op.operands[1]] - self[op.operands[0]], 0)
        operands.append(passes)
        items: list[_Repeat | _One] = []
        self.lengths[op] = ZERO
        for inner in filter(calls_python, op.blocks[0].ops):
            item, size = self.planned(inner, operands)
            items.append(item)
            self.places[inner] = self.lengths[op], op
            self.lengths[op] += size
        return _Repeat(first, items), passes * self.lengths[op]

    def position(self, op: Op) -> Value:
        if op not in self.places:
            return ZERO
        offset, loop = self.places[op]
        done = self[loop.blocks[0].parameters[0]] - self[loop.operands[0]]
        return self.position(loop) + done * self.lengths[loop] + offset


def _table(plan: _Repeat | _One, dtype: Any, call: Call, values: Sequence[Any]) -> Any:
    prepared: list[tuple[Any, Any]] = []

    def walk(item: _Repeat | _One) -> tuple[Callable[[], Iterator[Callable[[], Any]]], int]:
        """Returns a function that lists the calls of `item`, and how many numbers they give."""
        if isinstance(item, _One):
            prepared.append(item.routine.prepare(call, *values[item.values]))
            once = partial(prepared[-1][0], *prepared[-1][1])
            return partial(iter, [once]), int(values[item.size])
        passes = int(values[item.passes])
        listers, counts = zip(*map(walk, item.items), strict=True) if passes else ((), ())

        def calls() -> Iterator[Callable[[], Any]]:
            return chain.from_iterable(x() for each in repeat(listers, passes) for x in each)

        return calls, passes * sum(counts)

    calls, count = walk(plan)
    streams = {_stream_of(*each) for each in prepared}
    if len(streams) == 1 and (stream := streams.pop()) is not None:
        options = {"dtype": dtype} if isinstance(stream[0], np.random.Generator) else {}
        return draw(*stream, count, **options)
    table, end = np.empty(count, dtype), 0
    for each in calls():
        numbers = each()
        if isinstance(numbers, np.ndarray | list):
            table[end : end + np.size(numbers)], end = np.ravel(numbers), end + np.size(numbers)
        else:
            table[end], end = numbers, end + 1
    return table


def _stream_of(function: Any, arguments: Sequence[Any]) -> tuple[Any, str] | None:
    """The generator and the name of its method, if that is one of the `_STREAMS`."""
    if function is applied:
        function, arguments = arguments[:2]
    return (arguments[0], arguments[1]) if function is draw and arguments[1] in _STREAMS else None
