"""Lists whose length is known only at run time. They are too long here to be unrolled."""

import itertools
import math

import numpy as np
import pytest
from support.checker import check, check_value, sample

import s2sgrad as sg

LONG = sample(300)


def filtered_in_a_loop(x):
    kept = [0]
    for value in x:
        if value > 0:
            kept.append(math.sin(value + 0.5 * kept[-1]))
    return np.sum(np.array(kept) ** 2) + kept[len(kept) // 2]


def used_as_a_stack(x):
    stack = []
    for value in x:
        while stack and stack[-1][0] < value:
            low, weight = stack.pop()
            value = value + 0.01 * low * weight
        stack.append((value, len(stack)))
    return sum(value * depth for value, depth in stack)


def ragged_arrays(x):
    pieces = []
    for k in range(1, len(x), 37):
        pieces.append(np.sin(x[k : k + 1 + k % 5]))
    return np.sum(np.concatenate(pieces) ** 3) + sum(p.sum() * len(p) for p in pieces[::2])


def table_of_lists(x):
    n = len(x) // 30
    table = [[0] * (n + 1) for _ in range(len(x))]
    for i in range(1, len(x)):
        row = table[i]
        for j in range(1, n + 1):
            row[j] = math.tanh(table[i - 1][j - 1] + x[i] * row[j - 1] + x[j])
    table[0], table[-1] = table[-1], table[0]
    table[0][1] *= 2
    return sum(table[0])


def items_written_in_place(x):
    blocks = [np.full((2, 2), value) for value in x]
    for k in range(1, len(blocks)):
        blocks[k] += 0.3 * blocks[k - 1] ** 2
        blocks[k][0, 1] = x[k]
    return np.sum(blocks[-1] ** 2)


def records_in_a_history(x):
    history = []
    for k, value in enumerate(x):
        history.append({"step": k, "state": np.array([value, value**2]), "tag": "ok"})
    return sum(entry["state"][1] * entry["step"] for entry in history if entry["tag"] == "ok") / 99


class Particle:
    def __init__(self, position):
        self.position, self.speed = position, 0.0


def particles_changed_in_place(x):
    particles = [Particle(value) for value in x]
    for p in particles[:5]:
        for q in particles:
            if p is not q:
                p.speed += 0.01 * q.position
        p.position += p.speed**2
    particles[0] = particles[1]
    particles[0].position *= 2
    return particles[1].position * particles[4].speed


def slots_filled_later(x):
    slots, tags = [None] * len(x), []
    for k in range(0, len(x), 2):
        slots[k] = x[k : k + 2] ** 2
        tags.append((k, "up" if x[k] > 0 else "down"))
    places, _ = zip(*tags)
    return (
        sum(slots[k][0] for k, tag in tags if tag == "up" and slots[k + 1] is None) * x[places[2]]
    )


def indices_beside_floats(x):
    pairs = [[k, value] for k, value in enumerate(x)]
    first, *others = pairs
    return sum(x[pair[0] - 1] * pair[1] for pair in others) * first[1]


def copies_grow_apart(x):
    first = list(x)
    second = first + [1.0]
    for value in x[:7]:
        first.append(value**2)
        second.append(value**3)
    first[0] = 2.0
    return np.sum(np.sin(first)) * np.sum(np.cos(second)) / 99


def buffers_swapped(x):
    old, new = list(x), [0.0] * len(x)
    for _ in range(len(x) // 50):
        for i in range(1, len(x)):
            new[i] = math.sin(old[i - 1]) + 0.5 * old[i]
        old, new = new, old
    return sum(old)


def rebuilt_on_every_pass(x):
    window = [0.0, 0.0, 0.0]
    for value in x:
        window = window[1:] + [value + 0.3 * max(window)]
    return window[0] * window[-1]


@pytest.mark.parametrize(
    "function",
    [
        filtered_in_a_loop,
        used_as_a_stack,
        ragged_arrays,
        table_of_lists,
        items_written_in_place,
        records_in_a_history,
        particles_changed_in_place,
        slots_filled_later,
        indices_beside_floats,
        copies_grow_apart,
        buffers_swapped,
        rebuilt_on_every_pass,
    ],
)
def test_derivatives(function):
    check(function, LONG, target="numpy")


@pytest.mark.parametrize("function", [used_as_a_stack, ragged_arrays])
def test_compiled(function):
    ours, theirs = (sg.differentiate(function, target=t).grad(LONG) for t in ("cpu", "numpy"))
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


def methods(x):
    items = list(x)
    items.insert(3, items.pop(0))
    items.remove(items[9])
    del items[5:20:3]
    items[2:4] = [1.0, 2.0, 3.0]
    items.reverse()
    items += items[:2]
    return items, items.index(2.0), items.count(1.0), 3.0 in items, items == list(x), items[::-7]


def sorting(x):
    pairs = [(round(3 * value), value) for value in x]
    return sorted(pairs, reverse=True)[7], sorted(x, key=lambda v: v > 0), max(pairs), min(pairs)


def iterators(x):
    squares = (value**2 for value in x)
    return (
        [a * b for a, b in zip(x[:9], squares)],
        list(itertools.islice(itertools.accumulate(x), 2, 40, 3)),
        next((k for k, value in enumerate(x) if value > 0.9), None),
        list(itertools.takewhile(lambda k: k * k < len(x), itertools.count())),
        [b - a for a, b in itertools.pairwise(x)],
        sum(a * b for a, b in itertools.permutations(x[:5], 2)),
        [k * sign * v for k, sign, v in zip(itertools.count(1), itertools.cycle([1, -1]), x)],
        [next(rest := iter(x)), next(rest), sum(rest)],
        list(filter(None, map(int, 2 * x))),
    )


@pytest.mark.parametrize("function", [methods, sorting, iterators])
def test_values(function):
    check_value(function, LONG, target="numpy")


def appends_one_array_throughout(x):
    state, seen = np.zeros(2), []
    for value in x:
        state += value
        seen.append(state)
    return np.sum(np.array(seen) ** 2)


def repeats_one_row(x):
    table = [[0.0] * 2] * len(x)
    table[0][0] = x[0]
    return table[1][0]


def changes_a_record_later(x):
    history, record = [], {"value": 0.0}
    for value in x:
        record["value"] = value
        history.append(record)
    return history[3]["value"]


def grows_while_looping(x):
    items = list(x)
    for value in items:
        if value > 0.9:
            items.append(0.0)
    return sum(items) * len(items)


@pytest.mark.parametrize(
    "function", [appends_one_array_throughout, repeats_one_row, changes_a_record_later]
)
def test_shared_items_are_exact_in_a_short_list_and_refused_in_a_long_one(function):
    check(function, sample(6), target="numpy", order=1)
    with pytest.raises(sg.UnsupportedError):
        sg.differentiate(function, target="numpy")(LONG)


def test_growing_the_list_of_a_loop_is_refused():
    with pytest.raises(sg.UnsupportedError, match="while looping"):
        sg.differentiate(grows_while_looping, target="numpy")(LONG)


def test_a_long_list_is_passed_as_an_array_and_changed_in_place():
    def scale(values, factor):
        for k in range(len(values)):
            values[k] *= factor * values[k - 1]
        values.append(1.0)
        return values[5]

    check(scale, LONG.tolist(), 1.5, target="numpy", wrt=(0, 1))
    f = sg.differentiate(scale, target="numpy")
    assert f.source([1.0] * 20, 2.0) == f.source([1.0] * 900, 2.0)
    assert [type(each) for each in f.grad([1.0] * 20, 2.0)] == [float] * 20
    rows = sg.jacobian(lambda v: np.array([v[0], 2 * v[19]]))([1.0] * 20)
    assert [len(rows), rows[19].tolist()] == [20, [0, 2]]


def test_generators_that_would_have_to_take_turns_are_refused():
    def states(x):
        state = x.copy()
        for _ in range(3):
            state *= 0.5
            yield state

    f = sg.differentiate(lambda x: sum(a @ b for a, b in zip(states(x), states(x))), target="numpy")
    with pytest.raises(sg.UnsupportedError, match="zipping two generators"):
        f(sample(5))


BONDS = [(k % 7, (k + 2) % 7, 1 + k / 100) for k in range(200)]


def test_a_long_table_is_not_unrolled():
    def strain(x):
        return sum(np.sin(x[i] - x[j]) * stiffness for i, j, stiffness in BONDS)

    check(strain, sample(7), target="numpy", order=1)
    assert sg.differentiate(strain, target="numpy").source(sample(7)).count("sin(") < 5


def test_a_long_table_may_give_constants_or_change():
    powers = tuple(range(20))

    def by_key(x):
        terms = {k: x**k for k in powers}
        return sum(terms[k] for k in powers)

    def changing(x):
        levels = [1.0, 2.0] * 10
        for k, level in enumerate(levels):
            levels[(k + 1) % 20] = np.sin(level * x)
        return levels[0]

    check(by_key, 0.7, target="numpy", order=1)
    check(changing, 1.7, target="numpy", order=1)
