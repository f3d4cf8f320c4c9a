"""A plain call is Python's call: the same writes, also before an exception, and the same views."""

import copy
import math
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg


def rejected_step(state, log, dt):
    trial = state.copy()
    for i in range(1, len(state)):
        trial[i] += dt * math.exp(min(trial[i - 1], 50.0))
    if trial[-1] > 100.0:
        raise ValueError("the step is too long")
    state[:] = trial


def diverges(history, log, x):
    for t in range(len(history)):
        x = x * 0.03
        history[t] = x
        log.values.append(x)
        log.last = t
        if x < 1e-4:
            raise ValueError("diverged")


def runs_off_the_end(a, log, x):
    for i in range(len(a) + 3):
        a[i] = x + i
    a[0] = -1.0


def scatters(a, log, x):
    for i in (3, 1, 10**9, 2):
        a[i] += x


def always_raises(a, log, x):
    a[2:] *= 2
    log.last = 7
    raise KeyError("always")


def cleans_up(a, log, x):
    log.last = 1
    try:
        for i in range(len(a)):
            a[i] = 1 // (4 - i)
    finally:
        log.last = 2
        print("cleaned")


def exits(a, log, x):
    for i in range(len(a)):
        a[i] = np.random.default_rng(i).normal(size=99).sum()
        print(i)
        if i == 3:
            sys.exit("enough")


def mismatches(a, log, x):
    a += x
    a[:4] = a[:5]
    a += x


RAISING = [rejected_step, diverges, runs_off_the_end, scatters, always_raises]


@pytest.mark.parametrize("function", [*RAISING, cleans_up, exits, mismatches])
def test_writes_before_an_exception_are_kept_and_no_others(function, target, capsys):
    compiled = sg.differentiate(function, target=target)
    for array in (sample(9), sample(200, 2)[:, 0], sample(2**15)):
        outcomes = []
        for each in (function, compiled):
            state = copy.deepcopy(array.base if array.base is not None else array)
            log, given = (
                SimpleNamespace(values=[], last=None),
                state if state.ndim < 2 else state[:, 0],
            )
            with pytest.raises(BaseException) as error:
                each(given, log, 1000.0)
            outcomes.append((state, log, error.type, capsys.readouterr().out))
        assert_close(outcomes[1][0], outcomes[0][0])
        assert outcomes[1][1:] == outcomes[0][1:]


def fills_a_row(out, row):
    for j in range(out.shape[1]):
        value = 0.1
        for _ in range(100):
            value = math.cos(value)
        out[row, j] = value


def fills_from_a_copy(out, row):
    old = out.copy()
    out[row] = 1.0
    out[row, 1:] += old[row, :-1]


def fills_by_a_mask(out, row):
    out[np.arange(out.size).reshape(out.shape) // out.shape[1] == row] = 1.0


@pytest.mark.slow
@pytest.mark.parametrize("function", [fills_a_row, fills_from_a_copy, fills_by_a_mask])
@pytest.mark.parametrize("layout", ["C", "F", "memmap"])
def test_threads_fill_their_own_rows(function, layout, tmp_path):
    fill, out = (
        sg.differentiate(function),
        np.zeros((32, 2000), order=layout.replace("memmap", "C")),
    )
    if layout == "memmap":
        out = np.memmap(tmp_path / "out.bin", float, "w+", shape=out.shape)
    fill(out, 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: fill(out, row), range(32)))
    assert out.all()


def reads_a_part(w, data, start):
    return np.sum((w - data[start : start + 5, 1]) ** 2)


def writes_a_part(w, data, start):
    for i in range(5):
        data[int(abs(w[i]) * 50) + start, 1] += w[i]
    return data


@pytest.mark.parametrize("layout", ["F", "read-only", "reversed", "memmap"])
def test_a_large_argument_is_not_copied_for_a_part_of_it(layout, target, tmp_path):
    data = sample(200_000, 5)
    if layout == "memmap":
        data.tofile(tmp_path / "data.bin")
        data = np.memmap(tmp_path / "data.bin", float, "r+", shape=data.shape)
    data = {"F": np.asfortranarray(data), "reversed": data[::-2, 1:]}.get(layout, data)
    data.flags.writeable = layout != "read-only"
    for function in [reads_a_part, writes_a_part][: 1 + data.flags.writeable]:
        compiled, w, plain = sg.differentiate(function, target=target), sample(5), np.array(data)
        compiled(w, data, 7)
        function(w, plain, 7)
        tracemalloc.start()
        result = compiled(w, data, 9)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < data.nbytes // 10
        assert_close(np.asarray(result), np.asarray(function(w, plain, 9)))


VIEWS = [
    lambda u: u,
    lambda u: u[1:-1, ::-2].T,
    lambda u: u[2],
    lambda u: u.reshape(-1)[3:],
    lambda u: u.T.ravel(),
    lambda u: u[:, 1].ravel(),
    lambda u: u.copy(),
    lambda u: u + 0,
    lambda u: u if u[0, 0].real > 9 else 2 * u,
    lambda u: u if u[0, 0].real < 9 else 2 * u,
]


@pytest.mark.parametrize("function", VIEWS)
def test_a_result_is_a_view_just_where_it_is_in_python(function, target):
    compiled = sg.differentiate(function, target=target)
    for u in [sample(6, 5)] * 3 + [np.asfortranarray(sample(6, 5)), sample(6, 5) * (1 + 2j)]:
        ours, theirs = compiled(u), function(u)
        assert_close(ours, theirs)
        assert np.shares_memory(ours, u) == np.shares_memory(theirs, u)


def test_results_share_memory_as_in_python():
    def parts(x, settings):
        y = 2 * x
        return y, y[1:], np.diagonal(x), settings

    x, settings = sample(5, 5), {"rate": 1.0}
    y, tail, diagonal, same = sg.differentiate(parts, target="numpy")(x, settings)
    assert np.shares_memory(y, tail) and np.shares_memory(diagonal, x) and same is settings
    assert_close(diagonal, np.diagonal(x))


def test_a_mapped_function_writes_to_its_rows(target):
    def relax(row, shared):
        row[1:] *= 0.5
        return row.sum() * shared[0]

    states, mapped = np.ones((6, 9)), sg.vmap(sg.differentiate(relax, target=target), (1, None))
    assert mapped(states, np.ones(5)).tolist() == [3.5] * 9
    assert states.tolist() == [[1.0] * 9] + [[0.5] * 9] * 5


def test_a_mapped_function_cannot_change_what_rows_share():
    def adds(row, total):
        total += row

    def counts(row, state):
        state["count"] += 1

    for function, shared in ((adds, np.zeros(5)), (counts, {"count": 0})):
        with pytest.raises(sg.UnsupportedError, match="mapped function"):
            sg.vmap(sg.differentiate(function, target="numpy"), (0, None))(np.ones((6, 5)), shared)


def test_a_clean_up_runs_under_a_derivative_too_and_may_raise(capsys):
    def guarded(x, log):
        try:
            log[0] = 1.0
            return x[9]
        finally:
            log[1] = 2.0
            print("cleaned")
            raise ValueError("rejected")

    f, log = sg.differentiate(guarded, target="numpy"), np.zeros(5)
    for call, expected in ((f.grad, 0), (f, 3)):
        with pytest.raises(ValueError, match="rejected"):
            call(np.ones(5), log)
        assert (log.sum(), capsys.readouterr().out) == (expected, "cleaned\n")
