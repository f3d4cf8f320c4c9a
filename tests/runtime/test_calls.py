import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.runtime.dispatch import MOST_SPECIALIZATIONS


def square_in_place(a, b):
    a *= a * b
    return np.sum(a)


@pytest.mark.parametrize(
    "make",
    [np.asfortranarray, lambda a: np.repeat(a, 2, axis=1)[:, ::2], lambda a: a.astype(">f8")],
)
def test_any_layout_is_read_and_written(make, target):
    f, plain = sg.differentiate(square_in_place, target=target), sample(5, 6)
    a = make(plain)
    assert_close(f.grad(a, 2.0), 4 * plain)
    assert_close(a, plain, 0.0)
    f(a, 2.0)
    assert_close(a, 2 * plain**2)


def test_a_read_only_array_is_refused_only_when_written(target):
    f, a = sg.differentiate(square_in_place, target=target), sample(6)
    a.flags.writeable = False
    assert_close(f.grad(a, 2.0), 4 * a)
    with pytest.raises(ValueError, match="read-only"):
        f(a, 2.0)


def test_writing_to_an_argument_that_overlaps_another_is_refused():
    f, x = sg.differentiate(square_in_place, target="numpy"), sample(12)
    with pytest.raises(sg.UnsupportedError, match="a is written to, and overlaps b"):
        f.grad(x[:6], x[3:9])
    assert_close(f.grad(x[::2], x[1::2]), 2 * x[::2] * x[1::2])


def test_a_write_that_is_undone_still_counts_as_one():
    def peek(a, b):
        before = a.copy()
        a[0] = 5.0
        seen = b[0]
        a[:] = before
        return seen

    x = sample(6)
    with pytest.raises(sg.UnsupportedError, match=r"(?s)overlaps.*def peek\(a, b\):"):
        sg.differentiate(peek, target="numpy")(x, x)


def test_results_share_no_memory(target):
    x = sample(6)
    results = sg.differentiate(lambda a, b: np.sum(a + b), wrt=(0, 1), target=target).grad(x, x)
    value, tangent = sg.differentiate(lambda a: a, target=target).jvp(x, x)
    arrays = [x, *results, value, tangent]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_compilations_are_bounded_whatever_the_sizes():
    f, sources = sg.differentiate(lambda a, b: np.sum(a * b), target="numpy").grad, set()
    for n, m in np.ndindex(8, 8):
        a, b = sample(n, m), sample(m)
        assert_close(f(a, b), np.broadcast_to(b, (n, m)))
        sources.add(f._dispatcher.latest)
    assert len(sources) == MOST_SPECIALIZATIONS + 1


def test_threads_share_one_compilation(target):
    f = sg.differentiate(square_in_place, target=target).grad
    inputs = [sample(50, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(f, inputs, [2.0] * 16)), [4 * x for x in inputs])


def test_a_call_releases_the_gil_and_can_be_entered_again():
    class Reentering:
        def write(self, text):
            inner.append(spin(1.0, 1, None)) if text == "again" else None

    @sg.differentiate(target="cpu")
    def spin(x, steps, file):
        if file is not None:
            print("again", file=file)
        for _ in range(steps):
            x = np.cos(x)
        return x

    inner, interval = [], sys.getswitchinterval()
    assert spin(1.0, 1, Reentering()) == inner[0] == np.cos(1.0)
    for _ in range(3):
        spin(1.0, 1000, None)
    # With no switching, this thread goes on only when the other gives the lock up.
    sys.setswitchinterval(1000)
    try:
        (thread := threading.Thread(target=lambda: inner.append(spin(1.0, 10**7, None)))).start()
        assert len(inner) == 1
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    assert len(inner) == 2


def test_changed_defaults_are_seen(target):
    def f(x, k=2.0, *, power=2):
        return k * x**power

    gradient = sg.differentiate(f, target=target).grad
    assert [gradient(1.0) for _ in range(3)] == [4.0] * 3
    f.__defaults__ = (3.0,)
    assert [gradient(1.0) for _ in range(3)] == [6.0] * 3
    f.__kwdefaults__["power"] = 3
    assert gradient(1.0) == 9.0


def test_closures_that_were_arguments_are_let_go():
    def model_of(data):
        return lambda x: x * data[:5]

    gradient, batches = sg.differentiate(lambda x, f: np.sum(f(x)), target="numpy").grad, []
    for _ in range(60):
        batches.append(weakref.ref(batch := np.ones(100)))
        gradient(np.ones(5), model_of(batch))
    gc.collect()
    assert sum(each() is not None for each in batches) < 40


def test_an_outer_counter_is_not_compiled_in_for_ever():
    schedule = {"step": 0}
    gradient = sg.differentiate(lambda x: x**2 / (1 + schedule["step"]), target="numpy").grad
    sources = set()
    for schedule["step"] in range(24):
        assert gradient(1.0) == pytest.approx(2 / (1 + schedule["step"]))
        sources.add(gradient.source())
    assert len(sources) <= 4
