"""Code that builds its subscripts and axes, as NumPy's own functions do."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from support.checker import check, sample


def test_a_list_of_slices():
    def differences(x, axis):
        later, earlier = [slice(None)] * x.ndim, [slice(None)] * x.ndim
        later[axis], earlier[axis] = slice(1, None), slice(None, -1)
        return np.sum(np.sin(x[tuple(later)] - x[tuple(earlier)]))

    for axis in (0, -1):
        check(differences, sample(5, 6), axis, target="numpy", order=1)


def test_a_slice_that_depends_on_data():
    def part(x):
        rows = slice(1, None) if x[0, 0] > 0 else slice(None, None, 2)
        x[rows, 0] *= 2
        return np.sum(x[rows, 1:] * x[0, 0]) + x[1, 0]

    for sign in (1, -1):
        check(part, sign * sample(5, 6), target="numpy", order=1)


def test_an_axis_from_an_unknown_function():
    def norms(x, axis):
        return np.sum(np.sqrt(np.sum(np.multiply(x, x, None), normalize_axis_index(axis, x.ndim))))

    for axis in (0, -1):
        check(norms, sample(5, 6), axis, target="numpy", order=1)
