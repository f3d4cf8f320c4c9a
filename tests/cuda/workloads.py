"""The benchmarks' workloads, by name."""

import runpy
from pathlib import Path
from types import SimpleNamespace

FOLDER = Path(__file__).parents[2] / "benchmarks" / "workloads"
NAMES = sorted(each.stem for each in FOLDER.glob("*.py"))


def workload(name):
    return SimpleNamespace(**runpy.run_path(str(FOLDER / f"{name}.py")))
