#!/usr/bin/env python3
"""The benchmark's workloads, with the whole step compiled by jax.jit.

usage: taskset -c 0 jax_peer.py SECONDS [WORKLOAD ...]    (XLA takes every core that it is given)
Prints a line of timing.py's figures for each workload. Without names it reads them from its input.
"""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from derivatives_peer import PROBLEMS
from jax_library import Jax
from library import checksum
from timing import Answer, Step, median_microseconds, serve
from tiny_models_peer import TINY_MODELS, Net

rng = np.random.default_rng(0)
lib = Jax()
cross_entropy = lib.cross_entropy


def normal(*shape, scale=1.0):
    return jnp.asarray(rng.standard_normal(shape, dtype=np.float32) * scale)


def labels(classes, *shape):
    return jnp.asarray(rng.integers(classes, size=shape, dtype=np.int32))


def dense(inputs, outputs):
    return normal(inputs, outputs, scale=inputs**-0.5), jnp.zeros(outputs)


def linear(x, layer):
    return x @ layer[0] + layer[1]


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


def scalar_chain():
    def loss(p, _x, _y):
        return jax.lax.scan(lambda y, _: (jnp.tanh(y * p[1] + p[2]), None), p[0], length=1000)[0]

    return loss, [jnp.float32(v) for v in (0.5, 0.9, 0.1)], None, None


def conv_norm_params(inputs, outputs, size):
    return (
        normal(size, size, inputs, outputs, scale=(size * size * inputs) ** -0.5),
        jnp.ones(outputs),
        jnp.zeros(outputs),
    )


def conv_norm(x, layer, stride=1):
    """Without running statistics, which cost next to nothing."""
    weight, scale, shift = layer
    layout, groups = ("NHWC", "HWIO", "NHWC"), x.shape[-1] // weight.shape[2]
    y = jax.lax.conv_general_dilated(x, weight, (stride, stride), "SAME", None, None, layout, groups)
    return jax.nn.standardize(y, (0, 1, 2)) * scale + shift


def resnet():
    stages = ((16, 16, 1), (16, 32, 2), (32, 64, 2))

    def loss(p, x, y):
        h = jax.nn.relu(conv_norm(x, p[0]))
        for (first, second, shortcut), (_, _, stride) in zip(p[1], stages, strict=True):
            branch = conv_norm(jax.nn.relu(conv_norm(h, first, stride)), second)
            h = jax.nn.relu(branch + (conv_norm(h, shortcut, stride) if shortcut else h))
        return cross_entropy(linear(h.mean((1, 2)), p[2]), y)

    blocks = [
        (conv_norm_params(i, o, 3), conv_norm_params(o, o, 3), conv_norm_params(i, o, 1) if stride > 1 else None)
        for i, o, stride in stages
    ]
    return loss, [conv_norm_params(3, 16, 3), blocks, dense(64, 10)], normal(32, 32, 32, 3), labels(10, 32)


def mobilenet():
    stages = ((16, 16, 1), (16, 24, 2), (24, 24, 1), (24, 32, 2))

    def loss(p, x, y):
        h = jax.nn.relu6(conv_norm(x, p[0], 2))
        for (widen, depthwise, narrow), (_, _, stride) in zip(p[1], stages, strict=True):
            block = conv_norm(jax.nn.relu6(conv_norm(jax.nn.relu6(conv_norm(h, widen)), depthwise, stride)), narrow)
            h = block + h if stride == 1 else block
        return cross_entropy(linear(h.mean((1, 2)), p[2]), y)

    blocks = [
        (conv_norm_params(i, 4 * i, 1), conv_norm_params(1, 4 * i, 3), conv_norm_params(4 * i, o, 1))
        for i, o, _ in stages
    ]
    return loss, [conv_norm_params(3, 16, 3), blocks, dense(32, 10)], normal(16, 64, 64, 3), labels(10, 16)


def tcn():
    def loss(p, x, y, key):
        for dilation, (weight, bias) in zip((1, 2, 4, 8), p[0], strict=True):
            layout = ("NWC", "WIO", "NWC")
            h = jax.lax.conv_general_dilated(x, weight, (1,), [(2 * dilation, 0)], None, (dilation,), layout) + bias
            x = x + jnp.where(
                jax.random.bernoulli(jax.random.fold_in(key, dilation), 0.9, h.shape), jax.nn.relu(h) / 0.9, 0
            )
        return cross_entropy(linear(x.mean(1), p[1]), y)

    convs = [(normal(3, 32, 32, scale=0.1), jnp.zeros(32)) for _ in range(4)]
    return loss, [convs, dense(32, 10)], normal(16, 256, 32), labels(10, 16)


def lstm():
    def loss(p, x, y):
        def cell(state, from_input):
            i, f, g, o = jnp.split(from_input + linear(state[0], p[1]), 4, 1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

        (h, _), _ = jax.lax.scan(cell, (jnp.zeros((32, 128)),) * 2, linear(x, p[0]))
        return cross_entropy(linear(h, p[2]), y)

    return loss, [dense(32, 512), dense(128, 512), dense(128, 10)], normal(64, 32, 32), labels(10, 32)


def llama():
    angles = normal(256, 1, 32)
    cos, sin = jnp.cos(angles), jnp.sin(angles)

    def norm(x, weight):
        return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5) * weight

    def rotate(t):
        first, second = jnp.split(t, 2, -1)
        return t * cos + jnp.concatenate((-second, first), -1) * sin

    def loss(p, x, y):
        h = p[0][x]
        for norm1, (*qkv, out), norm2, gate, up, down in p[1]:
            q, k, v = ((norm(h, norm1) @ w).reshape(4, 256, 4, 32) for w in qkv)
            h = h + jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True).reshape(h.shape) @ out
            h = h + (jax.nn.silu(norm(h, norm2) @ gate) * (norm(h, norm2) @ up)) @ down
        return cross_entropy(norm(h, p[2]) @ p[0].T, y)

    def block():
        attention = [dense(128, 128)[0] for _ in range(4)]
        return jnp.ones(128), attention, jnp.ones(128), dense(128, 352)[0], dense(128, 352)[0], dense(352, 128)[0]

    return (
        loss,
        [normal(512, 128, scale=0.05), [block(), block()], jnp.ones(128)],
        labels(512, 4, 256),
        labels(512, 4, 256),
    )


def pinn():
    def loss(p, points, _y):
        def u(at):
            for layer in p[:-1]:
                at = jnp.tanh(linear(at, layer))
            return linear(at, p[-1])[:, 0]

        slope = jax.grad(lambda at: u(at).sum())
        u_x, u_t = slope(points).T
        u_xx = jax.grad(lambda at: slope(at)[:, 0].sum())(points)[:, 0]
        return jnp.square(u_t + u(points) * u_x - 0.01 * u_xx).mean()

    return loss, [*(dense(width, 32) for width in (2, 32, 32, 32)), dense(32, 1)], normal(1024, 2), None


def vae():
    def loss(p, x, _y, key):
        mean, log_variance = jnp.split(linear(jax.nn.relu(linear(x, p[0])), p[1]), 2, 1)
        z = mean + jnp.exp(0.5 * log_variance) * jax.random.normal(key, mean.shape)
        logits = linear(jax.nn.relu(linear(z, p[2])), p[3])
        divergence = (mean * mean + jnp.exp(log_variance) - log_variance).mean()
        return (jax.nn.softplus(logits) - logits * x).mean() + 0.01 * divergence

    layers = [dense(784, 256), dense(256, 32), dense(16, 256), dense(256, 784)]
    return loss, layers, jax.nn.sigmoid(normal(128, 784)), None


def recommender():
    def loss(p, x, y):
        return jnp.square((p[0][x[0]] * p[1][x[1]]).sum(1) - y).mean()

    return loss, [normal(100_000, 32, scale=0.1) for _ in range(2)], labels(100_000, 2, 256), normal(256)


def online():
    def loss(p, x, y):
        return cross_entropy(linear(jax.nn.relu(linear(jax.nn.relu(linear(x, p[0])), p[1])), p[2]), y)

    return loss, [dense(16, 64), dense(64, 64), dense(64, 4)], normal(1, 16), labels(4, 1)


WORKLOADS = (
    scalar_chain,
    tiny_mlp,
    mlp,
    cnn,
    gru,
    transformer,
    resnet,
    mobilenet,
    tcn,
    lstm,
    llama,
    pinn,
    vae,
    recommender,
    online,
)
SGD_RATES = {scalar_chain: 1e-9, tiny_mlp: 1e-2, recommender: 0.1}  # the others use Adam
DRAWS = (tcn, vae)  # their loss also takes a key


def training(workload):
    """A step returns the state: the parameters, Adam's two moments and its count."""
    loss, params, x, y = workload()

    def step(state, x, y):
        p, m, v, t = state
        keys = [jax.random.key(t.astype(jnp.int32))] if workload in DRAWS else []
        g = jax.grad(loss)(p, x, y, *keys)
        if workload in SGD_RATES:
            return jax.tree.map(lambda p, g: p - SGD_RATES[workload] * g, p, g), m, v, t
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        p = jax.tree.map(lambda p, m, v: p - 1e-3 * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), p, m, v)
        return p, m, v, t + 1

    def moments():
        return None if workload in SGD_RATES else jax.tree.map(jnp.zeros_like, params)

    step = jax.jit(step, donate_argnums=0)
    state = (params, moments(), moments(), jnp.float32(1))

    def advance():
        nonlocal state
        state = jax.block_until_ready(step(state, x, y))
        return state

    return advance


def tiny_model(name: str) -> tuple[Step, float]:
    net = Net(lib, name)
    jax.eval_shape(net.forward)
    params, buffers = net.params, net.buffers

    def forward(params: list[jax.Array], buffers: list[jax.Array], _y: None = None) -> jax.Array:
        net.params, net.buffers = params, buffers
        return net.forward()

    if not net.training:
        predict = jax.jit(forward)
        return lambda: predict(params, buffers).block_until_ready(), checksum(predict(params, buffers))
    step = training(lambda: (forward, params, buffers, None))
    first_moments = step()[1]  # a tenth of the first gradients
    return step, checksum(10 * first_moments[0])


def problem(name: str) -> tuple[Step, float]:
    inputs, run = PROBLEMS[name](lib)
    step = functools.partial(jax.jit(run), *map(lib.array, inputs))
    return lambda: jax.block_until_ready(step()), checksum(*step())


@functools.cache
def prepared(name: str) -> tuple[Step, float]:
    """A step, and the checksum of its first call if its data is the same as in C."""
    if name in TINY_MODELS:
        return tiny_model(name)
    if name in PROBLEMS:
        return problem(name)
    return training({workload.__name__: workload for workload in WORKLOADS}[name]), 0


def measure(name: str) -> Answer:
    with jax.enable_x64(name in PROBLEMS):
        step, first_checksum = prepared(name)
        return Answer(median_microseconds(step, float(sys.argv[1])), checksum=first_checksum)


if __name__ == "__main__":
    serve("JAX", sys.argv[2:] or sys.stdin, measure)
