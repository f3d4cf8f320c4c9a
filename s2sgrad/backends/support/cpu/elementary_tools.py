"""What the elementary functions share: constants, reductions, and their way into Numba."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir

from s2sgrad.backends.llvm.formulas import Formula, vector_unit
from s2sgrad.backends.llvm.utilities import BIT, call_external, instruction, keep_for_vectorizer

__all__: list[str] = []

Unary = Callable[[Formula], Formula]

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")


def by_precision(x: Formula, single: Any, double: Any) -> Any:
    return single if x.dtype == np.float32 else double


def pieces_of(x: Formula, number: Fraction, count: int) -> list[float]:
    """Floats of the type of `x`, each of which holds what those before it leave of `number`."""
    pieces: list[float] = []
    for _ in range(count):
        pieces.append(float(x.dtype.type(float(number - sum(map(Fraction, pieces))))))
    return pieces


def nearest(x: Formula, factor: float) -> tuple[Formula, Formula]:
    """The integer nearest `x * factor`, as a float and as an integer.

    Adding a number whose last place is 1 does the rounding, and leaves it in the low bits.
    """
    shifter = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = x.fma(factor, shifter)
    return shifted - shifter, shifted.bits() - shifter.bits()


def mantissa_of(x: Formula) -> tuple[Formula, Formula]:
    """m and n for which x = m * 2 ** n, and m is between the roots of 1/2 and 2."""
    limits = np.finfo(x.dtype)
    is_subnormal, low = x < float(limits.tiny), x.like(0.5**0.5).bits()
    bits = x.where(is_subnormal, x * 2.0**limits.nmant).bits() + (x.like(1).bits() - low)
    n = x.converted(bits >> limits.nmant) - (limits.maxexp - 1)
    return x.with_bits((bits & 2**limits.nmant - 1) + low), n.where(is_subnormal, n - limits.nmant)


def times_power_of_two(x: Formula, n: Formula) -> Formula:
    """x * 2 ** n, in two steps, since 2 ** n itself may be out of range."""
    limits = np.finfo(x.dtype)
    biased = n + 2 * (limits.maxexp - 1)
    half = biased >> 1
    return x * x.with_bits(half << limits.nmant) * x.with_bits(biased - half << limits.nmant)


def fitted(x: Formula, table: str) -> Formula:
    """The polynomial whose coefficients the table lists, from the constant up.

    Horner's scheme for the two largest terms damps the rounding errors of the rest.
    """
    constant, slope, *rest = map(float, table.split())
    return x.fma(x.fma(x.polynomial(rest), slope), constant)


def with_rare_case(usual: Unary, is_rare: Unary, rare: Unary) -> Unary:
    """`usual(x)`, or `rare(x)` where `is_rare(x)`, which costs nothing if that holds in no lane.

    That choice needs a branch, so the code is a function, with vector variants for LLVM to call.
    """

    def define(function: Any) -> None:
        builder = ir.IRBuilder(function.append_basic_block())
        x = Formula(builder, function.args[0])
        result, condition = usual(x), is_rare(x)
        lanes = getattr(condition.value.type, "count", None)
        name, some = f"llvm.vector.reduce.or.v{lanes}i1", condition.value
        with builder.if_then(call_external(builder, name, BIT, [some]) if lanes else some, False):
            builder.ret(result.where(condition, rare(x)).value)
        builder.ret(result.value)

    def formula(x: Formula) -> Formula:
        widest = vector_unit()[0] // x.dtype.itemsize
        name, widths = f"s2sgrad_{usual.__name__}_{x.dtype.name}", {widest, max(widest // 2, 2)}
        function = keep_for_vectorizer(x.builder.module, name, x.value.type, widths, define)
        return Formula(x.builder, x.builder.call(function, [x.value]))

    return formula


def as_intrinsic(formula: Callable[..., Formula]) -> Any:
    """Makes a formula of one or two numbers callable from a kernel."""
    if formula.__code__.co_argcount - len(formula.__defaults__ or ()) == 1:
        return instruction()(lambda _, b, x: formula(Formula(b, x)).value)
    return instruction()(lambda _, b, x, y: formula(Formula(b, x), Formula(b, y)).value)
