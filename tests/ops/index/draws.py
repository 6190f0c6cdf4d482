"""The differential tester's draws for this family."""

import ctypes as C

import torch.nn.functional as F
from binding import Tensor
from random_ops import axis_of, op


@op(4)
def index(c):
    name = c.r.choice(["index_select", "embedding", "gather", "scatter_add"])
    if name == "embedding":
        x = c.pick(2, 2, filled=True)
        return c.apply(name, lambda x, i: F.embedding(i, x), [x, c.indices(c.shape(0, 2), x.shape[0])])
    x = c.pick(1, integers=True)
    axis = axis_of(c, len(x.shape))
    shape = [c.r.choice([n, n, c.r.randint(0, n)]) for n in x.shape]
    shape[axis] = c.length() if x.shape[axis] else 0
    operands = [x, c.indices([shape[axis]] if name == "index_select" else shape, x.shape[axis])]
    if name == "scatter_add":
        operands.append(c.of(shape, x.dtype))
    handle = getattr(c.gt, name)(x.handle, axis, *[o.handle for o in operands[1:]])
    c.apply(name, lambda x, *rest: getattr(x, name)(axis, *rest), operands, handle=handle)


@op(2)
def sort(c):
    """PyTorch's topk leaves the order of ties open, so the start of its stable sort stands for it."""
    x, descending, found = c.pick(1, integers=True), c.chance(0.5), Tensor()
    axis = axis_of(c, len(x.shape))
    name, k = ("sort", x.shape[axis]) if c.chance(0.5) else ("topk", c.r.randint(0, x.shape[axis]))

    def first(x, output):
        return x.sort(dim=axis, descending=descending, stable=True)[output].narrow(axis, 0, k)

    c.apply(name, lambda x: first(x, 0), [x], *[k] * (name == "topk"), axis, descending, C.byref(found))
    c.apply(name, lambda x: first(x, 1), [x], handle=found)
