#!/usr/bin/env python3
"""Writes fixtures/ops.txt: for each row of op_table.c, its inputs, PyTorch's result, and the gradients of its F64
inputs for the seed cos(1), cos(2), ... A tensor is its gt_dtype, its rank, its shape and its values."""

import zlib
from pathlib import Path

import torch
import torch.nn.functional as F

torch.set_default_dtype(torch.float64)
attend = F.scaled_dot_product_attention


def real(*shape):
    """Distinct and away from 0, so that no finite difference crosses a kink."""
    count = torch.Size(shape).numel()
    sizes = (torch.randperm(count) + 0.2 + 0.6 * torch.rand(count)) / count * 1.8 + 0.1
    return (sizes * (2 * torch.randint(2, (count,)) - 1)).round(decimals=4).reshape(shape)


def positive(*shape):
    return real(*shape).abs()


def index(end, *shape):
    return torch.randint(end, shape)


def mask(*shape):
    return index(2, *shape).to(torch.uint8)


ROWS = {
    "add": lambda: (torch.add, real(2, 1, 3), real(2, 3)),
    "sub": lambda: (torch.sub, real(2, 1, 3), real(2, 3)),
    "mul": lambda: (torch.mul, real(2, 1, 3), real(2, 3)),
    "div": lambda: (torch.div, real(2, 1, 3), real(2, 3)),
    "maximum": lambda: (torch.maximum, real(2, 1, 3), real(2, 3)),
    "minimum": lambda: (torch.minimum, real(2, 1, 3), real(2, 3)),
    "eq": lambda: (torch.eq, real(2, 1, 3), real(2, 3)),
    "ne": lambda: (torch.ne, real(2, 1, 3), real(2, 3)),
    "lt": lambda: (torch.lt, real(2, 1, 3), real(2, 3)),
    "le": lambda: (torch.le, real(2, 1, 3), real(2, 3)),
    "gt": lambda: (torch.gt, real(2, 1, 3), real(2, 3)),
    "ge": lambda: (torch.ge, real(2, 1, 3), real(2, 3)),
    "pow": lambda: (torch.pow, positive(2, 3), real(3)),
    "mul_scalars": lambda: (torch.mul, real(), real()),
    "integer_arithmetic": lambda: (
        lambda a, b: torch.minimum(torch.maximum(a * b - b, a + 1), b * 3),
        index(9, 2, 3),
        index(9, 3),
    ),
    "integer_compare": lambda: (lambda a, b: torch.where((a < b) | (a >= 3), a, b), index(4, 3, 3), index(4, 3)),
    "where": lambda: (lambda c, a, b: torch.where(c.bool(), a, b), mask(2, 3), real(3), real(2, 1)),
    "neg": lambda: (torch.neg, real(2, 3)),
    "abs": lambda: (torch.abs, real(2, 3)),
    "exp": lambda: (torch.exp, real(2, 3)),
    "sin": lambda: (torch.sin, real(2, 3)),
    "cos": lambda: (torch.cos, real(2, 3)),
    "erf": lambda: (torch.erf, real(2, 3)),
    "tanh": lambda: (torch.tanh, real(2, 3)),
    "sigmoid": lambda: (torch.sigmoid, real(2, 3)),
    "relu": lambda: (torch.relu, real(2, 3)),
    "clone": lambda: (torch.clone, real(2, 3)),
    "sqrt": lambda: (torch.sqrt, positive(2, 3)),
    "rsqrt": lambda: (torch.rsqrt, positive(2, 3)),
    "log": lambda: (torch.log, positive(2, 3)),
    "log1p": lambda: (torch.log1p, positive(2, 3)),
    "silu": lambda: (F.silu, real(2, 3)),
    "gelu": lambda: (F.gelu, real(2, 3)),
    "softplus": lambda: (F.softplus, real(3, 3) * 14),
    "gelu_tanh": lambda: (lambda x: F.gelu(x, approximate="tanh"), real(2, 3, 4)),
    "leaky_relu": lambda: (lambda x: F.leaky_relu(x, 0.2), real(2, 3, 4)),
    "clamp": lambda: (lambda x: x.clamp(-0.5, 0.7), real(2, 3, 4)),
    "add_scalar": lambda: (lambda x: x + 1.5, real(2, 3, 4)),
    "scale": lambda: (lambda x: x * -2.5, real(2, 3, 4)),
    "pow_scalar": lambda: (lambda x: x**2.5, positive(2, 3)),
    "cube": lambda: (lambda x: x**3, real(2, 3, 4)),
    "power_zero": lambda: (lambda x: x**0, real(2, 3, 4)),
    "sum": lambda: (lambda x: x.sum((0, -1), True), real(2, 3, 4)),
    "mean": lambda: (lambda x: x.mean(1), real(2, 3, 4)),
    "mean_all": lambda: (lambda x: x.mean(), real(2, 3, 4)),
    "max": lambda: (lambda x: x.amax((0, 2)), real(2, 3, 4)),
    "min": lambda: (lambda x: x.amin(1, True), real(2, 3, 4)),
    "logsumexp": lambda: (lambda x: x.logsumexp((0, 2)), real(2, 3, 4)),
    "reduce_asum": lambda: (lambda x: 1.5 * x.abs().sum((0, 1)), real(2, 3, 4)),
    "reduce_l1": lambda: (lambda x: 1.5 * x.norm(1, (0, 1)), real(2, 3, 4)),
    "reduce_sumsq": lambda: (lambda x: 1.5 * x.square().sum((0, 1)), real(2, 3, 4)),
    "reduce_l2": lambda: (lambda x: 1.5 * x.norm(2, (0, 1)), real(2, 3, 4)),
    "reduce_prod": lambda: (lambda x: 1.5 * x.prod(0).prod(0), real(2, 3, 4)),
    "reduce_logsum": lambda: (lambda x: 1.5 * x.sum((0, 1)).log(), positive(2, 3, 4)),
    "integer_reductions": lambda: (lambda x: x.sum(1) + x.amax(1) - x.cumsum(0).argmin(1), index(9, 3, 5)),
    "var": lambda: (lambda x: x.var((0, 2), keepdim=True), real(2, 3, 4)),
    "argmax": lambda: (lambda x: x.argmax(1), real(2, 3, 4)),
    "argmin": lambda: (lambda x: x.argmin(-1, True), real(2, 3, 4)),
    "cumsum": lambda: (lambda x: x.cumsum(1), real(2, 3, 4)),
    "cumsum_last": lambda: (lambda x: x.cumsum(-1), real(2, 3, 4)),
    "narrow": lambda: (lambda x: x.narrow(2, -3, 2), real(2, 3, 4)),
    "overlapping_narrows": lambda: (lambda x: x[..., :3] * x[..., 1:] * x[:, 1:2, 1:2], real(2, 3, 4)),
    "squeeze": lambda: (lambda x: x.squeeze(1), real(2, 1, 3)),
    "unsqueeze": lambda: (lambda x: x.unsqueeze(-2), real(2, 3, 4)),
    "permute": lambda: (lambda x: x.permute(2, 0, 1), real(2, 3, 4)),
    "transpose": lambda: (lambda x: x.transpose(0, -1), real(2, 3, 4)),
    "expand": lambda: (lambda x: x.expand(2, -1, 3), real(2, 1)),
    "reshape": lambda: (lambda x: x.reshape(3, -1, 2), real(2, 3, 4)),
    "flatten": lambda: (lambda x: x.flatten(1, 2), real(2, 3, 4)),
    "contiguous": lambda: (lambda x: x.contiguous(), real(2, 3, 4)),
    "cast": lambda: (lambda x: x.clone(), real(2, 3, 4)),
    "cast_to_integers": lambda: (lambda x: x.long(), real(2, 3, 4)),
    "pad": lambda: (lambda x: F.pad(x, (-1, 2, 1, 0), value=0.5), real(2, 3, 4)),
    "softmax": lambda: (lambda x: x.softmax(1), real(2, 3, 4)),
    "log_softmax": lambda: (lambda x: x.log_softmax(-1), real(2, 3, 4)),
    "dropout_off": lambda: (lambda x: F.dropout(x, 0.5, False), real(2, 3, 4)),
    "global_avg_pool": lambda: (lambda x: x.mean((2, 3)), real(2, 2, 2, 3)),
    "global_max_pool": lambda: (lambda x: x.amax((2, 3)), real(2, 2, 2, 3)),
    "max_pool_1d": lambda: (lambda x: F.max_pool1d(x, 2, 2, 0, 2, True), real(2, 2, 6)),
    "max_pool_2d": lambda: (lambda x: F.max_pool2d(x, (3, 2), (2, 1), 1), real(1, 2, 4, 4)),
    "max_pool_3d": lambda: (lambda x: F.max_pool3d(x, 2, ceil_mode=True), real(1, 1, 3, 4, 3)),
    "avg_pool": lambda: (lambda x: F.avg_pool2d(x, 3, 2, 1, True), real(1, 2, 4, 5)),
    "avg_pool_inside": lambda: (lambda x: F.avg_pool1d(x, 3, 1, 1, False, False), real(2, 3, 4)),
    "plain_layer_norm": lambda: (lambda x: F.layer_norm(x, (3, 4)), real(2, 3, 4)),
    "unbind": lambda: (lambda x: x[:, 0] * x[:, 2], real(2, 3, 4)),
    "split": lambda: (lambda x: x[..., :1] * x[..., 1:], real(2, 3, 4)),
    "cat": lambda: (lambda *x: torch.cat(x, 1), real(2, 1, 2), real(2, 3, 2)),
    "stack": lambda: (lambda *x: torch.stack(x, -1), real(2, 3), real(2, 3)),
    "index_select": lambda: (lambda x, i: x.index_select(1, i), real(2, 3, 4), index(3, 5)),
    "embedding": lambda: (lambda x, i: x[i], real(4, 3), index(4, 2, 3)),
    "gather": lambda: (lambda x, i: x.gather(1, i), real(2, 3, 4), index(3, 2, 4, 2)),
    "scatter_add": lambda: (lambda x, i, s: x.scatter_add(0, i, s[:4]), real(3, 3), index(3, 4, 2), real(5, 2)),
    "max_unpool_set": lambda: (
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(4, 5)),
        real(1, 2, 4, 5),
    ),
    "max_unpool_add": lambda: (
        lambda x, i: x.new_zeros(1, 2, 3).scatter_add(2, i, x),
        real(1, 2, 4),
        index(3, 1, 2, 4),
    ),
    "matmul": lambda: (torch.matmul, real(3, 4), real(4, 2)),
    "matmul_batched": lambda: (torch.matmul, real(2, 1, 2, 3), real(2, 3, 2)),
    "matmul_rows": lambda: (torch.matmul, real(2, 3, 4), real(4, 2)),
    "matmul_dot": lambda: (torch.matmul, real(5), real(5)),
    "matmul_vector": lambda: (torch.matmul, real(3), real(2, 3, 4)),
    "linear": lambda: (F.linear, real(3, 4), real(2, 4), real(2)),
    "linear_rows": lambda: (F.linear, real(2, 3, 4), real(2, 4)),
    "conv_1d": lambda: (lambda x, w: F.conv1d(x, w, None, 1, 0, 2, 2), real(2, 4, 5), real(4, 2, 2)),
    "conv_2d": lambda: (lambda *x: F.conv2d(*x, (2, 1), 1), real(2, 2, 3, 3), real(3, 2, 3, 2), real(3)),
    "conv_3d": lambda: (lambda *x: F.conv3d(*x, 1, (1, 0, 0)), real(1, 2, 2, 3, 2), real(2, 2, 2, 2, 2), real(2)),
    "conv_depthwise": lambda: (lambda *x: F.conv2d(*x, 1, 1, 1, 3), real(2, 3, 2, 3), real(3, 1, 2, 3), real(3)),
    "conv_transpose": lambda: (
        lambda *x: F.conv_transpose2d(*x, 2, 1, (1, 0)),
        real(1, 2, 2, 3),
        real(2, 3, 3, 2),
        real(3),
    ),
    "layer_norm": lambda: (lambda x, w, b: F.layer_norm(x, (4,), w, b), real(2, 3, 4), real(4), real(4)),
    "rms_norm": lambda: (lambda x, w: F.rms_norm(x, (4,), w, 1e-3), real(2, 3, 4), real(4)),
    "batch_norm": lambda: (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), real(2, 3, 4), real(3), real(3)),
    "batch_norm_evaluating": lambda: (
        lambda x, w, b: F.batch_norm(x, torch.arange(1.0, 4), torch.arange(2.0, 8, 2), w, b),
        real(2, 3, 4),
        real(3),
        real(3),
    ),
    "attention": lambda: (lambda *x: attend(*x, scale=0.3), real(2, 3, 2), real(2, 4, 2), real(4, 3)),
    "attention_causal": lambda: (lambda *x: attend(*x, is_causal=True), real(2, 3, 2), real(2, 4, 2), real(4, 3)),
    "attention_masked": lambda: (
        lambda *x: attend(*x[:3], x[3].bool()),
        real(2, 3, 2),
        real(2, 4, 2),
        real(4, 3),
        mask(3, 4),
    ),
    "attention_biased": lambda: (attend, real(2, 3, 2), real(2, 4, 2), real(4, 3), real(3, 4)),
    "mse_loss": lambda: (F.mse_loss, real(2, 3), real(2, 3)),
    "bce_with_logits": lambda: (F.binary_cross_entropy_with_logits, real(2, 3) * 14, positive(2, 3) / 3),
    "cross_entropy": lambda: (F.cross_entropy, real(5, 3), index(3, 5)),
    "cross_entropy_smoothed": lambda: (
        lambda *x: F.cross_entropy(*x, ignore_index=1, label_smoothing=0.2),
        real(4, 3),
        torch.tensor([0, 1, 2, 1]),
    ),
    "cross_entropy_per_sample": lambda: (
        lambda *x: F.cross_entropy(*x, reduction="none"),
        real(3, 3),
        torch.tensor([2, -100, 0]),
    ),
    "checkpoint": lambda: (lambda x, w, b: F.layer_norm(x, (4,), w, b), real(2, 3, 4), real(4), real(4)),
}


def line(t):
    dtype = {torch.float64: 1, torch.int64: 2, torch.uint8: 3, torch.bool: 3}[t.dtype]
    return " ".join(f"{number:.15g}" for number in (dtype, t.dim(), *t.shape, *t.flatten().tolist()))


with open(Path(__file__).parents[1] / "fixtures/ops.txt", "w") as file:
    for name, row in ROWS.items():
        torch.manual_seed(zlib.crc32(name.encode()))
        function, *inputs = row()
        leaves = [t.requires_grad_() for t in inputs if t.is_floating_point()]
        y = function(*inputs)
        seed = torch.arange(1.0, y.numel() + 1).cos().reshape(y.shape)
        grads = torch.autograd.grad(y, leaves, seed) if y.requires_grad else ()
        print(name, len(inputs), file=file)
        print(*map(line, (*inputs, y, *grads)), sep="\n", file=file)
