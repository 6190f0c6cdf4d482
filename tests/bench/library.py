"""What lets a workload be written once for PyTorch and JAX, on the same data as in C."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

Array = Any  # of the library at hand
Shape = Sequence[int]


class Library(Protocol):
    """The ops that PyTorch and JAX spell differently. The others are in `xp`, `nn` and `func`."""

    xp: Any  # torch or jax.numpy
    nn: Any  # torch.nn.functional or jax.nn
    func: Any  # torch.func or jax

    def array(self, values: np.ndarray) -> Array: ...
    def linear(self, x: Array, weight: Array, bias: Array) -> Array: ...
    def conv(self, x: Array, weight: Array, bias: Array, stride: int, padding: Shape, groups: int) -> Array: ...
    def batch_norm(self, x: Array, mean: Array, var: Array, weight: Array, bias: Array, training: bool) -> Array: ...
    def cross_entropy(self, logits: Array, labels: Array) -> Array: ...
    def rows(self, x: Array, index: Array) -> Array: ...
    def add_rows(self, x: Array, index: Array, rows: Array) -> Array: ...
    def cross(self, a: Array, b: Array) -> Array: ...

    def scan(self, keep: Array, inputs: Array) -> Array:
        """h[t] = keep[t] * h[t - 1] + inputs[t], along axis 1."""

    def repeat(self, step: Callable[[Any], Any], state: Any, count: int) -> Any: ...
    def value_and_gradients(self, f: Callable[..., Array], *inputs: Array) -> list[Array]: ...


def split_mix(state: int, count: int) -> np.ndarray:
    z = np.uint64(state) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(Stream.INCREMENT)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


class Stream:
    """What gt_uniform draws in a context of seed 0."""

    INCREMENT = 0x9E3779B97F4A7C15

    def __init__(self) -> None:
        self.state = int(split_mix(0, 1)[0])

    def bits(self, shape: Shape) -> np.ndarray:
        drawn = split_mix(self.state, math.prod(shape))
        self.state = (self.state + drawn.size * self.INCREMENT) % 2**64
        return drawn.reshape(shape)

    def uniform(self, shape: Shape, low: float, high: float) -> np.ndarray:
        unit = (self.bits(shape) >> 11) * 2.0**-53
        return (1 - unit) * low + unit * high

    def labels(self, shape: Shape, classes: int) -> np.ndarray:
        return (self.bits(shape) % classes).astype(np.int64)


def checksum(*results: Array) -> float:
    """As product_of_norms in bench.c."""
    return math.prod(float(np.linalg.norm(np.asarray(result, np.float64))) for result in results)
