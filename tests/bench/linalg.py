"""Times gradtape-linalg and PyTorch in turns, on the workloads of linalg.c. Run it in a Python that has PyTorch."""

import argparse
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

MIN_STEPS = 3

# WORKLOAD:BITS:BATCH:N
CASES = [
    f"{name}:64:{size}"
    for name in ("solve", "cholesky", "inverse", "det", "eigh", "svd", "qr")
    for size in ("1:4", "1000:4", "1:100", "1:500")
]
CASES += "gaussian_process:64:1:1000 gaussian_process:32:1:1000 slogdet:64:1:1000 eigenvector:64:1:100".split()


class Problem(NamedTuple):
    leaf: Tensor
    x: Tensor
    y: Tensor
    identity: Tensor


def gaussian_process(p: Problem) -> Tensor:
    length, amplitude, noise = p.leaf.exp()
    distances = (p.x - p.x[:, None]) / length
    factor = torch.linalg.cholesky(amplitude * torch.exp(-0.5 * (distances * distances)) + noise * p.identity)
    z = torch.linalg.solve_triangular(factor, p.y, upper=False)
    return 0.5 * z.square().sum() + factor.diagonal().log().sum()


LOSSES: dict[str, Callable[[Problem], Tensor]] = {
    "gaussian_process": gaussian_process,
    "cholesky": lambda p: torch.linalg.cholesky(p.leaf).square().sum(),
    "solve": lambda p: torch.linalg.solve(p.leaf, p.y[None]).square().sum(),
    "inverse": lambda p: torch.linalg.inv(p.leaf).square().sum(),
    "slogdet": lambda p: torch.linalg.slogdet(p.leaf).logabsdet.square().sum(),
    "eigh": lambda p: torch.linalg.eigvalsh(p.leaf).square().sum(),
    "eigenvector": lambda p: (torch.linalg.eigh(p.leaf).eigenvectors[..., -1] * p.x).square().sum(),
    "det": lambda p: torch.linalg.det(p.leaf).log().square().sum(),
    "svd": lambda p: torch.linalg.svdvals(p.leaf).square().sum(),
    "qr": lambda p: torch.linalg.qr(p.leaf).R.square().sum(),
}


def new_problem(name: str, dtype: torch.dtype, batch: int, n: int) -> Problem:
    places = torch.arange(n, dtype=dtype)
    x = places * (10 / n)
    identity = torch.eye(n, dtype=dtype)
    leaf = torch.tensor([0, 0, -2], dtype=dtype)
    if name != "gaussian_process":
        leaf = (torch.sin(places * places[:, None]) / n + 2 * identity).expand(batch, n, n).clone()
    return Problem(leaf.requires_grad_(), x, torch.sin(x)[:, None], identity)


def time_torch(name: str, problem: Problem, seconds: float) -> tuple[float, float]:
    """The median step in microseconds, and the norm of its gradient."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < MIN_STEPS or time.perf_counter() < deadline:
        start = time.perf_counter()
        (gradient,) = torch.autograd.grad(LOSSES[name](problem), problem.leaf)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6, gradient.double().norm().item()


def compare(ours: subprocess.Popen[str], case: str, seconds: float, rounds: int) -> None:
    assert ours.stdin and ours.stdout
    name, bits, batch, n = case.split(":")
    problem = new_problem(name, torch.float32 if bits == "32" else torch.float64, int(batch), int(n))
    our_times, their_times = [], []
    for _ in range(rounds):
        print(name, bits, batch, n, file=ours.stdin, flush=True)
        our_time, our_norm = map(float, ours.stdout.readline().split())
        their_time, their_norm = time_torch(name, problem, seconds)
        if not math.isclose(our_norm, their_norm, rel_tol=1e-2 if bits == "32" else 1e-8):
            sys.exit(f"{case}: the gradients' norms differ: {our_norm} and {their_norm}")
        our_times.append(our_time)
        their_times.append(their_time)
    mine, theirs = statistics.median(our_times), statistics.median(their_times)
    print(f"| {name}, F{bits} | {batch} | {n} | {mine:,.1f} | {theirs:,.1f} | {theirs / mine:.2f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the executable of linalg.c")
    parser.add_argument("cases", nargs="*", help="as WORKLOAD:BITS:BATCH:N, in place of the usual ones")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.05, help="of one turn")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_intermixed_args()
    torch.set_num_threads(args.threads)
    print("| Forward and backward | Batch | n | gradtape, µs | PyTorch, µs | ratio |\n|---|---|---|---|---|---|")
    command = [args.program, str(args.threads), str(args.seconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ours:
        for case in args.cases or CASES:
            compare(ours, case, args.seconds, args.rounds)


if __name__ == "__main__":
    main()
