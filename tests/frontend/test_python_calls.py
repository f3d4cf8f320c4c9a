"""What runs in Python: prints and warnings in their place, and unknown functions at entry."""

import bisect
import collections
import io
import itertools
import logging
import queue
import statistics
import sys
import warnings

import numpy as np
import pytest
from scipy import integrate, interpolate, optimize, stats
from support.checker import assert_close, check, sample

import s2sgrad as sg


def chatty(x):
    total = 0.0
    for k in range(len(x)):
        total += np.sqrt(x[k]) if k else 0.0 * np.sqrt(x[k])
        print(f"{k:>2}: {total:.3f}", x[: k + 1], "%d%%" % k, round(float(total), 2), sep="|")  # noqa: UP031
    print(", ".join(f"{v:.1f}" for v in x))
    print({"total": total}, [v for v in x if v > 1], None if total > 99 else total)
    return total


def test_a_print_fires_as_in_one_plain_call(capsys, target):
    x = np.array([0.0, 1.0, 2.0, 3.0, 4.0])
    chatty(x)
    expected, f = capsys.readouterr().out, sg.differentiate(chatty, target=target)
    calls = [f.grad, f, f.hessian, lambda x: f.vjp(x)[1](1.0), lambda x: f.hvp(x, x), f.grad.vjp]
    for call in calls[: 1 if target == "cpu" else None]:
        call(x)
        assert capsys.readouterr().out == expected


def test_warnings_and_logs_are_passed_on(caplog):
    def careful(x):
        if x > 0:
            warnings.warn(f"{x} is positive", RuntimeWarning, stacklevel=2)
            logging.getLogger("model").warning("got %s", x)
        return x

    with pytest.warns(RuntimeWarning, match="2.0 is positive"):
        sg.differentiate(careful, target="numpy").grad(2.0)
    assert caplog.messages == ["got 2.0"]


def test_a_message_holds_the_values_of_the_call(target):
    def strict(x):
        if x[0] > 0:
            raise KeyError("{} and {:.1f}".format(x[:2], x[0]) + "!")  # noqa: UP032
        raise ValueError("only " + str(len(x)), x[1])

    f = sg.differentiate(strict, target=target)
    with pytest.raises(KeyError, match=r"\[1. 1.\] and 1.0!"):
        f(np.ones(5))
    with pytest.raises(ValueError, match="only 6") as error:
        f(np.zeros(6))
    assert error.value.args == ("only 6", 0.0)


def uses_unknown_functions(x, data, order):
    nodes, weights = np.polynomial.legendre.leggauss(order + len(x))
    spline = interpolate.CubicSpline(np.arange(len(data)), 2 * data)
    total = statistics.median(data.tolist()) * x[statistics.mode(np.argsort(data).tolist())]
    for k in range(len(x)):
        total += np.sum(weights * np.sin(x[k] * spline(nodes))) * spline.c[0, 0]
    return total


def test_an_unknown_call_on_constants_runs_at_each_call():
    f = sg.differentiate(uses_unknown_functions, target="numpy")
    check(uses_unknown_functions, sample(6), sample(5), 3, target="numpy")
    sources = set()
    for seed in range(3):
        arguments = sample(6 + seed), sample(5, seed=seed), seed
        assert_close(f(*arguments), uses_unknown_functions(*arguments))
        sources.add(f.source())
    assert len(sources) == 1
    with pytest.raises(sg.UnsupportedError, match="carry no derivative"):
        sg.grad(f, wrt=1)(sample(6), sample(5), 3)


def test_an_unknown_call_runs_once_and_sees_stop_gradient():
    counter = itertools.count(1).__next__
    f = sg.differentiate(
        lambda x: counter() * statistics.fmean(sg.stop_gradient(x)) * x[0], target="numpy"
    )
    assert [f.grad(np.full(5, 2.0))[0] for _ in range(3)] == [2.0, 4.0, 6.0]


def test_an_unknown_call_raises_only_if_it_is_reached():
    f = sg.differentiate(lambda x, data: statistics.stdev(data) * x if x > 0 else x, target="numpy")
    assert f.grad(-1.0, np.ones(1)) == 1.0
    with pytest.raises(statistics.StatisticsError):
        f.grad(1.0, np.ones(1))


def test_a_call_that_changes_its_argument_is_refused():
    def mutates(x):
        items = [1.0, 3.0]
        bisect.insort(items, 2.0)
        return x[0] * items[1]

    with pytest.raises(sg.UnsupportedError, match="changes an argument"):
        sg.differentiate(mutates, target="numpy").grad(sample(6))


def test_an_unknown_call_that_draws_waits_its_turn():
    def noisy(x):
        np.random.seed(3)
        rng = np.random.default_rng(4)
        total = rng.random()
        for value in x:
            total += (
                value
                * stats.skewnorm.rvs(2.0)
                * stats.pareto.rvs(3, size=len(x), random_state=rng)[1]
            )
        return total**2

    check(noisy, sample(5), target="numpy", order=1)


def test_a_callback_that_would_see_stale_data_is_refused():
    target = np.array([2.0])

    def residual(t):
        return t * t - target[0]

    def root(x):
        target[0] = x
        return optimize.toms748(residual, 0.0, 5.0)

    def known_root(x):
        target[0] = x
        return optimize.brentq(residual, 0.0, 5.0)

    assert sg.differentiate(known_root, target="numpy").grad(4.0) == pytest.approx(0.25)
    with pytest.raises(sg.UnsupportedError, match="outer array"):
        sg.differentiate(root, target="numpy").grad(3.0)


class Halver:
    """The compiler cannot see into this class, since it makes its own instances."""

    __module__ = "scipy.elsewhere"

    def __new__(cls, values):
        return super().__new__(cls)

    def __init__(self, values):
        self.values = values

    def halved(self):
        self.values /= 2
        return self.values

    halved.__module__ = __module__


def test_a_call_in_a_branch_that_changes_what_it_returns_is_refused():
    def model(x, data):
        return np.sum(x * Halver(data).halved()) if x[0] > 0 else 0.0

    with pytest.raises(sg.UnsupportedError, match="changes an argument"):
        sg.differentiate(model, target="numpy").grad(np.ones(5), np.ones(5))


def test_a_distribution_is_not_returned_as_something_else():
    with pytest.raises(sg.UnsupportedError, match="SciPy's objects"):
        sg.differentiate(lambda x: stats.norm(x, 2.0), target="numpy")(1.0)


def changes_what_has_escaped(x, data):
    settings = {"rate": 1.0}
    chain = collections.ChainMap(settings)
    settings["rate"] = x
    return x * chain["rate"]


def reads_an_attribute_afterwards(x, data):
    settings = {"rate": 1.0}
    chain = collections.ChainMap(settings)
    settings["rate"] = x
    return x * chain.maps[0]["rate"]


def escapes_through_a_method(x, data):
    waiting = queue.Queue()
    waiting.put(data)
    data[0] = 9.0
    return x * waiting.get()[0]


def has_the_holder_change_it(x, data):
    settings = {"rate": 1.0}
    collections.ChainMap(settings).update(rate=4.0)
    return x * settings["rate"]


@pytest.mark.parametrize(
    "function",
    [
        changes_what_has_escaped,
        reads_an_attribute_afterwards,
        escapes_through_a_method,
        has_the_holder_change_it,
    ],
)
def test_what_an_unknown_object_keeps_cannot_change(function):
    with pytest.raises(sg.UnsupportedError, match="change"):
        sg.grad(function).with_options(target="numpy")(2.0, sample(6))


def test_what_an_unknown_object_does_not_keep_can_change():
    def model(x, data):
        spline, points = interpolate.CubicSpline(np.arange(6.0), data), data / 2
        first = spline(points)
        points += 1
        return x * np.sum(first * spline(points))

    check(model, 2.0, sample(6), target="numpy", order=1)


def test_an_outer_object_is_read_in_turn():
    solver = integrate.ode(lambda t, y: -y).set_initial_value([1.0])

    def model(x):
        before = solver.t
        solver.integrate(before + 1)
        return x * (before + 10 * solver.t)

    gradient = sg.differentiate(model, target="numpy").grad
    assert [gradient(1.0) for _ in range(3)] == [10, 21, 32]


def test_an_unknown_function_gets_a_0d_array_as_an_array():
    def model(x, count):
        return x * dtype_size_if_array(np.asarray(count))

    dtype_size_if_array = np.ndarray.itemsize.__get__
    assert sg.differentiate(model, target="numpy").grad(1.0, 3) == 8


def test_a_file_is_printed_to_and_closed_in_turn(tmp_path):
    def logged(x, file):
        print(x, file=file)
        file.write("done")
        file.close()
        return x

    def read_back(x, file):
        print(x, file=file)
        return x * len(file.getvalue())

    with (tmp_path / "log").open("w") as file:
        sg.differentiate(logged, target="numpy")(1.5, file)
    assert (tmp_path / "log").read_text() == "1.5\ndone"
    assert sg.differentiate(read_back, target="numpy").grad(1.5, io.StringIO()) == 4


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, a: sum(k * v for k, v in enumerate(np.nditer(a.T))), "layout"),
        (lambda x, a: np.lib.stride_tricks.as_strided(a[0], (99,), (8,)), "outside"),
        (lambda x, a: np.shares_memory(a, a[1:]), "layout"),
        (lambda x, a: np.isfortran(a.T), "layout"),
        (lambda x, a: a.T.tobytes("A")[14], "layout"),
        (lambda x, a: id(a) == id(a), "address"),
        (lambda x, a: eval("x * x"), "caller's variables"),
        (lambda x, a: [len(list(each)) for _, each in itertools.groupby("aab")], "groupby"),
    ],
)
def test_functions_that_look_past_values_are_refused(function, reason):
    with pytest.raises(sg.UnsupportedError, match=reason):
        sg.differentiate(function, target="numpy")(2.0, sample(5, 6))


def test_an_exit_is_taken_only_if_it_is_reached(target):
    @sg.differentiate(target=target)
    def f(x, n):
        if len(x) != n:
            sys.exit("wrong size")
        return np.sum(x * x)

    assert f.grad(np.ones(7), 7).tolist() == [2.0] * 7
    with pytest.raises(SystemExit, match="wrong size"):
        f.grad(np.ones(7), 8)


def test_a_call_for_its_value_may_follow_one_for_its_effect():
    def f(x, data):
        terms = []
        if x > 0:
            terms.append(x)
            terms.extend(map(statistics.fmean, [data]))
            return terms[0] * terms[1] * statistics.stdev(data)
        return x

    assert sg.differentiate(f, target="numpy").grad(1.0, np.array([1.0, 2.0, 3.0])) == 2.0
