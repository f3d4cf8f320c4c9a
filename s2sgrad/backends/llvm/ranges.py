"""A range and arithmetic that tell LLVM how it may vectorise a loop.

To Python and to Numba's own front end, `vrange` is `range`.
"""

from typing import Any

from numba.extending import register_jitable

from s2sgrad.backends.llvm.formulas import Formula
from s2sgrad.backends.llvm.utilities import instruction


@register_jitable
def vrange(*bounds: int) -> Any:
    """The passes may run side by side in vector lanes: none touches memory that another writes.

    Both sides of a conditional expression in such a loop are computed.
    """
    return range(*bounds)


@instruction()
def add_in_any_order(context: Any, builder: Any, x: Any, y: Any) -> Any:
    """`x + y`, flagged so that LLVM may split a running sum across vector lanes."""
    return builder.fadd(x, y, flags=("reassoc", "contract"))


@instruction()
def unfused_add(context: Any, builder: Any, x: Any, y: Any) -> Any:
    """`x + y`, flagged so that LLVM does not fuse it with a product."""
    return (Formula(builder, x) + Formula(builder, y)).value


@instruction()
def maximum_in_any_order(context: Any, builder: Any, x: Any, y: Any) -> Any:
    """`np.maximum`, but for the sign of zero, in a form that LLVM can reduce across lanes."""
    return Formula(builder, x).intrinsic("maximum", Formula(builder, y)).value


@instruction()
def minimum_in_any_order(context: Any, builder: Any, x: Any, y: Any) -> Any:
    return Formula(builder, x).intrinsic("minimum", Formula(builder, y)).value
