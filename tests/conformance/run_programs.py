"""Runs the conformance programs in worker processes, so that a crash costs one case."""

import argparse
import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.conformance.program_checks import CHECKS, load, run_case


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", default=sorted((Path(__file__).parent / "programs").glob("*.py"))
    )
    parser.add_argument("-k", default="", help="only cases whose name contains this")
    parser.add_argument("-j", type=int, default=2, help="worker processes")
    parser.add_argument("--target", default=None)
    parser.add_argument("--checks", default=",".join(CHECKS))
    parser.add_argument(
        "--allow-refusals", type=int, default=0, help="beyond those marked may_refuse"
    )
    parser.add_argument("--timeout", type=int, default=300, help="seconds for one case")
    options = parser.parse_args()
    jobs = [
        (str(path), name) for path in options.files for name in load(str(path)) if options.k in name
    ]
    local, pools = threading.local(), []

    def run(job: tuple[str, str]) -> str | None:
        if getattr(local, "pool", None) is None:
            local.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            pools.append(local.pool)
        try:
            fault = local.pool.submit(run_case, *job, options).result()
        except BrokenProcessPool:
            fault, local.pool = "the process died or ran out of time", None
        except Exception as error:
            fault = repr(error)
        if fault:
            print(f"{Path(job[0]).stem}.{job[1]}: {fault[:300]}", flush=True)
        return fault

    with ThreadPoolExecutor(options.j) as threads:
        faults = [fault for fault in threads.map(run, jobs) if fault]
    for pool in pools:
        pool.shutdown()
    allowed = min(options.allow_refusals, sum(fault.startswith("refused") for fault in faults))
    skipped = f", {allowed} skipped" if allowed else ""
    print(f"{len(jobs) - len(faults)} passed, {len(faults) - allowed} failed{skipped}")
    return int(len(faults) > allowed or not jobs)


if __name__ == "__main__":
    sys.exit(main())
