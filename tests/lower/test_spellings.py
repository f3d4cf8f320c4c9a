"""Common ways to spell a computation, each against CPython and `numpy`, and seen in the source."""

import ast
import math
import re

import numpy as np
import pytest
from support.checker import assert_close, sample
from support.emitted import code, inside_loops, loops
from support.fuzzing import random_sweeps

import s2sgrad as sg


def compiled(function, target="cpu", **options):
    ours = sg.differentiate(function, wrt=(0, 1), target=target, threads=1, **options)
    return ours.value_and_grad


def agrees(function, *calls, **options):
    """Gives the source for the first call."""
    ours, reference = compiled(function, **options), compiled(function, "numpy")
    source = code(ours.source(*calls[0]))
    for arguments in calls:
        value, gradients = ours(*arguments)
        assert all(np.isfinite(each).all() for each in gradients)
        assert_close(value, function(*arguments))
        assert_close(gradients, reference(*arguments)[1])
    return source


def vector_loops(source):
    texts = map(ast.unparse, loops(source))
    return [text for text in texts if re.match(r"for \w+ in vrange\(", text)]


def relaxed(x, rate, steps):
    total = 0.0
    for i in range(len(x)):
        state = x[i]
        for _ in range(steps):
            state += 0.1 * math.sin(rate * state)
        total += state**2
    return total


def relaxed_together(x, rate, steps):
    for _ in range(steps):
        x = x + 0.1 * np.sin(rate * x)
    return np.sum(x**2)


@pytest.mark.parametrize("function", [relaxed, relaxed_together])
def test_an_ensemble_with_a_time_loop_runs_in_lanes(function):
    calls = ((sample(n), 0.7, steps) for n, steps in [(1100, 20), (65, 1), (5, 0)])
    assert "for lane in" in agrees(function, *calls)


def test_lanes_stay_within_the_memory_option():
    calls = ((sample(1100), 0.7, steps) for steps in (50, 1000, 5))
    source = agrees(relaxed, *calls, memory=16384)
    assert re.search(r"lanes = min\(.*\(16384 // ", source)


def test_paths_break_at_different_steps():
    def knocked_out(noise, volatility):
        total = 0.0
        for path in range(len(noise)):
            price = 1.0
            for t in range(noise.shape[1]):
                price *= math.exp(volatility * noise[path, t])
                if price > 1.3:
                    break
            total += price
        return total

    calls = (sample(203, 30), 0.2), (np.ones((9, 30)), 1.0), (sample(70, 30), 0.001)
    assert "for lane in" in agrees(knocked_out, *calls)


def test_a_newton_loop_under_a_branch():
    def roots(x, scale):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 0:
                root = 1.0
                while abs(root * math.exp(root) - scale * x[i]) > 1e-9:
                    root -= (root - scale * x[i] * math.exp(-root)) / (1 + root)
                total += root
        return total

    calls = (sample(1100), 3.0), (sample(70, high=0), 3.0), (sample(7, low=0), 0.5)
    assert "for lane in" in agrees(roots, *calls)


def test_an_index_error_in_one_lane_names_its_index():
    def walked(x, table, starts):
        total = 0.0
        for i in range(len(x)):
            state = x[i]
            for t in range(30):
                state = math.sin(state + table[starts[i] + t * t])
            total += state
        return total

    x, table, starts = sample(1100), sample(900), np.arange(1100) % 50
    assert "for lane in" in agrees(walked, (x, table, starts))
    starts[777] = 123
    for function in walked, compiled(walked):
        with pytest.raises(IndexError, match=r"index 907 is out of bounds for .* size 900"):
            function(x, table, starts)


def periodic_by_remainder(u, rate):
    n, v = len(u), np.empty(len(u))
    for i in range(n):
        v[i] = u[i] + rate * u[(i + 1) % n] * u[(i - 1) % n]
    return np.sum(v**2)


def periodic_by_roll(u, rate):
    return np.sum((u + rate * np.roll(u, -1) * np.roll(u, 1)) ** 2)


@pytest.mark.parametrize("function", [periodic_by_remainder, periodic_by_roll])
def test_a_periodic_stencil_wraps_only_at_its_edges(function):
    source = agrees(function, *((sample(n), 0.3) for n in (1100, 5, 6)))
    interiors = vector_loops(source)
    assert any("u[i + 1]" in each and "u[i - 1]" in each for each in interiors)
    assert not any("%" in each or " if " in each for each in interiors)


def test_the_adjoint_of_a_stencil_on_a_history_gathers():
    def history(u, rate, steps):
        table = np.zeros((steps + 1, len(u)))
        table[0] = u
        for t in range(steps):
            table[t + 1, 1:-1] = table[t, 1:-1] + rate * (table[t, 2:] - table[t, :-2])
        return np.sum(table[steps] ** 2)

    source = agrees(history, (sample(1100), 0.1, 12), (sample(5), 0.1, 7), (sample(9), 0.1, 0))
    additions = [len(re.findall(r"d_table\[t, .*\] [-+]= ", each)) for each in vector_loops(source)]
    assert sum(additions) == 1


def test_a_list_has_its_room_before_the_loop_that_appends():
    def listed(x, y):
        items = []
        for each in x:
            items.append(math.sin(each * y))
            items.append(each)
        return np.sum(np.array(items) ** 2)

    source = agrees(listed, *((sample(n), 0.5) for n in (1100, 5)))
    assert loops(source)
    assert "grow(" not in inside_loops(source)


def test_a_masked_update_ignores_elements_that_would_be_nan():
    def masked(x, y):
        z, is_positive = x * y, x > 0
        z[is_positive] += y * np.log(x[is_positive]) * np.sqrt(x[is_positive])
        return np.sum(z**2)

    x = sample(1100)
    x[::7] = 0.0
    assert "nonzero" not in agrees(masked, (x, 0.5), (-abs(x), 0.5), (sample(5, low=0), 0.5))


def test_a_triple_loop_is_a_matrix_product():
    def product(a, b):
        c = np.zeros((len(a), b.shape[1]))
        for i in range(len(a)):
            for j in range(b.shape[1]):
                for k in range(len(b)):
                    c[i, j] += a[i, k] * b[k, j]
        return np.sum(np.sin(c))

    calls = ((sample(n, k), sample(k, m, seed=1)) for n, k, m in [(40, 50, 30), (5, 7, 6)])
    assert "multiply_matrices(" in agrees(product, *calls)


def test_a_short_axis_changes_its_length_between_calls():
    def scores(w, x):
        total = 0.0
        for t in range(len(x)):
            score = 0.0
            for k in range(len(w)):
                score += w[k] * x[t, k]
            total += math.tanh(score)
        return total

    source = agrees(scores, *((sample(m), sample(400, m, seed=1)) for m in (6, 9, 6)))
    assert "OtherLengthsError" in source


def test_interpolation_on_even_and_uneven_grids():
    def interpolated(x, heights, grid):
        return np.sum(np.interp(x, grid, heights) ** 2)

    even = np.linspace(-0.9, 0.9, 41)
    x, heights = sample(1100), sample(41, seed=1)
    grids = even, even**3, np.sort(sample(41, seed=2))
    source = agrees(interpolated, *((np.append(x, grid), heights, grid) for grid in grids))
    # The place is first guessed from the span of the grid.
    assert re.search(r"/ \(grid\[\w+\] - grid_0\)", source)


def pulled_to_the_mean_later(x, rate, steps):
    for t in range(steps):
        x = x + rate * ((np.mean(x) if t >= 10 else 0.5) - x)
    return np.sum(x * x)


def summed_in_an_arm_and_after(x, rate, steps):
    total = 0.0
    for t in range(steps):
        y = np.sin(x)
        weight = np.sum(y) if t > 3 else 0.0
        x = x + rate * y
        total = total + np.sum(y) * weight
    return np.sum(x * x) + total


@pytest.mark.parametrize("function", [pulled_to_the_mean_later, summed_in_an_arm_and_after])
def test_members_that_meet_only_under_a_branch_are_no_ensemble(function):
    assert "member" not in agrees(function, (sample(300), 0.1, 20))


def test_members_do_not_each_search_a_shared_row():
    def forced(x, forcing):
        for t in range(len(forcing)):
            x = x + 0.01 * (forcing[t].max() - x * x)
        return np.sum(x)

    source = agrees(forced, (sample(300), sample(20, 300)))
    searches = [text for text in map(ast.unparse, loops(source)) if "maximum" in text]
    assert searches
    assert not any("member" in text for text in searches)


def test_members_take_their_rows_from_a_list_of_arrays():
    def out_and_back(x, rates):
        states = []
        for rate in rates:
            x = np.sin(rate * x[::-1])
            states.append(x)
        total = np.zeros(x.shape)
        for k in range(len(rates)):
            total = np.tanh(total + states[k])
        return np.sum(total)

    source = agrees(out_and_back, (sample(400, 3), sample(20)))
    members = [x for x in loops(source) if re.match(r"for (member|lane) ", ast.unparse(x))]
    assert not any("vrange(" in ast.unparse(x.body) for x in members)


def test_a_triple_loop_that_adds_to_rows():
    def spread(a, b):
        c = np.zeros((len(a), b.shape[1], 8))
        for i in range(len(a)):
            for j in range(b.shape[1]):
                for k in range(len(b)):
                    c[i, j] += a[i, k] * b[k, j]
        return np.sum(c**2)

    agrees(spread, (sample(20, 20), sample(20, 20, seed=1)))


def test_a_reused_tape_of_rows_that_get_longer():
    def damped(x, growth):
        total = 0.0
        for i in range(5, 60):
            y, z = x[:i].copy(), x[i]
            while z < 30.0:
                z = z * growth + 0.01 * z * z
                y = np.sin(y) * z / 30
            total += np.sum(y) + z
        return total

    agrees(damped, (np.linspace(0.2, 1, 300), 1.1))


def test_no_room_is_reserved_for_a_loop_that_raises_early():
    def diverging(x, y, steps):
        items = []
        for _ in range(steps):
            y = y * 2
            if y > 1e40:
                raise ValueError("diverged")
            items.append(np.log(y))
        return np.sum(np.array(items)) + x.sum()

    with pytest.raises(ValueError, match="diverged"):
        compiled(diverging)(sample(300), 1.0, 2**40)


def test_an_index_under_a_branch_is_checked_once():
    def picked(x, weights):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 0:
                total += weights[i] * x[i]
        return total

    x, weights = sample(1100), sample(1100, seed=1)
    short = np.append(x[:50], -np.ones(1050)), weights[:50]
    assert vector_loops(agrees(picked, (x, weights), short))
    with pytest.raises(IndexError):
        compiled(picked)(x, weights[:50])


def test_inner_loops_get_threads_once_they_are_long():
    def normalised(x, rate):
        for _ in range(300):
            x = np.tanh(rate * x + np.mean(x * x))
        return np.sum(x)

    ours = sg.differentiate(normalised, target="cpu", threads=2).value_and_grad
    for size, has_threads in (40, False), (20_000, True):
        value, _ = ours(sample(size), 0.5)
        assert_close(value, normalised(sample(size), 0.5), 1e-8)
        steps = [
            x for x in map(ast.unparse, loops(code(ours.source(sample(size), 0.5)))) if "tanh" in x
        ]
        assert ("prange(" in steps[0]) == has_threads


def test_a_length_from_the_data_may_still_broadcast(capsys):
    def shifted(x, weights, ends):
        print("once")
        y = x.copy()
        for first, second in ends:
            y[:first] += weights[:second] * x[:first]
        return np.sum(y**2)

    ours, x, weights = compiled(shifted), sample(1100), sample(1100, seed=1)
    for ends in np.array([[9, 9]] * 5), np.array([[9, 9]] * 4 + [[9, 1]]):
        found = ours(x, weights, ends)
        assert capsys.readouterr().out == "once\n"
        assert_close(found, compiled(shifted, "numpy")(x, weights, ends))
        capsys.readouterr()


def test_windows_with_a_hop():
    def pooled(image, scale):
        windows = np.lib.stride_tricks.sliding_window_view(image, (3, 5))[1::2, ::3]
        return np.sum(np.sin(scale * windows.sum(axis=(2, 3))))

    agrees(pooled, (sample(40, 37), 0.7), (sample(9, 8), 0.7))


def test_stacked_components_of_pairs_are_never_stored():
    def field(sources, points):
        gaps = points[:, None] - sources
        terms = np.cross(sources, gaps) / np.linalg.norm(gaps, axis=-1, keepdims=True) ** 3
        return np.sum(terms.sum(axis=1) ** 2)

    source = agrees(field, (sample(400, 3), 3 + sample(50, 3, seed=1)))
    assert "np.empty((points_n0, sources_n0" not in source


@pytest.mark.parametrize("seed", [1, 3, 5, 7, 9, 10, 274, 10597])
def test_a_random_sweep(seed):
    random_sweeps.check(seed)


def averaged_over_a_table(x, rate, steps):
    u, v, total = x.copy(), np.cos(x), 0.0
    for _ in range(steps):
        u = 0.5 * u * u + 0.83 * v
        v = np.interp(u, np.linspace(-0.9, 0.9, len(x)) ** 3, x)
    alive = np.ones(len(x), bool)
    for _ in range(3 * steps):
        total += 0.1 * np.mean(u * v)
        u = np.sin(u + rate * v)
        alive &= u > 0.137
        v = np.where(alive, v * -0.47, v)
    return total + np.mean(np.sin(u * v + x))


def test_members_that_read_a_table_and_share_a_mean():
    agrees(averaged_over_a_table, (sample(1133), 0.7, 4), (sample(37), 0.7, 4))
