"""The transforms of higher order, `taylor` and `derivative`, which propagate Taylor series."""

import math
from typing import Any

from s2sgrad.api.assembly import Assembly
from s2sgrad.api.derivation import Derivation, Transform, inner_program
from s2sgrad.api.forward_mode import Jvp
from s2sgrad.api.parameters import Arguments
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.autodiff.taylor import tables
from s2sgrad.autodiff.taylor.propagation import Series, stacked, taylor
from s2sgrad.core.errors import ResultError
from s2sgrad.core.options import Wrt
from s2sgrad.core.records import Packed
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.settings import Settings
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Program

# The factorial of the next order is past the range of a float.
HIGHEST_DERIVATIVE = 170


def _checked(order: Any) -> int:
    if isinstance(order, bool) or not hasattr(order, "__index__"):
        raise TypeError(f"order must be an integer, not {order!r}")
    if order < 0:
        raise ValueError(f"order must not be negative, but is {order}")
    return int(order)


def _series(assembly: Assembly, order: int, lines: dict[int, Value], target: str) -> list[Series]:
    b, function, arguments = assembly.b, assembly.inner.function, assembly.arguments
    if order > 1:
        return taylor(b, function, order, arguments, lines, by_lines=target == "cpu")
    if order == 0:
        return [Series(x, tables.zeros(b, 0, x)) for x in inline(b, function, arguments)]
    pairs = zip(*jvp(b, function, arguments, lines), strict=True)
    return [Series(x, tables.with_row(b, tables.blank(b, 1, x), const(0), dx)) for x, dx in pairs]


class Taylor(Jvp):
    suffix = "taylor"
    keeps_calls = False

    def __init__(self, inner: Derivation, wrt: Wrt, order: int) -> None:
        super().__init__(inner, wrt)
        self.order = _checked(order)

    def along(self, assembly: Assembly, lines: dict[int, Value], settings: Settings) -> Any:
        b, result = assembly.b, assembly.differentiable_result()
        series = _series(assembly, self.order, lines, settings.target)
        return assembly.result(_as_arrays(result), [stacked(b, each) for each in series])


def _as_arrays(tree: Any) -> Any:
    """Each number becomes an array. In a long list, that is the array's second axis."""
    if isinstance(tree, Output):
        return Output(tree.position, is_slope=tree.is_slope)
    if isinstance(tree, Packed):
        return Packed(_as_arrays(tree.values), None, range(len(tree.axis) + 1))
    items = children(tree)
    return tree if items is None else assemble(tree, items, map(_as_arrays, items.values()))


class Derivative(Transform):
    suffix = "derivative"
    keeps_calls = False

    def __init__(self, inner: Derivation, wrt: Wrt, order: int) -> None:
        super().__init__(inner, wrt)
        self.order = _checked(order)
        if len(self.keys) != 1:
            raise ValueError(f"derivative is taken in one parameter, but wrt is {wrt!r}")
        if self.order > HIGHEST_DERIVATIVE:
            raise ValueError(
                f"the factorial of an order above {HIGHEST_DERIVATIVE} overflows: use taylor"
            )

    def build(self, specs: Arguments, settings: Settings) -> Program:
        inner = inner_program(self, specs, settings)
        assembly, (key,) = Assembly(self, specs, inner), self.keys
        b, given = assembly.b, assembly.given[key]
        if not isinstance(given, Value) or given.rank or not given.is_float:
            raise ResultError(
                f"derivative needs {self.inner.parameters.name(key)} to be one real number. "
                "Use taylor for a direction, jacobian for all of them, or vmap for many points."
            )
        result = assembly.differentiable_result(may_be_empty=False)
        function, step = inner.function, const(self._step(), given.dtype)
        lines: dict[int, Value] = dict.fromkeys(assembly.active(), step)
        if self.order == 0:
            return assembly.finish(assembly.result(result, inline(b, function, assembly.arguments)))
        if self.order == 1:
            primals, values = jvp(b, function, assembly.arguments, lines)
        else:
            series = _series(assembly, self.order, lines, settings.target)
            primals, values = [x.start for x in series], [self._last(b, x.table) for x in series]
        return assembly.finish(assembly.result(result, assembly.unless_overflowed(values, primals)))

    def _step(self) -> int:
        """Avoids underflow: returns a power of two whose `order`-th power is near `order!`."""
        bits = math.log2(math.factorial(self.order)) / self.order if self.order > 2 else 0
        return 1 << round(bits)

    def _last(self, b: Builder, table: Value) -> Value:
        last = tables.row(b, table, const(self.order - 1))
        if not last.is_float:
            return last
        wide = convert(last, dtype=FLOAT) * (
            math.factorial(self.order) / self._step() ** self.order
        )
        return convert(wide, dtype=last.dtype)
