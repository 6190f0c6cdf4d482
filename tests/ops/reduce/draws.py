"""The differential tester's draws for this family."""

import math

import torch
from binding import ALL_AXES, dims
from random_ops import axis_of, op

REDUCTIONS = {  # in gt_reduction's order
    "sum": torch.sum,
    "asum": lambda x, *a: x.abs().sum(*a),
    "sumsq": lambda x, *a: x.square().sum(*a),
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "prod": torch.ops.aten.prod.dim_int,
    "l1": lambda x, *a: torch.linalg.vector_norm(x, 1, *a),
    "l2": lambda x, *a: torch.linalg.vector_norm(x, 2, *a),
    "logsum": lambda x, *a: x.sum(*a).log(),
    "logsumexp": torch.logsumexp,
}


def over_axes(c, x, f):
    """Draws axes and keepdims. PyTorch reads no axes as all of them, so `f` gets them merged into a last axis."""
    rank, keep, everything = len(x.shape), c.chance(0.5), c.chance(0.2)
    axes = c.r.sample(range(rank), rank if everything else c.r.randint(0, rank))
    rest = [i for i in range(rank) if i not in axes]
    merged = [x.shape[i] for i in rest] + [math.prod(x.shape[i] for i in axes)]
    shape = [1 if i in axes else n for i, n in enumerate(x.shape)] if keep else merged[:-1]
    given = ALL_AXES if everything else dims([i - rank * c.chance(0.3) for i in axes])
    return lambda x: f(x.permute(rest + axes).reshape(merged)).reshape(shape), given, keep


@op(9)
def reduce(c):
    kind, name = c.r.choice(list(enumerate(REDUCTIONS)))
    x, c.reduction = c.pick(integers=name in ("sum", "prod", "max", "min")), name
    coeff = c.r.choice([1, 1, -2, 0.5]) if x.dtype.kind == "f" else 1
    f, axes, keep = over_axes(c, x, lambda x: REDUCTIONS[name](x, -1) * coeff)
    if coeff == 1 and hasattr(c.gt, name):
        c.apply(name, f, [x], axes, keep)
    else:
        c.apply("reduce", f, [x], kind, axes, keep, coeff)


@op(1)
def var(c):
    x, correction = c.pick(), c.r.choice([0, 1, 1, 2, 0.5])
    f, axes, keep = over_axes(c, x, lambda x: x.var(-1, correction=correction))
    c.apply("var", f, [x], axes, keep, correction)


@op(3)
def along_axis(c):
    name = c.r.choice(["cumsum", "argmax", "argmin"])
    x = c.pick(integers=True)
    options = [axis_of(c, len(x.shape))] + [c.chance(0.5)] * name.startswith("arg")
    c.apply(name, lambda x: getattr(torch, name)(x, *options), [x], *options)
