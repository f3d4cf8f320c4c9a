"""Checkpointed loops give the derivatives of taped ones, within their memory."""

import functools
import math
import tracemalloc

import numpy as np
import pytest
from support.checker import assert_close, check, sample

import s2sgrad as sg
from s2sgrad.core.binomial import passes_to_snapshot


def relax(u, rate, steps, snapshots=None):
    total = 0.0
    for t in sg.checkpoint(range(steps), snapshots=snapshots):
        u = u + rate * np.sin(u[::-1] + t)
        total += np.sum(u**2)
    return total


@pytest.mark.parametrize("snapshots", [None, 1, 3, 100])
def test_any_number_of_snapshots(snapshots):
    check(relax, sample(6), 0.3, 11, snapshots, wrt=(0, 1), target="numpy")


def test_any_number_of_passes(target):
    def taped(u, rate, steps):
        total = 0.0
        for t in range(steps):
            u = u + rate * np.sin(u[::-1] + t)
            total += np.sum(u**2)
        return total

    ours, wanted = (sg.differentiate(f, wrt=(0, 1), target=target).grad for f in (relax, taped))
    for steps in (0, 1, 2, 3, 4, 10, 57):
        assert_close(ours(sample(6), 0.1, steps, 3), wanted(sample(6), 0.1, steps))


def in_place_backwards(x, forcing):
    u, history = x.copy(), np.zeros(len(forcing))
    for t in sg.checkpoint(range(len(forcing) - 1, -1, -1), 2):
        for i in range(1, len(u)):
            u[i] += 0.2 * math.tanh(u[i - 1] * forcing[t])
        history[t] = u[-1] ** 2
    return history @ forcing


def leaves_early(x, forcing):
    level = x[0]
    for t, push in enumerate(sg.checkpoint(forcing, 2)):
        level = math.sin(level * x[1]) + push
        if t > 5:
            break
    return level


def nested(x, forcing):
    total = 0.0
    for push in forcing:
        u = x
        for _ in sg.checkpoint(range(5), 2):
            for _ in sg.checkpoint(range(6), 2):
                u = np.cos(u) * push
        total += u.sum()
    return total


@pytest.mark.parametrize("function", [in_place_backwards, leaves_early, nested])
def test_kinds_of_loop(function):
    check(function, sample(5), sample(9, seed=1), wrt=(0, 1), target="numpy")
    ours, wanted = (sg.differentiate(function, target=each).grad for each in ("cpu", "numpy"))
    assert "snapshots" in ours.source(sample(5), sample(9))
    assert_close(ours(sample(5), sample(9)), wanted(sample(5), sample(9)))


def counted(u, steps):
    for _ in range(steps):
        u = u + 0.01 * np.sin(u)
    return u.sum()


def until_done(u, steps):
    clock = 0.0
    while clock < steps:
        u, clock = u + 0.01 * np.sin(u), clock + 1
    return u.sum()


def in_epochs(u, steps):
    for _ in range(5):
        for _ in range(steps // 5):
            u = u + 0.01 * np.sin(u)
    return u.sum()


@pytest.mark.parametrize("function", [counted, until_done, in_epochs])
def test_a_budget_bounds_the_memory(function):
    u, budget = sample(500), 100_000
    plain = sg.differentiate(function, target="numpy")
    frugal, wanted = plain.with_options(memory=budget).grad, plain.grad(u, 400)
    assert_close(frugal(u, 400), wanted)
    tracemalloc.start()
    frugal(u, 400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # A tape would take sixteen times the budget. One that grows is copied as it doubles.
    assert peak < 4 * budget
    compiled = plain.with_options(memory=budget, target="cpu")
    assert_close(compiled.grad(u, 400), wanted)
    assert_close(compiled.grad(u, 5), plain.grad(u, 5))


def test_a_budget_holds_for_every_transform(target):
    plain = sg.differentiate(counted, target=target)
    frugal, u = plain.with_options(memory=1000), sample(20)
    assert_close(frugal.vjp(u, 40)[1](2.0), 2 * plain.grad(u, 40))
    assert_close(frugal.hvp(u, u, 40), plain.hvp(u, u, 40))


def test_a_print_fires_once_though_the_budget_is_found_too_small(capsys):
    def chatty(u):
        print("begun")
        return until_done(u, 300)

    sg.differentiate(chatty, target="numpy", memory=1000).grad(sample(20))
    assert capsys.readouterr().out == "begun\n"


@pytest.mark.parametrize("snapshots", [1, 2, 5])
def test_the_schedule_is_optimal(snapshots):
    def ours(passes, room):
        if passes == 1:
            return 0
        step = passes_to_snapshot(passes, room)
        return step + ours(step, room) + ours(passes - step, room - 1)

    @functools.cache
    def best(passes, room):
        if passes == 1 or room == 1:
            return passes * (passes - 1) // 2
        return min(k + best(k, room) + best(passes - k, room - 1) for k in range(1, passes))

    assert [ours(n, snapshots) for n in range(1, 60)] == [best(n, snapshots) for n in range(1, 60)]


@pytest.mark.parametrize(("snapshots", "error"), [(0, ValueError), ("many", TypeError)])
def test_a_bad_number_of_snapshots(snapshots, error):
    for function in (relax, sg.differentiate(relax, target="numpy")):
        with pytest.raises(error, match="snapshots takes"):
            function(sample(6), 0.3, 4, snapshots)


def with_a_history(u, steps):
    means = []
    for _ in range(steps):
        u = u + 0.01 * np.sin(u)
        means.append(u.mean())
    return np.sum(np.array(means) ** 2)


def with_a_trajectory(u, steps):
    probes = [u[:7]]
    for _ in range(steps):
        u = u + 0.01 * np.sin(u)
        probes.append(u[:7] ** 2)
    return np.stack(probes).sum()


def with_feedback(u, steps):
    means = [0.0]
    while len(means) <= steps:
        u = u + 0.01 * np.sin(u - means[len(means) // 2])
        means.append(u.mean())
    return u.sum()


def shrinking(u, steps):
    for _ in range(steps):
        u = 0.5 * u[:-1] + 0.5 * np.sin(u[1:])
    return u.sum()


def widening(u, steps):
    rows = u.reshape(2, -1)
    for t in range(steps):
        rows = rows + 0.01 * np.sin(rows)
        if t % 9 == 0:
            rows = np.concatenate([rows, rows[:, :2] ** 2 / 9], axis=1)
    return rows.sum()


@pytest.mark.parametrize(
    "function", [with_a_history, with_a_trajectory, with_feedback, shrinking, widening]
)
def test_a_budget_holds_where_sizes_change(function, unchecked_loops):
    u, budget = sample(1000), 300_000
    plain = sg.differentiate(function, target="numpy")
    frugal, wanted = plain.with_options(memory=budget), plain.grad(u, 400)
    assert_close(frugal.grad(u, 400), wanted)
    tracemalloc.start()
    frugal.grad(u, 400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * budget
    assert_close(frugal.with_options(target="cpu").grad(u, 400), wanted)
    assert_close(plain.with_options(memory=100).hvp(u, u, 30), plain.hvp(u, u, 30))
