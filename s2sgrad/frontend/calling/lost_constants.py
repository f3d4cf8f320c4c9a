"""Finds the helpers and loops that have turned a constant into something that may be refused.

    def scaled(v, e): return v * 10**e
    scaled(x, -3)

Python's integers are exact, so this is fine where `e` is a constant. As a parameter it has 64 bits,
and a check refuses it at run time. Such a check depends on no data, which gives it away.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.context import Context
from s2sgrad.ir.calls import summary
from s2sgrad.ir.dataflow import channel_edges, closure
from s2sgrad.ir.nodes import Block, Const, Function, Op, Value
from s2sgrad.ir.regions import controls, is_call, is_region
from s2sgrad.primitives.checks import require


def restore_constants(cx: Context, body: Block) -> None:
    """Restarts with those helpers inlined, or those loops unrolled. `body` is a whole function."""
    specializer = cx.specializer
    if not (specializer.helpers or cx.strategy.rolled):
        return
    sources, helpers, loops = _Sources(body), [], []
    for op, operands in _refusals(body):
        reached = sources.of(operands)
        if all(map(sources.is_determined, reached)):
            calls = [op, *(each.op for each in reached if each.op)]
            helpers += [specializer.helpers[x["callee"]] for x in calls if is_call(x)]
            loops += [specializer.loops[x].site for x in reached if x in specializer.loops]
    cx.strategy.kept_inline.require(helpers)
    cx.strategy.unrolled.require(site for site in loops if site in specializer.rolled)


def _refusals(body: Block) -> Iterator[tuple[Op, list[Value]]]:
    """Each check that may refuse the program, or call that has one, and what decides it."""
    for op in body.walk():
        if op.primitive is require and op["failure"].kind is UnsupportedError:
            yield op, op.operands[:1]
        elif is_call(op):
            for positions in _deciding_parameters(op["callee"]):
                yield op, [op.operands[k] for k in positions]


@summary
def _deciding_parameters(callee: Function) -> set[frozenset[int]]:
    found = list(_refusals(callee.body))
    sources = _Sources(callee.body) if found else None
    decided = (sources.parameters(operands) for _, operands in found if sources)
    return set(filter(None, decided))


@summary
def _parameters_of_outputs(callee: Function) -> list[frozenset[int]]:
    sources = _Sources(callee.body)
    return [sources.parameters([each]) for each in callee.outputs]


class _Sources:
    """What each value of a function is computed from. Nothing is worked out until it is asked."""

    def __init__(self, body: Block) -> None:
        self.body = body
        self._channels: dict[Value, list[Value]] = defaultdict(list)
        for op in (each for each in body.walk() if each.blocks):
            ends = [*op.results, *(x for block in op.blocks for x in block.parameters)]
            for source, target in (*channel_edges(op), *product(controls(op), ends)):
                self._channels[target].append(source)

    def of(self, values: Iterable[Value]) -> set[Value]:
        return closure(values, self._operands)

    def parameters(self, values: Iterable[Value]) -> frozenset[int]:
        reached = self.of(values)
        return frozenset(k for k, each in enumerate(self.body.parameters) if each in reached)

    def is_determined(self, value: Value) -> bool:
        """Whether it brings in no data, beyond what it is computed from."""
        if value.op is not None and not is_region(value.op):
            return not value.op.primitive.has_effect
        return isinstance(value, Const) or value.op is not None or value in self._channels

    def _operands(self, value: Value) -> list[Value]:
        op = value.op
        if op is not None and is_call(op):
            positions = _parameters_of_outputs(op["callee"])[op.results.index(value)]
            return [op.operands[k] for k in positions]
        return op.operands if op and not is_region(op) else self._channels.get(value, [])
