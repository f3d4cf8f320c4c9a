"""Check composed programs: `python tests/fuzzing/family_campaign.py numpy 100 --family effects`.

The count is for each family. Each failure is printed with its seed, and the run goes on.
"""

import argparse
import itertools
import math
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.fuzzing.comparison import Comparison
from support.fuzzing.composer import compose
from support.fuzzing.families import FAMILIES
from support.fuzzing.reducer import reduced


def fault_of(trial, target):
    try:
        Comparison(trial, target).outcome()
    except Exception as error:
        return error
    return None


def smallest(trial, target, error):
    """With a fault of the same kind, and its error."""

    def kind(error):
        return type(error), getattr(error, "place", "").split("]")[0], type(error.__cause__)

    trial = reduced(trial, lambda x: (found := fault_of(x, target)) and kind(found) == kind(error))
    return trial, fault_of(trial, target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=("numpy", "cpu"))
    parser.add_argument("count", type=int)
    parser.add_argument("--family", choices=FAMILIES, action="append", help="all, by default")
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start none after this")
    parser.add_argument("--first", action="store_true", help="stop at the first failure")
    parser.add_argument("--shrink", action="store_true", help="make each failure small")
    options = parser.parse_args()
    os.environ.setdefault("S2SGRAD_CHECK_LOOPS", "20000")
    tallies, refusals, start = defaultdict(Counter), defaultdict(list), time.perf_counter()
    seeds = range(options.seed, options.seed + options.count)
    for seed, name in itertools.product(seeds, options.family or FAMILIES):
        comparison = Comparison(trial := compose(name, seed), options.target)
        try:
            tallies[name][comparison.outcome()] += 1
        except Exception as error:
            tallies[name]["failed"] += 1
            trial, fault = (
                smallest(trial, options.target, error) if options.shrink else (trial, error)
            )
            print(f"FAILED {name}, seed {seed}: {fault!r}\n{trial}\n", flush=True)
        if comparison.refusal:
            refusals[comparison.refusal.problem].append(f"{name}, seed {seed}")
        if time.perf_counter() - start > options.seconds or (
            options.first and tallies[name]["failed"]
        ):
            break
    for problem, programs in refusals.items():
        print(f"refused {len(programs)}, first {programs[0]}: {problem}")
    print({name: dict(x) for name, x in tallies.items()}, f"in {time.perf_counter() - start:.0f} s")
    return any(tally["failed"] for tally in tallies.values())


if __name__ == "__main__":
    sys.exit(main())
