import numpy as np
import pytest
from support.checker import check, check_value, sample

import s2sgrad as sg

ROWS, MASK = np.array([[3, -1], [0, 3]]), np.arange(6) % 3 > 0
KEYS = [
    np.s_[ROWS],
    np.s_[:, [1, 1, 4]],
    np.s_[1, :, [0, 2]],
    np.s_[ROWS, 1:5:2, ROWS],
    np.s_[None, ..., ROWS, 2],
    np.s_[::-1, MASK],
    np.s_[[0, 1, 1, 2], MASK, None],
    np.s_[np.add.outer(np.arange(5), np.arange(6)) % 4 == 0, 1:],
    np.s_[[]],
    np.s_[True, 2],
    np.s_[range(3), ..., 0],
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_reads_and_writes_of_a_view(key):
    def program(a):
        view = a.transpose(1, 0, 2)[:, ::-1]
        picked = view[key]
        view[key] = picked * np.arange(picked.size).reshape(picked.shape) / 9
        np.add.at(view, key, picked**2)
        view[key] *= 0.5
        return np.sum(np.sin(a)) + np.sum(picked**3)

    check(program, sample(6, 5, 7), target="numpy", order=1)


def test_bad_indices_raise(target):
    f = sg.differentiate(lambda a, rows, mask: a[rows].sum() + a[mask].sum(), target=target)
    for rows, mask in [(np.full(5, 6), MASK), (np.full(5, -7), MASK), (np.full(5, 0), MASK[1:])]:
        with pytest.raises(IndexError):
            f(sample(6), rows, mask)


def reshape_written_in_a_loop(x):
    grid = x.reshape(-1, 6)
    for i in range(1, len(grid)):
        grid[i] += np.sin(grid[i - 1])
        grid[i, 0] *= x[i]
    return np.sum(x**2)


def views_of_views(x):
    block = x[6:].reshape(4, 6)[:, 1:5]
    diagonal, copied = block.diagonal(), block.ravel()
    x[7:] *= x[:-7]
    copied[0] = 5.0
    block.T[[0, 2], 1] = x[:2] ** 2
    return np.sum(diagonal**2) + np.sum(copied * x[:16])


@pytest.mark.parametrize("function", [reshape_written_in_a_loop, views_of_views])
def test_writes_through_reshapes(function):
    check(function, sample(30), target="numpy")


def test_a_write_that_depends_on_an_unknown_layout_is_refused():
    def flatten_and_write(a):
        a.reshape(-1)[0] = 0.0
        return a[0, 0]

    check_value(flatten_and_write, sample(5, 6), target="numpy")
    with pytest.raises(sg.UnsupportedError, match="row-major"):
        sg.differentiate(flatten_and_write, target="numpy")(sample(5, 6).T)
    with pytest.raises(sg.UnsupportedError, match="share memory"):
        sg.differentiate(lambda a: flatten_and_write(a.T + 1), target="numpy")(sample(5, 6))
