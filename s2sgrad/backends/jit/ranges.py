"""Ranges that say more about their loop. To Python and Numba's front end they are `range`."""

from typing import Any

from numba.extending import register_jitable


@register_jitable
def vrange(*bounds: int) -> Any:
    """The passes may run side by side in vector lanes: none touches memory that another writes.

    Both sides of a conditional expression in such a loop are computed.
    """
    return range(*bounds)
