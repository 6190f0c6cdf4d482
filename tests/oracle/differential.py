"""Compares random graphs with PyTorch, and gt_print with NumPy.

A case is 1 to 6 draws from tests/ops/*/draws.py, built in both libraries. Values are compared after each op, and
PyTorch then continues from gradtape's bits, so both see the same ties. Gradients are compared from a plain pass and
from a recorded one, and second derivatives along random vectors.

Where F32 misses its tolerance, PyTorch's F64 decides. An element that still differs is ill-conditioned, and set aside,
if its error is at most 4 times what PyTorch's own tensor moves in reruns with rounding errors, or if a rerun changes
whether it is finite. Anything else is a disagreement, and the exit status is 1. About one F32 case in 100,000 is one,
as a long GRU or a saturated tanh magnifies rounding.

Where PyTorch is wrong or unsteady, exact.py and the draws use another form of the same function. Left out are random
draws, pool paddings that PyTorch refuses, linear interpolation of values that are not finite, optimizers, gt_jvp,
gt_hvp, gt_jacobian, gt_checkpoint and threads.
"""

import argparse
import math
import random
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from binding import ALL_AXES, ALLOW_UNUSED, CREATE_GRAPH, DTYPES, RETAIN_GRAPH, Error, Library, Tensor, array_of
from random_ops import F32, F64, I64, OPS, TORCH_DTYPES, U8, load_draws
from table import read_table
from torch.utils._python_dispatch import TorchDispatchMode

TOLERANCE = {F32: 2e-5, F64: 1e-11}  # times 1 + the largest finite magnitude in the expected tensor
RERUNS = 32
LARGEST = 20_000  # a larger result is compared, but feeds no other op


class Disagreement(Exception):
    pass


class Stop(Exception):
    """Ends a case early, for the reason that it carries."""


@dataclass(eq=False)
class Value:
    handle: Tensor
    array: np.ndarray
    twin: torch.Tensor
    op: str = "leaf"
    f: object = None
    operands: tuple = ()

    shape = property(lambda self: self.array.shape)
    dtype = property(lambda self: self.array.dtype)


def twins(values, table=None):
    return [v and (table[v] if table else v.twin) for v in values]


def numpy_of(t):
    """Some of PyTorch's gradients are zeros without storage, which `numpy` cannot take."""
    return (torch.zeros(t.shape, dtype=t.dtype) if t._is_zerotensor() else t).detach().numpy()


def holding(t, array):
    """t's history with these values, so that both libraries give the next op the same bits, and so the same ties."""
    t = t.clone(memory_format=torch.contiguous_format)
    t.detach().numpy()[...] = array
    return t


def weighted_gradients(outputs, weights, inputs, create_graph):
    pairs = [(y, w) for y, w in zip(outputs, weights, strict=True) if y.requires_grad]
    if not pairs:
        return [torch.zeros_like(x) for x in inputs]
    outputs, weights = zip(*pairs, strict=True)
    return torch.autograd.grad(outputs, inputs, weights, True, create_graph, materialize_grads=True)


class RandomRounding(TorchDispatchMode):
    """Moves each result of PyTorch's arithmetic by up to 1 ulp, which exposes cancellation inside an op."""

    ROUNDS = {"add", "sub", "mul", "div", "sum", "mm", "bmm", "_softmax", "_safe_softmax"}

    def __init__(self, rng, precision):
        super().__init__()
        self.rng, self.ulp = rng, float(np.finfo(precision).eps)

    def __torch_dispatch__(self, f, types, args=(), kwargs=None):
        if f.overloadpacket.__name__ == "_log_softmax_backward_data":
            grad, result, axis, _ = args
            with self:  # by its formula, so that the subtraction in it is rounded too
                return grad - result.exp() * grad.sum(axis, keepdim=True)
        y = f(*args, **kwargs or {})
        if f.overloadpacket.__name__ in self.ROUNDS and y.is_floating_point() and y.is_cpu:
            return y * torch.tensor(1 + self.ulp * self.rng.uniform(-1, 1, y.shape), dtype=y.dtype)
        return y


class Case:
    def __init__(self, gt, rows, seed, number, verbose):
        self.gt, self.rows, self.verbose = gt, rows, verbose
        self.r, self.rng = random.Random(f"{seed} {number}"), np.random.default_rng([seed, number])
        self.dtype = self.r.choice([F32, F64])
        self.style = self.r.choice(["normal", "normal", "positive", "ties", "ties", "special"])
        self.operands, self.reduction = (), None  # of the newest op
        self.values, self.notes, self.compared = [], set(), Counter()

    # ---- Operands

    def chance(self, p):
        return self.r.random() < p

    def length(self):
        return self.r.randint(17, 70) if self.chance(0.06) else 0 if self.chance(0.03) else self.r.randint(1, 5)

    def shape(self, low, high):
        while True:
            shape = [self.length() for _ in range(self.r.randint(low, high))]
            if math.prod(shape) <= 2000:
                return shape

    def numbers(self, shape, dtype):
        if dtype.kind != "f":
            return self.rng.integers(-3 * (dtype == I64), self.r.choice([2, 4, 256]), shape).astype(dtype)
        if self.style == "positive":
            return self.rng.uniform(0.1, 3, shape).astype(dtype)
        a = self.rng.integers(-4, 5, shape) / 2 if self.style == "ties" else self.rng.normal(size=shape)
        if self.style == "special" and self.chance(0.7):
            special = self.rng.choice(self.r.sample([np.nan, np.inf, -np.inf, 0, -0.0, 1, 25, -25], 2), shape)
            a = np.where(self.rng.random(shape) < self.r.choice([0.05, 0.3, 0.9]), special, a)
        return np.asarray(a, dtype)

    def strided(self, a):
        """`a` with its axes in any order in memory, with gaps, and backwards."""
        if a.ndim == 0 or self.chance(0.6):
            return a
        order, steps = self.r.sample(range(a.ndim), a.ndim), self.r.choices([1, 1, 2, -1], k=a.ndim)
        room = np.full([a.shape[i] * abs(step) for i, step in zip(order, steps, strict=True)], 99, a.dtype)
        view = room[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
        view[...] = a
        return view

    def leaf(self, a, tracked):
        a = self.strided(np.asarray(a))
        value = Value(self.gt.borrow(a), a, torch.from_numpy(a.copy()).requires_grad_(tracked))
        if tracked:
            self.gt.require_grad(value.handle)
        self.values.append(value)
        return value

    def of(self, shape, dtype):
        known = [v for v in self.values if v.shape == tuple(shape) and v.dtype == dtype]
        if known and self.chance(0.5):
            return self.r.choice(known)
        if math.prod(shape) > 10 * LARGEST:
            raise Stop("an operand would be too large")
        return self.leaf(self.numbers(shape, dtype), dtype.kind == "f" and self.chance(0.85))

    def pick(self, low=0, high=4, integers=False, filled=False):
        """Mostly the newest value of a rank from `low` to `high`; else an older or a new one."""
        known = [v for v in self.values if low <= len(v.shape) <= high and filled <= v.array.size <= LARGEST]
        known = [v for v in known if integers or v.dtype.kind == "f"]
        if known:
            return known[-1] if self.chance(0.7) else self.r.choice(known)
        dtype = self.r.choice([I64, U8]) if integers and self.chance(0.15) else self.dtype
        return self.of([max(n, int(filled)) for n in self.shape(low, high)], dtype)

    def indices(self, shape, end):
        return self.leaf(self.rng.integers(0, max(end, 1), shape), False)

    def handle(self, value):
        return value.handle if value else Tensor()

    # ---- Values

    def apply(self, op, f, operands, *options, handle=None):
        """Runs gt_<op>(operands..., options...), unless its `handle` is given, and f(operands...) in PyTorch."""
        if handle is None:
            handle = getattr(self.gt, op)(*map(self.handle, operands), *options)
        if self.verbose:
            print(op, options, *[v and f"\n{v.op} {v.dtype} {v.shape}\n{v.array}" for v in operands])
        actual = expected = refusal = None
        try:
            actual = self.gt.numpy(handle)
        except Error as error:
            refusal = error
        try:
            expected = f(*twins(operands))
        except (RuntimeError, IndexError, ValueError) as error:
            if refusal:
                raise Stop("both libraries refuse an op") from None
            if actual.size == 0 or any(v and v.array.size == 0 for v in operands):
                raise Stop("only PyTorch refuses an empty tensor") from None
            raise Disagreement(f"{op}: only PyTorch refuses: {error}") from None
        if refusal:
            raise Disagreement(f"{op}: only gradtape refuses: {refusal}")
        if expected.dtype == torch.bool:
            expected = expected.byte()
        value = Value(handle, actual, holding(expected, actual) if expected.shape == actual.shape else None, op, f)
        value.operands = self.operands = operands

        def rerun(shakes):
            return f(*twins(operands, self.new_twins(operands, shakes)))

        def shaken():  # all at once, so that the draws which follow do not depend on how many are needed
            yield from [rerun(shakes=True) for _ in range(RERUNS)]

        self.compare("values", op, actual, expected, actual.dtype, lambda: rerun(shakes=False), shaken())
        self.values.append(value)
        return value

    def compare(self, level, what, actual, expected, precision, in_f64, reruns):
        """`in_f64()` and the iterator `reruns` give PyTorch's result again, and run only when they are needed."""
        expected = numpy_of(expected)
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            raise Disagreement(f"{what}: {level} {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}")
        self.compared[level] += actual.size
        wrong = actual != expected
        if not wrong.any():
            return
        if actual.dtype.kind == "f":
            finite, error = np.isfinite(expected), abs(actual - expected)
            bound = TOLERANCE[precision] * (1 + abs(expected).max(where=finite, initial=0))
            wrong &= ~(error <= bound) & ~(np.isnan(actual) & np.isnan(expected))
            if not wrong.any():
                return
            for excused, reason in self.known_differences(level, what, actual, expected):
                wrong = self.excuse(level, wrong, excused, reason)
            if wrong.any() and precision == F32:
                exact = numpy_of(in_f64())
                bound = TOLERANCE[F32] * (1 + abs(exact).max(where=np.isfinite(exact), initial=0))
                agrees = (actual == exact) | (abs(actual - exact) <= bound)  # inf - inf is NaN
                wrong = self.excuse(level, wrong, agrees, "agrees with PyTorch's F64")
            while wrong.any() and (rerun := next(reruns, None)) is not None:
                rerun = numpy_of(rerun)
                moves = abs(rerun - expected)
                unstable = (error <= 4 * moves.max(where=np.isfinite(moves), initial=0)) & finite
                unstable |= np.isfinite(rerun) != finite
                wrong = self.excuse(level, wrong, unstable, "ill-conditioned")
        if wrong.any():
            raise Disagreement(f"{what}: {level} {actual[wrong][:4]}, not {expected[wrong][:4]} ({precision})")

    def excuse(self, level, wrong, excused, reason):
        if count := int((wrong & excused).sum()):
            self.notes.add(f"{level}: {reason}")
            self.compared[level] -= count
            self.compared["set aside"] += count
        return wrong & ~excused

    def known_differences(self, level, op, actual, expected):
        """For each corner of docs/differences.md that applies: the elements that it covers, and its name."""
        if level == "values":
            infinite = [v is not None and not np.isfinite(v.array).all() for v in self.operands]
            if op in ("conv", "conv_transpose") and infinite[1]:
                yield np.isnan(expected) | np.isnan(actual), "padding times a weight that is not finite"
            if op.endswith("_norm") and not np.isfinite(np.square(self.operands[0].array).sum()) and not infinite[0]:
                yield ~np.isfinite(expected), "PyTorch's norm overflows"
            if op == "reduce" and self.reduction == "prod":
                logs = abs(np.log(abs(self.operands[0].array), dtype=F64))
                if logs.sum(where=np.isfinite(logs)) > np.log(np.finfo(actual.dtype).max):
                    yield ~np.isfinite(expected) | (expected == 0), "a product that leaves the range on its way"
            if op == "batch_norm" and any(infinite):
                yield ~np.isfinite(expected) & ~np.isfinite(actual), "batch norm of infinities"
            return
        yield ~np.isfinite(expected), "PyTorch's is not finite"
        results = [v for v in self.values if v.f]
        if any(v.op == "var" and not np.isfinite(v.array).all() for v in results):
            yield ~np.isfinite(actual), "a variance that is not finite"
        if level == "gradients":
            return
        powers = [v.operands for v in results if v.op == "pow"]
        if not all(np.isfinite(v.array).all() for v in self.values):
            yield np.isnan(actual), "NaN in a graph whose values are not finite"
        if any((base.array < 0).any() and exponent.twin.requires_grad for base, exponent in powers):
            yield np.isnan(actual), "NaN from the exponent of a negative base"
        if any(not exponent.array.all() for _, exponent in powers):
            yield True, "pow with an exponent of 0"

    # ---- Conditioning: how far PyTorch's own results move under rounding errors

    def shake(self, a, precision):
        """Moves by up to 4 ulp. Equal values stay equal, and halves, at which ops have their kinks, stay put."""
        if a.dtype.kind != "f":
            return a.copy()
        noise = 4 * np.finfo(precision).eps * np.sin(np.frexp(a)[0].astype(F64) * self.phase)
        return np.where(2 * a == np.round(2 * a), a, a * (1 + noise)).astype(a.dtype)

    def new_twins(self, values, shakes, precision=None):
        """Shaken and at times in F64, or else just in F64. With a precision, they form a graph again."""
        self.phase, table, widens = self.r.uniform(1e8, 1e9), {}, self.chance(0.3) or not shakes
        for v in filter(None, values):
            a = self.shake(v.array, precision or v.dtype) if shakes else v.array.copy()
            a = a.astype(F64) if widens and a.dtype == F32 else a
            if v.f and precision:
                table[v] = holding(v.f(*twins(v.operands, table)).to(TORCH_DTYPES[a.dtype]), a)
            else:
                table[v] = torch.from_numpy(a).requires_grad_(v.twin.requires_grad)
        return table

    # ---- Derivatives

    def gradients(self, outputs, weights, inputs, flags):
        gt, total = self.gt, None
        for y, w in zip(outputs, weights, strict=True):
            term = gt.cast(gt.sum(gt.mul(y, w.handle), ALL_AXES, False), DTYPES.index(F64))
            total = gt.add(total, term) if total else term
        gt.check()
        if not gt.requires_grad(total):
            return [gt.borrow(self.leaf(np.zeros(x.shape, x.dtype), False).array) for x in inputs]
        grads = (Tensor * len(inputs))()
        handles = array_of(Tensor, [x.handle for x in inputs])
        gt.gradients(total, Tensor(), handles, len(inputs), grads, flags | ALLOW_UNUSED)
        return list(grads)

    def compare_derivatives(self):
        used = {operand for v in self.values if v.twin.requires_grad for operand in v.operands}
        outputs = [v for v in self.values if v.f and v.twin.requires_grad and (v not in used or self.chance(0.2))]
        leaves = [v for v in self.values if not v.f and v.twin.requires_grad]
        if not outputs:
            raise Stop("nothing to differentiate")
        precision = F32 if any(v.dtype == F32 for v in self.values) else F64
        ops = " ".join(v.op for v in self.values if v.f)
        # The seeds are leaves too, so that the second pass goes through the backward of linear ops as well.
        seeds = [self.leaf(self.rng.normal(size=y.shape).astype(y.dtype), True) for y in outputs]
        vectors = [self.leaf(self.rng.normal(size=x.shape).astype(x.dtype), False) for x in leaves]

        def reference(order, table=None):
            first = weighted_gradients(*[twins(v, table) for v in (outputs, seeds, leaves)], order == 2)
            if order == 1:
                return first
            return weighted_gradients(first, twins(vectors, table), twins(leaves + seeds, table), False)

        # A rerun gives the derivatives of all leaves, so they share it.
        @cache
        def in_f64(order):
            return reference(order, self.new_twins(self.values, False, precision))

        @cache
        def shaken(order, number):
            with RandomRounding(self.rng, precision):
                return reference(order, self.new_twins(self.values, True, precision))

        def check(level, order, *results):
            try:
                expected = reference(order)
            except RuntimeError as error:
                if all(v.array.size for v in self.values):
                    raise Disagreement(f"{ops}: PyTorch gives no {level}: {error}") from None
                raise Stop(f"PyTorch gives no {level} with an empty tensor") from None
            for grads in results:
                for i, grad in enumerate(grads):
                    reruns = (shaken(order, number)[i] for number in range(RERUNS))
                    actual = self.gt.numpy(grad)
                    self.compare(level, ops, actual, expected[i], precision, lambda i=i: in_f64(order)[i], reruns)
            self.notes.add(f"compared {level}")

        # Fused kernels serve the plain pass, and differentiable ops the recorded one.
        handles = [y.handle for y in outputs]
        plain, recorded = (self.gradients(handles, seeds, leaves, flags) for flags in (RETAIN_GRAPH, CREATE_GRAPH))
        check("gradients", 1, plain, recorded)
        check("second derivatives", 2, self.gradients(recorded, vectors, leaves + seeds, 0))

    def compare_graph(self):
        for _ in range(self.r.choice([1, 1, 2, 3, 4, 6])):
            self.r.choice(OPS)(self)
        self.notes.add("compared values")
        self.compare_derivatives()

    def compare_print(self):
        shape, dtype = self.shape(0, 4), self.r.choice([*DTYPES, F32, F64])
        a = self.numbers(shape, dtype)
        if dtype.kind == "f":
            a = np.round(a, self.r.choice([0, 1, 3, 20])) * 10.0 ** self.r.choice([0, 0, self.r.randint(-45, 40), 5])
        a = self.strided(np.asarray(a, dtype))
        if (text := self.gt.text(self.gt.borrow(a))) != f"{a!s}\n":
            raise Disagreement(f"print: {dtype}\n{text[:300]}not\n{str(a)[:300]}")
        self.notes.add("compared gt_print")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of src/libgradtape.so in a build folder")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, metavar="CASE", help="run this case alone, and show its operands")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False
    torch.backends.nnpack.set_flags(False)
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")

    load_draws()
    rows = read_table(Path(args.library).absolute().parents[1])
    linalg = Path(args.library).with_name("libgradtape-linalg.so")  # which brings the core with it
    library = linalg if linalg.exists() else args.library
    gt, notes, elements, ops, failures = Library(library), Counter(), Counter(), Counter(), 0
    numbers = range(args.cases) if args.only is None else [args.only]
    for number in numbers:
        case, scope = Case(gt, rows, args.seed, number, args.only is not None), gt.scope_begin(gt.ctx)
        for compare in [case.compare_print] * (number % 10 == 0) + [case.compare_graph]:
            try:
                compare()
            except Stop as reason:
                case.notes.add(f"stopped early: {reason}")
            except (Disagreement, Error) as error:
                failures += 1
                print(f"--seed {args.seed} --only {number} [{case.style}] {error}", flush=True)
        gt.scope_end(scope)
        notes.update(case.notes)
        elements.update(case.compared)
        ops.update(v.op for v in case.values if v.f)

    print(f"{len(numbers)} cases, seed {args.seed}, PyTorch {torch.__version__}, NumPy {np.__version__}")
    print(f"{ops.total()} results of {len(ops)} functions, on the {gt.instruction_set(gt.ctx).decode()} kernels")
    for title, counts in ("Cases", notes), ("Elements", elements):
        print(title, *[f"{count:12} {name}" for name, count in sorted(counts.items())], sep="\n")
    print(f"{failures} disagreements")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
