"""Calls between functions. A module is a function together with all that it calls.

A callee takes and gives numbers and arrays. It has no effect but to raise, and never calls itself.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.incremental import remembered
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.regions import CALL, CHECKED_CALL, RECURSIVE, is_call, is_region, repeats

T = TypeVar("T")

# The iterations that an estimate of cost takes a loop to have.
_TYPICAL_ITERATIONS = 16
# An array operation becomes a loop, and a recursion's derivative has a stack for each residual.
_LOOP_WEIGHT, _RECURSION_WEIGHT = 12, 6


def summary(compute: Callable[[Function], T]) -> Callable[[Function], T]:
    """Keeps what `compute` says of each callee, since a pass may ask at every call."""

    @functools.wraps(compute)
    def kept(callee: Function) -> T:
        if compute not in callee.memo:
            step = functools.partial(compute, callee)
            callee.memo[compute] = remembered(compute.__qualname__, callee, (), step)
        found: T = callee.memo[compute]
        return found

    return kept


def emit_call(
    b: Builder,
    callee: Function,
    operands: Sequence[Value],
    writes: Sequence[tuple[int, int]] = (),
    sums: Sequence[int] = (),
    **marks: object,
) -> list[Value]:
    """A size of a result that follows from the callee's parameters is known to the caller too."""
    known: dict[Value, Value] = {}
    for parameter, operand in zip(callee.parameters, operands, strict=True):
        known.update(zip(parameter.shape or [parameter], operand.shape or [operand], strict=True))

    def outside(size: Value) -> Value | None:
        form = affine(size)
        if not all(atom in known for atom, _ in form.terms):
            return None
        terms = (affine(known[atom]) * factor for atom, factor in form.terms)
        return b.integer(sum(terms, Affine((), form.constant)))

    in_place = {result: operands[k].shape for k, result in writes}
    shapes = [in_place.get(k) or list(map(outside, x.shape)) for k, x in enumerate(callee.outputs)]
    attributes = {"callee": callee, "writes": tuple(writes), "sums": tuple(sums), **marks}
    primitive = CHECKED_CALL if may_raise(callee) else CALL
    op = Op(primitive, list(operands), {k: x for k, x in attributes.items() if x}, origin=b.origin)
    b.block.ops.append(op)
    b.define_results(op, list(zip(callee.outputs, shapes, strict=True)))
    return op.results


def calls_in(function: Function) -> list[Op]:
    return list(filter(is_call, function.body.walk()))


def functions_of(root: Function) -> list[Function]:
    """The module of `root`. Each function comes after all that it calls."""
    found: dict[Function, None] = {}

    def add(function: Function) -> None:
        if function not in found:
            for op in calls_in(function):
                add(op["callee"])
            found[function] = None

    add(root)
    return list(found)


def all_ops(root: Function) -> Iterator[Op]:
    """Of the whole module."""
    return (op for function in functions_of(root) for op in function.body.walk())


@summary
def may_raise(callee: Function) -> bool:
    return any(
        op.primitive is CHECKED_CALL or "failure" in op.attributes for op in callee.body.walk()
    )


def weight(ops: Iterable[Op]) -> int:
    """How much code they come to once they are lowered, in the units of `Function.size`."""
    total = 0
    for op in ops:
        inside = sum(weight(block.ops) for block in op.blocks)
        is_loop = not (is_region(op) or op.primitive.is_view or op.primitive.writes_in_place)
        total += 1 + len(op.results) + _LOOP_WEIGHT * (is_loop and any(x.rank for x in op.results))
        total += inside * (_RECURSION_WEIGHT if op.primitive is RECURSIVE else 1)
    return total


@summary
def own_weight(callee: Function) -> int:
    return weight(callee.body.ops)


@summary
def inlined_weight(function: Function) -> int:
    """Its weight if every call in it were inlined, at all depths."""
    return own_weight(function) + sum(inlined_weight(op["callee"]) for op in calls_in(function))


def cost_of(op: Op) -> float:
    """A rough count of additions. That of a call includes its callee."""
    if "callee" in op.attributes:
        return _cost_of_a_call(op["callee"])
    if not op.blocks:
        return op.primitive.cost
    inside = sum(cost_of(each) for block in op.blocks for each in block.ops)
    return inside * (_TYPICAL_ITERATIONS if repeats(op) else 0.5)


@summary
def _cost_of_a_call(callee: Function) -> float:
    return sum(map(cost_of, callee.body.ops))
