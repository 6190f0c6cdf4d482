"""The problems of derivatives.c, for any library. Each gives its inputs, and a function from them to its results."""

from collections.abc import Callable

import numpy as np
from library import Array, Library, Stream

Problem = tuple[list[np.ndarray], Callable[..., list[Array]]]


def ba(lib: Library) -> Problem:
    cameras, points, seen = 49, 7776, 31843

    def rotate(rotation: Array, x: Array) -> Array:
        angle = lib.xp.sqrt((rotation * rotation).sum(1)[:, None])
        axis, cosine = rotation / angle, lib.xp.cos(angle)
        return x * cosine + lib.cross(axis, x) * lib.xp.sin(angle) + axis * ((axis * x).sum(1)[:, None] * (1 - cosine))

    def run(cameras: Array, points: Array, weights: Array, features: Array, *which: Array) -> list[Array]:
        def reproject(camera: Array, point: Array, weights: Array) -> Array:
            local = rotate(camera[:, :3], point - camera[:, 3:6])
            flat = local[:, :2] / local[:, 2:]
            square = (flat * flat).sum(1)[:, None]
            lens = 1 + square * (camera[:, 9:10] + camera[:, 10:] * square)
            return weights * (flat * (lens * camera[:, 6:7]) + camera[:, 7:9] - features)

        residual, pull = lib.func.vjp(reproject, cameras[which[0]], points[which[1]], weights)
        seeds = lib.xp.eye(2, dtype=residual.dtype)
        rows = [lib.xp.concatenate(pull(lib.xp.broadcast_to(seed, (seen, 2))), 1) for seed in seeds]
        slopes = lib.func.grad(lambda w: (1 - w * w).sum())(weights)
        return [residual, 1 - weights * weights, lib.xp.stack(rows, 1), slopes]

    draw = Stream().uniform
    inputs = [draw([cameras, 11], 0.05, 0.3), draw([points, 3], 2, 3), draw([seen, 1], 0.2, 1), draw([seen, 2], -1, 1)]
    return [*inputs, np.arange(seen) % cameras, np.arange(seen) % points], run


def rigid(lib: Library) -> Problem:
    bodies, steps, time_step = 1000, 20, 0.01

    def run(spin: Array, inertia: Array, weights: Array) -> list[Array]:
        def fly(spin: Array, inertia: Array) -> Array:
            def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
                spin, attitude = state
                spin = spin + time_step * (lib.cross(inertia * spin, spin) / inertia)
                (x, y, z), zero = spin.T, lib.xp.zeros(bodies, dtype=spin.dtype)
                skew = lib.xp.stack([zero, -z, y, z, zero, -x, -y, x, zero], 1).reshape(bodies, 3, 3)
                return spin, attitude + time_step * (attitude @ skew)

            upright = lib.xp.broadcast_to(lib.xp.eye(3, dtype=spin.dtype), (bodies, 3, 3))
            return (lib.repeat(step, (spin, upright), steps)[1] * weights).sum()

        return lib.value_and_gradients(fly, spin, inertia)

    draw = Stream().uniform
    return [draw([bodies, 3], -1, 1), draw([bodies, 3], 1, 2), draw([bodies, 3, 3], -1, 1)], run


def llsq(lib: Library) -> Problem:
    terms, samples = 128, 1024

    def run(coefficients: Array, t: Array) -> list[Array]:  # t is an input, so that no compiler folds its powers
        def misfit(coefficients: Array) -> Array:
            fit = t[:, None] ** lib.xp.arange(terms, dtype=t.dtype) @ coefficients
            return 0.5 * ((lib.xp.sign(t) - fit) ** 2).sum()

        return lib.value_and_gradients(misfit, coefficients)

    return [Stream().uniform([terms], 0, 1), np.arange(samples) * (2 / (samples - 1)) - 1], run


PROBLEMS = {problem.__name__: problem for problem in (ba, rigid, llsq)}
