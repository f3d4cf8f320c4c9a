"""Check many distinct random programs: `python tests/fuzzing/campaign.py numpy 1000 --seed 7`.

Each failure is printed as a `Case`, and the run goes on. So is each that is slow to compile. With
`--shrink` it stops at the first failure, and prints the smallest that Hypothesis finds.
"""

import argparse
import itertools
import os
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from hypothesis import assume

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.fuzzing.judge import Judge
from support.fuzzing.writer import for_cases


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=("numpy", "cpu", "cuda"))
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--statements", type=int, default=6, help="the most at the top level")
    parser.add_argument("--lines", type=int, default=1000, help="the most random lines in all")
    parser.add_argument("--fewest", type=int, default=0, help="the fewest random lines")
    parser.add_argument("--outline", action="store_true", help="as a helper that is never inlined")
    parser.add_argument("--quick", action="store_true", help="two derivatives each, not four")
    parser.add_argument("--first", action="store_true", help="stop at the first failure")
    parser.add_argument("--shrink", action="store_true")
    parser.add_argument("--slow", type=float, default=60, help="the seconds that count as slow")
    options = parser.parse_args()
    os.environ["S2SGRAD_CUDA_EMULATE"] = "1"
    os.environ.setdefault("S2SGRAD_CHECK_LOOPS", "20000")
    if options.outline:
        os.environ["S2SGRAD_OUTLINE_ALL"] = "1"
    tally, seen, latest, start = Counter(), set(), set(), time.perf_counter()

    def is_over():
        return tally.total() >= options.count or (options.first and tally["failed"])

    def check(case):
        lines = tuple(case.random_lines())
        # Hypothesis follows each program with near copies of it.
        is_like_another = lines in seen or 2 * len(latest.intersection(lines)) > len(lines)
        if (is_like_another or is_over()) and not options.shrink:
            return
        assume(options.fewest <= len(lines) <= options.lines)
        judge = Judge(case, options.target)
        assume(judge.is_fair())
        began = time.process_time()
        try:
            tally[judge.outcome(options.quick)] += 1
        except Exception:
            if options.shrink:
                raise
            tally["failed"] += 1
            print(f"FAILED {case!r}\n{traceback.format_exc(-3)}", flush=True)
        if (seconds := time.process_time() - began) > options.slow:
            print(f"SLOW, {seconds:.0f} s: {case!r}", flush=True)
        seen.add(lines)
        latest.clear()
        latest.update(lines)

    for batch in itertools.count(1_000_000 * options.seed):
        for_cases(50, batch, options.statements, options.shrink, options.outline)(check)()
        print(f"{dict(tally)} in {time.perf_counter() - start:.0f} s", flush=True)
        if is_over():
            return bool(tally["failed"])


if __name__ == "__main__":
    sys.exit(main())
