"""Finds the values of a parameter for which code takes a formula of its own."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.ir.nodes import Op, Value, known
from s2sgrad.library import intrinsics
from s2sgrad.primitives.arithmetic import add, subtract
from s2sgrad.primitives.functions import absolute
from s2sgrad.primitives.logic import Equality, Order

# Below this, a bound on an absolute value stands for a test for zero.
_TINY = 1e-3
_KEEP_VALUES = ("broadcast", "stretch", "reshape", "index", "gather", "pack", "copy", "convert")


@intrinsic(intrinsics.special_values)
def special_values(cx: Context, parameter: Any) -> Any:
    # A result need not depend on the test that chose its formula: an exit may have settled that.
    ops = (op for scope in cx.b.scopes for op in scope.block.walk())
    return tuple(sorted(set(_singled_out(ops, {_origin(operand(cx, parameter))}))))


def _origin(value: Value) -> Value:
    while value.op is not None and value.op.primitive.name in _KEEP_VALUES:
        if value.op.primitive.name == "pack" and len(set(value.op.operands)) != 1:
            break
        value = value.op.operands[0]
    return value


def _singled_out(ops: Iterable[Op], sources: set[Value]) -> Iterator[tuple[float, float]]:
    for op in ops:
        if (callee := op.attributes.get("callee")) is not None:
            pairs = zip(callee.parameters, op.operands, strict=True)
            yield from _singled_out(
                callee.body.walk(), {own for own, x in pairs if _origin(x) in sources}
            )
        elif isinstance(op.primitive, Equality | Order):
            for x, y in (op.operands, op.operands[::-1]):
                size, bound = _origin(x).made_by(absolute), known(_origin(y))
                if bound is None or not math.isfinite(bound):
                    continue
                if isinstance(op.primitive, Equality) and _origin(x) in sources:
                    yield float(bound), 0.0
                elif size is not None and bound < _TINY:
                    yield from ((c, float(bound)) for c in _centres(size.operands[0], sources))


def _centres(distance: Value, sources: set[Value]) -> Iterator[float]:
    """Yields `c` if `distance` is `source - c`."""
    if (distance := _origin(distance)) in sources:
        yield 0.0
    for primitive, sign in (subtract, 1), (add, -1):
        if (op := distance.made_by(primitive)) is not None and _origin(op.operands[0]) in sources:
            yield from (sign * float(c) for c in [known(_origin(op.operands[1]))] if c is not None)
