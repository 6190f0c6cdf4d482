#!/usr/bin/env python3
"""Writes ops/FAMILY/fixture.txt: for each row of the op table, its name and its form in PyTorch, its inputs, PyTorch's
result, and the gradients of its F64 inputs for the seed cos(1), cos(2), ... A tensor is its gt_dtype, its rank, its
shape and its values."""

import argparse
import zlib
from pathlib import Path

import torch
from table import TEST, Row, read_table

DTYPES = {torch.float64: 1, torch.int64: 2, torch.uint8: 3, torch.bool: 3}


def line(t: torch.Tensor) -> str:
    return " ".join(f"{number:.15g}" for number in (DTYPES[t.dtype], t.dim(), *t.shape, *t.flatten().tolist())) + "\n"


def fixture(row: Row) -> str:
    torch.manual_seed(zlib.crc32(row.name.encode()))
    inputs = [description.draw() for description in row.inputs[TEST]]
    leaves = [t.requires_grad_() for t in inputs if t.is_floating_point()]
    y = row.function(*inputs, *row.parameters)
    seed = torch.arange(1.0, y.numel() + 1).cos().reshape(y.shape)
    grads = torch.autograd.grad(y, leaves, seed, materialize_grads=True) if y.requires_grad else ()
    return f"{row.name} {row.torch_form}\n" + "".join(map(line, (*inputs, y, *grads)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder, which holds tests/op_dump")
    parser.add_argument("families", nargs="*", help="default: all")
    args = parser.parse_args()
    torch.set_default_dtype(torch.float64)
    rows = read_table(args.build)
    for family in args.families or {row.family for row in rows}:
        text = "".join(fixture(row) for row in sorted(rows, key=lambda row: row.name) if row.family == family)
        if not text:
            parser.error(f"no row is of the family {family}")
        (Path(__file__).parents[1] / f"ops/{family}/fixture.txt").write_text(text)


if __name__ == "__main__":
    main()
