"""What the families' draws share. Each draws operands and options, and adds one op to a case in both libraries."""

import runpy
from pathlib import Path

import torch
from binding import DTYPES

F32, F64, I64, U8 = DTYPES
TORCH_DTYPES = dict(zip(DTYPES, (torch.float32, torch.float64, torch.int64, torch.uint8), strict=True))
OPS = []


def op(weight):
    return lambda draw: OPS.extend([draw] * weight)


def axis_of(c, rank):
    return c.r.randrange(-max(rank, 1), max(rank, 1))


def broadcastable(c, shape):
    return [1 if c.chance(0.2) else n for n in shape[c.r.choice([0, 0, c.r.randint(0, len(shape))]) :]]


def optional(c, shape, like):
    return c.of(shape, like.dtype) if c.chance(0.7) else None


@op(2)
def along_any_axis(c):
    """Any row that ALONG_AXIS made."""
    row, x = c.r.choice([row for row in c.rows if row.along_axis]), c.pick()
    axis = axis_of(c, len(x.shape))
    c.apply(row.along_axis.removeprefix("gt_"), lambda x: row.function(x, axis), [x], axis)


def load_draws():
    """Fills OPS from every family's draws.py."""
    for path in sorted(Path(__file__).parents[1].glob("ops/*/draws.py")):
        runpy.run_path(str(path))
