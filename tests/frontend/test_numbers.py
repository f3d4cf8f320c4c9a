"""Where Python's numbers and NumPy's meet."""

import math
import sys

import numba
import numpy as np
import pytest
from support.checker import assert_close, check, check_value, sample

import s2sgrad as sg

SINGLE, BYTES = sample(6).astype(np.float32), np.array([3, 2, 4, 250, 5], np.uint8)


def smallest(values, start):
    best = start
    for value in values:
        if value < best:
            best = value
    return float(best)


def chooses(values, x):
    w = x
    if values[0] > 5:
        w = values[1]
    return float(w - 1.0), float(max(values[0], 1e300))


def strides_far(x):
    total = 0.0
    for i in range(0, sys.maxsize, 2):
        if i >= len(x):
            break
        total += x[i]
    return total


def hashes(x):
    return np.where(np.arange(len(x)) * 6364136223846793005 < 0, -x, x)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (smallest, (BYTES.astype(np.int32), sys.maxsize)),
        (lambda values: smallest(values, 258), (BYTES,)),
        (chooses, (SINGLE, 1 + 1e-9)),
        (strides_far, (sample(6),)),
        (hashes, (sample(6),)),
        (lambda k: k[0] + 1 > k[0], (np.full(5, sys.maxsize),)),
    ],
)
def test_no_value_is_squeezed_or_assumed_not_to_wrap(function, arguments, target):
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    np.testing.assert_allclose(
        sg.differentiate(function, target=target)(*arguments), expected, 1e-14
    )


def positives(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            if x[j] > 0:
                total += x[i]
    return total


def smooths(x, level):
    for value in x:
        level = 0.9 * level + value
    return level


@pytest.mark.parametrize(
    ("function", "arguments"),
    [(positives, (SINGLE,)), (smooths, (SINGLE, 0.3)), (lambda x: max(x[0], 0.0), (SINGLE,))],
)
def test_float32_stays_float32_beside_a_python_start(function, arguments, target):
    check_value(function, *arguments, target=target)


def sums_rows(m):
    total, k = 0, 0
    for row in m:
        total += row**2
    product = 1
    while k < len(m):
        product = product * np.cos(m[k])
        k += 1
        if k == 3:
            break
    return np.sum(total * product * sum(m))


def test_a_number_becomes_an_array_in_a_loop(target):
    check(sums_rows, sample(5, 6), target=target)
    with pytest.raises(sg.UnsupportedError, match="did not run"):
        sg.differentiate(lambda m, n: sums_rows(m[:n]), target=target)(sample(5, 6), 0)


def alias_of_no_axes(x):
    s = np.array(x[0])
    t = s
    s *= x[1]
    return t


def view_of_no_axes(x):
    w = x[0, ...]
    x[0] = 7.0
    return w * x[1]


def increments(x):
    x += 1.0
    return x


@pytest.mark.parametrize("function", [alias_of_no_axes, view_of_no_axes])
def test_a_shared_array_with_no_axes_is_not_mistaken_for_a_number(function):
    assert sg.differentiate(function, target="numpy")(sample(5)) == function(sample(5))


def test_changing_an_argument_with_no_axes_is_refused():
    with pytest.raises(sg.UnsupportedError, match="0-d"):
        sg.differentiate(increments, target="numpy")(np.array(2.0))


def test_an_unshared_array_with_no_axes_works():
    def accumulates(x):
        x[..., 1] += x[..., 0]
        total = np.zeros(())
        for value in x:
            total += value**2
        return total

    assert_close(sg.differentiate(accumulates, target="numpy").grad(np.ones(2)), [6.0, 4.0])


def test_code_for_a_number_or_an_array_takes_a_number():
    def clipped(angle, floor):
        angle, floor, total = np.array(angle), np.asarray(floor), np.empty(1)
        weight = np.where(angle > 0, angle, 0.5)
        angle[angle < floor] *= 3
        weight[weight > 9] = 0.0
        angle[...] = angle**2
        np.dot(np.ones((1, 2)), [angle, weight], total)
        return total[0]

    check(clipped, 0.3, 1.0, target="numpy")


def inverts_a_boolean_or_an_integer(x):
    hit = x[0] > 0 if x[1] > 0 else 0
    both = hit + (x[2] > 0)
    return (2 * np.sum(x) if ~hit else np.sum(x)) * both


def fills_with_an_integer_or_a_float(x):
    values = np.full(3, 0 if x[0] > 0 else 0.5) * 2
    for k in range(3):
        values[k] = x[1] * 4
    return values.sum()


def test_a_number_keeps_its_meaning_where_paths_meet(target, capsys):
    f = sg.differentiate(inverts_a_boolean_or_an_integer, target=target)
    for x in (np.ones(5), np.array([1.0, -1, 1, 1, 1]), np.array([-1.0, 1, 1, 1, 1])):
        assert f(x) == inverts_a_boolean_or_an_integer(x)
    f = sg.differentiate(fills_with_an_integer_or_a_float, target=target)
    assert f(np.full(5, -0.1)) == pytest.approx(-1.2)
    assert f(np.full(5, 0.5)) == 6
    with pytest.raises(sg.UnsupportedError, match="does not fit"):
        f(np.full(5, 0.1))
    sg.differentiate(lambda x: print(max(0, x), max(0, -x)), target=target)(2.0)
    assert capsys.readouterr().out == "2.0 0\n"


def test_a_long_integer_is_not_rounded_where_it_meets_a_float():
    def earliest(stamps):
        first, last = math.inf, 0.0
        for stamp in stamps:
            first, last = min(first, stamp), stamp
        return last - first

    f, stamps = sg.differentiate(earliest, target="numpy"), np.array([100, 3, 50, 9, 20])
    assert f(stamps) == 17
    with pytest.raises(sg.UnsupportedError, match="would be rounded"):
        f(stamps + 17 * 10**17)


def test_a_power_that_is_complex_in_python_is_refused():
    f = sg.differentiate(lambda d: max(0.0, abs(d**0.5)), target="numpy")
    assert f(4.0) == 2.0
    with pytest.raises(sg.UnsupportedError, match="complex"):
        f(-4.0)


def test_an_array_that_was_made_read_only_is_not_written():
    def f(x, write):
        y = x.copy()
        y.setflags(write=False)
        y.setflags(write=write)
        y[0] = 1.0
        return y.sum()

    assert sg.differentiate(f, target="numpy")(np.zeros(5), True) == 1.0
    with pytest.raises(sg.UnsupportedError, match="read-only"):
        sg.differentiate(f, target="numpy")(np.zeros(5), False)


def test_a_sum_of_numpys_integers_wraps_around(target):
    def signs(a):
        return np.sum(np.abs(a)) < 0, a @ a < 0, np.sum(a * a, axis=0)

    a = np.full(7, 2**61 + 12345)
    assert sg.differentiate(signs, target=target)(a) == signs(a)


def test_a_boolean_keeps_its_kind_where_paths_meet(capsys):
    def inverted(flags):
        mixed = flags[1] if flags[0] else True
        print(2 if flags[0] else False)
        return int(~mixed)

    def negated(flags):
        return -(flags[0] if flags[0] else 0)

    def filled(flags):
        values = np.full(3, True if flags[0] else 0.5)
        values[1] = 3
        return values.sum()

    no, yes = np.zeros(5, bool), np.ones(5, bool)
    inverted, negated, filled = (
        sg.differentiate(each, target="numpy") for each in (inverted, negated, filled)
    )
    assert (inverted(no), inverted(yes), capsys.readouterr().out) == (-2, 0, "False\n2\n")
    assert (negated(no), filled(no)) == (0, 4)
    with pytest.raises(TypeError):
        negated(yes)
    with pytest.raises(sg.UnsupportedError, match="does not fit"):
        filled(yes)


def absolute_in_an_array(is_whole, n):
    a = np.full(3, abs(n if is_whole else 0.5))
    a[0] = 0.25
    return a


def zeros_like_either(is_whole, n):
    a = np.zeros_like(np.array([n if is_whole else 0.5] * 2))
    a[0] = 0.25
    return a


def parity_of_a_square(is_whole, n):
    v = n + 2**30 if is_whole else 0.5
    return (v * v) % 2


def boolean_as_an_index(is_boolean, n):
    a = np.zeros(4)
    a[n > 1 if is_boolean else 2] = 1
    return a


def sum_of_boolean_arrays(is_boolean, n):
    v = n > 1 if is_boolean else 2
    return np.full(2, v) + np.full(2, v)


@pytest.mark.parametrize(
    "function",
    [
        absolute_in_an_array,
        zeros_like_either,
        parity_of_a_square,
        boolean_as_an_index,
        sum_of_boolean_arrays,
    ],
)
def test_what_follows_from_a_number_of_either_type_is_right_or_refused(function):
    compiled = sg.differentiate(function, target="numpy")
    np.testing.assert_array_equal(compiled(0, 7), function(0, 7))
    with pytest.raises(sg.UnsupportedError, match=r"integers|booleans"):
        compiled(1, 7)


def is_true(x):
    flag = True if x[0] > 0 else 1.0
    return 3 * x[0] if flag is True else x[0]


def picks_a_boolean(x):
    picked = (np.True_, 2.0)[int(x[0] < 0)]
    return (picked + picked) * x[0]


def pops_keys_and_values(x):
    queue = [1, 2, 3, 4]
    pairs = {queue.pop(): queue.pop() * x[0], queue.pop(): queue.pop() * x[1]}
    return sum(key * value for key, value in pairs.items())


@pytest.mark.parametrize("f", [is_true, picks_a_boolean, pops_keys_and_values])
def test_pythons_answer_on_each_path(f):
    for x in np.linspace(0.1, 0.9, 7), -np.linspace(0.1, 0.9, 7):
        assert_close(sg.differentiate(f, target="numpy")(x), f(x), 1e-15)


@pytest.mark.parametrize("test", [lambda v: isinstance(v, bool), lambda v: type(v) is bool])
def test_a_type_that_depends_on_the_path_is_not_guessed(test):
    f = sg.differentiate(lambda x: 1.0 + test(True if x > 0 else 2), target="numpy")
    assert f(-1.0) == 1.0
    with pytest.raises(sg.UnsupportedError, match="depends on the path"):
        f(1.0)


def picks_a_0d_array(x):
    a, b = np.array(1.0), np.array(2.0)
    picked = (a, b)[int(x[0] > 0)]
    picked += x[1]
    return a + b


def lists_0d_arrays(x):
    items = [np.array(x[i]) for i in range(len(x))]
    for each in items:
        each *= 2
    return sum(items)


def stops_a_0d_array(x):
    a = np.array(1.0)
    b = sg.stop_gradient(a)
    b += x[0]
    return a * x[1]


def test_a_0d_array_is_changed_through_another_name():
    assert sg.differentiate(picks_a_0d_array, target="numpy")(np.ones(7)) == 4


@pytest.mark.parametrize("f", [lists_0d_arrays, stops_a_0d_array])
def test_no_write_to_a_0d_array_is_lost(f):
    with pytest.raises(sg.UnsupportedError, match="0-d array"):
        sg.differentiate(f, target="numpy")(np.ones(7))


def test_a_ufunc_is_not_known_by_its_name():
    @numba.vectorize(["f8(f8)"], target="parallel")
    def sign(x):
        return math.tanh(x)

    assert sg.differentiate(lambda x: sign(x), target="numpy")(0.5) == math.tanh(0.5)


def test_a_subclass_of_float_raises_no_error_that_python_would_not():
    class Metres(float):
        pass

    length = Metres(2)
    f = sg.differentiate(lambda x: x * length, target="numpy")
    assert f(3.0) == 6
    with pytest.raises(sg.UnsupportedError):
        f.grad(3.0)
