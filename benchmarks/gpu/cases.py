"""What runs inside a case's process: `python -m gpu.cases FUNCTION [ARGUMENT...]`."""

import functools
import itertools
import os
import platform
import runpy
import subprocess
import sys
import time
import traceback
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from timing import median_seconds

from gpu.comparing import error_between, tolerance_for
from gpu.processes import report, wait_for_turn

EMULATED = os.environ.get("S2SGRAD_CUDA_EMULATE") == "1"
PACKAGES = ("numpy", "numba", "cupy", "jax", "torch", "cuda-core", "nvidia-nvvm", "nvidia-nvjit")


def load(path):
    return SimpleNamespace(**runpy.run_path(path))


def uploaded(tree):
    from s2sgrad.backends.cuda.devices import current_device
    from s2sgrad.core.trees import map_leaves

    upload = current_device().upload
    return map_leaves(lambda x: upload(x) if isinstance(x, np.ndarray) else x, tree)


def on_host(tree):
    """The leaves, as NumPy arrays of their own."""
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    if isinstance(tree, tuple | list):
        return [leaf for each in tree for leaf in on_host(each)]
    return [np.array(tree.get() if hasattr(tree, "get") else tree)]


def rotating(f, copies, rest):
    copies = itertools.cycle(copies)
    return lambda: f(next(copies), *rest)


def timed(call):
    """Warm, and in two halves, whose difference shows the noise."""
    for _ in range(0 if EMULATED else 3):
        call()
    effort = (0.0, 1) if EMULATED else (0.15, 3)
    a, b = (median_seconds(call, *effort) for _ in range(2))
    return {"seconds": (a + b) / 2, "spread": abs(a - b) / min(a, b)}


def versions():
    found = {each.name or "": each.version for each in metadata.distributions()}
    names = [f"{k} {v}" for k, v in sorted(found.items()) if k.lower().startswith(PACKAGES)]
    note = ", ".join([f"Python {platform.python_version()}", *names])
    report(note=note)
    if not EMULATED:
        query = "--query-gpu=name,driver_version,memory.total"
        card = subprocess.check_output(["nvidia-smi", query, "--format=csv,noheader"], text=True)
        report(note=f"{note}; card, driver, memory: {card.strip()}")


def energy(x):
    return np.sum(np.sin(x) ** 2)


def compiler():
    import s2sgrad as sg

    name = os.environ["S2SGRAD_CUDA_COMPILER"]
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        return report(status="absent", note="not installed")
    x = np.linspace(0.0, 1.0, 9 if EMULATED else 1000)
    error = error_between(
        on_host(sg.value_and_grad(energy)(uploaded(x))), [energy(x), np.sin(2 * x)]
    )
    assert error < 1e-12, f"relative error {error:.1e}"
    if EMULATED:
        return report(status="absent", note=f"{version} is installed, but the emulator ran instead")
    report(note=f"{version}: relative error {error:.0e}")


def ours(path, saved):
    import s2sgrad as sg

    workload = load(path)
    args = workload.inputs(small=EMULATED)
    f = sg.value_and_grad(workload.objective)
    given = uploaded(args)
    call = rotating(f, [given[0], uploaded(args[0])], given[1:])
    start = time.perf_counter()
    try:
        result = call()
        report(kind=workload.KIND, first_call=time.perf_counter() - start)
    finally:  # The source matters most when the call has failed.
        print(f.source(*given), flush=True)
    first = on_host(result)
    np.savez(saved, *first)
    for _ in range(4):
        result = call()
    drift = error_between(on_host(result), first)
    report(drift=drift)
    assert drift < tolerance_for(first), f"calls 1 and 5 differ by {drift:.1e}"
    if not EMULATED:  # The tapes of all who wait might not fit on the card together.
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
    wait_for_turn()
    times = timed(call)
    report(**times, note=f"{times['seconds'] * 1e3:.4g} ms")


def started_jax():
    try:
        import jax
    except ModuleNotFoundError:
        report(status="absent", note="JAX is not installed")
        sys.exit()
    jax.config.update("jax_enable_x64", True)
    if not EMULATED and jax.default_backend() != "gpu":
        report(status="absent", note="JAX finds no GPU")
        sys.exit()
    return jax


def peers(path, saved):
    """Variants first run in their turn, because some need a good part of the card's memory."""
    jax = started_jax()
    workload = load(path)
    args = workload.inputs(small=EMULATED)
    copies = [jax.device_put(args[0]) for _ in range(2)]
    calls, variants, broken = {}, {}, []

    def finished(f, *args):
        return jax.block_until_ready(f(*args))

    for name, (f, rest) in workload.jax_peers(*args).items():
        try:
            rest, start = jax.device_put(rest), time.perf_counter()
            compiled = f.lower(copies[0], *rest).compile()
            print(f"{name}: compiled in {time.perf_counter() - start:.1f} s", flush=True)
            calls[name] = rotating(functools.partial(finished, compiled), copies, rest)
        except Exception:
            traceback.print_exc()
            broken.append(name)
    wait_for_turn()
    for number, (name, call) in enumerate(calls.items()):
        try:
            file = f"{saved}.{number}.npz"
            np.savez(file, *on_host(call()))
            variants[name] = {**timed(call), "file": file}
            report(variants=variants)
        except Exception:
            traceback.print_exc()
            broken.append(name)
    report(note="; ".join(f"{k}: {v['seconds'] * 1e3:.4g} ms" for k, v in variants.items()))
    assert not broken, f"variants raised: {broken}"


def doubled(x):
    return 2.0 * x


def relax(x, steps):
    """A step reads its neighbours' results, so it needs a launch of its own."""
    u, v = x.copy(), x.copy()
    for _ in range(steps):
        for i in range(1, len(x) - 1):
            v[i] = 0.5 * (u[i - 1] + u[i + 1])
        u, v = v, u
    return u


def overhead():
    import s2sgrad as sg

    x = uploaded(np.linspace(0.0, 1.0, 8 if EMULATED else 1024))
    # All counts lie between the same powers of 16, so they share their code.
    few, many = (6, 12) if EMULATED else (300, 1300)
    empty, loop = sg.differentiate(doubled), sg.differentiate(relax)
    # A number of steps that keeps changing is never recorded.
    extra = itertools.cycle(range(1, 20))
    calls = [
        lambda: empty(x),
        *(lambda steps=steps: loop(x, steps) for steps in (few, many)),
        *(lambda steps=steps: loop(x, steps + next(extra)) for steps in (few, many)),
    ]
    for call in calls:
        call()
    print(loop.source(x, many))
    wait_for_turn()
    call, *times = (timed(each)["seconds"] for each in calls)
    replayed, launched = ((times[k + 1] - times[k]) / (many - few) for k in (0, 2))
    note = f"empty call {call * 1e6:.1f} us; a launch {launched * 1e6:.2f} us from Python"
    note += f" and {replayed * 1e6:.2f} us in a graph"
    report(empty_call=call, launch=launched, launch_in_graph=replayed, note=note)


def overhead_jax():
    jax = started_jax()
    x, f = jax.device_put(np.linspace(0.0, 1.0, 1024)), jax.jit(doubled)
    f(x).block_until_ready()
    wait_for_turn()
    call = timed(lambda: f(x).block_until_ready())["seconds"]
    report(empty_call=call, note=f"empty call {call * 1e6:.1f} us")


def small(*paths):
    """Three calls of each workload, against the numpy target."""
    import s2sgrad as sg

    wrong = []
    for path in paths:
        print(path, flush=True)
        try:
            workload = load(path)
            args, f = workload.inputs(small=True), sg.value_and_grad(workload.objective)
            expected = on_host(f.with_options(target="numpy")(*args))
            for _ in range(3):
                error = error_between(on_host(f(*uploaded(args))), expected)
                assert error < tolerance_for(expected), f"relative error {error:.1e}"
        except Exception:
            traceback.print_exc()
            wrong.append(Path(path).stem)
    assert not wrong, f"failed: {wrong}"
    report(note=f"{len(paths)} workloads match the numpy target, 3 calls each")


def unpooled(*paths):
    """CuPy's pool would hide an overrun from the sanitizer."""
    import cupy

    cupy.cuda.set_allocator(None)
    small(*paths)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
