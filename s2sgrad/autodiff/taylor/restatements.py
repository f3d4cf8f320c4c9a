"""Other formulas for the operations whose own rule would lose digits, or never close.

A recurrence that divides by x(0) has rounding errors that grow as the series of 1 / x does. So a
polynomial, whose series is far smaller, has to be formed from products alone.
"""

from collections.abc import Callable

from s2sgrad.autodiff.fragments import fragment
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.autodiff.reverse import Reverse
from s2sgrad.autodiff.taylor.placeholders import at_start, displacement, regular_power
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, ONE, ZERO, Op, Value, const, known
from s2sgrad.ir.primitive import Tangents
from s2sgrad.primitives import functions
from s2sgrad.primitives.arithmetic import convert, scale
from s2sgrad.primitives.creation import full
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.linalg import determinants, matrices
from s2sgrad.primitives.linalg.spectra import constant_svd
from s2sgrad.primitives.logic import equal, select
from s2sgrad.primitives.reductions import sum_

Formula = Callable[..., Value]  # Takes a builder and the operands.


def restatement_of(op: Op, tables: Tangents, order: int) -> Formula | None:
    primitive = op.primitive
    if primitive is functions.integer_power:
        return lambda b, x: _by_squaring(x, op["exponent"])
    if primitive is functions.half_power:
        return lambda b, x: _power(b, x, const(op["exponent"], x.dtype), order)
    if primitive is functions.power and tables[0] is not None:
        return lambda b, x, y: _power(b, x, y, order)
    return _OF_MATRICES.get(primitive)


def _by_squaring(x: Value, exponent: int) -> Value:
    if exponent < 0:
        return _by_squaring(1 / x, -exponent)
    if exponent == 1:
        return x
    half = _by_squaring(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _power(b: Builder, x: Value, y: Value, order: int) -> Value:
    regular = regular_power(x, y)
    if known(y) is not None and known(y) < 0:
        return regular
    base, exponent = at_start(x), y if known(y) is not None else at_start(y)
    is_whole = (exponent >= 0) & equal(exponent, functions.floor(exponent))
    needs_care = is_whole | equal(base, 0) | equal(at_start(regular), 0)

    def binomial_series() -> list[Value]:
        def add_term(m: Value, total: Value, choose: Value, moved: Value) -> list[Value]:
            count = convert(m, dtype=x.dtype)
            choose, moved = choose * (y - count) / (count + 1), scale(moved, displacement(x))
            term = scale(scale(choose, regular_power(base, y - count - 1)), moved)
            return [total + term, choose, moved]

        ones = [b.emit(full, const(1, x.dtype), *each.shape) for each in (y, x)]
        return b.loop(const(order), [regular_power(base, y), *ones], add_term, "m")[:1]

    is_needed = matrices.count(needs_care) > 0 if needs_care.rank else needs_care
    return b.branch(is_needed, binomial_series, lambda: [regular_power(x, y)])[0]


def _det(b: Builder, a: Value) -> Value:
    """Without division (R. S. Bird, 2011), in the basis where `a` starts out diagonal."""
    (u, _, v), order = constant_svd(b, at_start(a)), a.shape[0]
    core = matrices.product(matrices.flipped(u), a, v)

    def above_diagonal(x: Value) -> Value:
        return matrices.triangle(b, x, lower=False, strict=True)

    def step(_: Value, x: Value) -> list[Value]:
        diagonals = matrices.by_column(b, matrices.diagonal(b, x), order)
        later = matrices.by_row(b, sum_(above_diagonal(diagonals), axes=(1,)), order)
        factor = select(matrices.on_diagonal(b, order), later, -above_diagonal(x))
        return [matrices.product(factor, core)]

    def corner() -> list[Value]:
        (last,) = b.loop(order, [core], step, start=ONE)
        return [determinants.det_sign(u) * determinants.det_sign(v) * load(last, [ZERO, ZERO])]

    return b.branch(order > 0, corner, lambda: [const(1, FLOAT)])[0]


def _cofactors(b: Builder, a: Value) -> Value:
    # A derivative in `a` holds the basis fixed, as the series does.
    reverse = Reverse(fragment("det", [a], lambda b, a: [_det(b, a)]), [0], [0], None)
    return reverse.together(b, [a], [const(1, FLOAT)])[1][0]


def _cofactors_slope(b: Builder, direction: Value, a: Value) -> Value:
    function = fragment("cofactors", [a], lambda b, a: [_cofactors(b, a)])
    return jvp(b, function, [a], {0: direction})[1][0]


_OF_MATRICES: dict[object, Formula] = {
    determinants.det: _det,
    determinants.cofactors: _cofactors,
    determinants.cofactors_slope: _cofactors_slope,
}
