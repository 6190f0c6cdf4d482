"""The differential tester's draws for this family."""

import ctypes as C
import math

import torch
import torch.nn.functional as F
from binding import DTYPES, Tensor, array_of, dims
from random_ops import F64, I64, TORCH_DTYPES, axis_of, op


@op(1)
def create(c):
    dtype = c.r.choice([c.dtype, I64])
    start, step = c.r.randint(-5, 5), c.r.choice([1, 3, -2] if dtype == I64 else [1, 0.1, -0.75])
    end, shape, given = start + step * c.length(), c.shape(0, 3), (c.gt.ctx, DTYPES.index(dtype))
    if c.chance(0.5):
        c.apply(
            "arange", lambda: torch.arange(start, end, step, dtype=TORCH_DTYPES[dtype]), [], *given, start, end, step
        )
    else:
        c.apply("full", lambda: torch.full(shape, step, dtype=TORCH_DTYPES[dtype]), [], *given, dims(shape), step)


@op(2)
def copy(c):
    name = c.r.choice(["clone", "detach", "contiguous"])
    c.apply(name, getattr(torch.Tensor, name), [c.pick()])


@op(1)
def cast(c):
    x, to = c.pick(integers=True), c.r.choice(DTYPES)
    if to.kind != "f" and not (abs(x.array) < 2.0**62).all():
        to = F64  # out of range, PyTorch's result is undefined
    via = torch.float64 if to.kind == "f" else torch.int64
    c.apply("cast", lambda x: x.to(via).to(TORCH_DTYPES[to]), [x], DTYPES.index(to))


@op(8)
def view(c):
    x = c.pick(1, integers=True)
    rank = len(x.shape)
    a, b, new = axis_of(c, rank), axis_of(c, rank), axis_of(c, rank + 1)
    start = c.r.randint(-x.shape[a], x.shape[a])
    length = c.r.randint(0, -start if start < 0 else x.shape[a] - start)
    expanded = [c.length()] * (rank < 4) + [c.length() if n == 1 else c.r.choice([n, -1]) for n in x.shape]
    reshaped = c.r.sample([*x.shape[2:], c.r.choice([-1, math.prod(x.shape[:2])]), 1], max(rank, 2))
    choices = [("narrow", a, start, length), ("transpose", a, b), ("flatten", *sorted([a % rank, b % rank]))]
    choices += [("permute", c.r.sample(range(rank), rank)), ("expand", expanded), ("reshape", reshaped)]
    choices += [("squeeze", x.shape.index(1))] if 1 in x.shape else [("unsqueeze", new)]
    name, *options = c.r.choice(choices)
    given = [dims(o) if isinstance(o, list) else o for o in options]
    c.apply(name, lambda x: getattr(x, name)(*options), [x], *given)


@op(2)
def cut(c):
    x = c.pick(1, integers=True)
    axis = axis_of(c, len(x.shape))
    n = x.shape[axis]
    first = c.r.randint(0, n)
    lengths = [first, 0, n - first]
    if n and c.chance(0.5):
        name, count, given, f = "unbind", n, [], lambda x: x.unbind(axis)
    elif n % 2 == 0 and c.chance(0.5):
        name, count, given, f = "split", 2, [None], lambda x: x.tensor_split(2, axis)
    else:
        name, count, given, f = "split", 3, [array_of(C.c_int64, lengths)], lambda x: x.split(lengths, axis)
    parts = (Tensor * count)()
    getattr(c.gt, name)(x.handle, axis, *given, parts, count)
    for i in c.r.sample(range(count), min(count, 2)):
        c.apply(name, lambda x, i=i: f(x)[i], [x], handle=parts[i])


@op(2)
def join(c):
    name = c.r.choice(["cat", "stack"])
    x = c.pick(name == "cat", integers=True)
    axis, parts = axis_of(c, len(x.shape) + (name == "stack")), [x]
    for _ in range(c.r.randint(0, 3)):
        shape = list(x.shape)
        if name == "cat" and c.chance(0.6):
            shape[axis] = c.length()
        parts.append(c.of(shape, x.dtype))
    handle = getattr(c.gt, name)(array_of(Tensor, [p.handle for p in parts]), len(parts), axis)
    c.apply(name, lambda *parts: getattr(torch, name)(parts, axis), parts, handle=handle)


@op(1)
def pad(c):
    x = c.pick(1, integers=True)
    lengths, value = x.shape[c.r.randrange(len(x.shape)) :], c.r.choice([0, 3])
    before = [c.r.randint(-min(n, 2), 2) for n in lengths]
    after = [c.r.randint(-min(n + min(b, 0), 2), 2) for n, b in zip(lengths, before, strict=True)]
    amounts = [n for pair in reversed(list(zip(before, after, strict=True))) for n in pair]
    c.apply("pad", lambda x: F.pad(x, amounts, value=value), [x], dims(before), dims(after), value)


@op(1)
def pad_with(c):
    x, mode = c.pick(3, 5, filled=True), c.r.randrange(4)
    lengths = x.shape[2:]
    before = [c.r.randint(-(n > 2), min(n - 1, 3)) for n in lengths]
    after = [c.r.randint(0, min(n - 1 + min(b, 0), 3)) for n, b in zip(lengths, before, strict=True)]
    amounts = [n for pair in reversed(list(zip(before, after, strict=True))) for n in pair]
    name = ["constant", "reflect", "replicate", "circular"][mode]
    c.apply("pad_with", lambda x: F.pad(x, amounts, name), [x], dims(before), dims(after), mode)


@op(3)
def part(c):
    x = c.pick(1, integers=True)
    axis = axis_of(c, len(x.shape))
    n = x.shape[axis]
    bounds = c.r.randint(-n - 2, n + 2), c.r.randint(-n - 2, n + 2), c.r.choice([1, 1, 2, 3, -1, -2])
    taken = torch.tensor(range(n)[slice(*bounds)], dtype=torch.int64)
    shape = list(x.shape)
    shape[axis] = len(taken)
    if n and c.chance(0.4):
        index = c.r.randrange(-n, n)
        if c.chance(0.5):
            return c.apply("select", lambda x: x.select(axis, index), [x], axis, index)
        del shape[axis]
        operands = [x, c.of(shape, x.dtype)]
        return c.apply("select_scatter", lambda x, s: x.select_scatter(s, axis, index), operands, axis, index)
    if c.chance(0.5):
        return c.apply("slice", lambda x: x.index_select(axis, taken), [x], axis, *bounds)
    c.apply("slice_scatter", lambda x, s: x.index_copy(axis, taken, s), [x, c.of(shape, x.dtype)], axis, *bounds)


@op(2)
def reorder(c):
    x = c.pick(1, integers=True)
    axes = c.r.sample(range(len(x.shape)), c.r.randint(0, len(x.shape)))
    if c.chance(0.5):
        return c.apply("flip", lambda x: x.flip(axes), [x], dims(axes))
    shifts = [c.r.randint(-7, 7) for _ in axes or [0]]
    c.apply("roll", lambda x: x.roll(shifts, axes), [x], dims(shifts), dims(axes))


@op(2)
def matrix(c):
    name, offset = c.r.choice(["diagonal", "tril", "triu", "eye"]), c.r.randint(-3, 3)
    if name == "eye":
        sizes, dtype = (c.length(), c.length()), TORCH_DTYPES[c.dtype]
        return c.apply(name, lambda: torch.eye(*sizes, dtype=dtype), [], c.gt.ctx, DTYPES.index(c.dtype), *sizes)
    x = c.pick(2, integers=True)
    options = [offset, *c.r.sample(range(len(x.shape)), 2)] if name == "diagonal" else [offset]
    c.apply(name, lambda x: getattr(x, name)(*options), [x], *options)
