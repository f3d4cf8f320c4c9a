"""Ranges that say more about their loop, and sums that say how they may be rewritten.

To Python and to Numba's own front end, the ranges are `range`.
"""

from typing import Any

from numba.extending import intrinsic, register_jitable

from s2sgrad.backends.llvm.formulas import Formula


@register_jitable
def vrange(*bounds: int) -> Any:
    """The passes may run side by side in vector lanes: none touches memory that another writes.

    Both sides of a conditional expression in such a loop are computed.
    """
    return range(*bounds)


@intrinsic
def add_in_any_order(context: Any, x: Any, y: Any) -> Any:
    """`x + y`, flagged so that LLVM may split a running sum across vector lanes."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.fadd(*operands, flags=("reassoc", "contract"))

    return x(x, x), generate


@intrinsic
def unfused_add(context: Any, x: Any, y: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return (Formula(builder, operands[0]) + Formula(builder, operands[1])).value

    return x(x, x), generate


def _extreme(name: str) -> Any:
    """NumPy's, but for the sign of zero, in the form that LLVM can reduce across vector lanes."""

    @intrinsic
    def operation(context: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            first, second = (Formula(builder, each) for each in operands)
            return first.intrinsic(name, second).value

        return x(x, x), generate

    return operation


maximum_in_any_order, minimum_in_any_order = _extreme("maximum"), _extreme("minimum")
