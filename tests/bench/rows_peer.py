#!/usr/bin/env python3
"""Times PyTorch on the rows of the op table, as the program `rows` times gradtape: rows_peer.py BUILD SECONDS

It reads "NAME:small" or "NAME:medium" from its input, and answers each with NAME MICROSECONDS.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from timing import median_microseconds
from torch.utils.checkpoint import checkpoint

sys.path.append(str(Path(__file__).parents[1] / "oracle"))
from table import MEDIUM, SMALL, Row, read_table  # noqa: E402

# A row's own form is chosen to be exact. Where that is not how PyTorch does the same work, this one is timed.
NATIVE_FORMS: dict[str, Callable[..., torch.Tensor]] = {
    "lgamma": torch.lgamma,
    "digamma": torch.digamma,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "relu6": F.relu6,
    "hardsigmoid": F.hardsigmoid,
    "embedding": lambda x, i: F.embedding(i, x),
    "cast": lambda x: x.double().float(),
    "unbind": lambda x: torch.mul(*x.unbind(1)[::2]),
    "split": lambda x: torch.mul(*x.split((1, 3), -1)),
    "reduce_prod": lambda x: 1.5 * x.flatten(0, 1).prod(0),
    "checkpoint": lambda x, w, b: checkpoint(F.layer_norm, x, w.shape, w, b, use_reentrant=False),
}


def as_timed(t: torch.Tensor) -> torch.Tensor:
    """PyTorch's masks are bool, so it is not charged for converting them."""
    if t.is_floating_point():
        return t.float().requires_grad_()
    return t.bool() if t.dtype == torch.uint8 else t


def step_of(row: Row, size: int) -> Callable[[], None]:
    function = NATIVE_FORMS.get(row.name, row.function)
    inputs = [as_timed(description.draw()) for description in row.inputs[size]]
    result = function(*inputs, *row.parameters)
    seed = torch.randn(result.shape, dtype=result.dtype) if result.requires_grad else None

    def step() -> None:
        for t in inputs:
            t.grad = None
        result = function(*inputs, *row.parameters)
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
