"""Shows that the random programs have teeth: each of these bugs, in a copy, has to be caught."""

import argparse
import os
import re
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
        "lower/memory/ownership.py",
        "if view in at.live and viewed(view) is array:",
        "if view in at.live and viewed(view) is array and view.rank > 1:",
    ),
    "a descending loop is replayed upwards": (
        "autodiff/checkpoints.py",
        "self.stop - 1 - number if loop.mode.reverse else self.start + number",
        "self.start + number",
    ),
    "a sign is lost when a negation is subtracted": (
        "primitives/arithmetic.py",
        "None if positive is None else x + positive",
        "None if positive is None else x - positive",
    ),
}
# For each family: the target that shows the bug, and the bug.
FAMILY_BUGS = {
    # A product is taken to read only the part that it writes.
    "products": (
        "cpu",
        "lower/loops/dependence.py",
        "op.primitive.part(op, k)",
        "op.primitive.part(op, 0)",
    ),
    # The calls before one whose result had to be learned are made again.
    "effects": (
        "numpy",
        "runtime/executable.py",
        "|= captures.learns or self.leaves_traces",
        "|= self.leaves_traces",
    ),
    # Writes before an exception are lost.
    "exceptions": ("numpy", "runtime/executable.py", "passing.keep(progress.arrays)", "pass"),
    # Writes go to a row-major copy.
    "layouts": (
        "numpy",
        "runtime/passing.py",
        "np.copyto(target,",
        "np.copyto(np.ascontiguousarray(target),",
    ),
    # Lists, dicts and objects are left as they were before a call that raises.
    "containers": ("numpy", "runtime/executable.py", "_apply(progress.objects())", "pass"),
    # An array that is of integers on this path is filled as one of floats.
    "mixed types": (
        "numpy",
        "frontend/arrays/mixed.py",
        "cx.copies.widened[result.cell] = code",
        "pass",
    ),
    # From its third call on, a function overlooks a change of a global.
    "repeated calls": (
        "cpu",
        "runtime/fast_path.py",
        "is {wanted} or is_same(now, {wanted})",
        "is {wanted} or True",
    ),
    # A replayed pass is not given the draws that it had the first time.
    "budgets": (
        "numpy",
        "core/journal.py",
        "self._places, self._states = places.copy(), states.copy()",
        "self._states = states.copy()",
    ),
}


def failure_in(campaign, folder):
    """The first, with the package that is in `folder`, and the tally."""
    script, *arguments = campaign
    command = [sys.executable, str(HERE / script), *arguments, "--first"]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    lines = subprocess.run(
        command, env=environment, capture_output=True, text=True
    ).stdout.splitlines()
    return next((line for line in lines if line.startswith("FAILED")), ""), lines[-1]


def is_caught(campaign, file, right, wrong):
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copytree(PACKAGE, Path(folder, "s2sgrad")) / file
        text = path.read_text("utf-8")
        assert text.count(right) == 1
        path.write_text(text.replace(right, wrong), "utf-8")
        failure, tally = failure_in(campaign, folder)
        # A program that fails without the bug has not caught it.
        while seed := re.search(r", seed (\d+):", failure):
            if not failure_in([*campaign, "--seed", seed[1], "--seconds", "0"], PACKAGE.parent)[0]:
                break
            failure, tally = failure_in([*campaign, "--seed", str(int(seed[1]) + 1)], folder)
    print(f"    {failure[:150] or 'MISSED'}\n    {tally}", flush=True)
    return bool(failure)


def main():
    short = ["campaign.py", "numpy", "1000", "--statements", "3"]
    searches = {name: (short, *bug) for name, bug in BUGS.items()}
    for name, (target, *bug) in FAMILY_BUGS.items():
        searches[name] = (["family_campaign.py", target, "300", "--family", name], *bug)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of bugs or families: all, by default")
    missed = 0
    for name in parser.parse_args().names or searches:
        print(name, flush=True)
        missed += not is_caught(*searches[name])
    return missed


if __name__ == "__main__":
    sys.exit(main())
