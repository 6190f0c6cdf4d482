"""How the peers time a step and answer compare.py; bench.c does the same."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

WARM_UP_STEPS = FEWEST_SAMPLES = 5

Step = Callable[[], object]


class Answer(NamedTuple):
    """The figures that follow a workload's name on a line. Those that a program does not take are 0."""

    microseconds: float = 0
    peak_bytes: float = 0
    plan_bytes: float = 0
    checksum: float = 0


def median_microseconds(step: Step, seconds: float) -> float:
    for _ in range(WARM_UP_STEPS):
        step()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(times) < FEWEST_SAMPLES:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def serve(peer: str, names: Iterable[str], measure: Callable[[str], Answer]) -> None:
    """Prints a line for each name. It has no figures if the peer cannot run that workload."""
    for name in map(str.strip, names):
        try:
            print(name, *measure(name), flush=True)
        except Exception as error:
            print(f"{peer} is absent from {name}: {error}", file=sys.stderr)
            print(name, flush=True)
