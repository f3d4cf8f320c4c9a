"""Later calls replay what the first launched. Each must still be a call of its own."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.core.trees import map_leaves


def diffused(x, places, rate, steps):
    u = x.copy()
    for _ in range(steps):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u[places] ** 2)


PLACES = np.arange(40) % 9


def on_host(tree):
    return map_leaves(lambda x: x if type(x) is float else x.get(), tree)


def pair():
    f = sg.differentiate(diffused, wrt=(0, 2))
    return f.with_options(target="cuda").value_and_grad, f.with_options(
        target="numpy"
    ).value_and_grad


def test_new_arrays_and_new_floats_are_replayed(device):
    ours, theirs = pair()
    calls = [(sample(9, seed=k), (PLACES + k) % 9, 0.1 * k, 5) for k in range(5)]
    given = [map_leaves(lambda x: device.upload(x) if np.ndim(x) else x, each) for each in calls]
    counts = getattr(device, "counts", None)
    before = counts and counts["graphs"]
    # All results are kept until the end, so none may share memory with a later one.
    results = [ours(*each) for each in given]
    for result, args in zip(results, calls, strict=True):
        assert_close(on_host(result), theirs(*args))
    assert ours._fast_path(given[0]) is not NotImplemented
    assert counts is None or counts["graphs"] == before + 5


def test_other_sizes_integers_and_layouts_are_noticed(device):
    ours, theirs = pair()
    usual = sample(9), PLACES, 0.1, 5
    others = [
        (sample(11), PLACES, 0.1, 5),
        (sample(9), PLACES, 0.1, 6),
        (sample(3), PLACES % 3, 0.1, 5),
        (sample(9).astype(np.float32), PLACES.astype(np.int8), 0.1, 5),
    ]
    for args in others:
        for each in (usual, usual, usual, args, args, args):
            x, places = map(device.upload, each[:2])
            result = ours(x, places, *each[2:])
            assert_close(on_host(result), theirs(*each), 1e-6)
    strided = device.upload(sample(18))[::2]
    assert_close(
        ours(strided, x := device.upload(PLACES), 0.1, 5)[0].get(),
        theirs(sample(18)[::2], *usual[1:])[0],
    )
    assert type(ours(sample(9), x.get(), 0.1, 5)[0]) is np.float64


def test_a_float_that_steers_the_host_is_not_replayed_with_its_old_value(device):
    def f(x, duration):
        return diffused(x, PLACES, 0.1, int(duration / 0.25))

    ours = sg.differentiate(f, target="cuda")
    for duration in (1.0, 1.0, 1.0, 2.0, 2.0, 1.0):
        assert_close(ours(sample(9), duration), f(sample(9), duration))


def test_a_replay_raises_and_recovers(device):
    ours, theirs = pair()
    for _ in range(3):
        ours(sample(9), PLACES, 0.1, 5)
    with pytest.raises(IndexError, match="out of bounds for an axis of size 9"):
        ours(sample(9), PLACES + 1, 0.1, 5)
    assert_close(ours(sample(9), PLACES, 0.1, 5), theirs(sample(9), PLACES, 0.1, 5))


def test_a_replay_whose_tapes_outgrow_their_room_starts_over(device, monkeypatch):
    monkeypatch.setattr("s2sgrad.lower.device.kernels.scratch.FIRST_GUESS", 8)

    def f(x):
        total = 0.0
        for i in range(len(x)):
            y = x[i]
            while y > 0.01:
                y = 0.9 * np.sin(y)
            total += y
        return total * diffused(x, PLACES, 0.1, 5)

    ours = sg.differentiate(f, target="cuda", cache=False).grad
    for x in (*[np.full(9, 0.011)] * 3, *[sample(9, low=0.5)] * 3):
        assert_close(ours(x), ours.with_options(target="numpy")(x))


def test_products_and_narrow_arrays_are_replayed(device):
    def f(w, x, keep):
        for _ in range(3):
            x = np.tanh(x @ w[:, ::2].T @ w[:, 1::2]) * keep
        return np.sum(x)

    ours = sg.differentiate(f, target="cuda").value_and_grad
    for k in range(4):
        args = sample(7, 12, seed=k), sample(5, 6, seed=k), sample(6, seed=k) > -0.5
        assert_close(ours(*args), ours.with_options(target="numpy")(*args))


def test_threads_share_a_recording(device):
    ours, theirs = pair()
    calls = [(sample(9, seed=k), PLACES, 0.1, 5) for k in range(8)]
    ours(*calls[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda args: ours(*args), calls))
    assert_close(results, [theirs(*each) for each in calls])


def test_recordings_give_way_when_memory_runs_out(emulated, monkeypatch):
    ours, theirs = pair()
    for _ in range(3):
        ours(sample(9), PLACES, 0.1, 5)
    empty, failures = emulated.empty, [MemoryError()]

    def scarce(shape, dtype):
        if failures and np.dtype(dtype).kind == "f":
            raise failures.pop()
        return empty(shape, dtype)

    monkeypatch.setattr(emulated, "empty", scarce)
    assert_close(ours(sample(10), PLACES, 0.1, 5), theirs(sample(10), PLACES, 0.1, 5))
    graphs = emulated.counts["graphs"]
    ours(sample(9), PLACES, 0.1, 5)
    assert (failures, emulated.counts["graphs"]) == ([], graphs)
