"""library.py's ops in PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from library import Shape
from torch import Tensor


class Torch:
    xp, nn, func = torch, F, torch.func

    def __init__(self, channels_last: bool = False) -> None:
        self.layout = torch.channels_last if channels_last else torch.contiguous_format

    def array(self, values: np.ndarray) -> Tensor:
        t = torch.from_numpy(values)
        return t.to(memory_format=self.layout) if t.ndim == 4 else t

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.linear(x, weight, bias)

    def conv(self, x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: Shape, groups: int) -> Tensor:
        return (F.conv2d if x.ndim == 4 else F.conv1d)(x, weight, bias, stride, padding, 1, groups)

    def batch_norm(self, x: Tensor, mean: Tensor, var: Tensor, weight: Tensor, bias: Tensor, training: bool) -> Tensor:
        return F.batch_norm(x, mean, var, weight, bias, training)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels)

    def rows(self, x: Tensor, index: Tensor) -> Tensor:
        return x.index_select(0, index)

    def add_rows(self, x: Tensor, index: Tensor, rows: Tensor) -> Tensor:
        return x.scatter_add(0, index[:, None].expand_as(rows), rows)

    def cross(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.linalg.cross(a, b)

    def scan(self, keep: Tensor, inputs: Tensor) -> Tensor:
        keeps, h = keep.unbind(1), list(inputs.unbind(1))
        for t in range(1, len(h)):
            h[t] = torch.addcmul(h[t], keeps[t], h[t - 1])
        return torch.stack(h, 1)

    def repeat(self, step: Callable[[Any], Any], state: Any, count: int) -> Any:
        for _ in range(count):
            state = step(state)
        return state

    def value_and_gradients(self, f: Callable[..., Tensor], *inputs: Tensor) -> list[Tensor]:
        leaves = [t.detach().requires_grad_() for t in inputs]
        value = f(*leaves)
        return [value.detach(), *torch.autograd.grad(value, leaves)]
