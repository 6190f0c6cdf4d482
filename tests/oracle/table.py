"""The op table, as the program tests/op_dump prints it. tests/ops/op_table.h says what the fields mean."""

import json
import math
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import exact
import torch
import torch.nn.functional as F

TEST, SMALL, MEDIUM = range(3)


def real(shape: list[int]) -> torch.Tensor:
    """Distinct and away from 0, so that no finite difference crosses a kink."""
    count = math.prod(shape)
    sizes = (torch.randperm(count).double() + 0.2 + 0.6 * torch.rand(count, dtype=torch.float64)) / count * 1.8 + 0.1
    return (sizes * (2 * torch.randint(2, (count,)) - 1)).round(decimals=4).reshape(shape)


@dataclass
class Input:
    kind: str
    shape: list[int]
    listed: list[int]
    scale: float
    offset: float
    end: int

    def draw(self) -> torch.Tensor:
        if self.kind == "index":
            return torch.randint(self.end, self.shape)
        if self.kind == "mask":
            return torch.randint(2, self.shape).to(torch.uint8)
        if self.kind == "listed":
            count = math.prod(self.shape)
            return torch.tensor(self.listed).repeat(count)[:count].reshape(self.shape)
        values = real(self.shape).abs() if self.kind == "positive" else real(self.shape)
        scale = self.scale or 1
        # A scale such as 1 / 3 is not exact, but its reciprocal is.
        return (values * scale if abs(scale) >= 1 else values / (1 / scale)) + self.offset


@dataclass
class Row:
    name: str
    family: str
    torch_form: str
    function: Callable[..., torch.Tensor]  # of the inputs and then the parameters
    call: str  # empty unless the row is elementwise
    along_axis: str  # the C function, if the row is of one that takes (x, axis); `function` then takes an axis too
    parameters: list[float]
    inputs: list[list[Input]]  # at TEST, SMALL and MEDIUM


def read_table(build: Path) -> list[Row]:
    return [
        Row(
            name=row["name"],
            family=row["family"],
            torch_form=row["torch"],
            function=eval(row["torch"], {"torch": torch, "F": F, "math": math, "exact": exact}),
            call=row["call"],
            along_axis=row["along_axis"],
            parameters=[float(p) for p in row["parameters"]],
            inputs=[[Input(**fields) for fields in inputs] for inputs in row["inputs"]],
        )
        for row in json.loads(subprocess.check_output([build / "tests/op_dump"]))
    ]
