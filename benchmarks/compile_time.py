"""How the time of a first `grad` call grows with the length of the function."""

import argparse
import math
import time

import numpy as np

import s2sgrad as sg

# The lines that each kind of function repeats.
KINDS = {
    "scalars": ["a, b = math.sin(a * {c}) + b, a * x[{k} % 7]"],
    "variables": ["t{k} = math.sin(t{j} * x[{k} % 7]) + {c} * t{h}", "a += t{k}"],
    "elements": ["y[{k} % 7] += math.sin({c} * y[({k} + 3) % 7]) * b"],
    "arrays": ["y = np.sin(y * {c}) + x"],
    "branches": ["if a > {c}:", "    a = math.sin(a) * b", "else:", "    b += a * x[{k} % 7]"],
    "loops": ["for i in range(1, len(x)):", "    a = math.sin(a * {c}) + x[i]", "    y[i] += a"],
}


def first_call(kind: str, lines: int, target: str) -> float:
    body = [
        line.format(k=k, j=k - 1, h=k // 2, c=round(0.5 + k / 1e4, 4))
        for k in range(1, lines // len(KINDS[kind]) + 1)
        for line in KINDS[kind]
    ]
    body = ["a, b, t0, y = x[0], x[1], x[2], x.copy()", *body, "return a * b + y.sum()"]
    source = "def long(x):\n" + "".join(f"    {line}\n" for line in body)
    function = sg.from_source(source, {"np": np, "math": math})
    start = time.perf_counter()
    sg.differentiate(function, target=target, cache=False).grad(np.linspace(0.1, 0.9, 7))
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--lines", type=int, nargs=2, default=[250, 2000])
    options = parser.parse_args()
    first_call("scalars", 1, options.target)
    for kind in options.kinds:
        short, long = (first_call(kind, each, options.target) for each in options.lines)
        growth = long / short * options.lines[0] / options.lines[1]
        print(f"{kind:<12}{short:6.1f} s {long:6.1f} s   {growth:.2f} of linear", flush=True)
