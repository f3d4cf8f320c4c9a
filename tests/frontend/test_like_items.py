"""A long loop body over a list or a tuple of like items is compiled once."""

import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from support.checker import assert_close, check, check_value, sample

import s2sgrad as sg


@dataclass
class Shot:
    name: str
    place: int
    trace: np.ndarray


def shots(count, steps=6):
    return [Shot(f"shot {k}", k % 5, sample(steps + k, seed=k)) for k in range(count)]


def misfit(c, place, trace):
    u, total = np.zeros(len(c)), 0.0
    for t in range(len(trace)):
        u = np.sin(u + c)
        total += (u[place] - trace[t]) ** 2
    return total


def over_objects(c, items):
    total = 0.0
    for shot in items:
        total += misfit(c, shot.place, shot.trace)
    return total


def by_index(c, items):
    total = 0.0
    for k in range(len(items)):
        total += misfit(c, items[k].place, items[k].trace)
    return total


def zipped_backwards(c, items):
    traces, places = tuple(x.trace for x in items), [x.place for x in items]
    pairs = enumerate(zip(reversed(traces), places, strict=True))
    return sum(k * misfit(c, place, trace) for k, (trace, place) in pairs)


def by_name(c, items):
    return sum(misfit(c, x.place, x.trace) * (2 if x.name == "shot 1" else 1) for x in items)


@pytest.mark.parametrize("function", [over_objects, by_index, zipped_backwards, by_name])
def test_the_body_is_there_once(function, target):
    check(function, sample(7), shots(4), target=target, wrt=(0, 1))
    f = sg.differentiate(function, target=target)
    assert f.source(sample(7), shots(4)).count("sin") <= 2  # Once more, if it is imported.


def writes_to_items(c, items):
    for shot in items:
        shot.trace[0] += misfit(c, shot.place, shot.trace)
        shot.place += 1
    return items[0].trace[0] * items[-1].place


def writes_to_later_items(c, items):
    total = 0.0
    for k, shot in enumerate(items):
        total += misfit(c, shot.place, shot.trace)
        if k > 1:
            shot.trace[1] = total
            shot.place = 0
    return total + items[2].trace[1] * items[2].place


def keeps_the_best(c, items):
    best, least = items[0].trace, np.inf
    for shot in items:
        if (error := misfit(c, shot.place, shot.trace)) < least:
            best, least = shot.trace, error
    best[0] = least
    return sum(x.trace[0] for x in items)


def needs_constants(c, items):
    total = 0.0
    for power in (-1, 0, 2):
        total += 2**power * misfit(c, 0, items[0].trace)
    return total


def over_unlike_items(c, items):
    total = 0.0
    for trace in (items[0].trace, items[1].trace[:3], items[2].trace.astype(np.float32), [0.5]):
        total += misfit(c, 1, trace)
    return total


@pytest.mark.parametrize(
    "function",
    [writes_to_items, writes_to_later_items, keeps_the_best, needs_constants, over_unlike_items],
)
def test_what_one_body_could_not_serve(function, target):
    check_value(function, sample(7), shots(4), target=target)


def test_an_item_may_come_twice():
    items = shots(2) * 2
    value, (_, slopes) = sg.differentiate(over_objects, wrt=(0, 1)).value_and_grad(sample(7), items)
    assert_close(value, over_objects(sample(7), items))
    assert_close(slopes[0].trace, slopes[2].trace)


def test_each_pass_frees_its_tape():
    def peak(count):
        f, arguments = (
            sg.differentiate(over_objects, target="numpy").grad,
            (sample(2000), shots(count, 100)),
        )
        f(*arguments)
        tracemalloc.start()
        f(*arguments)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(12) < 1.5 * peak(3)


def test_a_list_that_is_put_behind_an_item_stays_a_loop():
    def f(x):
        rows = [x[k] * x for k in range(len(x))]
        return np.stack([x, *rows]).sum()

    check(f, sample(9), target="numpy")
    g = sg.differentiate(f, target="numpy")
    assert g.source(sample(9)) == g.source(sample(300))
