"""Masked arrays, matrices and arrays of objects give what NumPy gives, under the mask too."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
from support.checker import check, sample

import s2sgrad as sg

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")

X, Y = sample(3, 3), np.array([1.4, 0.2, 1.2])
MARKS = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 0]], bool)
GAPS, NO_GAPS = np.ma.masked_invalid([1.0, np.nan, 3.0]), np.ma.array([1.0, 0.0, 3.0])
MATRIX = np.ones((3, 3)).cumsum(1).view(np.matrix)


def parts(obj):
    """All that there is to a result, as plain arrays and the names of classes."""
    if isinstance(obj, (tuple, list)):
        return [parts(each) for each in obj]
    if isinstance(obj, np.ma.MaskedArray):
        has_mask = obj.mask is not np.ma.nomask
        return "masked", obj.data, has_mask, np.ma.getmaskarray(obj), obj.filled()
    if isinstance(obj, np.matrix):
        return "matrix", obj.A
    if isinstance(obj, np.ndarray) and obj.dtype == object:
        return "objects", parts(obj.tolist())
    return obj


def assert_same(actual, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, str | None):
        assert actual == expected
    else:
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-14, strict=True)


def on_arrays(case, x, y):
    return parts(case(x, y, np.ma.array(x, mask=MARKS.copy()), np.ma.masked_less(y, 0.9)))


def total_of(obj):
    if isinstance(obj, (tuple, list)):
        return sum([total_of(each) for each in obj], 0.0)
    return 0.0 if obj is None or isinstance(obj, str) else np.nansum(1.0 * obj)


def translated(case):
    """The result of `case`. Since a derivative goes through it, it cannot be left to Python."""

    def function(x, y):
        result = on_arrays(case, x.copy(), y)
        return total_of(result), result

    f = sg.differentiate(function, wrt=(0, 1), target="numpy")
    return sg.value_and_grad(f, has_aux=True)(X, Y)[0][1]


def assigned(x, y, a, b):
    a[0, 0], a[2], a[0, 1] = y[0], b, np.ma.masked
    a[a > 1.3] = 7.0
    return a, x


def views_share_a_mask_only_if_there_is_one(x, y, a, b):
    bare = np.ma.array(x)
    bare[0][1] = np.ma.masked
    a[0][1] = np.ma.masked
    (-a)[2, 2] = np.ma.masked
    return bare, a


def in_place(x, y, a, b):
    a += b
    a /= y
    y = y.copy()
    y *= GAPS
    return a, y


def summed_in_a_loop(x, y, a, b):
    total = 0
    for row in np.ma.concatenate([a, a[::-1]])[:, 1:]:
        total += row
    return total


def matrix_changed(x, y, a, b):
    m = np.asmatrix(x)
    m[:, 1] = m[:, 2]
    m *= m
    return m, x


def views_of_objects(x, y, a, b):
    cells = np.empty((2, 2), dtype=object)
    copied, viewed = cells.T.reshape(4), cells.reshape(4)
    cells.T[0, 1], viewed[3] = y, x
    last = [each.item() for each in np.nditer(cells.T, flags=["refs_ok"])]
    return cells, copied, viewed, last, [item for _, item in np.ndenumerate(cells.T)]


def placeholders(x, y, a, b):
    z = np.array([[None] * 2]).T
    return z, copy.deepcopy(z), z == None, np.array([y[0], None]) != None  # noqa: E711


CASES = {
    "operators": lambda x, y, a, b: (a + b, y - a, y[0] * a, a / b, a // b, a % b, a**y, -a),
    "ufuncs": lambda x, y, a, b: (np.log(a), np.ma.log(a), np.divide(y, a), np.maximum(a, b)),
    "comparisons": lambda x, y, a, b: (a < b, a == b, x > a, ~(a > 0), x[a > 0]),
    "held by Python": lambda x, y, a, b: (x * GAPS, y / NO_GAPS, GAPS.dot(x), y[NO_GAPS > 2]),
    "reductions": lambda x, y, a, b: (a.sum(0), np.mean(a), a.min(0), np.std(a, 1, ddof=1)),
    "np.dot": lambda x, y, a, b: (np.dot(x, a.T), np.dot(a, y), np.dot(b, y), np.ma.dot(a, b)),
    "no mask": lambda x, y, a, b: (np.ma.masked_less(y, 0), np.ma.array(x).mean(0), b.mask),
    "conversions": lambda x, y, a, b: (np.asarray(a), np.asanyarray(a), np.hstack([b, y])),
    "fill values": lambda x, y, a, b: (np.ma.array(a, fill_value=2) * 2, a.astype(np.float32)),
    "matrix products": lambda x, y, a, b: (y * np.matrix(x), MATRIX * x, np.matrix(x) ** 2),
    "matrix members": lambda x, y, a, b: ((m := np.matrix(x)).I, m[:, 1], m.sum(1), m.A1, m @ y),
    "ragged": lambda x, y, a, b: np.asarray([y, x[0, :2]], dtype=object) * 2,
    "numbers as objects": lambda x, y, a, b: (np.array([y, y], object) + x[:2]).astype(float),
    **{
        each.__name__: each
        for each in (
            *(assigned, views_share_a_mask_only_if_there_is_one, in_place, summed_in_a_loop),
            *(matrix_changed, views_of_objects, placeholders),
        )
    },
}


@pytest.mark.parametrize("name", CASES)
def test_results_are_numpys(name):
    with np.errstate(all="ignore"):
        expected = on_arrays(CASES[name], X.copy(), Y)
    assert_same(translated(CASES[name]), expected)


def misfit(x, data):
    return np.ma.log(np.abs(x - data)).sum(0).sum() + np.sum(x * data)


def test_what_lies_under_a_mask_does_not_reach_a_derivative(target):
    data = np.ma.masked_invalid(np.where(sample(6, 5) > 0.4, np.nan, 2.0))
    check(lambda x: misfit(x, data), sample(6, 5, seed=1), target=target, order=1)


def test_each_call_reads_the_mask_of_its_argument():
    f = sg.differentiate(lambda x, data: np.sum(x * data), target="numpy")
    for mask in [np.ma.nomask] * 3 + [[1, 0, 0], [1, 0, 0], [0, 1, 1], np.ma.nomask]:
        data = np.ma.array(Y, mask=mask)
        assert_same(f.grad(Y, data), data.filled(0))
    with pytest.raises(sg.UnsupportedError, match="MaskedArray"):
        sg.grad(f, wrt=1)(Y, data)


def test_derivatives_through_matrices_and_objects():
    def loss(x):
        cells = np.empty((1, 2), dtype=object)
        cells[0, 0], cells[0, 1] = x[0], (np.matrix(x).I * MATRIX).A
        return sum(np.sum(np.sin(each)) for each in cells.flat)

    check(loss, X, target="numpy")


def test_what_is_returned_or_stored_is_of_numpys_own_class():
    def made(y, box):
        box.kept = y * GAPS
        return np.matrix(y), np.array([[y[0], None]]).T, box.kept

    f, ours, theirs = sg.differentiate(made, target="numpy"), SimpleNamespace(), SimpleNamespace()
    assert_same(parts([f(Y, ours), ours.kept]), parts([made(Y, theirs), theirs.kept]))
    with pytest.raises(sg.UnsupportedError, match="such a result"):
        sg.jacobian(lambda y: y * GAPS)(Y)


def changed_by_python(change, make):
    def case(x, y, a, b):
        change(made := make())
        return made

    return case


def added_to_an_outer_array(x, y, a, b):
    outer = GAPS
    outer += 1.0
    return outer * y


REFUSED = {
    "the masked constant": lambda x, y, a, b: float(a[0, 0]),
    "a hard mask": lambda x, y, a, b: np.ma.array(x, hard_mask=True),
    "matmul": lambda x, y, a, b: a @ x,
    "np.vectorize": lambda x, y, a, b: np.vectorize(abs)(b),
    "np.r_": lambda x, y, a, b: np.r_[b, y],
    "a result of a callback": lambda x, y, a, b: np.apply_along_axis(lambda r: r * b, 1, x),
    "an outer array": added_to_an_outer_array,
    "a new fill value": changed_by_python(
        lambda a: np.ma.set_fill_value(a, 3.0), lambda: np.ma.array([1.0], mask=True)
    ),
    "new data": changed_by_python(lambda a: np.copyto(a, 2.0), lambda: np.ma.zeros(2)),
    "a new diagonal": changed_by_python(lambda a: np.fill_diagonal(a, 0), lambda: np.matrix(1.0)),
    "a new item": changed_by_python(lambda a: np.put(a, 0, 5.0), lambda: np.full(2, None)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_matched_is_refused(name):
    with pytest.raises(sg.UnsupportedError):
        translated(REFUSED[name])
