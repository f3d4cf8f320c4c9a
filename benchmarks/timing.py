"""Times calls in turns."""

import statistics
import time

import numpy as np


def median_seconds(call, duration: float = 0.3, fewest: int = 3) -> float:
    """Of one call, over batches that fill `duration`."""
    start = time.perf_counter()
    call()
    batch = max(1, int(2e-3 / (time.perf_counter() - start)))
    samples, deadline = [], time.perf_counter() + duration
    while len(samples) < fewest or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - start) / batch)
    return statistics.median(samples)


def best_of(rounds: int, *calls) -> list[float]:
    """They take turns, after a pause in which the other's threads fall asleep."""
    for call in calls:
        call()
    times = [[time.sleep(0.05) or median_seconds(call) for call in calls] for _ in range(rounds)]
    return list(np.min(times, axis=0))
