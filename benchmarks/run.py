"""Time value-and-gradient on each workload: s2sgrad beside its peers, in one run.

Every contender has a process of its own, so that thread pools do not fight. A figure is the median
call of the best round. All gradients are compared first: a wrong one gets no time.
Peers: pip install jax torch warp-lang casadi (JAX is required; `--at-least` needs them all).
"""

import argparse
import importlib
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import median_seconds

PEERS = ("jax", "torch", "warp", "casadi")
# Spares the others their page faults, which is up to 3x for JAX. s2sgrad runs as a user gets it.
TUNED_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_ARENA_MAX": "1",
}


def load(path: Path):
    sys.path.insert(0, str(path.parent))
    return importlib.import_module(path.stem)


def build(workload, contender: str, args: tuple):
    if contender == "s2sgrad":
        function = importlib.import_module("s2sgrad").value_and_grad(workload.objective)
        return lambda: function(*args)
    if contender == "primal":
        primal = workload.numba_primal()
        return lambda: primal(*args)
    return getattr(workload, f"{contender}_peer")(*args)


def flatten(tree) -> np.ndarray:
    if isinstance(tree, tuple | list):
        return np.concatenate([flatten(item) for item in tree])
    for method in ("detach", "cpu", "numpy", "get"):
        tree = getattr(tree, method)() if hasattr(tree, method) else tree
    return np.asarray(tree, float).ravel()


def measure(path: Path, contender: str, out: str, options) -> None:
    workload = load(path)
    args = workload.inputs(options.scale)
    importlib.import_module({"primal": "numba", "manual": "numba"}.get(contender, contender))
    start = time.perf_counter()
    call = build(workload, contender, args)
    result = call()
    first = time.perf_counter() - start
    early = flatten(result).copy()
    later = median_seconds(call, options.seconds, fewest=5)
    np.save(out, [early, flatten(call())])  # A reused workspace must not spoil a later call.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"time": later, "first": first, "peak_mb": peak}))


def run_contender(path: Path, contender: str, options, folder: str) -> dict:
    out = f"{folder}/{contender}.npy"
    command = [sys.executable, __file__, "--measure", str(path), contender, out]
    command += ["--scale", str(options.scale), "--seconds", str(options.seconds)]
    environment = {**os.environ, "S2SGRAD_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    environment |= {} if contender == "s2sgrad" else TUNED_MALLOC
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        return {
            "error": (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1][:160]
        }
    return json.loads(done.stdout.splitlines()[-1])


def disagrees(folder: str, contender: str, tolerance: float) -> bool:
    ours, reference = np.load(f"{folder}/{contender}.npy"), np.load(f"{folder}/jax.npy")
    parts = [slice(0, 1)] if contender == "primal" else [slice(0, 1), slice(1, None)]
    return not all(
        ours[:, p].shape == reference[:, p].shape
        and np.abs(ours[:, p] - reference[:, p]).max() <= tolerance * np.abs(reference[:, p]).max()
        for p in parts
    )


def compare(path: Path, options) -> dict[str, dict]:
    workload = load(path)
    contenders = [name for name in (*PEERS, "manual") if hasattr(workload, f"{name}_peer")]
    contenders += ["primal"] * hasattr(workload, "numba_primal") + ["s2sgrad"]
    active = workload.inputs(1)[0]
    single = np.asarray(active[0] if isinstance(active, tuple) else active).dtype == np.float32
    best: dict[str, dict] = {}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(options.rounds):
            for name in contenders:
                row = run_contender(path, name, options, folder)
                if name == "jax" and "error" in row:
                    sys.exit(f"{path.stem}: the reference failed: {row['error']}")
                if "error" not in row and disagrees(folder, name, 2e-3 if single else 1e-7):
                    row = {"error": "WRONG: its result differs from JAX's"}
                earlier = best.get(name, {"time": math.inf})
                if "error" not in earlier and ("error" in row or row["time"] < earlier["time"]):
                    best[name] = row
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="workloads or kinds (loops, arrays, small, layers); default all"
    )
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "workloads")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--json", type=Path, help="also write every figure here")
    parser.add_argument(
        "--at-least", type=float, default=0.0, help="fail below this geometric mean"
    )
    parser.add_argument(
        "--none-below", type=float, default=0.0, help="fail if one speed-up is below this"
    )
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        path, contender, out = options.measure
        measure(Path(path), contender, out, options)
        return 0

    paths = sorted(options.folder.glob("[!_]*.py"))
    if options.names:
        labels = {path: {path.stem, load(path).KIND} for path in paths}
        if unknown := set(options.names).difference(*labels.values()):
            parser.error(f"no workload or kind is called {', '.join(sorted(unknown))}")
        paths = [path for path in paths if labels[path] & set(options.names)]
    columns = ("primal", "manual", *PEERS, "s2sgrad")
    print(
        f"{'ms':<16}"
        + "".join(f"{c:>10}" for c in columns)
        + "  speed-up  first call s (jax)  peak MB (jax)"
    )
    results, speedups = {}, []
    for path in paths:
        rows = results[path.stem] = compare(path, options)
        times = {name: row["time"] for name, row in rows.items() if "time" in row}
        line = f"{path.stem:<16}" + "".join(
            f"{times[c] * 1e3:>10.4g}" if c in times else f"{'-':>10}" for c in columns
        )
        if "s2sgrad" in times:
            speedups.append(min(times[p] for p in PEERS if p in times) / times["s2sgrad"])
            ours, jax = rows["s2sgrad"], rows["jax"]
            line += f"{speedups[-1]:>9.2f}x{ours['first']:>13.1f} ({jax['first']:.1f})"
            line += f"{ours['peak_mb']:>9.0f} ({jax['peak_mb']:.0f})"
        print(
            line + "".join(f"\n    {n}: {r['error']}" for n, r in rows.items() if "error" in r),
            flush=True,
        )
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if not speedups or len(speedups) < len(paths):
        print(f"s2sgrad ran {len(speedups)} of {len(paths)} workloads")
        return 1
    if options.at_least and any(
        "error" in row for rows in results.values() for row in rows.values()
    ):
        print("a peer is missing or failed, so there is no verdict")
        return 1
    mean, worst = statistics.geometric_mean(speedups), min(speedups)
    print(f"speed-up over the fastest peer: geometric mean {mean:.2f}x, worst {worst:.2f}x")
    return int(mean < options.at_least or worst < options.none_below)


if __name__ == "__main__":
    sys.exit(main())
