"""Names that refer to different arrays on different paths."""

import numpy as np
import pytest
from support.checker import check, sample


def swaps_its_arguments(u, v, steps):
    for _ in range(steps):
        for i in range(len(u)):
            v[i] = np.sin(u[i - 1] * u[i])
        u, v = v, u
    return np.sum(u * v**2)


def reads_an_old_name_while_swapping(u, v, steps):
    first = u
    for _ in range(steps):
        v[:] = np.cos(u) * first[0]
        u, v = v, u
    return np.sum(first * u)


def lets_go_of_an_alias(u, v, steps):
    state = u
    for k in range(steps):
        state[k] *= v[k]
        if k == 1:
            state = state * v
    return np.sum(np.sin(u) * state)


def two_names_part_ways(u, v, steps):
    a = b = u
    for k in range(steps):
        a[k] += b[k + 1] ** 2
        b[0] *= a[1]
        if k == 1:
            b = v
    return np.sum(a * b) + u[0] * v[0]


def window_moves(u, v, steps):
    window = u[:2]
    for k in range(steps):
        window *= v[k] + window[::-1]
        window = u[k + 1 : k + 4] if k % 2 else v[k:]
    return np.sum(u * v) * window[0]


def reuses_the_memory_of_an_argument(u, v, steps):
    kept = u.copy()
    kept[0] *= v[steps]
    u[:] = v
    return np.sum(kept * u)


def starts_from_a_row(u, v, steps):
    path = np.ones((steps + 1, len(u)))
    path[0] = u
    y = path[0]
    for k in range(steps):
        y[k] *= v[k]
        path[k + 1] = np.sin(y)
        y = y * v + path[0]
    return np.sum(path**2) + y[1]


def integrates_with_substeps(u, v, steps):
    path = np.zeros((4, len(u)))
    path[0] = u
    y = path[0]
    for i in range(3):
        for _ in range(steps):
            if y[0] > -5:
                y = y + 0.1 * np.sin(y * v)
        path[i + 1] = y
        path[0, 1] *= v[i]
    return np.sum(path**2) * y[1]


def follows_the_rows_it_writes(u, v, steps):
    table, row = np.ones((5, len(u))), u
    for t in range(steps):
        for j in range(len(u)):
            table[t, j] = np.sin(row[j - 1] + v[j])
        row[::-1][1] *= 0.5
        row = table[t]
    return np.sum(table**2) * row[0] + u[-2]


def keeps_the_best_row(u, v, steps):
    crowd = np.outer(v, u)
    best = crowd[0].copy()
    for i in range(steps):
        crowd[i] += np.sin(best)
        if crowd[i, 0] > best[0]:
            best = crowd[i]
        crowd[1] *= 0.9
    return np.sum(best**2)


def toggles_between_buffers(u, v, steps):
    buffers, now = (u, v), 0
    for _ in range(steps):
        for i in range(len(u)):
            buffers[1 - now][i] = np.sin(buffers[now][i - 1] * u[0])
        now ^= 1
    return np.sum(buffers[now] * v)


@pytest.mark.parametrize("steps", [0, 3, 4])
@pytest.mark.parametrize(
    "function",
    [
        swaps_its_arguments,
        reads_an_old_name_while_swapping,
        lets_go_of_an_alias,
        two_names_part_ways,
        window_moves,
        keeps_the_best_row,
        integrates_with_substeps,
        follows_the_rows_it_writes,
        toggles_between_buffers,
        starts_from_a_row,
        reuses_the_memory_of_an_argument,
    ],
)
def test_writes_are_seen_as_in_numpy(function, steps, target):
    order = 2 if target == "numpy" else 1
    check(function, sample(7), sample(7, seed=1), steps, target=target, wrt=(0, 1), order=order)


def optional_alias(u, v, steps):
    maybe = u if steps else None
    np.asarray(maybe)[0] = v[1] ** 2
    return u[0] * v[0]


def copy_into_its_source(u, v, steps):
    u[0] *= v[steps]
    u[::2] = u[1:5].copy()
    return np.sum(u * v)


@pytest.mark.parametrize("function", [optional_alias, copy_into_its_source])
def test_a_copy_is_a_copy_and_an_alias_an_alias(function, target):
    check(function, sample(7), sample(7, seed=1), 1, target=target, wrt=(0, 1), order=1)
