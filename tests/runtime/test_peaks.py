"""Scratch, tapes and snapshots take no more memory than the job needs."""

import tracemalloc

import numpy as np
import pytest

import s2sgrad as sg

pytestmark = pytest.mark.usefixtures("unchecked_loops")

MEGABYTE = 2**20


def sample(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 1.0, shape)


def with_peak(function, *arguments):
    """The result, and the most bytes that the call asked for at once."""
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# A temporary that is tall on one pass and wide on another needs no room for both at once.


def test_the_gradient_of_a_hadamard_transform_takes_linear_memory():
    def hadamard(x):
        half = 1
        while half < len(x):
            pairs = x.reshape(-1, 2, half)
            x = np.stack((pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]), axis=1).ravel()
            half *= 2
        return np.sum(np.sin(x))

    gradient, x = sg.differentiate(hadamard, target="cpu", threads=2).grad, sample(4096)
    gradient(sample(1024))
    got, peak = with_peak(gradient, x)
    np.testing.assert_allclose(got, sg.differentiate(hadamard, target="numpy").grad(x), atol=1e-8)
    assert peak < 300 * x.nbytes


def test_blocks_of_every_size_take_linear_memory():
    def blocking(x):
        total, size = 0.0, 1
        while size <= len(x):
            blocks = x.reshape(-1, size)
            weights = np.exp(blocks - blocks.mean(axis=0))
            total += np.sum(weights / weights.sum(axis=0) * blocks)
            size *= 2
        return total

    compiled, x = sg.differentiate(blocking, target="cpu", threads=2), sample(4096)
    compiled(sample(1024))
    got, peak = with_peak(compiled, x)
    assert got == pytest.approx(blocking(x))
    assert peak < 300 * x.nbytes


def test_a_large_batch_is_not_stacked_as_deep_as_a_vector():
    def two_states(v, w, h):
        g = np.ones(8)
        for _ in range(6):
            g = np.tanh(v @ g)
            h = np.tanh(h @ w + g)
        return h.sum()

    v, w, h = sample(8, 8) / 9, sample(8, 8, seed=1) / 9, sample(20_000, 8)
    ours, reference = (
        sg.differentiate(two_states, wrt=(0, 1), target=each, threads=2).grad
        for each in ("cpu", "numpy")
    )
    ours(v, w, h[:200])
    got, peak = with_peak(ours, v, w, h)
    np.testing.assert_allclose(got, reference(v, w, h), rtol=1e-9)
    assert peak < 100 * h.nbytes


# An array that changes on a few passes is stored for those, and not for all.


def rarely_by_itself(field, forcing):
    for t in range(len(forcing)):
        if t % 2000 == 0:
            field = np.sin(field)
    return field.sum()


def rarely_by_a_level(field, forcing):
    level = 0.0
    for t in range(len(forcing)):
        level = 0.9 * level + forcing[t]
        if t % 2000 == 0:
            field = np.sin(field * level)
    return field.sum()


@pytest.mark.parametrize("function", [rarely_by_itself, rarely_by_a_level])
def test_a_rare_update_of_an_array_takes_little_tape(function):
    gradient = sg.differentiate(function, wrt=(0, 1), target="numpy").grad
    gradient(sample(2000), sample(9))
    _, peak = with_peak(gradient, sample(2000), sample(8000))
    assert peak < 10 * MEGABYTE


# The `memory` option holds for any loop whose state is much smaller than its tape.


def breaks_first(u, steps):
    for _ in range(steps):
        if u[0] > 5:
            break
        u = np.sin(u)
    return u.sum()


def alternates(u, steps):
    for t in range(steps):
        u = np.sin(u) if t % 2 else np.cos(u)
    return u.sum()


def gauss_seidel(u, steps):
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            u[i] = 0.5 * np.sin(u[i - 1] * u[i + 1] + 1)
    return u.sum()


def red_and_black(u, steps):
    for _ in range(steps):
        u[::2] += 0.001 * np.sin(u[1::2])
        u[1::2] -= 0.001 * np.sin(u[::2])
    return u.sum()


def delayed_feedback(u, steps):
    signal = np.zeros(steps)
    for t in range(steps):
        u = np.sin(u + 0.1 * signal[t - 5])
        signal[t] = u[0]
    return u.sum()


def prints(u, steps):
    for t in range(steps):
        u = np.sin(u)
        if t % 50 == 0:
            print(t, u.max())
    return u.sum()


def draws(u, steps):
    rng = np.random.default_rng(0)
    np.random.seed(1)
    for t in range(steps):
        u = np.sin(u * rng.normal(size=len(u)) + rng.random()) * np.random.rand(len(u)) + 0.5
        if t % 3 == 0:
            rng.random(size=len(u))
    return u.sum() * rng.random()


def at_random_places(u, steps):
    for t in range(steps):
        for k in range(300):
            i = (t + k * 7) % len(u)
            u[i] = np.sin(u[i] * u[i - 1] + 1)
    return u.sum()


def narrow_table(u, steps):
    probes = np.zeros((steps + 1, 2))
    for t in range(steps):
        u = np.sin(u + 0.1 * probes[t, 0])
        probes[t + 1] = u[:2]
    return (probes**2).sum()


LOOPS = [breaks_first, alternates, gauss_seidel, red_and_black, delayed_feedback, narrow_table]


@pytest.mark.parametrize("function", [*LOOPS, prints, draws, at_random_places])
def test_a_budget_bounds_the_memory_of_a_time_loop(function):
    # Both targets share the plan. On this one no pool of earlier blocks can hide a tape.
    plain, u, budget = sg.differentiate(function, target="numpy"), sample(500), 100_000
    frugal = plain.with_options(memory=budget).grad
    np.testing.assert_allclose(frugal(u, 60), plain.grad(u, 60), rtol=1e-8, atol=1e-12)
    _, peak = with_peak(frugal, u, 200)
    assert peak < 4 * budget


def test_a_checkpointed_loop_prints_and_draws_as_one_plain_call(target, capsys):
    def noisy(u, rng):
        for t in sg.checkpoint(range(30), snapshots=3):
            u = np.sin(u + rng.normal(size=len(u))) * rng.random()
            print(t, rng.integers(9))
        return u.sum()

    def taped(u, rng):
        for _ in range(30):
            u = np.sin(u + rng.normal(size=len(u))) * rng.random()
            rng.integers(9)
        return u.sum()

    u, f, rng = sample(70), sg.differentiate(noisy, target=target), np.random.default_rng
    noisy(u, after := rng(0))
    printed, state = capsys.readouterr().out, after.bit_generator.state
    reference = sg.differentiate(taped, target="numpy")
    for derivative in (
        lambda f, rng: f.grad(u, rng),
        lambda f, rng: f.vjp(u, rng)[1](1.0),
        lambda f, rng: f.hvp(u, u, rng),
    ):
        np.testing.assert_allclose(derivative(f, own := rng(0)), derivative(reference, rng(0)))
        assert (capsys.readouterr().out, own.bit_generator.state) == (printed, state)


def test_an_array_that_is_rescaled_rarely_is_not_stored_on_each_pass():
    def recurrence(rate, n):
        y = np.ones(n)
        for i in range(1, n):
            y[i] = rate * y[i - 1]
            if abs(y[i]) > 1e100:
                y /= abs(y[i])
        return np.mean(y)

    assert sg.grad(recurrence)(1.0, 110_000) == pytest.approx(109_999 / 2)


def test_a_branch_that_is_not_taken_needs_no_memory():
    def rarely_huge(x, n):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 100.0:
                table = np.zeros((n, n))
                for j in range(n):
                    table[j, j] = x[i]
                total += np.sum(table * table)
            total += x[i] ** 2
        return total

    assert sg.grad(rarely_huge)(np.ones(9), 10**6).tolist() == [2.0] * 9


def test_a_budget_bounds_a_derivative_inside_other_code():
    def descent(u, steps):
        return u - 0.1 * sg.grad(alternates)(u, steps)

    f, u = sg.differentiate(descent, target="numpy", memory=100_000), sample(500)
    np.testing.assert_allclose(f(u, 60), descent(u, 60), atol=1e-12)
    assert with_peak(f, u, 200)[1] < 400_000
