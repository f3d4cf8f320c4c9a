"""Check the programs of a range of seeds: `python tests/fuzzing/sweep_campaign.py 0 1000`."""

import os
import sys
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.fuzzing.random_sweeps import check


def main():
    os.environ["S2SGRAD_VERIFY"] = "1"
    seeds, failures = range(*map(int, sys.argv[1:])), 0
    for done, seed in enumerate(seeds, 1):
        try:
            check(seed)
        except Exception:
            failures += 1
            print(f"FAILED seed {seed}\n{traceback.format_exc(-4)[:2000]}", flush=True)
        if done % 10 == 0 or done == len(seeds):
            print(f"{failures} of {done} failed", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
