"""Objects that take NumPy's functions and operators over."""

from typing import NamedTuple

import numpy as np
import pytest
from support.checker import check, sample

import s2sgrad as sg


class Wrapped:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def in_metres(obj):
    return 1000 * obj.values if isinstance(obj, Kilometres) else obj


class Kilometres(Wrapped):
    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        if ufunc is np.exp:
            return NotImplemented
        return getattr(ufunc, method)(*[in_metres(each) for each in inputs], **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        if function is np.concatenate:
            return function([in_metres(each) for each in arguments[0]])
        return function(*[in_metres(each) for each in arguments], **keywords)

    def __rmul__(self, other):
        return 7.0


class Reflecting:
    def __init__(self, values):
        self.values = values

    def __rmul__(self, other):
        return 3 * other * self.values


class Convertible(Reflecting, Wrapped):
    pass


class Insistent(Convertible):
    __array_ufunc__ = None


class Senior(Convertible):
    __array_priority__ = 100


class Listed(Reflecting):
    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return self.values[index]


class Pair(NamedTuple):
    first: float
    second: float

    def __rsub__(self, other):
        return 7.0


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(np.hypot(x, Kilometres(x))),
        lambda x: np.add.reduce(Kilometres(x), axis=0),
        lambda x: np.sum(np.negative(Kilometres(x), np.empty(len(x)))),
        lambda x: np.sum(x * Kilometres(x)),
        lambda x: np.sum(x[0] * Kilometres(x)),
        lambda x: float(x[0]) * Kilometres(x) * x[1],
        lambda x: x @ Kilometres(x),
        lambda x: np.std(Kilometres(x), ddof=1),
        lambda x: np.sum(np.concatenate([x, Kilometres(x)])),
        lambda x: np.sum(x * Convertible(x)),
        lambda x: np.sum(x * Insistent(x)),
        lambda x: np.sum(x * Senior(x)),
        lambda x: np.sum(x[0] * Reflecting(x)),
        lambda x: np.sum(x * Listed(x)),
        lambda x: np.sum(x[0] * Listed(x)),
        lambda x: np.prod(x[0] - Pair(x[1], x[2])),
    ],
)
def test_as_in_numpy(function):
    check(function, sample(5), target="numpy", order=1)


@pytest.mark.parametrize(
    "function", [lambda x: np.exp(Kilometres(x)), lambda x: np.sin(Insistent(x))]
)
def test_an_object_may_decline(function):
    for each in (function, sg.differentiate(function, target="numpy")):
        with pytest.raises(TypeError):
            each(sample(5))


class Summing(Wrapped):
    def sum(self, **_):
        return 7.0

    def __array_wrap__(self, result, *_):
        return 7.0


class Doubling(type):
    def __call__(cls, values):
        return super().__call__(2 * values)


class Doubled(Wrapped, metaclass=Doubling):
    pass


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: np.sin(Summing(x)), "__array_wrap__"),
        (lambda x: np.dot(x, Kilometres(x)), "__array_function__"),
        (lambda x: x * Reflecting(x), "each element"),
        (lambda x: Doubled(x).values, "metaclass"),
    ],
)
def test_other_protocols_are_refused(function, reason):
    with pytest.raises(sg.UnsupportedError, match=reason):
        sg.differentiate(function, target="numpy")(sample(5))


def test_numpy_leaves_a_sum_to_the_method():
    total = sg.differentiate(lambda x: np.sum(Summing(x)), target="numpy")
    assert total(sample(5)) == np.sum(Summing(sample(5)))
