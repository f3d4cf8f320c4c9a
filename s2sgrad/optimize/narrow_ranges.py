"""Shortens a loop to the passes in which its guard can hold.

    for i in range(m):                  for i in range(1, min(m, n)):
        if 0 < i < n: body      ->          body

The guard then folds away, and with it the bounds checks that it implies.
"""

from collections.abc import Iterator
from functools import reduce

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import has_effects
from s2sgrad.ir.nodes import FALSE, TRUE, Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, IF, carried, inputs, repeats
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.arithmetic import is_index
from s2sgrad.primitives.logic import (
    Order,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    select,
)


def narrow_ranges(function: Function) -> Function:
    limits = {op: found for op in function.body.walk() if (found := _limits(op))}
    return _Narrower(limits).run(function) if limits else function


def _limits(loop: Op) -> list[Affine]:
    """Forms in its counter and outer values, none of which is negative in a pass that acts."""
    if loop.primitive is not FOR:
        return []
    (body,) = loop.blocks

    def is_outer(atom: Value) -> bool:
        return atom.block is None or atom.block.depth < body.depth

    return [
        form
        for form in _needed_to_act(body, carried(loop))
        if abs(form.factor(body.parameters[0])) == 1
        and all(atom is body.parameters[0] or is_outer(atom) for atom, _ in form.terms)
    ]


def _needed_to_act(block: Block, idle: list[Value]) -> Iterator[Affine]:
    """Unless these all hold, the block has no effect and yields the `idle` values."""
    makers = {last.op for last, old in zip(block.yields, idle, strict=True) if last is not old}
    makers.update(op for op in block.ops if has_effects(op))
    if len(makers) != 1 or (op := makers.pop()) not in block.ops or op is None or not op.blocks:
        return
    wanted = dict(zip(block.yields, idle, strict=True))
    changed = [last for last, old in zip(block.yields, idle, strict=True) if last is not old]
    if len(set(changed)) < len(changed) or not wanted.keys() >= set(op.results):
        return
    unchanged = [wanted[each] for each in op.results]
    if op.primitive is FOR and inputs(op) == unchanged:
        yield from _needed_to_act(op.blocks[0], carried(op))
    for k, arm in enumerate(op.blocks if op.primitive is IF else ()):
        if arm.yields == unchanged and not any(map(has_effects, arm.ops)):
            yield from _implied(op.operands[0], holds=k == 1)
            yield from _needed_to_act(op.blocks[1 - k], unchanged)


def _implied(condition: Value, *, holds: bool) -> Iterator[Affine]:
    if (op := condition.op) is None:
        return
    if isinstance(op.primitive, Order) and is_index(op):
        yield op.primitive.margin(op) if holds else -op.primitive.margin(op) - 1
    elif op.primitive is logical_not:
        yield from _implied(op.operands[0], holds=not holds)
    elif op.primitive is (logical_and if holds else logical_or):
        for each in op.operands:
            yield from _implied(each, holds=holds)
    elif op.primitive in (IF, select) and not any(map(repeats, op.walk())):
        # `a and b` is `b if a else False`.
        arms = [x.yields[op.results.index(condition)] for x in op.blocks] or op.operands[1:]
        for k in (0, 1):
            if arms[1 - k] is (FALSE if holds else TRUE):
                yield from _implied(op.operands[0], holds=k == 0)
                yield from _implied(arms[k], holds=holds)


class _Narrower(Rewriter):
    def __init__(self, limits: dict[Op, list[Affine]]) -> None:
        super().__init__()
        self.limits = limits

    def visit(self, op: Op) -> None:
        if op not in self.limits:
            return super().visit(op)
        counter, (starts, stops) = op.blocks[0].parameters[0], ([self[x]] for x in op.operands[:2])
        for form in self.limits[op]:
            rest = self.integer(form - affine(counter) * form.factor(counter))
            starts.append(-rest) if form.factor(counter) > 0 else stops.append(rest + 1)
        # Stand-ins among the old values, for the new bounds.
        bounds = [Value(counter.dtype), Value(counter.dtype)]
        self.bind_all(bounds, [reduce(maximum, starts), reduce(minimum, stops)])
        operands = [*bounds, *inputs(op)]
        self.copy_region(Op(FOR, operands, op.attributes, op.results, op.blocks, op.origin))
        return None
