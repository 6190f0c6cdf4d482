"""The differential tester's draws for the family of tests/ops/products.c."""

import torch
import torch.nn.functional as F
from binding import Attention
from random_ops import U8, broadcastable, op, optional


@op(3)
def matmul(c):
    a = c.pick(1)
    batch = broadcastable(c, [c.length() if n == 1 else n for n in a.shape[:-2]])
    shape = [a.shape[-1]] if c.chance(0.2) else [*batch, a.shape[-1], c.length()]
    c.apply("matmul", torch.matmul, [a, c.of(shape, a.dtype)])


@op(2)
def linear(c):
    x, out = c.pick(1), c.length()
    c.apply("linear", F.linear, [x, c.of([out, x.shape[-1]], x.dtype), optional(c, [out], x)])


@op(3)
def attention(c):
    q, keys = c.pick(2, 4), c.length()
    k = c.of([*broadcastable(c, q.shape[:-2]), keys, q.shape[-1]], q.dtype)
    v = c.of([*broadcastable(c, q.shape[:-2]), keys, c.length()], q.dtype)
    mask = c.of(broadcastable(c, [*q.shape[:-1], keys]), c.r.choice([U8, q.dtype])) if c.chance(0.4) else None
    causal, scale = c.chance(0.4), c.r.choice([0, 0, 0.5, 2])

    def run(q, k, v, mask):
        bias = q.new_zeros(q.shape[-2], keys)
        if mask is not None:
            bias = bias + (mask if mask.is_floating_point() else (mask != 0).to(q.dtype).log())
        if causal:
            bias = bias + q.new_ones(q.shape[-2], keys).tril().log()
        # The one backend with second derivatives.
        return torch._scaled_dot_product_attention_math(q, k, v, bias, scale=scale or max(q.shape[-1], 1) ** -0.5)[0]

    handle = c.gt.attention(q.handle, k.handle, v.handle, Attention(c.handle(mask), causal, scale, 0))
    c.causal = causal and not mask
    c.apply("attention", run, [q, k, v, mask], handle=handle)
