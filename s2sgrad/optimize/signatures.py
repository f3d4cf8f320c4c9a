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

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.calls import calls_in, emit_call, functions_of
from s2sgrad.ir.dataflow import Dependencies, users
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


def optimize_module(
    root: Function, optimize: Callable[[Function], Function], *, splits: bool
) -> Function:
    """Applies `optimize` to each function, callees first. With `splits`, small arrays are split."""
    counts, narrowed = count_calls(remove_dead_code(root)), {root: _Narrowed(root)}
    calls: dict[Function, list[Op]] = defaultdict(list)
    used: set[Value] = set()
    for function in reversed(functions_of(root)):
        if calls[function]:
            narrowed[function] = _narrowed(function, calls[function], used, splits=splits)
        if function in narrowed:
            used.update(users(narrowed[function].function.body))
            for op in calls_in(narrowed[function].function):
                calls[op["callee"]].append(op)
    for old, new in reversed(narrowed.items()):
        function = new.function
        inlined = worth_inlining(function, lambda op: narrowed[op["callee"]].function, counts)
        new.function = optimize(_Linker(narrowed, inlined).run(function))
        if old is not root:
            _drop_unused_parameters(new)
    return narrowed[root].function


def _parts(position: int, value: Value, *, splits: bool) -> list[Part]:
    if not (splits and is_small(value)):
        return [(position, ())]
    return [(position, tuple(each)) for each in positions(list(map(known, value.shape)))]


def _take(values: Sequence[Value], part: Part) -> Value:
    return load(values[part[0]], part[1]) if part[1] else values[part[0]]


def _whole(b: Builder, like: Value, elements: Sequence[Value]) -> Value:
    return b.emit(pack, *elements, sizes=like.type.sizes)


def _narrowed(callee: Function, calls: list[Op], used: set[Value], *, splits: bool) -> _Narrowed:
    b, new, arguments = Builder(), _Narrowed(callee), list[Value]()
    for k, old in enumerate(callee.parameters):
        given = {op.operands[k] for op in calls}
        if len(given) == 1 and isinstance(constant := given.pop(), Const):
            arguments.append(constant)
            continue
        new.takes += (parts := _parts(k, old, splits=splits))
        if parts[0][1]:
            elements = [b.parameter(Type(old.dtype), name) for name in element_names(old)]
            arguments.append(_whole(b, old, elements))
        else:
            arguments.append(b.parameter(old.type, old.name))
    outputs = inline(b, callee, arguments)
    for k, old in enumerate(callee.outputs):
        if any(op.results[k] in used for op in calls):
            new.gives += _parts(k, old, splits=splits)
    new.function = remove_dead_code(b.finish(callee.name, [_take(outputs, x) for x in new.gives]))
    return new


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
