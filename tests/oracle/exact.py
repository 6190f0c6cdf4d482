"""Stand-ins for PyTorch functions whose derivatives are too coarse, or too unsteady, to judge ours by."""

import torch

SHIFT = 30


def trigamma(x: torch.Tensor) -> torch.Tensor:
    """torch.polygamma(1, x) cuts its series short, and is off by up to 5e-10 near 0. Further out it is exact."""
    wide = x.double()
    return (torch.polygamma(1, wide + SHIFT) + sum((wide + k) ** -2 for k in range(SHIFT))).to(x.dtype)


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
