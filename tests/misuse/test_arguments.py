"""However an array is stored or wrapped, the result is that of a clean one."""

import functools

import numpy as np
import pandas as pd
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg


def model(x, m, scale):
    total = np.sum(np.tanh(np.dot(m, x)) * scale) + np.sum(np.ravel(m)[:2])
    for i in range(1, len(x)):
        total += np.sin(x[i] * x[i - 1]) * m[i][i - 1]
    return total


@functools.cache
def compiled(target):
    return sg.differentiate(model, wrt=(0, 1, 2), target=target)


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def unaligned(a):
    shifted = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    shifted[...] = a
    return shifted


class Tagged(np.ndarray):
    pass


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda a: a.astype(">f8"),
    "unaligned": unaligned,
    "subclass": lambda a: a.view(Tagged),
}
X, M = sample(6), sample(6, 6, seed=1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, target):
    f, (x, m) = compiled(target).value_and_grad, map(LAYOUTS[layout], (X, M))
    # By the third call there is a shortcut, with checks of its own.
    expected = [f(X, M, 0.7) for _ in range(3)][-1]
    for _ in range(3):
        assert_close(f(x, m, 0.7), expected, 0)
    assert_close(expected[0], model(X, M, 0.7))


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"read-only"}))
def test_writes_arrive_in_any_layout(layout):
    m = LAYOUTS[layout](M.copy())
    sg.differentiate(lambda m: np.multiply(m[0], 2, out=m[:, 1]).sum(), target="numpy")(m)
    assert_close(m[:, 1], 2 * M[0], 0)


@pytest.mark.parametrize("kind", [np.float64, np.array, lambda x: np.array(x, ">f8"), np.int32])
def test_scalars(kind):
    f = compiled("numpy").value_and_grad
    assert_close(f(X, M, kind(2.0)), f(X, M, 2.0), 0)


def test_no_elements(target):
    value, gradient = compiled(target).value_and_grad(np.zeros(0), np.zeros((0, 0)), 0.7)
    assert (value, *map(np.shape, gradient)) == (0, (0,), (0, 0), ())


@pytest.mark.parametrize("size", [3, 20])
def test_lists(size):
    x, m, f = np.arange(size), sample(size, size), sg.grad(compiled("numpy"), wrt=0)
    for given in (x.tolist(), (x * 1.0).tolist()):
        assert_close(f(given, m, 0.7), f(x, m, 0.7))
    assert_close(
        compiled("numpy").grad(X.tolist(), M.tolist(), 0.7), compiled("numpy").grad(X, M, 0.7)
    )


def fit(x, data):
    total = np.sum((x - data) ** 2) + np.dot(data, x) + np.sum(np.exp(data)[1:] * x[:-1])
    for i, each in enumerate(data):
        total += x[i] * data[i] * each
    return total


def test_pandas_columns(target):
    f, frame = sg.differentiate(fit, target=target), pd.DataFrame({"x": X, "y": M[0], "k": "a"})
    expected = f.value_and_grad(X, M[0])
    for _ in range(3):
        assert_close(f.value_and_grad(X, frame["y"]), expected)
    assert_close(f.jvp(X, frame.y, frame.y)[1], expected[1] @ M[0])
    # Between two columns, the slices are aligned by label.
    value, slope = f.jvp(frame.x, frame.y, frame.y)
    ahead, behind = (fit(frame.x + h * frame.y, frame.y) for h in (1e-3, -1e-3))
    assert_close((value, slope), (fit(frame.x, frame.y), (ahead - behind) / 2e-3))


def test_pandas_keeps_its_own_methods_and_is_never_stale():
    frame = pd.DataFrame({"y": M[0], "z": M[1]})
    f = sg.differentiate(
        lambda x: x @ frame["y"] * frame.y.std() + np.sum(frame @ x[:2]), target="numpy"
    )
    for _ in range(2):
        expected = frame.y.to_numpy() * frame.y.std()
        expected[:2] += frame.sum().to_numpy()
        assert_close(f.grad(X), expected)
        frame["y"] = M[2]


def overwrite(x, data):
    data += x
    return np.sum(data)


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda x, s: s[int(x[0] > 9)], pd.Series(X, index=[0, 0, 1, 2, 3, 4])),
        (fit, pd.Series(list("abcdef"))),
        (overwrite, pd.Series(X)),
    ],
)
def test_what_would_mean_something_else_is_refused(function, data):
    with pytest.raises(sg.UnsupportedError):
        sg.differentiate(function, target="numpy")(X, data)


@pytest.mark.parametrize("data", [np.ma.masked_less(X, 0), M.view(np.matrix)])
def test_no_global_or_fast_path_takes_a_subclass_for_a_plain_array(data):
    def total(x, y):
        return np.sum(x * y * box[0])

    f, box = sg.differentiate(total, target="cpu"), [np.array(data)]
    for _ in range(3):
        f(X, np.array(data))
    assert f(X, data) == pytest.approx(total(X, data))
    box[0] = data
    with pytest.raises(sg.UnsupportedError):
        f(X, np.array(data))
