"""The differential tester's draws for this family."""

import math

import exact
import torch
import torch.nn.functional as F
from random_ops import I64, U8, broadcastable, op
from table import TEST


@op(20)
def table_row(c):
    """Any elementwise row of the op table, on floats of any shape, with its own parameters."""
    row = c.r.choice([row for row in c.rows if row.call])
    first = c.pick()
    shape = [c.length() if n == 1 else n for n in first.shape]
    dtypes = [{"mask": U8, "index": I64, "listed": I64}.get(x.kind, first.dtype) for x in row.inputs[TEST]]
    operands = [c.of(broadcastable(c, shape), dtype) for dtype in dtypes[1:]]
    operands.insert(0, first if dtypes[0] == first.dtype else c.of(first.shape, dtypes[0]))
    if len(set(dtypes)) == 1:
        c.r.shuffle(operands)
    name = row.call.partition("(")[0]
    function = name.removeprefix("gt_")
    handle = eval(row.call, {name: getattr(c.gt, function), "x": [x.handle for x in operands], "p": row.parameters})
    c.apply(function, lambda *x: row.function(*x, *row.parameters), operands, handle=handle)


@op(3)
def with_number(c):
    name, f = c.r.choice(
        [("add_scalar", torch.add), ("scale", torch.mul), ("pow_scalar", torch.pow), ("leaky_relu", F.leaky_relu)]
    )
    x = c.pick(integers=name in ("add_scalar", "scale"))
    p = c.r.choice([0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.5, 0.01] if x.dtype.kind == "f" else [0, 1, 3])
    c.apply(name, lambda x: f(x, p), [x], p)


@op(1)
def clamp(c):
    low, high = c.r.choice([-math.inf, -1, 0, 0.5, 2]), c.r.choice([math.inf, 1, 0, 0.5, -2])
    c.apply("clamp", lambda x: x.clamp(low, high), [c.pick()], low, high)


@op(7)
def binary(c):
    name = c.r.choice("add sub mul div pow maximum minimum".split() * 3 + "eq ne lt le gt ge".split())
    a = c.pick(integers=name not in ("div", "pow"))
    operands = [a, c.of(broadcastable(c, [c.length() if n == 1 else n for n in a.shape]), a.dtype)]
    c.r.shuffle(operands)
    c.apply(name, getattr(torch, name), operands)


@op(1)
def where(c):
    a = c.pick(integers=True)
    operands = [c.of(broadcastable(c, a.shape), U8), a, c.of(broadcastable(c, a.shape), a.dtype)]
    c.apply("where", lambda m, a, b: torch.where(m != 0, a, b), operands)


@op(1)
def whole_numbers(c):
    x = c.pick(integers=True)
    if x.dtype.kind == "f":
        return c.apply("digamma", exact.digamma, [x])
    name = c.r.choice(["floor_divide", "remainder", "sign", "floor", "round"])
    divisor = [c.of(broadcastable(c, x.shape), x.dtype)] * (name in ("floor_divide", "remainder"))
    c.apply(name, getattr(torch, name), [x, *divisor])
