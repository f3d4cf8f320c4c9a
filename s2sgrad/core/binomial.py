"""Binomial checkpointing: where to take a loop's snapshots (Griewank and Walther, 2000)."""


def passes_to_snapshot(passes: int, snapshots: int) -> int:
    """Returns the passes to run before the next snapshot. `snapshots` counts the current one.

    With c snapshots and at most t repeats of any pass, (c + t choose t) passes can be reversed.
    """
    if snapshots <= 1:
        return passes - 1
    repeats, before, reach = 0, 0.0, 1.0
    while reach < passes:
        repeats += 1
        before, reach = reach, reach * (snapshots + repeats) / repeats
    with_one_less = before * snapshots / (snapshots + repeats - 1)
    return max(int(min(before, passes - with_one_less) + 0.5), 1)
