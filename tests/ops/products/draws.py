"""The differential tester's draws for this family."""

import torch
import torch.nn.functional as F
from binding import Attention, Rope
from random_ops import U8, broadcastable, op, optional


@op(3)
def matmul(c):
    a = c.pick(1)
    batch = broadcastable(c, [c.length() if n == 1 else n for n in a.shape[:-2]])
    shape = [a.shape[-1]] if c.chance(0.2) else [*batch, a.shape[-1], c.length()]
    c.apply("matmul", torch.matmul, [a, c.of(shape, a.dtype)])


@op(1)
def tiny_matmul(c):
    """A batch that is long enough to fill the lanes of a vector."""
    a = c.pick(2, 3)
    batch = [c.r.randint(16, 40), *broadcastable(c, a.shape[:-2])]
    b = c.of([*batch, a.shape[-1], c.r.randint(1, 4)], a.dtype)
    c.apply("matmul", torch.matmul, [a, b])


@op(2)
def linear(c):
    x, out = c.pick(1), c.length()
    c.apply("linear", F.linear, [x, c.of([out, x.shape[-1]], x.dtype), optional(c, [out], x)])


def attend(q, k, v, mask, offset, scale):
    """`offset` is None without causality."""
    bias = q.new_zeros(q.shape[-2], k.shape[-2])
    seen = torch.ones_like(bias, dtype=torch.bool)
    if offset is not None:
        seen = seen.tril(offset)
    if mask is not None and mask.is_floating_point():
        bias = bias + mask
    elif mask is not None:
        seen = seen & (mask != 0)
    scale = scale or max(q.shape[-1], 1) ** -0.5
    if seen.all() or all(x.isfinite().all() for x in (q, k, v, bias)):
        # The one backend with second derivatives.
        return torch._scaled_dot_product_attention_math(q, k, v, bias + seen.to(q.dtype).log(), scale=scale)[0]
    # It would let a hidden NaN through.
    weights = torch._safe_softmax(torch.where(seen, scale * q @ k.mT + bias, -torch.inf), -1)
    return torch.where(seen[..., None], weights[..., None] * v[..., None, :, :], 0).sum(-2)


def attention_operands(c, q, key_batch):
    keys = c.length()
    k = c.of([*broadcastable(c, key_batch), keys, q.shape[-1]], q.dtype)
    v = c.of([*broadcastable(c, key_batch), keys, c.length()], q.dtype)
    mask = c.of(broadcastable(c, [*q.shape[:-1], keys]), c.r.choice([U8, q.dtype])) if c.chance(0.4) else None
    return k, v, mask


@op(3)
def attention(c):
    q = c.pick(2, 4)
    k, v, mask = attention_operands(c, q, q.shape[:-2])
    causal, scale = c.chance(0.4), c.r.choice([0, 0, 0.5, 2])
    handle = c.gt.attention(q.handle, k.handle, v.handle, Attention(c.handle(mask), causal, scale, 0))
    c.apply("attention", lambda *x: attend(*x, 0 if causal else None, scale), [q, k, v, mask], handle=handle)


@op(2)
def grouped_attention(c):
    q = c.pick(3, 4, filled=True)
    heads = q.shape[-3]
    groups = c.r.choice([n for n in range(1, heads + 1) if heads % n == 0])
    k, v, mask = attention_operands(c, q, [*q.shape[:-3], groups])
    offset = c.r.randint(-2, 5) if c.chance(0.6) else None

    def repeated(x):
        return x.repeat_interleave(heads // x.shape[-3], -3) if x.ndim > 2 else x

    def run(q, k, v, mask):
        return attend(q, repeated(k), repeated(v), mask, offset, 0)

    options = Attention(c.handle(mask), causal=offset is not None, causal_offset=offset or 0, grouped=True)
    c.apply("attention", run, [q, k, v, mask], handle=c.gt.attention(q.handle, k.handle, v.handle, options))


@op(2)
def rope(c):
    x = c.pick(2)
    if x.shape[-1] % 2:
        x = c.of([*x.shape[:-1], x.shape[-1] + 1], x.dtype)
    base, offset, interleaved = c.r.choice([0, 100, 5e5]), c.r.choice([0, 0, 7, -3, 1000]), c.chance(0.5)
    position = c.indices([1] * c.r.randint(0, 1), 500) if c.chance(0.4) else None

    def run(x, position):
        first = offset if position is None else offset + int(position)
        length, width = x.shape[-2:]
        frequencies = (base or 1e4) ** (torch.arange(0, width, 2, dtype=torch.float64) / -width)
        angles = torch.outer(torch.arange(length, dtype=torch.float64) + first, frequencies)
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        a, b = (x[..., ::2], x[..., 1::2]) if interleaved else (x[..., : width // 2], x[..., width // 2 :])
        return torch.stack([a * cos - b * sin, a * sin + b * cos], -1 if interleaved else -2).flatten(-2)

    handle = c.gt.rope(x.handle, Rope(base, offset, interleaved, c.handle(position)))
    c.apply("rope", run, [x, position], handle=handle)
