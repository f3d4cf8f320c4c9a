"""Compile time: how it grows with the length of a function, and what the cache saves of it.

`model` is 5,000 lines in 200 distinct helpers. Each of its figures is a process of its own, from
before `import s2sgrad` to the first gradient.
"""

import argparse
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
# A helper of the model has six of these. Every fifth helper also calls four others.
STANZAS = [
    ["t = a * b + {c}", "a = math.sin(t) + {c} * b", "b = b / (1.0 + t * t)"],
    ["if a > {c}:", "    b = b * math.exp(-a * {c})", "a = math.tanh(a - {c} * b)"],
    ["t = math.sqrt(1.0 + a * a)", "b = {c} * b + a / t", "a = math.cos(b) * {c}"],
]
HELPERS = 200
RUNNER = """
import time
import numpy as np
import model

start = time.perf_counter()
import s2sgrad as sg

sg.grad(model.objective)(np.linspace(0.1, 0.9, 40), np.linspace(0, 1, 300))
print(time.perf_counter() - start)
"""


def defined(header: str, body: list[str]) -> str:
    return f"def {header}:\n" + "".join(f"    {line}\n" for line in body)


def first_call(kind: str, lines: int, target: str) -> float:
    body = [
        line.format(k=k, j=k - 1, h=k // 2, c=round(0.5 + k / 1e4, 4))
        for k in range(1, lines // len(KINDS[kind]) + 1)
        for line in KINDS[kind]
    ]
    body = ["a, b, t0, y = x[0], x[1], x[2], x.copy()", *body, "return a * b + y.sum()"]
    function = sg.from_source(defined("long(x)", body), {"np": np, "math": math})
    start = time.perf_counter()
    sg.differentiate(function, target=target, cache=False).grad(np.linspace(0.1, 0.9, 7))
    return time.perf_counter() - start


def model() -> str:
    rng, leaves = random.Random(0), HELPERS * 4 // 5
    parts = ["import math\n"]
    for k in range(HELPERS):
        body = [f"a = u * p[{k % 40}] + {rng.uniform(0.1, 0.9):.4f}", f"b = v - p[{k * 7 % 40}]"]
        for stanza in rng.choices(STANZAS, k=6):
            body += [line.format(c=f"{rng.uniform(0.1, 0.9):.4f}") for line in stanza]
        callees = range(4 * (k - leaves), 4 * (k - leaves + 1)) if k >= leaves else ()
        body += [f"a += helper_{j}(a, b, p)" for j in callees]
        parts.append(defined(f"helper_{k}(u, v, p)", [*body, "return 0.5 * a + 0.1 * b"]))
    steps = [f"    s = helper_{k}(s, x[i], p)" for k in range(leaves, HELPERS)]
    loop = ["for i in range(len(x)):", "    s = x[i]", *steps, "    total += s * s"]
    return "\n\n".join([*parts, defined("objective(p, x)", ["total = 0.0", *loop, "return total"])])


def time_the_model(target: str) -> None:
    commented = "# A comment moves every line.\n" + model()
    edited = commented.replace("b = v - p[9]", "b = v - 1.5 * p[9]", 1)
    versions = {"first": model(), "again": model(), "comment": commented, "one leaf": edited}
    print(f"model, {model().count(chr(10)):,} lines")
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"S2SGRAD_CACHE_DIR": folder, "S2SGRAD_TARGET": target}
        for name, text in versions.items():
            Path(folder, "model.py").write_text(text)
            command = [sys.executable, "-c", RUNNER]
            seconds = float(subprocess.check_output(command, cwd=folder, env=environment))
            print(f"  {name:<10}{seconds:6.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*KINDS, "model"]
    parser.add_argument("kinds", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--lines", type=int, nargs=2, default=[250, 2000])
    options = parser.parse_args()
    first_call("scalars", 1, options.target)
    for kind in options.kinds:
        if kind == "model":
            time_the_model(options.target)
            continue
        short, long = (first_call(kind, each, options.target) for each in options.lines)
        growth = long / short * options.lines[0] / options.lines[1]
        print(f"{kind:<12}{short:6.1f} s {long:6.1f} s   {growth:.2f} of linear", flush=True)
