"""Writes programs for batching, split ranges, gathered slices and restated loops to get wrong.

Each takes `x` (n), `g` (n, m), `p` (3), `k` (n positions in `x`) and a count `steps`.
"""

import math
import random
import re
import tomllib
from functools import partial
from pathlib import Path

import numpy as np

import s2sgrad as sg
from support.checker import assert_close, sample
from support.fuzzing.judge import as_large

GRAMMAR = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
PROGRAM = """import math
import numpy as np

def settle(a, b, row):
    t = 0
    while t < len(row):
        a = math.sin(a + b * row[t])
        if a > 0.61:
            return a, b * t
        t += 1
    return b, a

def f(x, g, p, k, steps):
    n, m = g.shape
    u, v, h, r = x.copy(), np.cos(x), np.sin(g), g[0].copy()
    total, peak, count = 0.0, -9.0, 0
    <part>
    <second>
    return total + peak + 0.01 * count + np.mean(np.sin(u * v + x)) + np.mean(h * g) + r @ r
"""
SIZES = [(70, 7), (133, 19), (37, 21), (9, 6), (200, 5)]


def program(seed):
    draw = random.Random(seed)
    order = draw.sample(["i in range(n)", "s in range(m)", "t in range(m)"], 3)
    rules = GRAMMAR | {f"order[{k}]": [each] for k, each in enumerate(order)}
    rules["second"] = ["pass", "<part>"]

    def expanded(match):
        indent = re.match(" *", text[text.rfind("\n", 0, match.start()) + 1 :])[0]
        return draw.choice(rules[match[1]]).replace("\n", f"\n{indent}")

    text = PROGRAM
    while (new := re.sub(r"<([\w\[\]]+)>", expanded, text, count=1)) != text:
        text = new
    return text


def arguments_for(seed):
    n, m = SIZES[seed % len(SIZES)]
    floats = (sample(*shape, seed=seed + k) for k, shape in enumerate([(n,), (n, m), (3,)]))
    return [*floats, np.random.default_rng(seed).integers(0, n, n), 4]


def check(seed):
    """On `cpu` against CPython and the `numpy` target, for two sizes and one of four interfaces."""
    plain = sg.from_source(program(seed), {"np": np, "math": math})
    make = partial(sg.differentiate, plain, wrt=(0, 1, 2), threads=3, cache=False)
    with as_large(seed % 2):
        ours, reference = make(target="cpu"), make(target="numpy")
        for arguments in arguments_for(seed), arguments_for(seed + 1):
            x, g, p, *rest = arguments
            value, gradient = reference.value_and_grad(*arguments)
            if not all(np.all(np.abs(each) <= 1e9) for each in gradient):
                continue  # In a chaotic program, one rounding changes the result.
            assert_close(value, plain(*arguments), 1e-9, floor=1)
            kind = seed // 2 % 8
            if kind == 0:
                assert_close(ours(*arguments), value, 1e-9, floor=1)
            elif kind == 1:
                slope = sum(np.sum(a * b) for a, b in zip(gradient, (x, g, p), strict=True))
                assert_close(ours.jvp(x, x, g, g, p, p, *rest), (value, slope), 1e-8, floor=1)
            elif kind == 2:
                assert_close(ours.vjp(*arguments)[1](1.0), gradient, 1e-8, floor=1)
            elif kind == 3:
                moving = x, x, g, g, p, p, *rest
                assert_close(ours.grad.jvp(*moving), reference.grad.jvp(*moving), 1e-8, floor=1)
            else:
                assert_close(ours.value_and_grad(*arguments), (value, gradient), 1e-8, floor=1)
