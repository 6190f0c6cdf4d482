#!/usr/bin/env python3
"""Writes fixtures/losses.txt: PyTorch's F64 losses over 20 steps of the CNN, the GRU and the transformer of models.c,
from the same weights and batch. It repeats gt_uniform's stream, from the state 0."""

import itertools
import math
from pathlib import Path

import torch
import torch.nn.functional as F

torch.set_default_dtype(torch.float64)
BATCH, LENGTH, STEPS, MASK = 4, 8, 20, 2**64 - 1


class Maker:
    def __init__(self):
        self.counter, self.params = itertools.count(1), []

    def bits(self):
        z = next(self.counter) * 0x9E3779B97F4A7C15 & MASK
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        return z ^ z >> 31

    def within(self, bound, *shape):
        u = torch.tensor([(self.bits() >> 11) / 2**53 for _ in range(math.prod(shape))]).reshape(shape)
        return (1 - u) * -bound + u * bound

    def labels(self, classes, *shape):
        return torch.tensor([self.bits() % classes for _ in range(math.prod(shape))]).reshape(shape)

    def learned(self, *tensors):
        self.params += [t.requires_grad_() for t in tensors]
        return tensors

    def layer(self, *shape):
        bound = math.prod(shape[1:]) ** -0.5
        return self.learned(self.within(bound, *shape), self.within(bound, shape[0]))

    def norm(self, width):
        return self.learned(torch.ones(width), torch.zeros(width))


def cnn(m):
    blocks = [(m.layer(out, into, 3, 3), m.norm(out)) for into, out in ((1, 16), (16, 32), (32, 64))]
    head, x, y = m.layer(10, 64), m.within(2, BATCH, 1, LENGTH, LENGTH), m.labels(10, BATCH)

    def loss():
        h = x
        for i, (conv, norm) in enumerate(blocks):
            h = F.batch_norm(F.conv2d(h, *conv, padding=1), None, None, *norm, True).relu()
            h = F.max_pool2d(h, 2) if i < 2 else h.mean((2, 3))
        return F.cross_entropy(F.linear(h, *head), y)

    return loss


def gru(m):
    (wx, bx), (wh, bh), head = m.layer(192, 32), m.layer(192, 64), m.layer(10, 64)
    x, y = m.within(2, LENGTH, BATCH, 32), m.labels(10, BATCH)

    def loss():
        h = torch.zeros(BATCH, 64)
        for step in x:
            h = torch.gru_cell(step, h, wx, wh, bx, bh)
        return F.cross_entropy(F.linear(h, *head), y)

    return loss


def transformer(m):
    tokens, places = m.learned(m.within(2, 96, 64), m.within(2, LENGTH, 64))
    blocks = [
        (m.norm(64), m.layer(192, 64), m.layer(64, 64), m.norm(64), m.layer(256, 64), m.layer(64, 256))
        for _ in range(2)
    ]
    norm, head, x, y = m.norm(64), m.layer(96, 64), m.labels(96, BATCH, LENGTH), m.labels(96, BATCH * LENGTH)

    def loss():
        h = tokens[x] + places
        for norm1, qkv, out, norm2, up, down in blocks:
            packed = F.linear(F.layer_norm(h, (64,), *norm1), *qkv).view(BATCH, LENGTH, 3, 4, 16)
            attended = F.scaled_dot_product_attention(*packed.permute(2, 0, 3, 1, 4), is_causal=True)
            h = h + F.linear(attended.transpose(1, 2).reshape(h.shape), *out)
            h = h + F.linear(F.gelu(F.linear(F.layer_norm(h, (64,), *norm2), *up)), *down)
        return F.cross_entropy(F.linear(F.layer_norm(h, (64,), *norm), *head).flatten(0, 1), y)

    return loss


OPTIMIZERS = [
    lambda p: torch.optim.Adam(p, 1e-3),
    lambda p: torch.optim.Adam(p, 1e-3, (0.8, 0.9), 1e-3, 0.1),
    lambda p: torch.optim.AdamW(p, 1e-3, (0.8, 0.9), 1e-3, 0.1),
    lambda p: torch.optim.SGD(p, 0.1),
    lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.1),
    lambda p: torch.optim.SGD(p, 0.1, 0.9, nesterov=True),
]

with open(Path(__file__).parents[1] / "fixtures/losses.txt", "w") as file:
    for model, make_optimizer in [(cnn, OPTIMIZERS[0]), (transformer, OPTIMIZERS[0]), *((gru, o) for o in OPTIMIZERS)]:
        maker = Maker()
        loss_of = model(maker)
        optimizer = make_optimizer(maker.params)
        for step in range(STEPS):
            optimizer.zero_grad()
            loss = loss_of()
            loss.backward()
            optimizer.step()
            print(repr(loss.item()), end=" " if step + 1 < STEPS else "\n", file=file)
