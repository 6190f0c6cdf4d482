"""The models of tiny_models.c, for any library. Each is one function, whose first call draws its tensors."""

import math
from collections.abc import Callable

import numpy as np
from library import Array, Library, Shape, Stream


class Net:
    """Hands out a model's tensors, in the same order in every call."""

    def __init__(self, lib: Library, name: str) -> None:
        self.lib, self.stream = lib, Stream()
        self.training = not name.endswith("_inference")
        self.model, self.batch = TINY_MODELS[name]
        self.params: list[Array] = []
        self.buffers: list[Array] = []  # the first is the input
        self.params_used = self.buffers_used = 0

    def forward(self) -> Array:
        """The loss in training, and otherwise the logits."""
        self.params_used = self.buffers_used = 0
        return self.model(self)

    def param(self, make: Callable[[], np.ndarray]) -> Array:
        if self.params_used == len(self.params):
            self.params.append(self.lib.array(make().astype(np.float32)))
        self.params_used += 1
        return self.params[self.params_used - 1]

    def buffer(self, make: Callable[[], np.ndarray]) -> Array:
        if self.buffers_used == len(self.buffers):
            self.buffers.append(self.lib.array(make()))
        self.buffers_used += 1
        return self.buffers[self.buffers_used - 1]

    def data(self, *shape: int) -> Array:
        return self.buffer(lambda: self.stream.uniform(shape, -1, 1).astype(np.float32))

    def labels(self, count: int, classes: int) -> Array:
        return self.buffer(lambda: self.stream.labels([count], classes))

    def weight(self, shape: Shape, bound: float) -> Array:
        return self.param(lambda: self.stream.uniform(shape, -bound, bound))

    def layer(self, *shape: int) -> tuple[Array, Array]:
        bound = math.prod(shape[1:]) ** -0.5
        return self.weight(shape, bound), self.weight(shape[:1], bound)

    def linear(self, x: Array, outputs: int) -> Array:
        return self.lib.linear(x, *self.layer(outputs, x.shape[-1]))

    def conv(self, x: Array, outputs: int, window: Shape, stride: int, padding: Shape, groups: int = 1) -> Array:
        return self.lib.conv(x, *self.layer(outputs, x.shape[1] // groups, *window), stride, padding, groups)

    def norm_relu(self, x: Array) -> Array:
        width = x.shape[1]
        weight, bias = self.param(lambda: np.ones(width)), self.param(lambda: np.zeros(width))
        mean, var = self.buffer(lambda: np.zeros(width, np.float32)), self.buffer(lambda: np.ones(width, np.float32))
        return self.lib.nn.relu(self.lib.batch_norm(x, mean, var, weight, bias, self.training))

    def separable(self, x: Array, width: int, stride: int) -> Array:
        channels = x.shape[1]
        x = self.norm_relu(self.conv(x, channels, (3, 3), stride, (1, 1), channels))
        return self.norm_relu(self.conv(x, width, (1, 1), 1, (0, 0)))

    def classify(self, features: Array, classes: int) -> Array:
        logits = self.linear(features, classes)
        return self.lib.cross_entropy(logits, self.labels(logits.shape[0], classes)) if self.training else logits


def dscnn(n: Net) -> Array:
    x = n.norm_relu(n.conv(n.data(n.batch, 1, 49, 10), 64, (10, 4), 2, (5, 1)))
    for _ in range(4):
        x = n.separable(x, 64, 1)
    return n.classify(x.mean((2, 3)), 12)


def vww(n: Net) -> Array:
    x = n.norm_relu(n.conv(n.data(n.batch, 3, 96, 96), 8, (3, 3), 2, (1, 1)))
    for block, width in enumerate((16, 32, 32, 64, 64, *[128] * 6, 256, 256)):
        x = n.separable(x, width, 2 if block and width > x.shape[1] else 1)
    return n.classify(x.mean((2, 3)), 2)


def gnn(n: Net) -> Array:
    nodes, edges = n.batch, 10556
    x, sources, targets, weights = n.data(nodes, 32), n.labels(edges, nodes), n.labels(edges, nodes), n.data(edges, 1)
    for _ in range(3):
        x = n.linear(x, 32)
        x = n.lib.nn.relu(n.lib.add_rows(x, targets, n.lib.rows(x, sources) * weights))
    return n.classify(x, 7)


def mingru(n: Net) -> Array:
    x = n.data(n.batch, 128, 32)
    for _ in range(2):
        gate = n.lib.nn.sigmoid(n.linear(x, 64))
        x = n.lib.scan(1 - gate, gate * n.linear(x, 64))
    return n.classify(x[:, -1], 10)


def mamba(n: Net) -> Array:
    xp, nn = n.lib.xp, n.lib.nn
    x = n.data(n.batch, 64, 32)
    gate = nn.silu(n.linear(x, 64))
    u = nn.silu(n.conv(n.linear(x, 64).swapaxes(1, 2), 64, (4,), 1, (3,), 64)[..., :64].swapaxes(1, 2))
    delta, b, c = nn.softplus(n.linear(u, 64)), n.linear(u, 16)[:, :, None], n.linear(u, 16)[:, :, None]
    a = -xp.exp(n.weight((64, 16), 1))
    h = n.lib.scan(xp.exp(delta[..., None] * a), (delta * u)[..., None] * b)
    return n.classify((((h * c).sum(3) + u) * gate).mean(1), 10)


BATCHES = {dscnn: 32, vww: 16, gnn: 2708, mingru: 16, mamba: 8}
TINY_MODELS = {model.__name__: (model, batch) for model, batch in BATCHES.items()}
TINY_MODELS |= {f"{model.__name__}_inference": (model, 1) for model in (dscnn, vww)}
