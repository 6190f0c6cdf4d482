"""Stand-ins for PyTorch functions whose derivatives are too coarse, or too unsteady, to judge ours by."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F

SHIFT = 30
GELU_TAIL = -2


def trigamma(x: torch.Tensor) -> torch.Tensor:
    """torch.polygamma(1, x) cuts its series short, and is off by up to 5e-10 near 0. Further out it is exact.

    It also reflects by the sine of a rounded pi * x, and so is finite at the poles.
    """
    wide = x.double()
    negative = wide < 0
    right = torch.where(negative, 1 - wide, wide)
    near = (right[..., None] + torch.arange(SHIFT)).pow(-2).sum(-1)
    of_right = torch.polygamma(1, right + SHIFT) + near
    fraction = torch.where(negative, wide - wide.detach().round(), 0.5)
    return torch.where(negative, (math.pi / torch.sin(math.pi * fraction)) ** 2 - of_right, of_right).to(x.dtype)


def gelu_with_tail(x: torch.Tensor, approximate: str, gate: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """F.gelu cancels in 1 + erf and 1 + tanh. Even in F64, its slope is off by 0.4% at -16."""
    in_tail = (x < GELU_TAIL) & x.isfinite()
    tail, rest = torch.where(in_tail, x, GELU_TAIL), torch.where(in_tail, 0, x)
    return torch.where(in_tail, tail * gate(tail), F.gelu(rest, approximate=approximate))


def gelu(x: torch.Tensor) -> torch.Tensor:
    return gelu_with_tail(x, "none", lambda x: torch.erfc(-x / math.sqrt(2)) / 2)


def gelu_tanh(x: torch.Tensor) -> torch.Tensor:
    return gelu_with_tail(x, "tanh", lambda x: torch.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


def relu6(x: torch.Tensor) -> torch.Tensor:
    """At a NaN, F.relu6 stops the gradient in its vector loop, and passes it on in that loop's tail."""
    return torch.where((x > 0) & (x < 6), x, x.detach().clamp(0, 6))


def with_derivative(function, derivative):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return function(x)

        @staticmethod
        def backward(ctx, grad):
            return grad * derivative(*ctx.saved_tensors)

    return Function.apply


digamma = with_derivative(torch.digamma, trigamma)
lgamma = with_derivative(torch.lgamma, digamma)
