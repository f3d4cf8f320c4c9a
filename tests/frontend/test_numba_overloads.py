import operator
from typing import NamedTuple

import numpy as np
import pytest
from numba import errors, literally, njit, types
from numba.extending import overload, overload_attribute, overload_method, register_jitable
from support.checker import check, sample

import s2sgrad as sg


def weight(x, option=None):
    return 100.0 * x


@overload(weight)
def _weight(x, option=None):
    if option is None:
        return lambda x, option=None: x
    factors = {types.NoneType: 2.0, types.UnicodeType: 3.0, types.Complex: 4.0, types.UniTuple: 5.0}
    factor = factors.get(type(option))
    return factor and (lambda x, option=None: factor * x**2)


@overload(weight)
def _weight_by_array(x, option=None):
    if not isinstance(option, types.Array):
        raise errors.TypingError("not an array")
    return (lambda x, option=None: x * option.sum()) if option.layout == "C" else None


@njit
def weights(x):
    first = weight(x[0]) + weight(x[1], None) + weight(x[2], option="a")
    return first + weight(x[3], 1j * x[0]) + weight(x[4], (1, 2)) + weight(x[0], x)


def test_an_overload_wins_over_the_body_only_in_jitted_code():
    check(lambda x: weights(x) + weight(x[0]), sample(5), target="numpy", order=1)
    with pytest.raises(sg.UnsupportedError, match="no overload of weight"):
        sg.grad(njit(lambda x: weight(x, x)))(0.7)


def power(x, n):
    pass


@overload(power)
def _power(x, n):
    if not isinstance(n, types.IntegerLiteral):
        return lambda x, n: literally(n)
    exponent = n.literal_value
    return lambda x, n: x**exponent


def test_literally_asks_the_overload_again():
    f = njit(lambda x, n: power(x, n) + power(x, 2))
    check(f, 0.7, 3, target="numpy", order=1)
    gradient = sg.differentiate(f, target="numpy").grad
    assert [gradient(1.0, n) for n in (3, 4)] == [5, 6]


def total(x):
    pass


overload(total)(lambda x: lambda x: x.sum())
overload(total)(lambda x: lambda x: x**3)


def test_a_body_that_numba_cannot_compile_is_passed_over():
    check(njit(lambda x: total(x) * total(x[0] > 0)), sample(5, low=0.1), target="numpy", order=1)


class Point(NamedTuple):
    x: float
    y: float


def _is_point(kind):
    return getattr(kind, "instance_class", None) is Point


@overload(np.hypot)
def _hypot(a, b):
    return (lambda a, b: np.hypot(a.x - b.x, a.y - b.y)) if _is_point(a) else None


@overload(operator.add)
def _add(a, b):
    return (lambda a, b: Point(a.x + b.x, a.y + b.y)) if _is_point(a) else None


@overload_method(types.Array, "mean_power")
def _mean_power(a, p=2):
    return lambda a, p=2: (a**p).mean()


@overload_attribute(types.BaseNamedTuple, "squared_length")
def _squared_length(point):
    return lambda point: point.x**2 + point.y**2


@register_jitable
def spread(x):
    return weight(x.mean_power()) + x.mean_power(p=3)


@njit
def geometry(x):
    a, b = Point(x[0], x[1]), Point(x[2], x[3])
    return np.hypot(a, b) * np.hypot(x[0], x[4]) + (a + b)[0] * b.squared_length + spread(x)


def test_overloads_of_packages_operators_methods_and_attributes():
    check(geometry, sample(5), target="numpy", order=1)
