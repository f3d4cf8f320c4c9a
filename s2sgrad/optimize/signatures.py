"""Interprocedural clean-up: a callee takes and gives only what its calls need.

    function f(v: f64[2], k, unused):       function f(v_0, v_1):
        return k * v[0], v[1]         ->        return 2.0 * v_0
    y, _ = f(a, 2.0, b)                     y = f(a[0], a[1])

Results that no call uses are dropped, a constant that all calls pass is compiled in, small arrays
are passed as their elements, and parameters that are then unused are dropped.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.calls import calls_in, emit_call, functions_of
from s2sgrad.ir.dataflow import Dependencies, users
from s2sgrad.ir.incremental import remembered
from s2sgrad.ir.nodes import Const, Function, Op, Type, Value, known
from s2sgrad.ir.rewriter import Rewriter, inline
from s2sgrad.optimize.dead_code import remove_dead_code
from s2sgrad.optimize.inlining import count_calls, worth_inlining
from s2sgrad.optimize.scalarize import element_names
from s2sgrad.primitives.checks import assume
from s2sgrad.primitives.creation import pack, positions
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.reductions import is_small

# An operand or a result by its position, and an element of it, or () for the whole.
Part = tuple[int, tuple[Value, ...]]


@dataclass
class _Narrowed:
    """A callee with a new signature, and which part of the old one each of its ends is."""

    function: Function
    takes: list[Part] = field(default_factory=list)
    gives: list[Part] = field(default_factory=list)


class _Demand:
    """What all the calls of a callee ask of it."""

    def __init__(self, callee: Function, calls: list[Op], used: set[Value], splits: bool) -> None:
        self.callee, self.splits = callee, splits
        self.constants = [
            first if isinstance(first, Const) and all(x is first for x in others) else None
            for first, *others in zip(*(op.operands for op in calls), strict=True)
        ]
        self.results = [
            any(x in used for x in xs) for xs in zip(*(op.results for op in calls), strict=True)
        ]

    @cached_property
    def narrowed(self) -> _Narrowed:
        b, new, arguments = Builder(), _Narrowed(self.callee), list[Value]()
        for k, old in enumerate(self.callee.parameters):
            if (constant := self.constants[k]) is not None:
                arguments.append(constant)
                continue
            new.takes += (parts := _parts(k, old, splits=self.splits))
            if parts[0][1]:
                elements = [b.parameter(Type(old.dtype), name) for name in element_names(old)]
                arguments.append(_whole(b, old, elements))
            else:
                arguments.append(b.parameter(old.type, old.name))
        outputs = inline(b, self.callee, arguments)
        for k, old in enumerate(self.callee.outputs):
            new.gives += _parts(k, old, splits=self.splits) if self.results[k] else []
        given = [_take(outputs, each) for each in new.gives]
        new.function = remove_dead_code(b.finish(self.callee.name, given))
        return new


def optimize_module(
    root: Function, optimize: Callable[[Function], Function], *, splits: bool
) -> Function:
    """Applies `optimize` to each function, callees first. With `splits`, small arrays are split."""
    counts, demands = count_calls(remove_dead_code(root)), dict[Function, _Demand]()
    callers = {root: root}  # Each function that has calls, as it is once narrowed.
    calls: dict[Function, list[Op]] = defaultdict(list)
    used: set[Value] = set()
    for old in reversed(functions_of(root)):
        if calls[old]:
            demands[old] = _Demand(old, calls[old], used, splits)
            callers |= {old: demands[old].narrowed.function} if calls_in(old) else {}
        if old in callers:
            used.update(users(callers[old].body))
            for op in calls_in(callers[old]):
                calls[op["callee"]].append(op)

    done: dict[Function, _Narrowed] = {}

    def to_inline(caller: Function) -> set[Op]:
        return worth_inlining(caller, lambda op: done[op["callee"]].function, counts)

    def finish(demand: _Demand, inlined: set[Op]) -> _Narrowed:
        new = demand.narrowed
        new.function = optimize(_Linker(done, inlined).run(new.function))
        _drop_unused_parameters(new)
        return new

    for old, demand in reversed(demands.items()):
        ops, inlined = (
            (calls_in(callers[old]), to_inline(callers[old])) if old in callers else ([], set())
        )
        links = [(done[op["callee"]].function, op in inlined) for op in ops]
        inputs = demand.constants, demand.results, splits, links
        done[old] = remembered("optimize", old, inputs, partial(finish, demand, inlined))
    return optimize(_Linker(done, to_inline(root)).run(root))


def _parts(position: int, value: Value, *, splits: bool) -> list[Part]:
    if not (splits and is_small(value)):
        return [(position, ())]
    return [(position, tuple(each)) for each in positions(list(map(known, value.shape)))]


def _take(values: Sequence[Value], part: Part) -> Value:
    return load(values[part[0]], part[1]) if part[1] else values[part[0]]


def _whole(b: Builder, like: Value, elements: Sequence[Value]) -> Value:
    return b.emit(pack, *elements, sizes=like.type.sizes)


def _drop_unused_parameters(callee: _Narrowed) -> None:
    """An assumption is no use of a parameter."""
    function, needs = callee.function, Dependencies(callee.function.body)
    checks = [op for op in needs.effects if op.primitive is not assume]
    unused = set(function.parameters) - needs.slice([*function.outputs, *checks]).values
    if not unused:
        return
    assumptions = set(needs.effects).difference(checks)
    idle = {op for op in assumptions if not unused.isdisjoint(needs.slice([op]).values)}
    for block in function.blocks():
        block.ops = [op for op in block.ops if op not in idle]
    pairs = zip(callee.takes, function.parameters, strict=True)
    callee.takes = [part for part, each in pairs if each not in unused]
    function.parameters[:] = [each for each in function.parameters if each not in unused]
    callee.function = remove_dead_code(Rewriter().run(remove_dead_code(function)))


class _Linker(Rewriter):
    """Points each call at the new form of its callee, or inlines that."""

    def __init__(self, narrowed: dict[Function, _Narrowed], inlined: set[Op]) -> None:
        super().__init__()
        self.narrowed, self.inlined = narrowed, inlined

    def copy_call(self, op: Op) -> None:
        callee, given = self.narrowed[op["callee"]], self.all(op.operands)
        operands = [_take(given, part) for part in callee.takes]
        if op in self.inlined:
            results = inline(self.b, callee.function, operands)
        else:
            writes = {
                k: (callee.takes.index((k, ())), callee.gives.index((j, ())))
                for k, j in op.attributes.get("writes", ())
                if (k, ()) in callee.takes and (j, ()) in callee.gives
            }
            sums = [writes[k][0] for k in op.attributes.get("sums", ()) if k in writes]
            results = emit_call(self.b, callee.function, operands, list(writes.values()), sums)
        elements = defaultdict(list)
        for (k, position), result in zip(callee.gives, results, strict=True):
            if position:
                elements[k].append(result)
            else:
                self.bind(op.results[k], result)
        for k, each in elements.items():
            self.bind(op.results[k], _whole(self.b, op["callee"].outputs[k], each))
