"""How the peers time a step; bench.c does the same."""

import statistics
import time


def median_microseconds(step, seconds):
    for _ in range(5):
        step()
    times, deadline = [], time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(times) < 5:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6
