"""Exact first and second derivatives from CPython itself, on arrays of hyper-dual numbers."""

import math
from types import SimpleNamespace

import numpy as np


class Log:
    """How near any comparison came to a tie, and the largest number of each order."""

    margin, peaks = math.inf, [0.0] * 3


class Dual:
    """value + first e1 + second e2 + both e1 e2, where e1² = e2² = 0."""

    __slots__ = ("both", "first", "second", "value")

    def __init__(self, value, first=0.0, second=0.0, both=0.0):
        self.value, self.first, self.second, self.both = value, first, second, both
        sizes = abs(value), abs(first) + abs(second), abs(both)
        Log.peaks = list(map(max, Log.peaks, sizes))

    def parts(self):
        return self.value, self.first, self.second, self.both

    def chained(self, value, slope, curvature):
        both = slope * self.both + curvature * self.first * self.second
        return Dual(value, slope * self.first, slope * self.second, both)

    def __add__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        return Dual(*(x + y for x, y in zip(self.parts(), lifted(other).parts(), strict=True)))

    def __mul__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        (a, b, c, d), (e, f, g, h) = self.parts(), lifted(other).parts()
        return Dual(a * e, a * f + b * e, a * g + c * e, a * h + b * g + c * f + d * e)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __pow__(self, n):
        x = self.value
        return self.chained(x**n, n * x ** (n - 1), n * (n - 1) * x ** (n - 2))

    def __truediv__(self, other):
        return self * other**-1

    def __rtruediv__(self, other):
        return self**-1 * other

    def __abs__(self):
        return self if self > 0 else -self

    def gap(self, other):
        if self.parts() != lifted(other).parts():
            Log.margin = min(Log.margin, abs(self.value - lifted(other).value))
        return self.value - lifted(other).value

    def __gt__(self, other):
        return self.gap(other) > 0

    def __lt__(self, other):
        return self.gap(other) < 0

    def __ge__(self, other):
        return self.gap(other) >= 0

    def __le__(self, other):
        return self.gap(other) <= 0


def lifted(x):
    return x if isinstance(x, Dual) else Dual(float(x))


def _function(derivatives):
    return np.frompyfunc(lambda x: lifted(x).chained(*derivatives(lifted(x).value)), 1, 1)


def _tanh(x):
    y = math.tanh(x)
    return y, 1 - y * y, -2 * y * (1 - y * y)


FUNCTIONS = {
    "sin": _function(lambda x: (math.sin(x), math.cos(x), -math.sin(x))),
    "cos": _function(lambda x: (math.cos(x), -math.sin(x), -math.cos(x))),
    "tanh": _function(_tanh),
    "exp": _function(lambda x: (math.exp(x),) * 3),
    "log": _function(lambda x: (math.log(x), 1 / x, -1 / x / x)),
    "sqrt": _function(lambda x: (x**0.5, 0.5 * x**-0.5, -0.25 * x**-1.5)),
    "float64": lifted,
    "mean": lambda x: np.sum(x) / len(x),
}
LIBRARY = SimpleNamespace(**{**vars(np), **FUNCTIONS})


@np.errstate(all="ignore")
def derivatives(source, arguments, first, second):
    """The `Dual` that `program` gives, as each argument moves along two directions."""
    namespace = {"np": LIBRARY, "math": LIBRARY, "sg": SimpleNamespace(checkpoint=lambda x, _: x)}
    exec(source, namespace)
    Log.margin, Log.peaks = math.inf, [1.0] * 3
    make = np.frompyfunc(lambda *parts: Dual(*map(float, parts)), 3, 1)
    return lifted(namespace["program"](*map(make, arguments, first, second)))
