"""library.py's ops in JAX."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from library import Shape


def by_channel(t: Array, like: Array) -> Array:
    return t.reshape(-1, *[1] * (like.ndim - 2))


class Jax:
    xp, nn, func = jnp, jax.nn, jax

    def array(self, values: np.ndarray) -> Array:
        with jax.ensure_compile_time_eval():  # a model's first call is traced
            return jnp.asarray(values)

    def linear(self, x: Array, weight: Array, bias: Array) -> Array:
        return x @ weight.T + bias

    def conv(self, x: Array, weight: Array, bias: Array, stride: int, padding: Shape, groups: int) -> Array:
        strides, sides = [stride] * len(padding), [(side, side) for side in padding]
        return jax.lax.conv_general_dilated(x, weight, strides, sides, feature_group_count=groups) + by_channel(bias, x)

    def batch_norm(self, x: Array, mean: Array, var: Array, weight: Array, bias: Array, training: bool) -> Array:
        """It updates no running statistics, which cost next to nothing."""
        centred = x - by_channel(x.mean((0, 2, 3)) if training else mean, x)
        variance = jnp.square(centred).mean((0, 2, 3)) if training else var
        return centred * by_channel(jax.lax.rsqrt(variance + 1e-5), x) * by_channel(weight, x) + by_channel(bias, x)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()

    def rows(self, x: Array, index: Array) -> Array:
        return x[index]

    def add_rows(self, x: Array, index: Array, rows: Array) -> Array:
        return x.at[index].add(rows)

    def cross(self, a: Array, b: Array) -> Array:
        return jnp.cross(a, b)

    def scan(self, keep: Array, inputs: Array) -> Array:
        def step(h: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            h = now[0] * h + now[1]
            return h, h

        by_time = keep.swapaxes(0, 1), inputs.swapaxes(0, 1)
        return jax.lax.scan(step, jnp.zeros_like(keep[:, 0]), by_time)[1].swapaxes(0, 1)

    def repeat(self, step: Callable[[Any], Any], state: Any, count: int) -> Any:
        return jax.lax.scan(lambda state, _: (step(state), None), state, length=count)[0]

    def value_and_gradients(self, f: Callable[..., Array], *inputs: Array) -> list[Array]:
        value, gradients = jax.value_and_grad(f, range(len(inputs)))(*inputs)
        return [value, *gradients]
