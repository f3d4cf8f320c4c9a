"""`a.flat`. Unlike `a.ravel()`, it always writes to `a`, and its slices are copies."""

import operator
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.numpy.positions import coordinates, from_the_front
from s2sgrad.library.numpy.strided import flat_view
from s2sgrad.library.registry import attribute


class _Elements:
    """The elements in row-major order, as a sequence that a loop reads by position."""

    def __init__(self, base: Any) -> None:
        self.base = base

    def __len__(self) -> Any:
        return self.base.size

    def __getitem__(self, key: Any) -> Any:
        if np.isscalar(key):
            return self.base[coordinates(from_the_front(key, len(self)), self.base.shape)]
        return self.base.flatten()[key].copy()


def _comparison(holds: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        return holds(self.copy(), np.asarray(other) if isinstance(other, Flat) else other)

    return compare


class Flat(_Elements):
    def __init__(self, base: Any) -> None:
        self.base, self.is_used = base, False

    def __iter__(self) -> Any:
        if self.is_used:
            refuse("a second loop over one `.flat` goes on from the first", "Write `.flat` again.")
        self.is_used = True
        return _Elements(self.base)

    def __setitem__(self, key: Any, values: Any) -> None:
        if np.isscalar(key):
            self.base[coordinates(from_the_front(key, len(self)), self.base.shape)] = values
        elif np.size(values):
            view = flat_view(self.base)
            view[key] = np.resize(values, view[key].shape) if np.ndim(values) else values

    def copy(self) -> Any:
        return self.base.flatten()

    __array__ = copy
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


@attribute("flat")
def flat(a: Any) -> Flat:
    return Flat(a)
