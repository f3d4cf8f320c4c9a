"""Teams, gathers of pairs, fusion and loop interchange, with cases that must not get them."""

import math
import sys

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg


def softmax_rows(x):
    shifted = np.exp(x - x.max(axis=1, keepdims=True))
    return np.sum(np.sin(shifted / shifted.sum(axis=1, keepdims=True)) * x)


def columns(x):
    return np.sum(x.max(0) * x.mean(0) ** 2 + x.min(0))


def rods(x):
    """Each row is stepped in time, and its threads read what their neighbours wrote."""
    total = 0.0
    for rod in range(len(x)):
        u, v = x[rod].copy(), x[rod].copy()
        for _ in range(3):
            for j in range(1, len(u) - 1):
                v[j] = math.sin(u[j - 1] * u[j + 1])
            v[0] = v[1] + u[0]
            u, v = v, u
        total += np.sum(u**2)
    return total


def triangle(x):
    total = 0.0
    for i in range(2, x.shape[1]):
        scale = np.sum(np.cos(x[:, i]))
        for j in range(i - 1):
            if j != 3:
                total += math.sin(scale * x[0, j + 1] * x[1, i])
    return total


def band(x):
    total = 0.0
    for i in range(x.shape[1] - len(x)):
        inner = 0.0
        for k in range(len(x)):
            inner += x[0, i + k] * x[k, 0] * x[1, i + len(x) - 1 - k]
        total += inner**2
    return total


def histogram(x):
    counts = np.zeros(7)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            counts[int(3 * (x[i, j] + 1))] += x[i, j] ** 2
    return np.sum(counts**2 * np.arange(7))


def flat(x):
    n, m = x.shape
    out = np.empty(n * m)
    for i in range(n):
        for j in range(m):
            out[i * m + j] = math.sin(x[i, j] * i)
    return np.sum(out**2 * np.arange(n * m))


def overlapping(x):
    n, m = x.shape
    out = np.zeros(n * m)
    for i in range(n):
        for j in range(m):
            out[i * (m - 1) + j] = math.sin(x[i, j] * i)
    return np.sum(out**2 * np.arange(n * m))


def walls(x):
    u = x.copy()
    for _ in range(5):
        new = u.copy()
        new[1:-1, 1:-1] = np.sin(u[2:, 1:-1] * u[1:-1, :-2])
        new[0, :] *= 0.5
        new[:, -1] = u[:, 0]
        new[-1, :] = new[-2, :]
        u = new
    return np.sum(u**2)


def staggered(x):
    height, flux = x.copy(), np.zeros((x.shape[0], x.shape[1] + 1))
    for _ in range(5):
        flux[:, 1:-1] -= 0.3 * x[:, 1:] * (height[:, 1:] - height[:, :-1])
        height -= 0.3 * (flux[:, 1:] - flux[:, :-1])
    return np.sum(height**3)


def shutter(x):
    u, exposure = x.copy(), 0.0
    for step in range(6):
        u[1:] = np.sin(u[:-1])
        if step >= 3:
            for i in range(u.shape[0]):
                for j in range(u.shape[1]):
                    exposure += x[i, j] * u[i, j] ** 2
    return exposure


def forced_ensemble(x):
    position, speed, time, cost = x[0], x[1], 0.0, 0.0
    for step in range(len(x)):
        speed = speed - 0.1 * np.sin(position) * x[step, 0] + math.cos(time)
        position = position + 0.1 * speed
        time += 0.1
        cost += time * np.mean(position**2)
    return cost + time * np.sum(speed)


def ensemble_of_vectors(x):
    state = x.copy()
    for _ in range(5):
        for _ in range(5):
            state = state + 0.1 * np.sin(state * state.sum(axis=0))
    return np.sum(state**2)


def mean_field(x):
    u = x[0]
    for _ in range(5):
        u = np.sin(u) + np.mean(u)
    return np.sum(u**2)


def penalised(x):
    u, cost, history = x[0], 0.0, np.zeros(5)
    for step in range(5):
        u = np.sin(u)
        cost += np.sum(u) + 1.0
        history[step] = np.sum(u * u)
    return cost * np.sum(history**2) + np.sum(u)


def discounted(x):
    u, cost, peak = x[0], 1.0, 0.0
    for _ in range(5):
        u = np.sin(u + 1.0)
        cost = 0.9 * cost + np.sum(u)
        peak += np.max(u)
    return cost * peak


PROGRAMS = [
    *(softmax_rows, columns, rods, triangle, band, histogram, flat, overlapping, walls, staggered),
    *(shutter, forced_ensemble, ensemble_of_vectors, mean_field, penalised, discounted),
]


def source_after_check(function, x):
    f = sg.differentiate(function, target="cuda", cache=False).value_and_grad
    assert_close(f(x), (function(x), f.with_options(target="numpy")(x)[1]))
    return f.source(x)


@pytest.mark.parametrize("function", PROGRAMS)
@pytest.mark.parametrize("always", ["", "1"])
def test_value_and_gradient(device, function, always, monkeypatch):
    monkeypatch.setenv("S2SGRAD_ALWAYS_LARGE", always)
    source_after_check(function, sample(6, 37))


@pytest.mark.gpu
@pytest.mark.parametrize("function", PROGRAMS)
@pytest.mark.parametrize("shape", [(7, 3000), (300, 700)])
def test_at_sizes_that_choose_these_schedules_by_themselves(function, shape, monkeypatch):
    monkeypatch.delenv("S2SGRAD_CUDA_EMULATE", raising=False)
    f, x = sg.differentiate(function).value_and_grad, 0.3 * sample(*shape) / shape[0]
    assert_close(f.with_options(target="cuda")(x), f.with_options(target="cpu")(x), 1e-8)


def host_loops(source):
    return source[source.index("@host") :].count(" in range(")


@pytest.mark.parametrize(
    ("function", "loops"),
    [(forced_ensemble, 0), (ensemble_of_vectors, 0), (flat, 0), (mean_field, 2)],
)
def test_a_loop_stays_on_the_host_only_if_its_members_interact(emulated, function, loops):
    assert host_loops(source_after_check(function, sample(6, 37))) == loops


def test_a_nest_under_a_branch_of_a_time_loop_stays_parallel():
    assert "slow" not in sg.differentiate(shutter, target="cuda").grad.explain(sample(60, 70))


def test_a_check_that_fails_in_a_team_is_raised(device, monkeypatch):
    monkeypatch.setenv("S2SGRAD_ALWAYS_LARGE", "1")

    def f(x, places):
        total = 0.0
        for i in range(len(places)):
            inner = 0.0
            for j in range(places.shape[1]):
                inner += x[places[i, j]]
            total += inner**2
        return total

    places, ours = np.zeros((6, 70), int), sg.differentiate(f, target="cuda", cache=False)
    assert "lanes_gone()" in ours.grad.source(sample(9), places)
    places[3, 41] = 9
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        ours.grad(sample(9), places)


def test_one_block_waits_for_its_atomic_additions(device):
    def f(x):
        counts = np.zeros(8)
        for i in range(100):
            counts[i % 8] += x[i]
        return np.sum(counts * counts)

    assert_close(sg.differentiate(f, target="cuda")(sample(100_000)), f(sample(100_000)))


def test_nests_of_unrelated_shapes_get_no_joint_box(emulated):
    def f(a, b):
        return np.sum(np.sin(a)) + np.sum(np.cos(b))

    ours = sg.differentiate(f, target="cuda", wrt=(0, 1))
    for n in (20, 200):
        a, b = sample(n, 20), sample(20, n)
        assert_close(ours.vjp(a, b)[1](1.0), (np.cos(a), -np.sin(b)))
    assert max(each.threads for each in emulated.launches) < 200 * 200


@pytest.mark.parametrize("cap", [10**12, sys.maxsize])
def test_a_cap_on_a_size_is_not_taken_for_the_size(emulated, cap):
    def f(x, counts, cap):
        out = np.zeros(len(x))
        for i in range(len(x)):
            steps = np.zeros(min(counts[i], cap))
            for j in range(1, len(steps)):
                steps[j] = steps[j - 1] + x[i]
            out[i] = steps[-1]
        return np.sum(out)

    assert sg.differentiate(f, target="cuda")(np.ones(50), np.full(50, 3), cap) == 100


def test_the_mean_of_an_empty_ensemble_is_not_zero(emulated):
    def f(start, count, steps):
        u, total = np.full(count, start), 0.0
        for t in range(steps):
            u = np.sin(u + t)
            total += np.mean(u)
        return total

    ours = sg.differentiate(f, target="cuda")
    assert_close(ours(0.3, 9, 5), f(0.3, 9, 5))
    with pytest.raises(ZeroDivisionError, match="empty array"):
        ours(0.3, 0, 5)


@pytest.mark.parametrize("exponent", [0.0, 1.0, 3.0, -2.0, 0.3, 1.7])
def test_the_slope_of_a_power_comes_from_the_power(device, exponent):
    def f(x, exponent):
        total = 0.0
        for i in range(len(x)):
            total += math.atan(x[i] ** exponent)
        return total

    x = np.array([0.0, 1e-310, 1e-170, 1e-100, 0.5, 1.0, 3.0, 1e100, 1e200, np.inf])
    x = np.concatenate([x, -x]) if exponent % 1 == 0 else x
    ours = sg.differentiate(f, target="cuda").value_and_grad
    with np.errstate(all="ignore"):
        got, wanted = (each(x, exponent)[1] for each in (ours, ours.with_options(target="numpy")))
    np.testing.assert_allclose(got, wanted, rtol=1e-13)


def test_a_divisor_whose_reciprocal_overflows(device):
    def f(x, divisor):
        total = 0.0
        for i in range(len(x)):
            total += 1e-300 * (x[i] / divisor)
        return total

    gradient = sg.differentiate(f, target="cuda").grad(np.full(9, 1e-300), 1e-310)
    np.testing.assert_allclose(gradient, 1e-300 / 1e-310)
