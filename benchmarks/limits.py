"""Ratios that `run.py` leaves out: checkpointing, growth with size, and a warm start."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from run import run_contender

import s2sgrad as sg

WORKLOADS = Path(__file__).parent / "workloads"


def seconds(function, *args, repeats: int = 3) -> float:
    """The best of a few calls, after one that compiles."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def pendulums(u, rate, steps):
    for _ in range(steps):
        u = u + 0.001 * np.sin(rate * u)
    return np.sum(u**2)


def logistic(u, rate, steps):
    for _ in range(steps):
        u = u + 0.001 * rate * u * (1 - u)
    return np.sum(u**2)


def reaction_diffusion(u, rate, steps):
    old, new, clock = u.copy(), u.copy(), 0
    while clock < steps:
        for i in range(1, len(u) - 1):
            spread = old[i - 1] - 2 * old[i] + old[i + 1]
            new[i] = old[i] + 0.1 * spread + 0.001 * rate * math.tanh(old[i])
        old, new, clock = new, old, clock + 1
    return np.sum(old**2)


def checkpointing() -> None:
    print("100,000 steps on 10,000 elements in 64 MiB: gradient over function")
    arguments = np.linspace(0.1, 0.9, 10_000), 0.9, 100_000
    for model in (pendulums, logistic, reaction_diffusion):
        f = sg.differentiate(model, wrt=(0, 1), memory=64 << 20)
        plain, gradient = (seconds(each, *arguments, repeats=2) for each in (f, f.grad))
        print(f"  {model.__name__:<20}{gradient:6.2f} s / {plain:.2f} s = {gradient / plain:.1f}")


def relax(y, i):
    y[i] = math.sin(y[i - 1] * y[i])


def in_a_branch(x):
    y = x.copy()
    for i in range(1, len(y)):
        if y[i] > 0.5:
            y[i] = math.sin(y[i - 1] * y[i])
    return np.sum(y**2)


def in_a_helper(x):
    y = x.copy()
    for i in range(1, len(y)):
        relax(y, i)
    return np.sum(y**2)


def in_a_while(x):
    y, i = x.copy(), 1
    while i < len(y) and y[i] < 2:
        relax(y, i)
        i += 1
    return np.sum(y**2)


def second_order() -> None:
    print("writes in place, at second order: 200,000 elements over 20,000")
    short, long = (np.random.default_rng(0).uniform(0.1, 1, n) for n in (20_000, 200_000))
    for model in (in_a_branch, in_a_helper, in_a_while):
        forward = sg.hvp(model)
        reverse = sg.grad(lambda x, v, model=model: sg.grad(model)(x) @ v)
        ratios = [seconds(f, long, long) / seconds(f, short, short) for f in (forward, reverse)]
        print(f"  {model.__name__:<20}hvp {ratios[0]:.1f}, reverse over reverse {ratios[1]:.1f}")


def growth() -> None:
    print("ten times the size: time, and peak memory of the process")
    for path in sorted(WORKLOADS.glob("*.py")):
        with tempfile.TemporaryDirectory() as folder:
            both = (argparse.Namespace(scale=scale, seconds=1, gpu=False) for scale in (1, 10))
            small, large = (run_contender(path, "s2sgrad", options, folder) for options in both)
        if error := small.get("error") or large.get("error"):
            sys.exit(f"{path.stem}: {error}")
        slower, larger = (large[key] / small[key] for key in ("time", "peak_mb"))
        print(f"  {path.stem:<20}{slower:6.1f} {larger:6.1f}", flush=True)


START = """
import sys, importlib
sys.path.insert(0, sys.argv[1])
workload = importlib.import_module(sys.argv[2])
args = workload.inputs(1)
if sys.argv[3] == "jax":
    workload.jax_peer(*args)()
else:
    importlib.import_module("s2sgrad").value_and_grad(workload.objective)(*args)
"""


def warm_start() -> None:
    print("process start to first result, with a warm cache: s2sgrad over JAX")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"S2SGRAD_CACHE_DIR": folder}

        def start(name: str, contender: str) -> None:
            command = [sys.executable, "-c", START, str(WORKLOADS), name, contender]
            subprocess.run(command, env=environment, check=True)

        for path in sorted(WORKLOADS.glob("*.py")):
            ours, jax = (seconds(start, path.stem, each, repeats=2) for each in ("s2sgrad", "jax"))
            ratios.append(ours / jax)
            print(f"  {path.stem:<20}{ours:6.2f} s / {jax:.2f} s = {ours / jax:.2f}", flush=True)
    print(f"  geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    measures = {each.__name__: each for each in (checkpointing, growth, second_order, warm_start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(measures), help=", ".join(measures))
    for name in parser.parse_args().names:
        measures[name]()
