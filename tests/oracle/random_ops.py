"""The ops of the differential tester. Each draws operands and options, and adds one op to a case in both libraries."""

import ctypes as C
import math

import torch
import torch.nn.functional as F
from binding import ALL_AXES, DTYPES, Attention, Conv, CrossEntropy, Tensor, Window, array_of, dims

F32, F64, I64, U8 = DTYPES
TORCH_DTYPES = dict(zip(DTYPES, (torch.float32, torch.float64, torch.int64, torch.uint8), strict=True))
OPS = []

UNARY = {name: getattr(torch, name) for name in "neg abs sqrt rsqrt exp log log1p sin cos erf tanh sigmoid".split()}
UNARY |= {name: getattr(F, name) for name in "relu softplus silu gelu".split()}
UNARY |= {"gelu_tanh": lambda x: F.gelu(x, approximate="tanh"), "clone": torch.clone, "detach": torch.detach}
UNARY |= {"contiguous": torch.Tensor.contiguous}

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


def op(weight):
    return lambda draw: OPS.extend([draw] * weight)


def axis_of(c, rank):
    return c.r.randrange(-max(rank, 1), max(rank, 1))


def broadcastable(c, shape):
    return [1 if c.chance(0.2) else n for n in shape[c.r.choice([0, 0, c.r.randint(0, len(shape))]) :]]


def optional(c, shape, like):
    return c.of(shape, like.dtype) if c.chance(0.7) else None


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


@op(12)
def unary(c):
    name = c.r.choice(list(UNARY))
    c.apply(name, UNARY[name], [c.pick()])


@op(4)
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


@op(10)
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
def cast(c):
    x, to = c.pick(integers=True), c.r.choice(DTYPES)
    if to.kind != "f" and not (abs(x.array) < 2.0**62).all():
        to = F64  # out of range, PyTorch's result is undefined
    via = torch.float64 if to.kind == "f" else torch.int64
    c.apply("cast", lambda x: x.to(via).to(TORCH_DTYPES[to]), [x], DTYPES.index(to))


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


@op(4)
def along_axis(c):
    name = c.r.choice(["softmax", "log_softmax", "cumsum", "argmax", "argmin"])
    x = c.pick(integers="soft" not in name)
    options = [axis_of(c, len(x.shape))] + [c.chance(0.5)] * name.startswith("arg")
    c.apply(name, lambda x: getattr(torch, name)(x, *options), [x], *options)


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


@op(2)
def pointwise_loss(c):
    x = c.pick()
    name, f = c.r.choice([("mse_loss", F.mse_loss), ("bce_with_logits", F.binary_cross_entropy_with_logits)])
    c.apply(name, f, [x, c.of(x.shape, x.dtype)])


@op(2)
def cross_entropy(c):
    x = c.pick(2, 2, filled=c.chance(0.9))
    if x.shape[1] == 0:
        return
    operands = [x, c.indices(x.shape[:1], x.shape[1])]
    if c.chance(0.3):
        return c.apply("cross_entropy", F.cross_entropy, operands)
    o = CrossEntropy(c.chance(0.5), dims([c.r.randint(0, 2)] * c.chance(0.5)), c.r.choice([0, 0.1, 1]))
    ignored = o.ignored.at[0] if o.ignored.count else -100
    options = {"ignore_index": ignored, "reduction": "none" if o.per_sample else "mean"}
    c.apply("cross_entropy_with", lambda *a: F.cross_entropy(*a, label_smoothing=o.smoothing, **options), operands, o)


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
