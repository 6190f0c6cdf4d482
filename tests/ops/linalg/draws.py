"""The differential tester's draws for this family.

The matrices are finite and well conditioned, as each LAPACK has its own way with the others. The triangle that an op
should not read holds other numbers.
"""

import ctypes as C

import numpy as np
import torch
from binding import Tensor, Triangular
from random_ops import broadcastable, op


def matrices(c, make):
    """[..., n, n] with the values make(noise), where possible by way of an earlier result. None without the library."""
    if not hasattr(c.gt, "cholesky"):
        return None
    x = c.pick(2)
    n = x.shape[-1]
    if n * x.array.size > 20_000 or n > 100:
        return None
    target = make(c.rng.normal(size=(*x.shape[:-1][:-1], n, n)) / (4 * np.sqrt(n)), np.eye(n)).astype(x.dtype)
    if x.shape[-2] in (1, n) and (abs(x.array) < 10).all():
        return c.apply("add", torch.add, [x, c.leaf(target - x.array, c.chance(0.5))])
    return c.leaf(target, c.chance(0.9))


def dominant(noise, identity):
    return noise + 2 * identity


def general(c):
    return matrices(c, lambda noise, identity: c.rng.permutation(dominant(noise, identity), axis=-2))


def batch_for(c, a):
    more = [c.r.randint(1, 3)] if c.chance(0.2) else []
    return broadcastable(c, [*more, *(c.r.randint(1, 3) if n == 1 else n for n in a.shape[:-2])])


def finite_sides(c, shape, a):
    b = c.of(shape, a.dtype)
    return b if np.isfinite(b.array).all() else c.leaf(c.rng.normal(size=shape).astype(a.dtype), True)


@op(1)
def cholesky(c):
    if a := matrices(c, dominant):
        c.apply("cholesky", torch.linalg.cholesky, [a])


@op(1)
def solve(c):
    if a := general(c):
        n = a.shape[-1]
        shape = c.r.choice([[n], a.shape[:-1], *[[*batch_for(c, a), n, c.length()]] * 3])
        c.apply("solve", torch.linalg.solve, [a, finite_sides(c, shape, a)])


@op(1)
def solve_triangular(c):
    if a := matrices(c, dominant):
        upper, right, unit = (c.chance(0.5) for _ in range(3))
        sides = [c.length(), a.shape[-1]] if right else [a.shape[-1], c.length()]

        def run(a, b):
            return torch.linalg.solve_triangular(a, b, upper=upper, left=not right, unitriangular=unit)

        b = finite_sides(c, [*batch_for(c, a), *sides], a)
        c.apply("solve_triangular", run, [a, b], Triangular(upper, right, unit))


@op(1)
def inverse(c):
    if a := general(c):
        c.apply("inverse", torch.linalg.inv, [a])


@op(1)
def slogdet(c):
    if a := general(c):
        sign = Tensor()
        log_abs = c.gt.slogdet(a.handle, C.byref(sign))
        c.apply("slogdet", lambda a: torch.linalg.slogdet(a)[0].detach(), [a], handle=sign)
        c.apply("slogdet", lambda a: torch.linalg.slogdet(a)[1], [a], handle=log_abs)


@op(1)
def eigh(c):
    # A ramp on the diagonal keeps the eigenvalues apart.
    a = matrices(c, lambda noise, identity: noise + identity * c.rng.permutation(len(identity)))
    if a and c.chance(0.3):
        c.apply("eigh", torch.linalg.eigvalsh, [a], None)
    elif a:
        vectors = Tensor()
        values = c.gt.eigh(a.handle, C.byref(vectors))
        ours = torch.from_numpy(c.gt.numpy(vectors))

        def with_our_signs(a):
            theirs = torch.linalg.eigh(a)[1]
            return theirs * (theirs.detach() * ours).sum(-2, keepdim=True).sign().to(a.dtype)

        c.apply("eigh", lambda a: torch.linalg.eigh(a)[0], [a], handle=values)
        c.apply("eigh", with_our_signs, [a], handle=vectors)


@op(1)
def det(c):
    if a := matrices(c, lambda noise, identity: c.rng.permutation(noise + identity, axis=-2)):
        c.apply("det", torch.linalg.det, [a])


def cropped(c, a):
    """The square `a`, or some of its rows or columns."""
    if a.shape[-1] == 0 or c.chance(0.4):
        return a
    axis, length = c.r.choice([-1, -2]), c.r.randint(1, a.shape[-1])
    return c.apply("narrow", lambda a: a.narrow(axis, 0, length), [a], axis, 0, length)


@op(1)
def qr(c):
    if a := matrices(c, dominant):
        a = cropped(c, a)
        q = Tensor()
        r = c.gt.qr(a.handle, C.byref(q))
        c.apply("qr", lambda a: torch.linalg.qr(a)[0], [a], handle=q)
        c.apply("qr", lambda a: torch.linalg.qr(a)[1], [a], handle=r)


@op(1)
def svd(c):
    # A ramp on the diagonal keeps the singular values apart, and away from 0.
    if not (a := matrices(c, lambda noise, identity: noise + identity * (2 + c.rng.permutation(len(identity))))):
        return
    a = cropped(c, a)
    if c.chance(0.3):
        c.apply("svd", torch.linalg.svdvals, [a], None, None)
        return
    u, vh = Tensor(), Tensor()
    values = c.gt.svd(a.handle, C.byref(u), C.byref(vh))
    ours = torch.from_numpy(c.gt.numpy(u))

    def with_our_signs(a):
        their_u, s, their_vh = torch.linalg.svd(a, full_matrices=False)
        signs = (their_u.detach() * ours).sum(-2, keepdim=True).sign().to(a.dtype)
        return their_u * signs, s, their_vh * signs.mT

    for place, handle in enumerate([u, values, vh]):
        c.apply("svd", lambda a, place=place: with_our_signs(a)[place], [a], handle=handle)
