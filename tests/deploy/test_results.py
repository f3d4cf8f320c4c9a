"""What frozen code returns: the views that Python would, and the gradients of a live call."""

import numba
import numpy as np
import pytest
from support.checker import assert_close, sample
from support.exporting import exported

import s2sgrad as sg

TABLE = sample(6, 6)


def doubled(x, k):
    x *= 2
    return x


def with_a_part_of_itself(x, k):
    y = x * 2
    return y, y[k]


def swapped(x, k):
    first, second, best = x[:2], x[1:3] * 2, np.zeros(x.shape[1])
    for i in range(k):
        first, second = second, first
        if i:
            best = x[i]
    return first, second, best


VIEWS = {
    "itself": lambda x, k: x,
    "written": doubled,
    "row": lambda x, k: (x[k], x.sum()),
    "slices": lambda x, k: (x[k:, ::2], x[::-1, k], x[9:], x[k, 1, None]),
    "axes": lambda x, k: (x.T, x[None, :, None, k:]),
    "chosen": lambda x, k: (x[k] if k > 1 else x[0] * 2, x if k > 1 else x[1:]),
    "reshaped": lambda x, k: (x.reshape(-1), x.ravel(), x.T.reshape(-1), x[k].reshape(2, -1)[1]),
    "diagonal": lambda x, k: (np.diagonal(x, 1), np.broadcast_to(x[k], (2, x.shape[1]))),
    "swapped": swapped,
    "einsum": lambda x, k: np.einsum("ii->i", x[:3, :3]),
    "of a result": with_a_part_of_itself,
    "list": lambda x, k: [x[0], x[k]],
}


def frozen(route, function, folder, *args):
    if route != "njit":
        return exported(function.with_options(target=route), folder, *args)
    return numba.njit(lambda *given: function(*given))


def sharing(result, x):
    arrays = [x, *(result if isinstance(result, tuple | list) else [result])]
    arrays = [each for each in arrays if np.ndim(each)]
    return [(a.flags.writeable, [np.shares_memory(a, b) for b in arrays]) for a in arrays]


def cases(names, quick):
    routes = [(x, name) for x in ("numpy", "cpu", "njit") for name in names]
    return [
        pytest.param(x, name, marks=[] if x == "numpy" or name in quick else pytest.mark.slow)
        for x, name in routes
    ]


@pytest.mark.parametrize(("route", "name"), cases(VIEWS, ["row"]))
def test_views(route, name, tmp_path):
    function = frozen(route, sg.differentiate(VIEWS[name]), tmp_path, sample(5, 6), 2)
    for make, k in [(lambda: sample(5, 6), 2), (lambda: sample(3, 8)[:, ::2], 1)]:
        ours, theirs = make(), make()
        actual, wanted = function(ours, k), VIEWS[name](theirs, k)
        assert_close(actual, wanted)
        assert sharing(actual, ours) == sharing(wanted, theirs)


@pytest.mark.parametrize(("route", "name"), cases(["itself", "slices", "chosen"], []))
def test_complex_views(route, name, tmp_path):
    z = sample(5, 6) + 1j * sample(6, 5).T
    actual = frozen(route, sg.differentiate(VIEWS[name]), tmp_path, z, 2)(z, 2)
    assert_close(actual, wanted := VIEWS[name](z, 2))
    assert sharing(actual, z) == sharing(wanted, z)


def test_a_jitted_caller_writes_through_a_view_and_may_reshape_it():
    tail = sg.differentiate(lambda x: x[1:])

    @numba.njit
    def clear(x):
        tail(x).reshape(2, 2)[0] = 0.0

    clear(x := np.ones(5))
    assert x.tolist() == [1, 0, 0, 1, 1]


@pytest.mark.parametrize("route", ["numpy", "njit"])
def test_a_view_of_a_global_is_read_only(route, tmp_path):
    function = sg.differentiate(lambda k: (TABLE[k], TABLE[k] * 2))
    row, other = frozen(route, function, tmp_path, 1)(2)
    assert_close(row, TABLE[2])
    assert (row.flags.writeable, other.flags.writeable) == (False, True)


def test_an_export_gives_back_the_containers_that_it_was_given(tmp_path):
    def f(state, long):
        shared = [state["x"][1:]]
        return state, long, shared, shared

    state, long = {"x": sample(5)}, list(map(float, range(20)))
    function = frozen("numpy", sg.differentiate(f), tmp_path, {"x": sample(7)}, long[:])
    first, second, third, fourth = function(state, long)
    assert (first is state, second is long, third is fourth) == (True, True, True)
    assert third[0].base is state["x"]


@pytest.mark.parametrize("route", ["numpy", "njit"])
def test_the_gradient_by_whole_numbers(route, tmp_path):
    live = sg.grad(lambda p: p[0] ** 2 * p[1] * np.sum(p[2]) * len(p[3]))
    given = (3, 0.5, np.arange(5), "ab" if route == "numpy" else (True, False))
    actual, wanted = frozen(route, live, tmp_path, given)(given), live(given)
    assert_close(actual[:3], wanted[:3])
    assert actual[3] == wanted[3]
    assert isinstance(actual[0], float if route == "njit" else np.float64)
