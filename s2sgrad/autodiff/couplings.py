"""The operations that are linear in each of two values, but not in both."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.primitives.arithmetic import Divide, Product, scale
from s2sgrad.primitives.bilinear import Bilinear
from s2sgrad.primitives.linalg.solves import Solve
from s2sgrad.primitives.products import Matmul, scale_matmul
from s2sgrad.primitives.scans import LinearRecurrence


@dataclass(frozen=True)
class Coupling:
    """`times` multiplies parts of `left` and `right`, as the operation does the whole of them.

    An implicit operation, such as z = x / y for z y = x, has its result as a factor. The product
    then adds to the operand at `into`, and otherwise to the result.
    """

    left: Value
    right: Value
    times: Callable[[Value, Value], Value]
    into: int | None = None


def coupling_of(b: Builder, op: Op) -> Coupling | None:
    primitive = op.primitive
    if len(op.operands) < 2:
        return None
    first, second, *rest = op.operands
    if isinstance(primitive, Product | Matmul):
        return Coupling(first, second, scale if isinstance(primitive, Product) else scale_matmul)
    if isinstance(primitive, Bilinear):
        scaling = primitive.scaling()
        return Coupling(first, second, lambda x, y: scaling(x, y, *rest, **op.attributes))
    if isinstance(primitive, Divide):
        return Coupling(second, op.result, lambda y, z: -scale(y, z), into=0)
    if isinstance(primitive, LinearRecurrence):
        return Coupling(first, op.result, scale, into=1)
    if isinstance(primitive, Solve):

        def times(matrix: Value, x: Value) -> Value:
            return -primitive.times_solution(b, replace(op, results=[x]), matrix)

        return Coupling(second, op.result, times, into=0)
    return None
