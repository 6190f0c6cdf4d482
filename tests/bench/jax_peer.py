#!/usr/bin/env python3
"""The model workloads of torch_peer.py with the whole step compiled by jax.jit.

usage: taskset -c 0 jax_peer.py SECONDS [WORKLOAD ...]    (XLA takes every core that it is given)
Prints one line a workload: NAME MICROSECONDS. Compile time is not counted. "-" reads the names from the input.
"""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from timing import median_microseconds

rng = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return jnp.asarray(rng.standard_normal(shape, dtype=np.float32) * scale)


def labels(classes, *shape):
    return jnp.asarray(rng.integers(classes, size=shape, dtype=np.int32))


def dense(inputs, outputs):
    return normal(inputs, outputs, scale=inputs**-0.5), jnp.zeros(outputs)


def linear(x, layer):
    return x @ layer[0] + layer[1]


def cross_entropy(logits, y):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[..., None], -1).mean()


def tiny_mlp():
    def loss(p, x, y):
        return jnp.square(linear(jnp.tanh(linear(jnp.tanh(linear(x, p[0])), p[1])), p[2]) - y).mean()

    return loss, [dense(2, 16), dense(16, 16), dense(16, 1)], normal(32, 2), normal(32, 1)


def mlp():
    def loss(p, x, y):
        return cross_entropy(linear(jax.nn.relu(linear(x, p[0])), p[1]), y)

    return loss, [dense(784, 128), dense(128, 10)], normal(64, 784), labels(10, 64)


def cnn():
    def conv(x, layer):
        return jax.nn.relu(
            jax.lax.conv_general_dilated(x, layer[0], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            + layer[1]
        )

    def pool(x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    def loss(p, x, y):
        return cross_entropy(linear(conv(pool(conv(pool(conv(x, p[0])), p[1])), p[2]).mean((1, 2)), p[3]), y)

    convs = [(normal(3, 3, i, o, scale=(9 * i) ** -0.5), jnp.zeros(o)) for i, o in ((1, 16), (16, 32), (32, 64))]
    return loss, [*convs, dense(64, 10)], normal(64, 28, 28, 1), labels(10, 64)


def gru():
    def loss(p, x, y):
        def cell(h, gates):
            (xr, xz, xn), (hr, hz, hn) = jnp.split(gates, 3, 1), jnp.split(linear(h, p[1]), 3, 1)
            n = jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn)
            return n + jax.nn.sigmoid(xz + hz) * (h - n), None

        return cross_entropy(linear(jax.lax.scan(cell, jnp.zeros((16, 64)), linear(x, p[0]))[0], p[2]), y)

    return loss, [dense(32, 192), dense(64, 192), dense(64, 10)], normal(64, 16, 32), labels(10, 16)


def transformer():
    def norm(x, layer):
        return jax.nn.standardize(x) * layer[0] + layer[1]

    def loss(p, x, y):
        h = p["tokens"][x] + p["places"]
        for norm1, qkv, out, norm2, up, down in p["blocks"]:
            q, k, v = jnp.unstack(linear(norm(h, norm1), qkv).reshape(16, 64, 3, 4, 16), axis=2)
            h = h + linear(jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(16, 64, 64), out)
            h = h + linear(jax.nn.gelu(linear(norm(h, norm2), up), approximate=False), down)
        return cross_entropy(linear(norm(h, p["norm"]), p["head"]), y)

    def affine():
        return jnp.ones(64), jnp.zeros(64)

    blocks = [(affine(), dense(64, 192), dense(64, 64), affine(), dense(64, 256), dense(256, 64)) for _ in range(2)]
    params = {
        "tokens": normal(96, 64),
        "places": normal(64, 64),
        "blocks": blocks,
        "norm": affine(),
        "head": dense(64, 96),
    }
    return loss, params, labels(96, 16, 64), labels(96, 16, 64)


@functools.cache
def compiled(workload):
    loss, params, x, y = workload()

    def step(state, x, y):
        p, m, v, t = state
        g = jax.grad(loss)(p, x, y)
        if workload is tiny_mlp:
            return jax.tree.map(lambda p, g: p - 1e-2 * g, p, g), m, v, t
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        p = jax.tree.map(lambda p, m, v: p - 1e-3 * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), p, m, v)
        return p, m, v, t + 1

    def moments():
        return None if workload is tiny_mlp else jax.tree.map(jnp.zeros_like, params)

    step = jax.jit(step, donate_argnums=0)
    state = (params, moments(), moments(), jnp.float32(1))

    def advance():
        nonlocal state
        state = jax.block_until_ready(step(state, x, y))

    return advance


if __name__ == "__main__":
    workloads = {f.__name__: f for f in (tiny_mlp, mlp, cnn, gru, transformer)}
    for name in map(str.strip, sys.stdin) if sys.argv[2:] == ["-"] else sys.argv[2:] or workloads:
        print(f"{name} {median_microseconds(compiled(workloads[name]), float(sys.argv[1])):.1f}", flush=True)
