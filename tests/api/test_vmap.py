from dataclasses import dataclass

import numpy as np
import pytest
from support.checker import assert_close, check, sample

import s2sgrad as sg


def climb(x, rate=0.5):
    """The number of passes depends on the data."""
    level = x[0]
    while level < 3:
        level = level + rate * abs(np.sin(level * x[1])) + 0.3
    return level if x[2] > 0 else level * x[2]


def test_any_function_and_its_gradient(target):
    f, rows = sg.differentiate(climb, target=target), sample(7, 3)
    assert_close(sg.vmap(f)(rows), [climb(x) for x in rows])
    assert_close(sg.vmap(f.grad)(rows), [f.grad(x) for x in rows])
    assert sg.vmap(f.grad)(rows[:0]).shape == (0, 3)


def test_per_example_gradients_run_in_parallel_and_unguarded():
    def loss(weights, x, y):
        return (np.tanh(weights["w"] @ x).sum() + weights["b"] - y) ** 2

    f = sg.differentiate(loss, target="cpu", threads=2)
    weights, xs, ys = {"w": sample(6, 8), "b": 0.5}, sample(900, 8), sample(900)
    each = sg.vmap(f.grad, in_axes=(None, 0, 0))
    gradients = each(weights, xs, ys)
    assert gradients["w"].shape == (900, 6, 8)
    for k in (0, 450, 899):
        assert_close((gradients["w"][k], gradients["b"][k]), f.grad(weights, xs[k], ys[k]))
    assert "prange(" in each.source()
    assert "scale(" not in each.source()


@dataclass
class Pair:
    first: np.ndarray
    second: np.ndarray


def test_axes_containers_and_keywords():
    def combine(pair, scale=1.0, shift=0.0, *, label="sum"):
        return Pair(pair[0] * scale, pair[1].sum() + shift), label

    f, a, b = sg.differentiate(combine, target="numpy"), sample(5, 6), sample(7, 5)
    pair, label = sg.vmap(f, in_axes=((0, -1),))((a, b))
    assert_close(pair, (a, b.sum(0)))
    assert label == "sum"
    pair, _ = sg.vmap(f)((a, a), shift=a[:, 0])
    assert_close(pair, (a, a.sum(1) + a[:, 0]))


def test_many_directions_and_nesting():
    f, x, directions = sg.differentiate(climb, target="numpy"), sample(3), sample(5, 3, seed=1)
    assert_close(sg.vmap(f.jvp, (None, 0))(x, directions)[1], directions @ f.grad(x))
    grid = sample(5, 6, 3)
    assert_close(sg.vmap(sg.vmap(f))(grid), [[climb(x) for x in row] for row in grid])


def test_inside_differentiated_code(target):
    def total(rows, rate):
        return np.sum(sg.vmap(lambda x: climb(x, rate) * x)(rows) ** 2)

    def looped(rows, rate):
        return sum(np.sum((climb(x, rate) * x) ** 2) for x in rows)

    ours, wanted = (sg.differentiate(f, wrt=(0, 1), target=target).grad for f in (total, looped))
    assert_close(ours(sample(6, 3), 0.4), wanted(sample(6, 3), 0.4))
    assert "tape = np.empty((" not in ours.source()


def test_to_second_order():
    smooth = sg.differentiate(lambda x: np.sin(x).prod(), target="numpy")
    check(lambda rows: np.sum(sg.vmap(smooth)(rows) ** 2), sample(5, 6), target="numpy")


def test_passes_do_not_see_each_others_writes(target):
    def scribble(x, scratch):
        scratch += x
        return scratch.sum()

    def mapped(rows):
        return sg.vmap(scribble, (0, None))(rows, np.ones(6))

    assert_close(sg.differentiate(mapped, target=target)(sample(5, 6)), sample(5, 6).sum(1) + 6)


def test_results_whose_shape_only_the_run_can_tell(target):
    positives = sg.vmap(sg.differentiate(lambda x: x[x > 0], target=target))
    rows = np.array([[1.0, -1, 2, 0, 0], [-1, 3, 0, 0, 4]])
    assert_close(positives(rows), [[1, 2], [3, 4]])
    rows[1, 0] = 1
    with pytest.raises(ValueError, match=r"shapes \(2,\) and \(3,\)"):
        positives(rows)


@pytest.mark.parametrize(
    ("in_axes", "arguments", "message"),
    [
        (0, (sample(5, 3), sample(6)), "5 rows of x, but 6 of rate"),
        (0, (sample(5, 3), 0.5), "axis 0 of rate, which holds a number"),
        (2, (sample(5, 3),), "axis 2 of x, which holds a 2-D array"),
        ((0,), (sample(5, 3), 0.5), "1 entries, for 2 arguments"),
        (None, (sample(3),), "at least one"),
    ],
)
def test_bad_arguments(in_axes, arguments, message):
    with pytest.raises(ValueError, match=message):
        sg.vmap(sg.differentiate(climb, target="numpy"), in_axes)(*arguments)


def test_bad_axes():
    with pytest.raises(TypeError, match="in_axes takes"):
        sg.vmap(climb, "rows")
