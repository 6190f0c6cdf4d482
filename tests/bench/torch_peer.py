#!/usr/bin/env python3
"""The benchmark workloads, defined by their PyTorch form.

usage: torch_peer.py [--threads N] [--seconds S] [--compile] [WORKLOAD ...]
Prints one line a workload: NAME MICROSECONDS (median time of one step). "-" reads the names from the input.
"peak/NAME" gives peak tensor bytes instead, and "KIND:VARIANT:N,N,..." is a case of compare.py's sweep.

A model's step is zero-grad, forward, loss, backward and the optimizer's update,
in float32, on a fixed random batch. An op's step is forward and backward.
"""

import argparse
import itertools
import sys

import models_peer
import torch
import torch.nn.functional as F
from timing import median_microseconds
from torch import nn


def training_step(model, loss_of, optimizer, compiled):
    opt = optimizer(model.parameters())
    loss_of = torch.compile(loss_of) if compiled else loss_of

    def step():
        opt.zero_grad()
        loss_of().backward()
        opt.step()

    return step


def adam(params):
    return torch.optim.Adam(params, lr=1e-3, fused=True)


def scalar_chain(_compiled):
    """3,000 recorded ops on 0-d tensors: the cost of the tape itself."""
    x, a, b = (torch.tensor(v, requires_grad=True) for v in (0.5, 0.9, 0.1))

    def step():
        x.grad = a.grad = b.grad = None
        y = x
        for _ in range(1000):
            y = torch.tanh(y * a + b)
        y.backward()

    return step


def tiny_mlp(compiled):
    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
    x, y = torch.randn(32, 2), torch.randn(32, 1)
    return training_step(model, lambda: F.mse_loss(model(x), y), lambda p: torch.optim.SGD(p, lr=1e-2), compiled)


def mlp(compiled):
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    x, y = torch.randn(64, 784), torch.randint(10, (64,))
    return training_step(model, lambda: F.cross_entropy(model(x), y), adam, compiled)


def cnn(compiled, memory_format=torch.contiguous_format):
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    ).to(memory_format=memory_format)
    x, y = torch.randn(64, 1, 28, 28).to(memory_format=memory_format), torch.randint(10, (64,))
    return training_step(model, lambda: F.cross_entropy(model(x), y), adam, compiled)


def gru(compiled):
    """A GRU cell written from ops, over 64 time steps taken with unbind."""
    model = nn.ModuleList([nn.Linear(32, 192), nn.Linear(64, 192), nn.Linear(64, 10)])
    from_input, from_hidden, head = model
    x, y = torch.randn(64, 16, 32), torch.randint(10, (16,))

    def loss():
        h = torch.zeros(16, 64)
        for gates in from_input(x).unbind(0):
            xr, xz, xn = gates.chunk(3, 1)
            hr, hz, hn = from_hidden(h).chunk(3, 1)
            r, z = torch.sigmoid(xr + hr), torch.sigmoid(xz + hz)
            n = torch.tanh(xn + r * hn)
            h = n + z * (h - n)
        return F.cross_entropy(head(h), y)

    return training_step(model, loss, adam, compiled)


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        b, t, c = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(b, t, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind(0)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).reshape(b, t, c))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


def transformer(compiled):
    tokens, places = nn.Embedding(96, 64), nn.Embedding(64, 64)
    body = nn.Sequential(Block(64, 4), Block(64, 4), nn.LayerNorm(64), nn.Linear(64, 96))
    x, y = torch.randint(96, (16, 64)), torch.randint(96, (16 * 64,))

    def loss():
        return F.cross_entropy(body(tokens(x) + places.weight).view(-1, 96), y)

    return training_step(nn.ModuleList([tokens, places, body]), loss, adam, compiled)


def op(function, shape=(32, 64, 32, 32)):
    def build(_compiled):
        x = torch.randn(shape, requires_grad=True)
        seed = torch.randn_like(function(x))

        def step():
            x.grad = None
            function(x).backward(seed)

        return step

    return build


WORKLOADS = {f.__name__: f for f in (scalar_chain, tiny_mlp, mlp, cnn, gru, transformer)} | {
    "cnn:contiguous": cnn,
    "cnn:channels_last": lambda compiled: cnn(compiled, torch.channels_last),
    "mean_0_2_3": op(lambda x: x.mean((0, 2, 3))),
    "mean_1": op(lambda x: x.mean(1)),
    "logsumexp_3": op(lambda x: x.logsumexp(3)),
    "global_avg_pool": op(lambda x: x.mean((2, 3))),
    "global_max_pool": op(lambda x: F.adaptive_max_pool2d(x, 1).flatten(1)),
    "max_pool_2x2": op(lambda x: F.max_pool2d(x, 2)),
    "max_pool_3x3_s2_p1": op(lambda x: F.max_pool2d(x, 3, 2, 1)),
    "pool_unpool_2x2": op(lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)),
    "unbind_stack": op(lambda x: torch.stack(x.unbind(0)), (1024, 16, 64)),
}


def step_of(name, compiled=False):
    if name in models_peer.WORKLOADS:
        return models_peer.WORKLOADS[name]()
    return WORKLOADS[name](compiled) if name in WORKLOADS else sweep_case(name)


def sweep_case(name):
    kind, variant, numbers = name.split(":")
    torch.set_default_dtype(torch.float64 if "f64" in variant else torch.float32)
    if kind in WORKLOADS:
        return WORKLOADS[kind](False)
    n = [int(number) for number in numbers.split(",")] + [1] * 8
    size, stride = n[4], n[5]
    x = torch.randn(n[:2] if kind == "linear" else n[:4])
    shape = {"conv": (n[7], n[1] // n[6], size, size), "linear": (n[2], n[1])}.get(kind, (n[1],))
    inputs = [x.mT.contiguous().mT if "transposed" in variant else x, torch.randn(shape), torch.randn(shape[0])]
    x, weight, bias = (t.requires_grad_() for t in inputs)
    function = {
        "conv": lambda: F.conv2d(x, weight, bias, stride, size // 2, 1, n[6]),
        "max_pool": lambda: F.max_pool2d(x, size, stride, size // 2),
        "avg_pool": lambda: F.avg_pool2d(x, size, stride, size // 2),
        "mean": lambda: x.mean(n[4]),
        "softmax": lambda: x.softmax(n[4]),
        "gelu": lambda: F.gelu(x),
        "linear": lambda: F.linear(x, weight, bias),
        "batch_norm": lambda: F.batch_norm(x, None, None, weight, bias, True),
    }[kind]
    seed = torch.randn_like(function())

    def step():
        x.grad = weight.grad = bias.grad = None
        function().backward(seed)

    return step


def peak_bytes(name):
    """The most that PyTorch's allocator holds while the model is built and takes three steps."""
    with torch.profiler.profile(profile_memory=True) as profile:
        step = step_of(name)
        for _ in range(3):
            step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(itertools.accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--compile", action="store_true", help="torch.compile each model's forward and loss")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    for name in map(str.strip, sys.stdin) if args.workloads == ["-"] else args.workloads or WORKLOADS:
        torch.manual_seed(0)
        torch.set_default_dtype(torch.float32)
        if name.startswith("peak/"):
            figure = peak_bytes(name.removeprefix("peak/"))
        else:
            figure = median_microseconds(step_of(name, args.compile), args.seconds)
        print(f"{name} {figure:.1f}", flush=True)


if __name__ == "__main__":
    main()
