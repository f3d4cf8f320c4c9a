"""Pieces of the source templates that primitives give to the back ends."""

from collections.abc import Iterable

from s2sgrad.ir.nodes import BOOL, DType


def dtype_name(dtype: DType) -> str:
    return "np.bool_" if dtype == BOOL else f"np.{dtype.name}"


def slots(positions: Iterable[int]) -> list[str]:
    return [f"{{{position}}}" for position in positions]


def shape_slots(first: int, rank: int) -> str:
    """A shape whose sizes are consecutive operands."""
    sizes = slots(range(first, first + rank))
    return sizes[0] if rank == 1 else f"({', '.join(sizes)})"
