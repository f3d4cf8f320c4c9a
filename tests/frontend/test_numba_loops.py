import numpy as np
import pytest
from numba import guvectorize, njit, stencil, vectorize
from support.checker import check, check_value, sample

import s2sgrad as sg


@vectorize(["int64(int64, int64)", "float32(float32, float32)", "float64(float64, float64)"])
def ratio(a, b):
    return a / b


def test_vectorize_takes_the_loop_that_numpy_or_numba_would():
    def ratios(x, n):
        narrow = x.astype(np.float32)
        return ratio(n, 2), ratio(n, x), ratio(narrow, 2.0), ratio(7, 2), ratio(x, 3.0, x.copy())

    check_value(ratios, sample(5), np.arange(5), target="numpy")
    jitted = njit(lambda x: (ratio(x, 2.0), ratio(7, 2)))
    check_value(jitted, np.full(5, 0.7, np.float32), target="numpy")


@guvectorize(["void(f8[:, :], f8[:], i8[:], f8[:], f8[:])"], "(m,n),(n),()->(m),()")
def applied(matrix, vector, times, product, norm):
    for i in range(len(matrix)):
        product[i] = times[0] * np.sum(matrix[i] * vector)
    norm[0] = np.sum(product**2)


def test_guvectorize_broadcasts():
    def both(a, x):
        product, norm = applied(a, x, np.arange(5))
        return np.sum(np.sin(product)) + norm.mean() + applied(a[0, 0], x[0], 2)[1]

    check(both, sample(2, 1, 3, 6), sample(5, 6), target="numpy", wrt=(0, 1), order=1)


def test_guvectorize_checks_its_operands():
    f = sg.differentiate(lambda a, x, n: applied(a, x, n), target="numpy")
    with pytest.raises(ValueError, match="size"):
        f(sample(5, 6), sample(7), 2)
    with pytest.raises(TypeError):
        f(sample(5, 6), sample(6), 2.5)
    with pytest.raises(sg.UnsupportedError, match="overlap"):
        sg.grad(lambda x: running(x, 1.0, x).sum())(sample(5))


@guvectorize("(n),()->(n)")
def running(x, decay, out):
    level = 0.0
    for i in range(len(x)):
        level = decay * level + x[i]
        out[i] = level


def test_guvectorize_writes_to_given_outputs():
    def given(x, decay):
        out, norms, narrow = np.zeros((3, 6)), np.zeros(3), np.zeros((3, 2), np.float32)
        running(x[0], decay, out)
        applied(x[:2], out, 1, out=(narrow, norms))
        return out, narrow, norms

    def jitted(x, decay):
        out = np.empty_like(x)
        running(x, decay, out)
        return np.sum(out**2)

    check_value(given, sample(5, 6), 0.5, target="numpy")
    check(njit(jitted), sample(5, 6), 0.5, target="numpy", wrt=(0, 1), order=1)


@stencil(cval=2.0)
def upwind(u, speed, dt):
    return u[0] - dt * speed[1] * (u[0] - u[-2]) / u.shape[0]


window = stencil(lambda u: np.sum(u[-1:2] ** 2), neighborhood=((-1, 1),))


def test_a_stencil_fills_its_border_or_leaves_that_of_out():
    def swept(u, speed):
        out = u**2
        window(upwind(u, speed, 0.3), out=out)
        return np.sum(out * upwind(speed, speed, u[0], out=u.copy()))

    check(njit(swept), sample(8), sample(8, seed=1), target="numpy", wrt=(0, 1), order=1)


@njit
def first(u):
    return u[0]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(lambda u, k: u[1] + first(u), "use of u"), (lambda u, k: u[k], "neighborhood")],
)
def test_a_stencil_with_unclear_offsets_is_refused(kernel, message):
    unclear = stencil(kernel)
    with pytest.raises(sg.UnsupportedError, match=message):
        sg.grad(lambda u: unclear(u, 1).sum())(sample(8))
