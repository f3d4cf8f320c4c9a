"""Holds the flat logs of a watched call, and reads single assignments from them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from s2sgrad.core.errors import Location
from s2sgrad.ir.nodes import DType

Array = NDArray[Any]


class Site(NamedTuple):
    """An assignment or a probe in the source."""

    name: str | None  # None: it is left out of the report.
    location: Location
    tree: Any  # What is assigned, with an `Output` for each leaf.
    leaves: list[tuple[DType, int]]  # The dtype and the rank of each.


@dataclass(frozen=True)
class Logs:
    sites: list[Site]
    # A row each time that a site ran: its number, and where its part of the next two begins.
    records: Array
    integers: Array  # For each leaf: its shape, and then its elements unless they are floats.
    values: Array  # The elements of the leaves that are floats.
    gradients: Array  # Laid out like `values`.

    def site(self, record: int) -> Site:
        site: Site = self.sites[self.records[record, 0]]
        return site

    def leaves(self, record: int, *, gradients: bool) -> list[Any]:
        """Returns the values or gradients of one record, as new arrays and NumPy's scalars."""
        _, at_integer, at_float = self.records[record].tolist()
        leaves = []
        for dtype, rank in self.site(record).leaves:
            shape = self.integers[at_integer : at_integer + rank].tolist()
            at_integer, count = at_integer + rank, math.prod(shape)
            if dtype.kind == "f":
                flat = (self.gradients if gradients else self.values)[at_float : at_float + count]
                at_float += count
            else:
                flat = self.integers[at_integer : at_integer + count]
                flat = np.zeros_like(flat) if gradients else flat
                at_integer += count
            leaves.append(flat.astype(dtype).reshape(shape)[()])
        return leaves

    def gradient_norms(self) -> Array:
        """Returns a norm for each record. `hypot` keeps a tiny gradient from underflowing."""
        starts = self.records[:, 2]
        is_empty = starts == np.append(starts[1:], len(self.gradients))
        with np.errstate(all="ignore"):
            norms = np.hypot.reduceat(np.append(np.abs(self.gradients), 0), starts)
        return np.where(is_empty, 0, norms)
