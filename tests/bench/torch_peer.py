#!/usr/bin/env python3
"""The benchmark workloads, defined by their PyTorch form.

usage: torch_peer.py [--threads N] [--seconds S] [--compile] [WORKLOAD ...]
Prints a line of timing.py's figures for each workload. Without names it reads them from its input.
"peak/NAME" gives the peak of tensor bytes, and "KIND:VARIANT:N,N,..." is a case of sweeps.py.

A model's step is zero-grad, forward, loss, backward and the optimizer's update,
in float32, on a fixed random batch. An op's step is forward and backward.
"""

import argparse
import functools
import itertools
import sys

import models_peer
import torch
import torch.nn.functional as F
from derivatives_peer import PROBLEMS
from library import checksum
from models_peer import Training, with_adam
from ops_peer import op_case
from timing import Answer, Step, median_microseconds, serve
from tiny_models_peer import TINY_MODELS, Net
from torch import nn
from torch_library import Torch


def scalar_chain():
    """3,000 recorded ops on 0-d tensors: the cost of the tape itself."""
    x, a, b = (torch.tensor(v, requires_grad=True) for v in (0.5, 0.9, 0.1))

    def step():
        x.grad = a.grad = b.grad = None
        y = x
        for _ in range(1000):
            y = torch.tanh(y * a + b)
        y.backward()

    return step


def tiny_mlp():
    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
    x, y = torch.randn(32, 2), torch.randn(32, 1)
    return Training(lambda: F.mse_loss(model(x), y), torch.optim.SGD(model.parameters(), lr=1e-2))


def mlp():
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    x, y = torch.randn(64, 784), torch.randint(10, (64,))
    return with_adam(model.parameters(), lambda: F.cross_entropy(model(x), y), 1e-3)


def cnn(memory_format=torch.contiguous_format):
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
    return with_adam(model.parameters(), lambda: F.cross_entropy(model(x), y), 1e-3)


def gru():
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

    return with_adam(model.parameters(), loss, 1e-3)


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


def transformer():
    tokens, places = nn.Embedding(96, 64), nn.Embedding(64, 64)
    body = nn.Sequential(Block(64, 4), Block(64, 4), nn.LayerNorm(64), nn.Linear(64, 96))
    x, y = torch.randint(96, (16, 64)), torch.randint(96, (16 * 64,))

    def loss():
        return F.cross_entropy(body(tokens(x) + places.weight).view(-1, 96), y)

    return with_adam(nn.ModuleList([tokens, places, body]).parameters(), loss, 1e-3)


def op(function, shape=(32, 64, 32, 32)):
    def build():
        x = torch.randn(shape, requires_grad=True)
        seed = torch.randn_like(function(x))

        def step():
            x.grad = None
            function(x).backward(seed)

        return step

    return build


WORKLOADS = {f.__name__: f for f in (scalar_chain, tiny_mlp, mlp, cnn, gru, transformer)} | {
    "cnn:contiguous": cnn,
    "cnn:channels_last": lambda: cnn(torch.channels_last),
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
WORKLOADS |= models_peer.WORKLOADS


def step_of(name: str) -> Step:
    kind, _, form = name.partition(":")
    torch.manual_seed(0)
    lib = Torch(channels_last=form == "channels_last")
    if kind in PROBLEMS:
        inputs, run = PROBLEMS[kind](lib)
        return functools.partial(run, *map(lib.array, inputs))
    if kind in TINY_MODELS:
        net = Net(lib, kind)
        net.forward()
        if not net.training:
            return torch.inference_mode()(lambda: [net.forward()])
        return with_adam([t.requires_grad_() for t in net.params], net.forward)
    build = WORKLOADS.get(name) or WORKLOADS.get(kind)
    return build() if build else op_case(name)


def compiled_step_of(name: str) -> Step:
    """Forward and backward are compiled. The fused Adam is one call already."""
    step = step_of(name)
    if not isinstance(step, Training):
        raise NotImplementedError("only training steps are compiled")
    threads = {"cpp.threads": torch.get_num_threads()}  # or its cache would hand out code for another number
    return Training(torch.compile(step.loss, dynamic=False, options=threads), step.optimizer)


@functools.lru_cache(maxsize=2)  # a workload's forms take turns
def prepared(name: str, compiles: bool) -> tuple[Step, float]:
    """A step, and the checksum of its first call if its data is the same as in C."""
    step = compiled_step_of(name) if compiles else step_of(name)
    if name.partition(":")[0] not in TINY_MODELS | PROBLEMS:
        return step, 0
    results = step()
    if isinstance(step, Training):
        results = [step.optimizer.param_groups[0]["params"][0].grad]
    return step, checksum(*results)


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
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)

    def measure(name: str) -> Answer:
        torch.set_default_dtype(torch.float64 if "f64" in name else torch.float32)
        if name.startswith("peak/"):
            return Answer(peak_bytes=peak_bytes(name.removeprefix("peak/")))
        step, first_checksum = prepared(name, args.compile)
        return Answer(median_microseconds(step, args.seconds), checksum=first_checksum)

    serve("torch.compile" if args.compile else "PyTorch", args.workloads or sys.stdin, measure)


if __name__ == "__main__":
    main()
