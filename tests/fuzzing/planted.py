"""Shows that the random programs have teeth: each of these bugs, in a copy, has to be caught."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PACKAGE = HERE.parents[1] / "s2sgrad"
# A file, the right text, and the wrong one.
BUGS = {
    "a rule that is right only at first order": (
        "primitives/arithmetic.py",
        "out.add(linear, scale(factor, cotangent))",
        "out.add(linear, scale(stop_gradient(factor) if factor.rank else factor, cotangent))",
    ),
    "an overwritten element keeps its cotangent": (
        "primitives/indexing.py",
        "if out.is_linear(array) and self is update:",
        "if out.is_linear(array) and self is update and out.is_linear(value):",
    ),
    "a vector view sees a later write to its array": (
        "lower/ownership.py",
        "if view in at.live and viewed(view) is array:",
        "if view in at.live and viewed(view) is array and view.rank > 1:",
    ),
    "a descending loop is replayed upwards": (
        "autodiff/checkpoints.py",
        'self.stop - 1 - number if loop["reverse"] else self.start + number',
        "self.start + number",
    ),
    "a sign is lost when a negation is subtracted": (
        "primitives/arithmetic.py",
        "None if positive is None else x + positive",
        "None if positive is None else x - positive",
    ),
}


def is_caught(file, right, wrong):
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copytree(PACKAGE, Path(folder, "s2sgrad")) / file
        text = path.read_text("utf-8")
        assert text.count(right) == 1
        path.write_text(text.replace(right, wrong), "utf-8")
        command = [
            sys.executable,
            str(HERE / "campaign.py"),
            "numpy",
            "1000",
            "--first",
            "--statements",
            "3",
        ]
        done = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": folder}, capture_output=True, text=True
        )
    print("   ", done.stdout.splitlines()[-1])
    return "FAILED" in done.stdout


def main():
    missed = 0
    for name, bug in BUGS.items():
        print(name, flush=True)
        missed += not is_caught(*bug)
    return missed


if __name__ == "__main__":
    sys.exit(main())
