"""The differential tester's draws for this family."""

import torch
import torch.nn.functional as F
from binding import Tensor, dims
from random_ops import axis_of, op, optional


@op(2)
def softmax(c):
    name, x = c.r.choice(["softmax", "log_softmax"]), c.pick()
    axis = axis_of(c, len(x.shape))
    c.apply(name, lambda x: getattr(torch, name)(x, axis), [x], axis)


def with_weight(weight, *bias):
    """Given a bias without a weight, PyTorch's norms leave the bias out of second derivatives."""
    return torch.ones_like(bias[0]) if weight is None and bias and bias[0] is not None else weight, *bias


@op(3)
def norm(c):
    x, eps = c.pick(1), c.r.choice([1e-5, 1e-2, 1])
    shape = x.shape[c.r.randrange(len(x.shape)) :]
    name, count = c.r.choice([("layer_norm", 2), ("rms_norm", 1)])
    affine = [optional(c, shape, x) for _ in range(count)]
    handle = getattr(c.gt, name)(x.handle, dims(shape), *map(c.handle, affine), eps)
    c.apply(name, lambda x, *a: getattr(F, name)(x, shape, *with_weight(*a), eps), [x, *affine], handle=handle)


@op(2)
def group_norm(c):
    x, eps = c.pick(2, filled=True), c.r.choice([1e-5, 1e-2, 1])
    groups = c.r.choice([n for n in range(1, x.shape[1] + 1) if x.shape[1] % n == 0])
    affine = [optional(c, x.shape[1:2], x) for _ in range(2)]
    handle = c.gt.group_norm(x.handle, groups, *map(c.handle, affine), eps)

    def run(x, weight, bias):
        if all(t is None or (t.abs() < 1e4).all() for t in (x, weight)):
            return torch.group_norm(x, groups, *with_weight(weight, bias), eps)
        # PyTorch folds the mean into the bias, which cancels for a large x and is NaN for an infinite weight.
        grouped = x.reshape(len(x), groups, -1)
        y = F.layer_norm(grouped, grouped.shape[2:], eps=eps).reshape(x.shape).movedim(1, -1)
        y = y if weight is None else y * weight
        return (y if bias is None else y + bias).movedim(-1, 1)

    c.apply("group_norm", run, [x, *affine], handle=handle)


@op(2)
def batch_norm(c):
    x = c.pick(2, filled=True)
    options = training, _, _ = c.chance(0.6), c.r.choice([0, 0.1, 1]), c.r.choice([1e-5, 0.1])
    channels, tracks = x.shape[1:2], not training or c.chance(0.7)
    before = [c.leaf(c.rng.uniform(0.5, 2, channels).astype(x.dtype), False) if tracks else None for _ in range(2)]
    running = [c.gt.clone(s.handle) if s else Tensor() for s in before]
    affine = [optional(c, channels, x) for _ in range(2)]

    def run(x, mean, variance, *affine):
        moved = [s.clone() if tracks else None for s in (mean, variance)]
        y = F.batch_norm(x, *moved, *with_weight(*affine), *options)
        # PyTorch's backward misreads a gradient with unusual strides on axes of length 1; flattening resets them.
        return y.flatten().reshape(y.shape), *moved

    handles = [c.gt.batch_norm(x.handle, *running, *map(c.handle, affine), *options), *running]
    for i in (0, 1, 2) if tracks and training else (0,):
        c.apply("batch_norm", lambda *a, i=i: run(*a)[i], [x, *before, *affine], handle=handles[i])


@op(1)
def dropout(c):
    """Only where no draw matters, as the random streams differ."""
    p, training = c.r.choice([(0, True), (1, True), (0.5, False)])
    c.apply("dropout", lambda x: F.dropout(x, p, training), [c.pick()], p, training)
