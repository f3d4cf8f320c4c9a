"""Random time steps, to test fusion, rematerialisation, loop interchange, teams and gathers."""

import os
import random

import pytest
from support.checker import assert_close, module_from, sample

import s2sgrad as sg

SEEDS = range(*map(int, os.environ.get("S2SGRAD_SEEDS", "0 6").split()))
SPANS = ["1:-1", "2:", ":-2"]
EDGES = ["0", "1", "-1", "-2"]

# {M} is a matrix, {R} a row, {C} a column, {s} a span and {e} an edge. Each use is drawn anew.
STENCILS = [
    "{M}[{s}, {s}] += 0.2 * ({M}[{s}, {s}] - {M}[{s}, {s}])",
    "{M}[{s}, {s}] = np.sin({M}[{s}, {s}] * {M}[{s}, {s}])",
    "{M}[:, {s}] -= 0.3 * p[1] * {M}[:, {s}] * {M}[:, {s}]",
    "{M}[{s}] *= np.cos({M}[{s}])",
    "{M}[{e}] = 0.5 * {M}[{e}]",
    "{M}[:, {e}] += 0.3 * {M}[:, {e}] * {C}",
    "{M}[{e}, {s}] = {R}[{s}]",
    "{M}[{e}, {e}] += np.sin(time)",
    "{M} = np.sin({M}[::-1]) * {M}",
    "{M} = {M}.copy()",
    "m0, m1 = m1, m0",
    "{R} = np.tanh({M}[{e}] + {R})",
    "total += np.mean({M}[:, {e}] ** 2)",
    "for i in range(1, n - 1):\n    for j in range(1, m - 1):\n"
    "        m2[i, j] = 0.5 * (m0[i - 1, j] * m1[i, j + 1] + m0[i, j - 1])",
]
# Nothing passes from one column to another, but for the last few.
ENSEMBLES = [
    "{R} = np.sin({R} * p[0] + time) + 0.3 * {R}",
    "{R} += 0.1 * {R} * np.cos({R} * p[t % 6])",
    "{R} = np.where({R} > 0.1, {R} * p[2], 0.5 * {R})",
    "r0, r1 = r1, r0",
    "{M} = np.sin({M} + {R})",
    "{R} = np.tanh({M}.mean(axis=0) + {R})",
    "{M}[t % 5] = {R} * p[3]",
    "{R} = 0.5 * ({R} + {M}[t % 5])",
    "total += time * np.mean({R} * {R})",
    "total -= np.sum({R}) / m",
    "sums[t] += np.mean({R})",
    "sums[t] = time",
    "total = 0.5 * total + np.mean({R})",
    "{R} = {R} - np.mean({R})",
    "total += 0.1 + np.max({R})",
]
ROWS = [
    "{M} = {M} - {M}.mean(axis=1, keepdims=True)",
    "{M} = np.exp({M}) / np.exp({M}).sum(axis=1, keepdims=True)",
    "{C} = np.tanh(({M} * {M}).mean(axis=1) + {C})",
    "{M} = np.sin({M} * {C}[:, None] + {R})",
    "{R} = 0.5 * ({M} * {M}).max(axis=0)",
    "for i in range(m):\n    for j in range(i):\n"
    "        total += np.sin({R}[i] * {R}[j + 1]) / m**2",
    "for i in range(m - 5):\n    w = 0.0\n    for j in range(5):\n"
    "        w += {R}[i + j] * p[j] * {C}[4 - j]\n    total += np.sin(w) / m",
    "for i in range(n):\n    w = np.sum({M}[i]) / m\n    for j in range(i, m):\n"
    "        if j != 2 * i: total += np.cos(w * {R}[j - i]) / m / n",
    "for i in range(n):\n    u = {M}[i].copy()\n    for _ in range(i % 3):\n"
    "        u[1:] = np.sin(u[:-1] + p[4])\n    c0[i] = np.mean(u)",
]


class Filler(dict):
    def __init__(self, draw):
        self.draw = draw

    def __missing__(self, kind):
        if kind.islower():
            return self.draw.choice(SPANS if kind == "s" else EDGES)
        return f"{kind.lower()}{self.draw.randrange(2)}"


def program(seed):
    draw = random.Random(seed)
    kinds = [STENCILS, ENSEMBLES, ROWS, STENCILS + ENSEMBLES + ROWS][seed % 4]
    texts = [each.format_map(Filler(draw)) for each in draw.choices(kinds, k=draw.randrange(2, 7))]
    lines = [
        "(n, m), m0, m1, m2 = a.shape, a.copy(), np.cos(a), 0.5 * a",
        "r0, r1, c0, c1 = a[0].copy(), np.sin(a[1]), a[:, 0].copy(), np.cos(a[:, 1])",
        "total, time, sums = 0.0, 0.0, np.zeros(steps)",
        "for t in range(steps):",
        *(f"    {line}" for each in texts for line in each.splitlines()),
        "    time += 0.25",
        "total += np.mean(np.sin(m0 * m1 + m2)) + np.mean(r0 * r1) + np.mean(c0 * c1)",
        "return total + np.sum(np.sin(sums))",
    ]
    return "import numpy as np\ndef f(a, p, steps):\n" + "".join(f"    {x}\n" for x in lines)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_steps(device, seed, tmp_path, monkeypatch):
    is_real = os.environ["S2SGRAD_CUDA_EMULATE"] == "0"
    shapes = [(6, 9), (7, 35), (5, 5)] + [(40, 700), (300, 330)] * is_real
    monkeypatch.setenv("S2SGRAD_ALWAYS_LARGE", "1" * (seed % 7 < 3))
    f = module_from(tmp_path / "steps.py", program(seed)).f
    ours = sg.differentiate(f, wrt=(0, 1), target="cuda", cache=False).value_and_grad
    for shape in (shapes[seed % len(shapes)], shapes[0]):
        arguments = sample(*shape), sample(6, seed=1), 3
        reference = ours.with_options(target="cpu" if shape[0] > 9 else "numpy")(*arguments)
        assert_close(ours(*arguments), reference, 1e-8)
