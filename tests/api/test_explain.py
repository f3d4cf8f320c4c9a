import re

import numpy as np
from support.checker import sample

import s2sgrad as sg

SETTINGS = {"power": 2}


def relax(u, steps):
    for _ in range(steps):
        u = u + 0.01 * np.sin(u)[::-1]
    return u.sum()


def notes_on(text, line):
    return next(block for block in text.split("\n\n") if line in block.splitlines()[0])


def test_a_tape_and_its_bytes(target):
    text = sg.differentiate(relax, target=target).grad.explain(sample(2000), 50)
    assert "tape (800,000 bytes)" in text
    assert re.match(r"relax_grad: 8[01]\d,000 bytes stored", text)


def test_an_ensemble_stores_a_few_members_for_each_thread():
    def drift(u, steps):
        for _ in range(steps):
            u = u + 0.01 * np.sin(u)
        return u.sum()

    text = sg.differentiate(drift, target="cpu", threads=2).grad.explain(sample(2000), 50)
    assert f"tape ({2 * 64 * 50 * 8:,} bytes)" in text


def test_what_runs_in_parallel():
    text = sg.differentiate(relax, target="cpu", threads=2).grad.explain(sample(2000), 50)
    assert "threads" in notes_on(text, "np.sin(u)")
    assert "vector lanes" in notes_on(text, "np.sin(u)")


def test_snapshots_past_the_budget():
    text = sg.differentiate(relax, target="cpu", memory=400_000).grad.explain(sample(2000), 50)
    assert "u_snapshots (192,000 bytes)" in notes_on(text, "for _ in range(steps)")
    assert "recomputed" in notes_on(text, "np.sin(u)")


def test_a_copy_and_a_tape_that_grows():
    def halve(x):
        x[0] = 1.0
        level = x[1]
        while level < 100:
            level = level * level + x[2] + 2
        return level + x[x.argmax()]

    text = sg.differentiate(halve, target="cpu").grad.explain(sample(10))
    assert "copied: x (80 bytes)" in notes_on(text, "x[0] = 1.0")
    assert "(8 bytes for each pass)" in text


def test_where_compile_time_went():
    f = sg.differentiate(relax, target="cpu", cache=False).grad
    f(sample(9), 3)
    heading, *phases = f.explain(sample(9), 3).rpartition("\n\n")[2].splitlines()
    total = float(re.fullmatch(r"compilation 1, (\S+) s: the first call", heading)[1])
    seconds = dict(re.fullmatch(r" +(.+): (\S+) s", each).groups() for each in phases)
    assert {"translating", "differentiating", "lowering", "machine code"} <= seconds.keys()
    assert abs(sum(map(float, seconds.values())) - total) < 0.05  # Each is rounded.


def test_why_it_was_compiled_again(monkeypatch):
    def energy(x, kind):
        return np.sum(np.sqrt(x) * x ** SETTINGS["power"]) if kind == "soft" else x.sum()

    f, x = sg.differentiate(energy, target="numpy").grad, np.linspace(1, 2, 9)
    f(x, "soft")
    f(x - 1, "soft")
    f(np.ones(2000), "soft")
    monkeypatch.setitem(SETTINGS, "power", 3)
    f(x, "soft")
    f(x.astype(np.float32), "soft")
    text = f.explain(x.astype(np.float32), "hard")
    assert re.findall(r"^compilation .* s: (.*)", text, re.M) == [
        "the first call",
        "a result was NaN or inf, so products need guards",
        "a call was large enough for threads and vectors",
        "SETTINGS.power has changed, and is compiled in",
        "x is f32[?], and was f64[?]",
        "kind is 'hard', and was 'soft'",
    ]
