"""Unknown functions that are not known to be pure: in order, once, and only if reached."""

import collections
import functools
import inspect
import io
import itertools
import json
import os
import queue
import shutil
import signal
import statistics
import threading
from pathlib import Path

import numpy as np
import pytest
from scipy import interpolate, optimize, sparse, special
from support.checker import assert_close, check, sample

import s2sgrad as sg


def interpreted(function):
    return sg.differentiate(function, target="numpy")


def removes(x, path):
    if x > 100:
        os.remove(path)
    return x * x


def removes_for_a_result(x, path):
    def remove():
        return os.remove(path)

    return x * x if x < 100 or remove() is None else 0.0


def removes_after_a_check(x, path):
    if x < 100:
        raise ValueError("too small")
    os.remove(path)
    return x * x


def copies_over(x, path):
    for _ in range(int(x) // 100):
        shutil.copy(__file__, path)
    return x * x


def opens_to_write(x, path):
    if x > 100:
        with open(path, "w") as file:
            file.write("diverged")
    return x * x


def writes_text(x, path):
    written = Path(path).write_text("diverged") if x > 100 else 0
    return x * x + written


@pytest.mark.parametrize(
    "function",
    [
        removes,
        removes_for_a_result,
        removes_after_a_check,
        copies_over,
        opens_to_write,
        writes_text,
    ],
)
def test_an_effect_happens_only_where_it_is_reached(function, tmp_path):
    (path := tmp_path / "results.txt").write_text("precious")
    gradient = interpreted(function).grad
    gradient.source(101.0, str(path))
    if function is removes_after_a_check:
        with pytest.raises(ValueError, match="too small"):
            gradient(1.0, str(path))
    else:
        assert gradient(1.0, str(path)) == 2.0
    assert path.read_text() == "precious"
    assert gradient(101.0, str(path)) == 202.0
    assert not path.exists() or path.read_text() != "precious"


def test_each_call_is_made_once_and_in_order(target, capsys):
    def f(x, stream, batches):
        total, first = 0, batches.get()
        for k in range(7):
            print(k)
            total = total + first * np.loadtxt(stream, max_rows=1) * x * np.ones(2)
            if k == 4:
                total = total * batches.get()
        return total.sum()

    def inputs():
        batches = queue.SimpleQueue()
        for k in range(1, 9):
            batches.put(k / 2)
        return io.StringIO("".join(f"{k}\n" for k in range(1, 99))), batches

    ours, theirs, gradient = inputs(), inputs(), sg.differentiate(f, target=target).grad
    for _ in range(3):
        expected, printed = f(1.0, *theirs), capsys.readouterr().out
        assert gradient(1.0, *ours) == expected
        assert capsys.readouterr().out == printed


def test_draws_before_a_new_result_are_not_made_again():
    def f(x, rng, counter):
        return x * rng.normal() * next(counter) + rng.normal()

    ours, theirs = ((np.random.default_rng(0), itertools.count(2)) for _ in range(2))
    assert interpreted(f)(2.0, *ours) == f(2.0, *theirs)
    assert ours[0].random() == theirs[0].random()


def test_a_pure_function_may_take_what_changes_in_a_loop():
    def f(x):
        return sum(statistics.fmean([k, 1]) * x[k] ** 2 for k in range(len(x)))

    check(f, sample(6), target="numpy")
    with pytest.raises(sg.UnsupportedError, match="carry no derivative"):
        interpreted(lambda x: sum(special.airy(v)[0] for v in x)).grad(sample(6))


def test_a_file_is_read_after_it_is_written(tmp_path):
    def f(x, value, path):
        np.save(path, np.full(3, value))
        return x * np.load(path).sum()

    np.save(path := str(tmp_path / "state.npy"), np.zeros(3))
    assert interpreted(f).grad(1.0, 5.0, path) == 15.0
    with pytest.raises(sg.UnsupportedError, match="derivative"):
        sg.grad(interpreted(f), wrt=1)(1.0, 5.0, path)


def test_a_result_may_change_its_form(tmp_path):
    def f(x, path):
        with open(path) as file:
            settings = json.load(file)
        total = np.sum(x, axis=settings["axis"]) ** 2
        return np.sum(total * np.array(settings["weights"])) * (2 if settings["mode"] == "a" else 3)

    path, x, compiled = tmp_path / "settings.json", sample(2, 2), interpreted(f)
    for k in range(8):
        weights = [2.0, [1.0, 3.0], 4][k % 3]
        path.write_text(json.dumps({"axis": k % 2, "weights": weights, "mode": "abcdefgh"[k]}))
        assert_close(compiled(x, str(path)), f(x, str(path)))


def test_an_iterator_gives_only_what_is_taken():
    def f(x, lines):
        total = 0.0
        for line in lines:
            if line.startswith("end"):
                break
            total += float(line) * x
        return total

    lines = io.StringIO("".join(f"{k}\n" for k in range(9)) + "end\nrest")
    assert interpreted(f).grad(1.0, lines) == 36
    assert lines.read() == "rest"


def test_what_a_call_raises_can_be_caught():
    def f(x, waiting):
        try:
            scale = waiting.get_nowait()
        except queue.Empty:
            scale = 0.5
        return scale * x

    (waiting := queue.Queue()).put(3.0)
    gradient = interpreted(f).grad
    assert [gradient(1.0, waiting) for _ in range(3)] == [3.0, 0.5, 0.5]


def test_an_object_that_is_changed_is_made_in_turn():
    def f(x):
        total = 0.0
        for k in range(3):
            matrix = sparse.lil_array(np.eye(5))
            total += x * matrix.sum()
            matrix.setdiag(k)
            total += x * matrix.sum()
        return total

    assert interpreted(f).grad(1.0) == f(1.0)


def test_objects_follow_from_what_was_read(tmp_path):
    def f(x, path):
        times, values = np.loadtxt(path, unpack=True)
        return x * interpolate.CubicSpline(times, values)(0.3)

    np.savetxt(path := str(tmp_path / "table.txt"), np.c_[np.arange(6.0), sample(6)])
    assert_close(interpreted(f).grad(1.0, path), f(1.0, path))


def test_a_cached_function_is_not_run_ahead(capsys):
    @functools.cache
    def table(n):
        print("making")
        return np.arange(float(n))

    gradient = interpreted(lambda x: x * table(4).sum() if x > 1 else x).grad
    assert (gradient(0.5), capsys.readouterr().out) == (1.0, "")
    assert (gradient(1.5), gradient(1.5), capsys.readouterr().out) == (6.0, 6.0, "making\n")


def test_a_callback_has_its_effects_once():
    visited = []

    def cost(t):
        visited.append(t)
        return (t - 2) ** 2

    def f(x):
        return x * optimize.minimize_scalar(cost).x

    expected, count = f(1.0), len(visited)
    assert interpreted(f).grad(1.0) == expected
    assert len(visited) == 2 * count


def test_a_write_to_an_array_that_python_keeps_is_refused():
    def f(x, pool):
        buffer = pool.get()
        buffer[0] = x
        return buffer.sum()

    (pool := queue.Queue()).put(kept := np.ones(5))
    with pytest.raises(sg.UnsupportedError, match="of its own"):
        interpreted(f)(2.0, pool)
    assert kept.sum() == 5
    pool.put(np.ones(5))
    assert interpreted(f)(2.0, pool) == 6


def test_a_rule_is_given_only_the_programs_own_arguments():
    seen = []

    @sg.custom_jvp
    def grown(rate):
        class Unsupported:
            pass

        seen.append(rate)
        return rate**7

    grown.defjvp(lambda p, t: (grown(p[0]), 7 * p[0] ** 6 * t[0]))

    def f(rate, n):
        for _ in range(n):
            rate = rate + 1
        return grown(rate)

    assert interpreted(f).grad(2.0, 5) == 7**7
    assert set(seen) == {7.0}


def test_a_pullback_notices_that_its_rule_reads_something_else():
    rate = 2.0

    @sg.custom_vjp
    def scaled(x):
        return rate * x**2

    def backward(x, cotangent):
        class Unsupported:
            pass

        return (2 * rate * x * cotangent,)

    scaled.defvjp(lambda x: (scaled(x), x), backward)
    x = np.ones(5)
    _, pullback = interpreted(lambda x: scaled(x)).vjp(x)
    x[:] = 9.0
    assert pullback(np.ones(5)).tolist() == pullback(np.ones(5)).tolist() == [4.0] * 5
    rate = 5.0
    with pytest.raises(sg.UnsupportedError, match="has changed since vjp"):
        pullback(np.ones(5))


def test_an_iterator_of_a_pure_call_is_used_up_as_in_python():
    def f(x):
        pairs = itertools.zip_longest(range(5), range(3), fillvalue=1)
        first = sum(a * b for a, b in itertools.islice(pairs, 2))
        return x * (first + 10 * sum(a * b for a, b in pairs))

    assert interpreted(f).grad(1.0) == f(1.0)


def test_calls_are_made_once_in_recursion_that_is_found_late():
    def product(x, n, counter):
        return x if n == 0 else product(x * next(counter), n - 1, counter)

    assert interpreted(product).grad(1.0, 5, counter := itertools.count(1)) == 120
    assert next(counter) == 6


def test_a_residual_may_read_the_environment(monkeypatch):
    def root(x):
        return optimize.brentq(lambda t: t * t - x * float(os.environ["SCALE"]), 0, 9)

    for scale in (4, 9):
        monkeypatch.setenv("SCALE", str(scale))
        assert interpreted(root).grad(1.0) == pytest.approx(scale**0.5 / 2)


class Bounds(collections.namedtuple("Bounds", "low high")):
    def __new__(cls, low, high):
        return super().__new__(cls, min(low, high), max(low, high))


def test_introspection_and_a_plain_constructor_need_no_turn():
    def f(x):
        return x * Bounds(3, 2).low * len(inspect.signature(removes).parameters)

    gradient = interpreted(f).grad
    assert gradient(1.0) == 4
    assert "call_python" not in gradient.source()


def over_lists(x, items):
    return sum(x * sum(each) for each in items)


def over_dicts(x, items):
    total = 0.0
    for entries in items:
        for value in entries.values():
            total += value * x
    return total


def over_arrays(x, items):
    return sum(k * each.sum() * x for k, each in enumerate(items))


def over_keys(x, items):
    weights = {key: k * x for k, key in enumerate("abcdef")}
    return sum(weights[key] for key in items)


def over_functions(x, items):
    return sum(each(x) for each in items)


def in_one_buffer():
    yield np.ones((2, 2))
    buffer = np.zeros(5)
    for _ in range(3):
        buffer += 1
        yield buffer


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (over_lists, lambda: ([1.0] * size for size in range(1, 25))),
        (over_dicts, lambda: iter([{"a": 1.0}, {"a": 5.0}, {"b": 2.0}, {"c": 2, "d": 3.0}])),
        (over_arrays, lambda: iter([np.ones(2), np.ones(2), np.ones((3, 2), np.float32)])),
        (over_arrays, in_one_buffer),
        (over_keys, lambda: iter("abcdefa")),
        (over_functions, lambda: iter([np.positive, np.negative, np.positive])),
    ],
)
def test_the_items_of_an_iterator_may_be_of_different_kinds(function, make):
    compiled = sg.differentiate(function, target="numpy")
    for _ in range(2):
        assert compiled.value_and_grad(2.0, make()) == (
            function(2.0, make()),
            function(1.0, make()),
        )


def test_items_of_different_kinds_are_not_taken_early():
    def stops(x, items):
        for each in items:
            if each.sum() > 3:
                break
            x = x * each.sum()
        return x

    items = iter([np.ones(2), np.ones((2, 2)), "left"])
    assert sg.differentiate(stops, target="numpy")(1.0, items) == 2
    assert list(items) == ["left"]


def test_a_refusal_as_it_runs_releases_a_lock():
    def root(x, lock):
        lock.acquire()
        try:
            return x**0.5
        finally:
            lock.release()

    lock = threading.Lock()
    with pytest.raises(sg.UnsupportedError, match="complex"):
        sg.differentiate(root, target="numpy")(-1.0, lock)
    assert not lock.locked()


def test_a_file_is_closed_after_an_interrupt(tmp_path, request):
    # A process that a script starts in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def logs(x, path):
        with open(path, "w") as file:
            file.write("begun")
            signal.raise_signal(signal.SIGINT)
        return x

    with pytest.raises(KeyboardInterrupt) as interrupt:
        sg.differentiate(logs, target="numpy")(1.0, str(tmp_path / "log"))
    assert interrupt.traceback and (tmp_path / "log").read_text() == "begun"
