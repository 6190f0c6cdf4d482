#!/usr/bin/env python3
"""Times PyTorch on the rows of the op table, as the program `rows` times gradtape: rows_peer.py BUILD SECONDS

It reads "NAME:small" or "NAME:medium" from its input, and answers each with NAME MICROSECONDS.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from timing import median_microseconds

sys.path.append(str(Path(__file__).parents[1] / "oracle"))
from table import MEDIUM, SMALL, Row, read_table  # noqa: E402


def step_of(row: Row, size: int) -> Callable[[], None]:
    drawn = [description.draw() for description in row.inputs[size]]
    inputs = [t.float().requires_grad_() if t.is_floating_point() else t for t in drawn]
    result = row.function(*inputs, *row.parameters)
    seed = torch.randn(result.shape, dtype=result.dtype) if result.requires_grad else None

    def step() -> None:
        for t in inputs:
            t.grad = None
        result = row.function(*inputs, *row.parameters)
        if seed is not None:
            result.backward(seed)

    return step


torch.set_num_threads(1)
torch.set_flush_denormal(True)
rows = {row.name: row for row in read_table(Path(sys.argv[1]))}
for request in map(str.strip, sys.stdin):
    name, size = request.split(":")
    step = step_of(rows[name], SMALL if size == "small" else MEDIUM)
    print(f"{request} {median_microseconds(step, float(sys.argv[2])):.2f}", flush=True)
