"""Checks the cuda target on a GPU, and times it beside JAX, within a deadline.

Each case is a process. The timed ones compile together, then time one at a time. The tests and
compute-sanitizer follow, together. Only the status "passed" means that a check was made and met.
"""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from gpu.comparing import compared
from gpu.processes import Case
from gpu.tables import markdown

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
INSIDE = [sys.executable, "-m", "gpu.cases"]
WORKLOADS = [
    "stencil",
    "odes_by_member",
    "odes_by_step",
    "mlp",
    "pairs_2000",
    "pairs_16384",
    "mesh",
]
# Seconds for a case to end or get ready, for its turn, and for a run of tests.
LIMIT, TURN, TESTS = 150, 30, 240
COMMAND_BUFFERS = (
    "--xla_gpu_graph_min_graph_size=1 --xla_gpu_enable_command_buffer="
    "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE,DYNAMIC_SLICE_FUSION"
)
PEERS = {"jax": "", "jax_graphs": ", command buffers"}
DRY = "DRY RUN on the emulator, at tiny sizes: these times are not measurements of a GPU."


def first_cases(options, workloads, scratch):
    yield Case("versions", [*INSIDE, "versions"], LIMIT)
    for name in ("numba-cuda", "numba-cuda-mlir"):
        # A cache of its own, or the compiler might not run.
        chosen = {"S2SGRAD_CUDA_COMPILER": name, "S2SGRAD_CACHE_DIR": str(scratch / name)}
        yield Case(f"compiler.{name}", [*INSIDE, "compiler"], LIMIT, **chosen)
    flags = f"{os.environ.get('XLA_FLAGS', '')} {COMMAND_BUFFERS}".strip()
    for name, path in workloads.items():
        yield Case(f"{name}.ours", [*INSIDE, "ours", path, scratch / f"{name}.npz"], LIMIT)
        if options.no_peers:
            continue
        peers = [*INSIDE, "peers", path]
        yield Case(f"{name}.jax", [*peers, scratch / f"{name}.jax"], LIMIT)
        if not options.dry_run or name == "mesh":
            # Apart, because XLA reads its flags once, and aborts on one that it does not know.
            saved = scratch / f"{name}.jax_graphs"
            yield Case(f"{name}.jax_graphs", [*peers, saved], LIMIT, XLA_FLAGS=flags)
    yield Case("overhead.ours", [*INSIDE, "overhead"], LIMIT)
    if not options.no_peers:
        yield Case("overhead.jax", [*INSIDE, "overhead_jax"], LIMIT)


def later_cases(options, workloads):
    workers = 1 if options.dry_run else max(1, CORES * 3 // 8)
    folder = ROOT / "tests" / "conformance"
    tests = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    tests += ["-n", workers] if find_spec("xdist") else []
    programs = [sys.executable, folder / "run_programs.py", "--target", "cuda", "-j", workers]
    programs += ["--checks", "value,grad", "--timeout", 90]
    if options.dry_run:
        tests += [ROOT / "tests/cuda/test_calls.py", "-k", "numpy_results and emulated"]
        tests += ["-m", "not (gpu or cubins)"]
        programs += ["-k", "while", folder / "programs/loops.py"]
    else:
        tests += ["-m", "gpu", ROOT / "tests/cuda"]
        programs += ["--allow-refusals", 2]  # A banded solver and a Bessel function.
        programs += [folder / f"programs/{name}.py" for name in ("loops", "linalg", "models")]
    yield Case("tests", tests, TESTS)
    yield Case("programs", programs, TESTS)
    small = [*INSIDE, "small", *workloads.values()]
    yield Case("small", small, LIMIT)
    search = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    sanitizer = shutil.which("compute-sanitizer", path=search)
    for tool in ("memcheck", "racecheck", "synccheck"):
        command = [sanitizer, "--tool", tool, "--error-exitcode", 9]
        if tool == "memcheck":  # Libraries probe the driver with calls that are allowed to fail.
            command += ["--report-api-errors", "no"]
        command += [*INSIDE, "unpooled", *workloads.values()]
        case = Case(f"sanitizer.{tool}", command, TESTS)
        if options.dry_run or not sanitizer:
            reason = "needs a GPU" if sanitizer else "no compute-sanitizer"
            case.result = {"status": "absent", "note": reason}
        yield case


def set_environment(options, scratch):
    paths = [str(ROOT), str(HERE), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(
        PYTHONPATH=os.pathsep.join(paths),
        PYTHONUNBUFFERED="1",
        PYTHONFAULTHANDLER="1",
        S2SGRAD_CUDA_EMULATE=str(int(options.dry_run)),
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
        **({"JAX_PLATFORMS": "cpu"} if options.dry_run else {}),
    )
    os.environ.setdefault("S2SGRAD_CACHE_DIR", str(scratch / "cache"))


def run(options, workloads, first, later, scratch):
    deadline, results, lock = time.monotonic() + options.deadline, {}, threading.Lock()

    def record(name, result):
        with lock, open(options.out / "results.jsonl", "a") as file:
            results[name] = {"case": name, "emulated": options.dry_run, **result}
            print(json.dumps(results[name]), file=file)
            print(f"{result['status']:9} {name}: {result['note']}", flush=True)

    def start(case):
        if not case.result:
            case.start(options.out / f"{case.name}.log", deadline)
        if not case.waiting:
            record(case.name, case.result)

    # Much of a start is spent waiting for the disk and the driver.
    pool = ThreadPoolExecutor(CORES if options.dry_run else 2 * CORES)
    try:
        list(pool.map(start, first))
        for case in first:
            if case.waiting:
                case.take_turn(TURN, deadline)
                record(case.name, case.result)
        for name in workloads:
            if ours := results.get(f"{name}.ours"):
                peers = {label: results.get(f"{name}.{key}", {}) for key, label in PEERS.items()}
                record(name, compared(ours, scratch / f"{name}.npz", peers))
        list(pool.map(start, later))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for case in first + later:
            case.kill()
    return list(results.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="for results and logs; by default a new folder")
    parser.add_argument("--only", default="", help="prefixes of case names, with commas between")
    parser.add_argument("--workloads", type=Path, help="a folder of further workload files")
    parser.add_argument("--no-peers", action="store_true", help="leave JAX out")
    parser.add_argument("--dry-run", action="store_true", help="on the emulator, with no GPU")
    parser.add_argument("--deadline", type=float, default=520, help="seconds for everything")
    options = parser.parse_args()
    workloads = {name: HERE / "gpu" / "workloads" / f"{name}.py" for name in WORKLOADS}
    if options.workloads:
        further = sorted(options.workloads.glob("[!_]*.py"))
        if not further:
            parser.error(f"no workload files in {options.workloads}")
        workloads |= {path.stem: path for path in further}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the cases are killed too.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scratch, prefixes = Path(folder), tuple(options.only.split(","))
        groups = (
            list(first_cases(options, workloads, scratch)),
            list(later_cases(options, workloads)),
        )
        first, later = ([x for x in group if x.name.startswith(prefixes)] for group in groups)
        for prefix in prefixes:
            if not any(case.name.startswith(prefix) for case in first + later):
                parser.error(f"no case starts with {prefix!r}")
        options.out = options.out or Path(tempfile.mkdtemp(prefix="gpu_check_"))
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "results.jsonl").write_text("")
        set_environment(options, scratch)
        label = f"{DRY}\n\n" if options.dry_run else ""
        print(f"{label}Results and logs go to {options.out}", flush=True)
        results = run(options, workloads, first, later, scratch)
    summary = label + markdown(results)
    (options.out / "summary.md").write_text(summary + "\n")
    print(f"\n{summary}")
    return int(any(each["status"] in ("failed", "not run") for each in results))


if __name__ == "__main__":
    sys.exit(main())
