"""The benchmarks' workloads, by name."""

import sys
from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parents[3] / "benchmarks"
sys.path.append(str(FOLDER))
NAMES, GPU_NAMES = (
    sorted(each.stem for each in (FOLDER / folder).glob("[!_]*.py"))
    for folder in ("workloads", "gpu/workloads")
)


def workload(name):
    return import_module(f"workloads.{name}")


def gpu_workload(name):
    return import_module(f"gpu.workloads.{name}")
