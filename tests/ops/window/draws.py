"""The differential tester's draws for this family."""

import ctypes as C
import math

import numpy as np
import torch
import torch.nn.functional as F
from binding import Conv, Interpolate, Tensor, Window, dims
from random_ops import op, optional


@op(1)
def global_pool(c):
    x = c.pick(3, filled=True)
    if c.chance(0.5):
        c.apply("global_avg_pool", lambda x: x.flatten(2).mean(2), [x])
    else:
        c.apply("global_max_pool", lambda x: F.adaptive_max_pool1d(x.flatten(2), 1).squeeze(2), [x])


def draw_window(c, x, dilates):
    """Sizes, strides, paddings and dilations. Windows fit the input, so none is empty."""
    dilation = [c.r.choice([1, 1, 2]) if dilates else 1 for _ in x.shape[2:]]
    size = [c.r.randint(1, min(4, (n - 1) // d + 1)) for n, d in zip(x.shape[2:], dilation, strict=True)]
    return size, [c.r.choice([1, 1, 2, 3]) for _ in size], [c.r.randint(0, k // 2) for k in size], dilation


@op(4)
def pool(c):
    x, is_max, ceil, counts = c.pick(3, 5, filled=True), c.chance(0.6), c.chance(0.4), c.chance(0.5)
    extents, d = draw_window(c, x, is_max), len(x.shape) - 2
    window = Window(*map(dims, extents), ceil)
    if not is_max:
        average = getattr(F, f"avg_pool{d}d")
        return c.apply("avg_pool", lambda x: average(x, *extents[:3], ceil, counts), [x], window, counts)
    f, found = getattr(F, f"max_pool{d}d_with_indices"), Tensor()
    y = c.apply("max_pool", lambda x: f(x, *extents, ceil)[0], [x], window, C.byref(found))
    at = c.apply("max_pool", lambda x: f(x, *extents, ceil)[1], [x], handle=found)
    if c.chance(0.5):
        return
    adds = c.chance(0.5)

    def unpool(y, at):
        y, at = y.flatten(2), at.flatten(2)
        zeros = y.new_zeros(*x.shape[:2], math.prod(x.shape[2:]))
        if adds:
            return zeros.scatter_add(2, at, y).reshape(x.shape)
        # PyTorch's max_unpool leaves open which of a repeated index's values stays.
        last = zeros.long().scatter_reduce(2, at, torch.arange(1, y.shape[2] + 1).expand_as(at), "amax")
        return F.pad(y, (1, 0)).gather(2, last).reshape(x.shape)

    c.apply("max_unpool", unpool, [y, at], dims(x.shape[2:]), adds)


@op(5)
def conv(c):
    x = c.pick(3, 5, filled=True)
    size, stride, _, dilation = draw_window(c, x, True)
    padding, channels = [c.r.randint(0, 2) for _ in size], x.shape[1]
    groups = c.r.choice([1] + [g for g in range(1, channels + 1) if channels % g == 0])
    out = max(c.length(), 1) if groups == 1 else c.r.randint(1, 3)
    options, bias = Conv(dims(stride), dims(padding), dims(dilation), groups), optional(c, [out * groups], x)
    if c.chance(0.6):
        f, weight = getattr(F, f"conv{len(size)}d"), c.of([out * groups, channels // groups, *size], x.dtype)
        return c.apply("conv", lambda *a: f(*a, stride, padding, dilation, groups), [x, weight, bias], options)
    f, operands = getattr(F, f"conv_transpose{len(size)}d"), [x, c.of([channels, out, *size], x.dtype), bias]
    padding = [min(p, (n - 1) // 2) for p, n in zip(padding, x.shape[2:], strict=True)]
    options.padding, extra = dims(padding), [c.r.randrange(s) for s in stride]
    c.apply(
        "conv_transpose", lambda *a: f(*a, stride, padding, extra, groups, dilation), operands, options, dims(extra)
    )


def nearest_is_consistent(x, target):
    """Whether PyTorch's gradient goes to the elements that its forward pass reads.

    At a few sizes, such as 28 to 92 in F64, it does not. gradtape picks those of the backward pass.
    """
    offsets = torch.arange(math.prod(x.shape[2:]), dtype=x.twin.dtype).reshape(1, 1, *x.shape[2:]).requires_grad_()
    read = F.interpolate(offsets, **target)
    seed = torch.arange(1, read.numel() + 1, dtype=read.dtype).reshape(read.shape) % 61
    expected = seed.new_zeros(offsets.numel()).index_add(0, read.flatten().long(), seed.flatten())
    return torch.equal(torch.autograd.grad(read, offsets, seed)[0].flatten(), expected)


@op(3)
def interpolate(c):
    x = c.pick(3, 5, filled=True)
    lengths = x.shape[2:]
    if c.chance(0.5):
        target = {"size": [c.r.choice([n, 2 * n, max(c.length(), 1)]) for n in lengths]}
        options = Interpolate(size=dims(target["size"]))
    else:
        choices = [[f for f in (0.3, 0.5, 0.75, 1.0, 1.1, 1.5, 1.7, 2.0, 2.1, 3.0) if n * f >= 1] for n in lengths]
        target = {"scale_factor": tuple(map(c.r.choice, choices))}
        options = Interpolate(scale_factor=target["scale_factor"])
    # PyTorch's linear modes multiply a neighbour that is not finite by a weight of 0.
    if np.isfinite(x.array).all() and c.chance(0.6):
        options.mode, options.align_corners = 1, c.chance(0.5)
        target |= {"mode": ["linear", "bilinear", "trilinear"][len(lengths) - 1]}
        target |= {"align_corners": options.align_corners}
    elif not nearest_is_consistent(x, target):
        return
    c.apply("interpolate", lambda x: F.interpolate(x, **target), [x], options)
