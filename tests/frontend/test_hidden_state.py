"""State that only Python can see: what moves to entry, and what a derivative could pass through."""

import array
import csv
import decimal
import functools
import graphlib
import io
import math
import os
import queue
from collections import deque

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, sparse
from scipy.cluster.hierarchy import DisjointSet

import s2sgrad as sg


def interpreted(function):
    return sg.differentiate(function, target="numpy")


def through_a_deque(x, store):
    store.append(x * x)
    return sum(store) * x


def through_a_matrix(x, _):
    store = sparse.lil_matrix((2, 2))
    store.setdiag(x * x)
    return store.toarray()[0, 0] * x


def through_an_array(x, store):
    store.append(x * x)
    return store.tolist()[0] * x


def through_text(x, store):
    store.write(str(x * x))
    return float(store.getvalue()) * x


def through_words(x, store):
    print(x * x, x, file=store)
    return float(store.getvalue().split()[0]) * x


def through_an_attribute(x, store):
    store.put(x * x)
    return store.queue[0] * x


def through_the_environment(x, _):
    os.environ.update(S2SGRAD_TEST_SQUARE=str(x * x))
    return float(os.getenv("S2SGRAD_TEST_SQUARE")) * x


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (through_a_deque, deque),
        (through_a_matrix, int),
        (through_an_array, functools.partial(array.array, "d")),
        (through_text, io.StringIO),
        (through_words, io.StringIO),
        (through_an_attribute, queue.Queue),
        (through_the_environment, int),
    ],
)
def test_a_derivative_is_not_lost_through_an_object(function, make, monkeypatch):
    monkeypatch.setenv("S2SGRAD_TEST_SQUARE", "0")
    assert interpreted(function)(2.0, make()) == 8
    with pytest.raises(sg.UnsupportedError, match="carries a derivative"):
        interpreted(function).grad(2.0, make())


def test_an_untaken_helper_calls_no_method_that_acts(tmp_path):
    path = tmp_path / "data"
    path.write_text("kept")

    class Counter:
        count = 0

        def tick(self):
            self.count += 1

    counter, name = Counter(), str(path)

    @functools.cache
    def reset(n):
        path.unlink()
        return n

    def objective(t):
        counter.tick()
        return (t - 1) ** 2

    def f(x):
        if x > 100:
            return x * reset(1)
        if x > 50:
            return x * optimize.minimize_scalar(objective, bracket=(0, 2)).nit
        return x

    def writes(x):
        return pd.DataFrame({"a": [1]}).to_string(name) if x > 100 else None

    def reverses(x, items):
        return items.reverse() if x > 100 else None

    items = deque([1, 2])
    interpreted(f)(1.0), interpreted(writes)(1.0), interpreted(reverses)(1.0, items)
    assert (path.read_text(), counter.count, list(items)) == ("kept", 0, [1, 2])


def test_a_read_follows_a_change_through_another_name():
    def count(x, first, second):
        first.append(x)
        return len(second)

    compiled, both = interpreted(count), deque()
    assert (compiled(1.0, deque(), deque()), compiled(1.0, both, both)) == (0, 1)

    def source():
        for k in range(3):
            both.append(k)
            yield 1.0

    def mean(x, items):
        for each in items:
            x += each
        return x / len(both)

    assert interpreted(mean)(1.0, source()) == 1


def test_a_read_that_would_fail_at_entry_follows_the_change():
    def first(x, items):
        items.append(x)
        return items[0] * x

    def column(x, table):
        table.insert(1, "b", [3.0, 4.0])
        return table["b"].sum() * x

    assert interpreted(first)(1.5, deque()) == 2.25
    assert interpreted(column)(1.5, pd.DataFrame({"a": [1.0, 2.0]})) == 10.5


def test_a_pure_call_follows_the_options_of_its_package():
    def third(x):
        decimal.setcontext(decimal.Context(prec=3))
        return float(decimal.Decimal(1) / decimal.Decimal(3)) * x

    with decimal.localcontext():
        assert interpreted(third)(1.0) == 0.333


def test_a_bound_special_method_changes_its_dict():
    table = {"a": 1.0}
    put = table.__setitem__

    def f(x):
        put("a", 9.0)
        return x * table["a"]

    assert (interpreted(f)(1.5), table) == (13.5, {"a": 9.0})


def test_a_string_shows_a_container_as_it_was():
    def shown(x, items):
        before = str(items)
        items.append(x)
        return before

    assert interpreted(shown)(1.5, deque([5.0])) == "deque([5.0])"


def test_a_generator_that_changes_what_its_loop_reads_is_refused():
    level = np.zeros(1)

    def source():
        for _ in range(3):
            level[0] += 1
            yield 1.0

    def total(x, items):
        return sum(each * x * level[0] for each in items)

    with pytest.raises(sg.UnsupportedError, match="outer value"):
        interpreted(total)(1.5, source())


def counts_in_a_list(x, calls):
    return integrate.quad(lambda t: calls.append(t) or t * x, 0, 1)[0]


def counts_in_an_array(x, calls):
    def misfit(t):
        calls[0] += 1
        return t**3 - x

    return optimize.brentq(misfit, 0, 4)


def counts_in_a_queue(x, calls):
    def misfit(y):
        calls.put(1)
        return y**3 - x

    return optimize.fsolve(misfit, np.ones(1))[0]


@pytest.mark.parametrize(
    ("function", "calls"),
    [(counts_in_a_list, []), (counts_in_an_array, np.zeros(1)), (counts_in_a_queue, queue.Queue())],
)
def test_a_solver_drops_no_change(function, calls):
    with pytest.raises(sg.UnsupportedError, match="changes something outside"):
        interpreted(function)(2.0, calls)


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda x, a, b: sum(u * v * x for u, v in zip(a, b, strict=True)), [[1.0, 2.0]] * 2),
        (lambda x, a: math.hypot(*a) * x, [[3.0, 4.0]]),
        (lambda x, a: dict(a)["b"] * x, [[("b", 2.0)]]),
        (lambda x, a: {k: v * x for k, v in a}["b"], [[("a", 1.0), ("b", 2.0)]]),
    ],
)
def test_iterators_that_are_taken_whole(function, data):
    assert interpreted(function).grad(1.0, *map(iter, data)) == function(1.0, *map(iter, data))


def test_a_dict_of_the_rows_of_a_file(tmp_path):
    path = tmp_path / "rates.csv"
    path.write_text("name,value\nrise,2.5\nfall,0.5\n")

    def net(x):
        with open(path) as file:
            rates = {row["name"]: float(row["value"]) for row in csv.DictReader(file)}
        return x * (rates["rise"] - rates["fall"])

    assert interpreted(net).grad(1.0) == 2


def joins_clusters(x, clusters):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 0 and clusters.merge(0, 1):
            total += x[i]
    return total


def takes_ready_tasks(x, tasks):
    return x.sum() * len(tasks.get_ready()) if x[0] > 0 else 0.0


@pytest.mark.parametrize("x", [np.ones(6), -np.ones(6)])
def test_a_packages_method_that_changes_its_object_runs_in_its_turn(x):
    clusters, tasks = DisjointSet([0, 1]), graphlib.TopologicalSorter({1: [0]})
    tasks.prepare()
    assert interpreted(joins_clusters)(x, clusters) == (x[0] > 0)
    assert clusters.connected(0, 1) == (x[0] > 0)
    assert interpreted(takes_ready_tasks)(x, tasks) == max(x.sum(), 0)
    assert tasks.get_ready() == (() if x[0] > 0 else (0,))


def test_seterr_cannot_make_arithmetic_raise():
    def f(x):
        np.seterr(divide="raise")
        return np.log(x)

    with pytest.raises(sg.UnsupportedError, match="floating-point warnings"):
        interpreted(f)(0.0)
    assert np.geterr()["divide"] != "raise"
