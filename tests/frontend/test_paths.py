"""What a call does not reach is not refused, and what it does reach is compiled for it."""

import numpy as np
import pytest
from support.checker import assert_close, check, sample

import s2sgrad as sg


def compilations(function):
    return function._dispatcher.history.count


def defines_a_class(x):
    if x[0] > 50:

        class Huge:
            pass

    return np.sum(np.sin(x))


def test_an_arm_is_refused_only_in_a_call_that_takes_it(target):
    gradient, x = sg.differentiate(defines_a_class, target=target).grad, sample(6)
    for _ in range(3):
        assert_close(gradient(x), np.cos(x))
    with pytest.raises(sg.UnsupportedError, match="defining a class") as refusal:
        gradient(x + 60)
    assert refusal.value.location.text == "class Huge:"
    assert_close(gradient(x), np.cos(x))


def test_a_refused_call_has_changed_nothing():
    def f(x):
        for k in range(len(x)):
            x[k] += 1
            if x[k] > 3:
                exec("")

    x = np.arange(6.0)
    with pytest.raises(sg.UnsupportedError):
        sg.differentiate(f)(x)
    assert_close(x, np.arange(6.0))


def rank_by_data(x):
    y = np.outer(x, x) if x[0] > 0 else x
    return np.sum(y**2) * y.ndim


def length_by_data(x):
    parts = (x[0], x[1]) if x[0] > 0 else (x[0], x[1], x[2])
    return sum(each**2 for each in parts) * len(parts)


def key_by_data(x):
    return {0: x[1] ** 2, 1: np.sin(x[2])}[int(x[0] > 0)]


def axis_by_data(x):
    return np.sum(x.reshape(2, 3) ** 2, axis=int(x[0] > 0))[1]


def keys_by_data(x):
    found = {}
    for name, value in (("a", x[0]), ("b", x[1])):
        if value > 0:
            found[name] = value
    return sum(each**3 for each in found.values()) + x[2]


def count_by_data(x):
    return max(0.0, 0.5, *x[x > 0]) * x[1]


@pytest.mark.parametrize(
    "function",
    [rank_by_data, length_by_data, key_by_data, axis_by_data, keys_by_data, count_by_data],
)
def test_each_path_gets_its_own_code(function):
    x = np.array([0.9, 0.4, -0.3, 0.7, 0.2, -0.8])
    compiled = sg.differentiate(function, target="numpy")
    for sign in (1, -1):
        check(function, sign * x, target="numpy")
        assert_close(compiled(sign * x), function(sign * x))
    count = compilations(compiled)
    for sign in (1, -1, 1):
        assert_close(compiled(sign * x), function(sign * x))
    assert compilations(compiled) == count == 2


def test_another_path_repeats_no_effect(capsys, target):
    def f(x, rng):
        print("drawing")
        x[0] += rng.normal()
        y = np.outer(x, x) if x[1] * rng.random() > 0 else x
        return y.sum()

    compiled = sg.differentiate(f, target=target)
    for sign in (1, -1, 1):
        ours, theirs = ((sign * np.ones(6), np.random.default_rng(0)) for _ in range(2))
        assert_close(compiled(*ours), f(*theirs))
        assert_close(ours[0], theirs[0])
        assert ours[1].random() == theirs[1].random()
        assert capsys.readouterr().out == "drawing\n" * 2


def test_a_check_behind_an_exit_does_not_fail_a_call_on_another_path(target):
    def f(x, y):
        z = x[:3] if x.sum() > 0 else x.reshape(2, -1)[:, :1]
        return np.sum(z + y)

    compiled, x = sg.differentiate(f, target=target), np.ones(6)
    for given in ((np.ones(10), np.ones(1)), (-x, np.ones(7)), (x, np.ones(1))):
        assert compiled(*given) == f(*given)


def test_one_call_on_both_paths_is_refused():
    def f(x):
        total = 0.0
        for each in x:
            y = x if each > 0 else np.outer(x, x)
            total += y.ndim * each
        return total

    compiled = sg.differentiate(f, target="numpy")
    assert compiled(np.ones(300)) == 300
    with pytest.raises(sg.UnsupportedError, match="on one path"):
        compiled(np.linspace(-1, 1, 300))


def test_frozen_code_has_no_exits(tmp_path):
    with pytest.raises(sg.UnsupportedError, match="defining a class"):
        sg.differentiate(defines_a_class).export(tmp_path / "out.py", sample(6))


def test_one_run_lists_every_obstacle_with_the_calls_to_the_first():
    def inner(x):
        return eval("x")

    def f(x):
        y = inner(x)
        z = y + 1

        class Late:
            pass

        return np.shares_memory(x, x) * z

    with pytest.raises(sg.UnsupportedError) as refusal:
        sg.differentiate(f, target="numpy").grad(sample(3))
    assert [each.text for each in refusal.value.calls] == ["y = inner(x)"]
    assert [each.location.text for each in refusal.value.others] == [
        "class Late:",
        "return np.shares_memory(x, x) * z",
    ]
    assert str(refusal.value).count("Also:") == 2
