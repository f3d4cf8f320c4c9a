"""`try` and `with`."""

import contextlib
import math

import pytest
from support.checker import check, sample

import s2sgrad as sg


def safe_log(v):
    try:
        return math.log(v)
    except ValueError:
        return v**2


def checked(v):
    if v > 0.5:
        raise OverflowError(f"{v} is too large")
    return v**3


def handlers_in_a_loop(x):
    total = 0.0
    for k in range(len(x) + 1):
        try:
            total += math.sin(total)
            total += checked(x[k]) + safe_log(x[k])
            if x[k] < -0.95:
                continue
        except IndexError:
            break
        except (KeyError, ArithmeticError):
            total *= 0.5
        else:
            total += 1 / (2 + x[k])
        finally:
            total *= 0.9
    return total


def known_when_compiling(x):
    options = {"scale": x[0]}
    try:
        shift = options["shift"]
    except KeyError:
        shift = x[1] ** 2
    with contextlib.suppress(TypeError):
        shift *= x[2]
        shift += len(shift)
    return shift


def raised_again(x):
    try:
        try:
            return 1.0 / float(int(x[0]))
        except ZeroDivisionError:
            x[1] *= x[2]
            raise
    except ArithmeticError:
        return x[1] ** 2


class Guard:
    def __init__(self, swallows):
        self.exits, self.swallows = 0, swallows

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.exits += 1
        return self.swallows


def cleaned_up_on_the_way_out(x):
    passing, swallowing, total = Guard(False), Guard(True), x[0]
    with swallowing:
        try:
            with passing:
                checked(abs(x[1]) + 1)
        finally:
            total *= x[2]
        total = 0.0
    return total * passing.exits * swallowing.exits


@pytest.mark.parametrize(
    "function", [handlers_in_a_loop, known_when_compiling, raised_again, cleaned_up_on_the_way_out]
)
def test_derivatives(function):
    check(function, sample(8), target="numpy")


def test_an_exception_from_inside_a_loop_is_refused_only_if_it_happens():
    def around_a_loop(x):
        try:
            return sum(checked(v) for v in x)
        except OverflowError:
            return 0.0

    f = sg.differentiate(around_a_loop, target="numpy")
    check(around_a_loop, sample(6, high=0.4), target="numpy", order=1)
    with pytest.raises(sg.UnsupportedError, match="too deep"):
        f(sample(6, low=0.6))
