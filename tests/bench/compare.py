#!/usr/bin/env python3
"""Times gradtape and its peers in turns, and prints tables. docs/performance.md gives the method.

The peers run in the Python that GRADTAPE_PYTHON names, or else in this one.
"""

import argparse
import functools
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from chart import Lead, chart

HERE = Path(__file__).parent
PYTHON = os.environ.get("GRADTAPE_PYTHON", sys.executable)
CORES = sorted(os.sched_getaffinity(0))

IN_WORDS = {
    "scalar_chain": "a chain of 3,000 scalar ops",
    "tiny_mlp": "tiny MLP, batch 32",
    "online": "small MLP, one sample a step",
    "mlp": "MLP on 784 inputs",
    "vae": "variational autoencoder",
    "pinn": "PINN, second derivatives",
    "recommender": "two embedding tables, SGD",
    "gru": "GRU written from ops",
    "lstm": "LSTM",
    "tcn": "dilated 1-D convolutions",
    "cnn": "small CNN",
    "resnet": "ResNet-8",
    "mobilenet": "MobileNet blocks",
    "transformer": "transformer, 64 tokens",
    "llama": "Llama blocks, 256 tokens",
}

# The multiply-adds of a step's products. A layer has three, but none for the gradient of the data.
ATTENTION = 16 * 4 * (64 * 65 // 2) * 16 * 2
MODELS = {
    "tiny_mlp": 32 * (2 * 2 * 16 + 3 * (16 * 16 + 16)),
    "mlp": 64 * (2 * 784 * 128 + 3 * 128 * 10),
    "cnn": 64 * (2 * 784 * 9 * 16 + 3 * (196 * 144 * 32 + 49 * 288 * 64 + 640)),
    "gru": 64 * 16 * 192 * (2 * 32 + 3 * 64) + 3 * 16 * 640,
    "transformer": 3 * (1024 * (2 * 64 * (192 + 64 + 512) + 64 * 96) + 2 * ATTENTION),
    "resnet": 32 * (2 * 1024 * 27 * 16 + 3 * (1024 * 18 * 16 * 16 + 256 * 32 * (160 + 288) + 64 * 64 * (320 + 576))),
    "mobilenet": 16 * (2 * 1024 * 27 * 16 + 3 * (1024 * 64 * 57 + 256 * (64 * 33 + 96 * 81) + 64 * 96 * 41)),
    "tcn": 16 * 256 * 3 * 32 * 32 * (2 + 3 * 3),
    "lstm": 64 * 32 * 512 * (2 * 32 + 3 * 128),
    "llama": 3 * (1024 * 128 * (2 * (4 * 128 + 3 * 352) + 512) + 2 * 16 * (256 * 257 // 2) * 32 * 2),
    "pinn": 3 * 1024 * 12 * 32 * 32,  # the two recorded gradients make four products of each hidden layer's one
    "vae": 128 * 256 * (2 * 784 + 3 * (32 + 16 + 784)),
    "recommender": 3 * 256 * 32,
    "online": 64 * (2 * 16 + 3 * (64 + 4)),
}
ROOF_MULTIPLY_ADDS = 12 * 2**24

# The MiB that an op's step must read and write: its input, result, seed and gradient.
OPS = {
    "mean_0_2_3": 16,
    "mean_1": 16.25,
    "logsumexp_3": 24.5,
    "global_avg_pool": 16,
    "global_max_pool": 16,
    "max_pool_2x2": 20,
    "max_pool_3x3_s2_p1": 20,
    "pool_unpool_2x2": 32,
    "unbind_stack": 16,
}
ROOF_MIB = 16

# PyTorch's figure is the fastest of these forms.
TORCH_FORMS = {
    "cnn": ["cnn:contiguous", "cnn:channels_last"],
    "resnet": ["resnet:contiguous", "resnet:channels_last"],
    "mobilenet": ["mobilenet:contiguous", "mobilenet:channels_last"],
    "recommender": ["recommender:dense", "recommender:sparse"],
}

BY_HAND = ["scalar_chain", "rosenbrock", "tiny_mlp"]  # these are also written in plain C
REPLAYED = {
    "scalar_chain": IN_WORDS["scalar_chain"],
    "rosenbrock": "Rosenbrock in 100 scalars",
    "det": "a determinant by minors, 110,000 ops",
    "diagonal_lstm": "an LSTM on vectors of 14",
    "mlp_1": "MLP of width 50, one sample",
} | IN_WORDS
SMALL_STEPS = ["scalar_chain", "rosenbrock", "det", "diagonal_lstm", "mlp_1", "tiny_mlp", "online"]

# KIND:SIZE, for tapes of about 10^3 to 10^6 ops.
TAPES = [*(f"det:{side}" for side in (6, 7, 8, 9)), *(f"pendulum:{10**power}" for power in (2, 3, 4, 5))]

# What "NAME*10" makes ten times as large.
TENFOLD = {
    "scalar_chain": "a chain of scalar ops: its length",
    "tiny_mlp": "the tiny MLP: its batch",
    "mlp": "the MLP: its batch",
    "cnn": "the CNN: its batch",
    "gru": "the GRU: its steps",
    "transformer": "the transformer: its batch",
    "many_parameters": "making an optimizer, and clipping: from 1,000 parameters",
    "lookups": "one-row lookups in a table of 10,000 rows: from 20 of them",
    "strided_lookup": "64 rows of a table with narrowed columns: the table, which the memory includes",
    "masked_attention": "attention with a mask: its length, from 128, for 100 times the arithmetic",
    "dropped_attention": "attention with dropout: likewise",
    "threaded_conv": "a 3×3 convolution of 256 channels: the threads asked for, on one core",
    "broadcast_product": "one matrix times a batch of columns: the batch",
    "byte_sum": "a sum of U8: its elements, which the memory includes",
    "expanded_scalar": "sum and argmax of an expanded scalar: its length",
    "long_history": "a gradient beside a long chain: the chain, which the memory includes",
}

# KIND:VARIANT:NUMBERS. The numbers are the input's N, C, H, W, then a window's size and stride (or an axis), then a
# convolution's groups and output channels. Padding is half the window. For linear they are rows, inputs and outputs.
SWEEP = """
    conv:f32:32,13,17,17,3,1,1,27 conv:f32:32,3,32,32,5,1,1,20 conv:f32:32,16,28,28,3,2,1,32
    conv:f32:1,16,28,28,3,1,1,32 conv:f32:32,32,14,14,1,1,1,64 conv:f32:32,32,14,14,3,1,32,32
    conv:f32:32,16,28,28,3,1,1,1 conv:f32:32,32,14,14,3,1,8,32
    conv:f64:32,16,14,14,3,1,1,32 conv:transposed:32,16,14,14,3,1,1,32
    max_pool:f32:32,13,31,31,5,2 max_pool:f32:32,16,28,28,3,1 max_pool:f32:1,3,64,64,3,2 max_pool:f64:32,16,28,28,2,2
    max_pool:transposed:32,16,28,28,3,2 avg_pool:f32:32,13,31,31,3,2
    mean:f32:31,63,33,7,3 mean:f32:31,63,33,7,2 mean:f64:32,64,16,16,1 mean:transposed:32,64,16,16,3
    softmax:f32:16,4,63,63,3 softmax:f32:32,10,16,16,1 softmax:f32:64,32,10,3,2
    gelu:f64:16,1,64,255 gelu:transposed:16,1,64,256
    batch_norm:f32:64,16,28,28 batch_norm:f32:64,63,7,7
    linear:f32:1,784,128 linear:f32:63,257,129 linear:f32:784,9,16 linear:f32:256,256,1 linear:f64:64,784,128
    linear:transposed:64,784,128 linear:f32:1024,1024,1024
    mlp:f64: cnn:f64: gru:f64: transformer:f64:
""".split()

RELEASE = [*(f"{name}:{form}" for name in SMALL_STEPS for form in ("eager", "replayed")), "particle"]
RELEASE += [name for name in [*MODELS, *OPS, *SWEEP] if name not in SMALL_STEPS]

# The sources of the program `replay`, which is built against this tree and against the release.
RELEASE_SOURCES = "bench by_hand ops programs replay training users_models ../support/models".split()


def in_words(case: str) -> str:
    """A case of the sweep."""
    kind, variant, numbers = case.split(":")
    n = numbers.split(",")
    if kind in IN_WORDS:
        words = IN_WORDS[kind]
    elif kind == "linear":
        words = f"linear layer, {n[0]} rows, {n[1]} to {n[2]}"
    else:
        words = f"{kind.replace('_', ' ')} of [{', '.join(n[:4])}]"
        if len(n) == 5:
            words += f" along axis {n[4]}"
        if len(n) > 5:
            words += f", {n[4]}×{n[4]}, stride {n[5]}"
        if len(n) > 6:
            words += f", to {n[7]} channels" + (f" in {n[6]} groups" if n[6] != "1" else "")
    return words + {"f32": "", "f64": ", F64", "transposed": ", transposed"}[variant]


def ops_of(kind: str, size: int) -> int:
    """Of a scalar program."""
    if kind == "pendulum":
        return 10 * size + 1
    return 0 if size == 1 else size * ops_of(kind, size - 1) + 2 * size - 1


class Runner:
    """A process that answers each workload's name with a line of figures."""

    def __init__(self, command: Sequence[str | Path], cores: Iterable[int], **environment: str) -> None:
        self.process = subprocess.Popen(
            ["taskset", "-c", ",".join(map(str, cores)), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )

    def ask(self, name: str) -> list[float]:
        assert self.process.stdin and self.process.stdout
        print(name, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.process.args!r} failed on {name}")
        return [float(word) for word in line.split()[1:]]


def say_missing(peer: str) -> None:
    print(f"\n{peer} is missing. For all peers: micromamba create -p ~/peers -c conda-forge pytorch-cpu jax cppad")
    print("and then: GRADTAPE_PYTHON=~/peers/bin/python ./dev bench\n")


@functools.cache
def is_installed(module: str) -> bool:
    found = subprocess.run([PYTHON, "-c", f"import {module}"], capture_output=True, check=False).returncode == 0
    if not found:
        say_missing(module)
    return found


def peers_prefix() -> Path:
    """conda-forge puts the headers and libraries of libtorch and CppAD under the Python's prefix."""
    return Path(subprocess.check_output([PYTHON, "-c", "import sys; print(sys.prefix)"], text=True).strip())


def build_peer(name: str, folder: Path, *flags: str) -> Path:
    source, program = HERE / f"{name}.cpp", folder / name
    sources = [source, HERE / "timing.h", *HERE.glob("scalar_programs.*")]
    if program.exists() and all(program.stat().st_mtime > path.stat().st_mtime for path in sources):
        return program
    prefix = peers_prefix()
    paths = [f"-I{prefix}/include", f"-I{prefix}/include/torch/csrc/api/include"]
    paths += [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run(["c++", "-std=c++17", "-O2", source, "-o", program, *paths, *flags], check=True)
    return program


def build_against(tree: Path, build: Path, program: Path, *flags: str) -> Path:
    """Both sides of the table `release` are compiled by this one command."""
    sources = [HERE / f"{name}.c" for name in RELEASE_SOURCES]
    paths = [f"-I{tree}/include", f"-I{HERE.parent}/support", f"-L{build}/src", f"-Wl,-rpath,{build}/src"]
    subprocess.run(["cc", "-O2", *flags, *sources, "-o", program, *paths, "-lgradtape", "-lm"], check=True)
    return program


def duration(microseconds: float | None) -> str:
    if microseconds is None:
        return ""
    return f"{microseconds / 1000:.2f} ms" if microseconds >= 1000 else f"{microseconds:.3g} µs"


def ratio(theirs: float | None, ours: float) -> str:
    return "" if theirs is None else f"{theirs / ours:.2f}×" if theirs < 10 * ours else f"{theirs / ours:.0f}×"


def mebibytes(size: float | None) -> str:
    return "" if size is None else f"{size / 2**20:.2f}"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


class Bench:
    def __init__(
        self, program: str, seconds: float, rounds: int, chart_path: Path | None, release: Path | None
    ) -> None:
        self.program, self.seconds, self.rounds, self.chart_path = program, str(seconds), rounds, chart_path
        self.folder = Path(program).resolve().parent
        self.build = self.folder.parents[1]
        self.release_tree = release

    def ours(self, threads: int) -> Runner:
        return Runner([self.program, str(threads), self.seconds], CORES[:threads])

    def torch(self, threads: int) -> Runner | None:
        options = ["--threads", str(threads), "--seconds", self.seconds, "-"]
        return Runner([PYTHON, HERE / "torch_peer.py", *options], CORES[:threads]) if is_installed("torch") else None

    def libtorch(self, threads: int) -> Runner | None:
        if not is_installed("torch"):
            return None
        program = build_peer("libtorch_peer", self.folder, "-ltorch_cpu", "-lc10")
        return Runner([program, str(threads), self.seconds], CORES[:threads])

    def cppad(self) -> Runner | None:
        if not (peers_prefix() / "include/cppad").exists():
            say_missing("CppAD")
            return None
        return Runner([build_peer("cppad_peer", self.folder, "-DNDEBUG", "-lcppad_lib"), self.seconds], CORES[:1])

    def jax(self, threads: int) -> Runner | None:
        return (
            Runner([PYTHON, HERE / "jax_peer.py", self.seconds, "-"], CORES[:threads]) if is_installed("jax") else None
        )

    def medians(self, turns: Mapping[str, tuple[Runner | None, str]]) -> dict[str, float]:
        """Each turn's median over the rounds. A round takes every turn once, so that noise hits all alike."""
        rounds = [
            {key: runner.ask(name)[0] for key, (runner, name) in turns.items() if runner} for _ in range(self.rounds)
        ]
        return {key: statistics.median(times[key] for times in rounds) for key in rounds[0]}

    def models(self, names: Sequence[str], threads: int = 1) -> list[Lead]:
        ours = self.ours(threads)
        peers = {"PyTorch": self.torch(threads), "libtorch": self.libtorch(threads), "JAX": self.jax(threads)}
        columns = ["Workload", "gradtape", *peers, "Lead over PyTorch", "over the fastest", "Share of the FMA roof"]
        heading(f"Models, {'one thread' if threads == 1 else 'two threads'}", *columns, "Peak MiB", "PyTorch's")
        leads = []
        for name in names:
            turns: dict[str, tuple[Runner | None, str]] = {"ours": (ours, name), "roof": (ours, "multiply_adds")}
            for peer, runner in peers.items():
                forms = [name] if peer == "JAX" else TORCH_FORMS.get(name, [name])
                turns |= {f"{peer} {form}": (runner, form) for form in forms}
            t = self.medians(turns)
            best = {peer: min(t[key] for key in t if key.startswith(peer)) for peer, runner in peers.items() if runner}
            title, time = IN_WORDS.get(name, name), t["ours"]
            if best:
                fastest = min(best, key=lambda peer: best[peer])
                leads.append(Lead(title, fastest, best[fastest] / time))
            share = MODELS.get(name, 0) / ROOF_MULTIPLY_ADDS * t["roof"] / threads / time
            times = [duration(best.get(peer)) for peer in peers]
            ratios = [ratio(best.get("PyTorch"), time), ratio(min(best.values(), default=None), time)]
            torch = peers["PyTorch"]
            peaks = [ours.ask(name)[1], torch.ask(f"peak/{TORCH_FORMS.get(name, [name])[-1]}")[0] if torch else None]
            row(title, duration(time), *times, *ratios, f"{share:.0%}", *map(mebibytes, peaks))
        print(f"\nThe roof of one core is {2 * ROOF_MULTIPLY_ADDS / ours.ask('multiply_adds')[0] / 1e3:.0f} GFLOP/s.")
        return leads

    def one_thread(self, names: Sequence[str]) -> None:
        leads = self.models(names)
        if self.chart_path:
            self.chart_path.write_text(chart(leads), encoding="utf-8")

    def two_threads(self, names: Sequence[str]) -> None:
        self.models(names, 2)

    def large_ops(self, names: Sequence[str]) -> None:
        heading("Ops on 8 MiB, one thread", "Op", "gradtape", "PyTorch", "ratio", "Share of the memory roof")
        ours, torch = self.ours(1), self.torch(1)
        for name in names:
            t = self.medians({"ours": (ours, name), "torch": (torch, name), "roof": (ours, "memory_pass")})
            share = OPS[name] / ROOF_MIB * t["roof"] / t["ours"]
            row(name, duration(t["ours"]), duration(t.get("torch")), ratio(t.get("torch"), t["ours"]), f"{share:.0%}")

    def busy(self, names: Sequence[str]) -> None:
        heading("Two cores, one kept busy by another process (means)", "Workload", "One thread", "Two", "ratio")
        # Turns of a second, so that each holds many of the scheduler's time slices.
        one, two = (Runner([self.program, threads, "1"], CORES[:2], BENCH_MEAN="1") for threads in "12")
        hog = Runner([sys.executable, "-c", "while True: pass"], CORES[1:2])
        try:
            for name in names:
                t = self.medians({"one": (one, name), "two": (two, name)})
                row(name, duration(t["one"]), duration(t["two"]), ratio(t["one"], t["two"]))
        finally:
            hog.process.kill()

    def scaling(self, names: Sequence[str]) -> None:
        heading("Ten times the size", "Work: what grows", "Time", "Memory")
        ours = self.ours(1)
        for name in names:
            t = self.medians({"once": (ours, name), "tenfold": (ours, f"{name}*10")})
            memory = ours.ask(f"{name}*10")[1] / ours.ask(name)[1]
            row(TENFOLD.get(name, name), f"{t['tenfold'] / t['once']:.1f}×", f"{memory:.1f}×")

    def sweep(self, names: Sequence[str]) -> None:
        heading("Neighbouring shapes, one thread", "Case", "gradtape", "PyTorch", "ratio")
        ours, torch = self.ours(1), self.torch(1)
        for name in names:
            t = self.medians({"ours": (ours, name), "torch": (torch, name)})
            row(in_words(name), duration(t["ours"]), duration(t.get("torch")), ratio(t.get("torch"), t["ours"]))

    def op_table(self, names: Sequence[str]) -> None:
        """Every row of the tests' op table, so that no op escapes."""
        build = self.build
        names = names or [entry["name"] for entry in json.loads(subprocess.check_output([build / "tests/op_dump"]))]
        heading("The op table, one thread", "Row", "Small", "PyTorch", "ratio", "Medium", "PyTorch", "ratio")
        seconds = str(float(self.seconds) / 5)  # there are many rows, and their steps are short
        ours = Runner([build / "tests/bench/rows", "1", seconds], CORES[:1])
        torch = Runner([PYTHON, HERE / "rows_peer.py", build, seconds], CORES[:1])
        leads: dict[str, dict[str, float]] = {"small": {}, "medium": {}}
        for name in names:
            cells = []
            for size, lead in leads.items():
                t = self.medians({"ours": (ours, f"{name}:{size}"), "torch": (torch, f"{name}:{size}")})
                lead[name] = t["torch"] / t["ours"]
                cells += [duration(t["ours"]), duration(t["torch"]), ratio(t["torch"], t["ours"])]
            row(f"`{name}`", *cells)
        for size, lead in leads.items():
            behind = ", ".join(f"`{name}`" for name in lead if lead[name] < 1) or "none"
            print(f"\nAt the {size} size, the geometric mean is {statistics.geometric_mean(lead.values()):.2f}×.")
            print(f"Behind PyTorch: {behind}.")

    def replay(self, names: Sequence[str]) -> None:
        columns = ["Eager", "Replayed", "Speedup", "Plain C", "Eager peak, kB", "Replayed", "The plan's list"]
        heading("Replayed steps, one thread", "Workload", *columns)
        ours = Runner([self.folder / "replay", "1", self.seconds], CORES[:1])
        for name in names:
            forms = ["eager", "replayed"] + (["plain"] if name in BY_HAND else [])
            t = self.medians({form: (ours, f"{name}:{form}") for form in forms})
            times = [duration(t["eager"]), duration(t["replayed"]), ratio(t["eager"], t["replayed"])]
            sizes = ours.ask(f"{name}:eager")[1:2] + ours.ask(f"{name}:replayed")[1:3]
            row(REPLAYED.get(name, name), *times, duration(t.get("plain")), *(f"{size / 1000:.1f}" for size in sizes))

    def tape(self, names: Sequence[str]) -> None:
        templates = Runner([self.folder / "templates", "1", self.seconds], CORES[:1])
        forms = {"C": self.ours(1), "gt::scalar": templates, "CppAD": self.cppad()}
        columns = [*(f"{form}, ns" for form in forms), "Both over CppAD", "Bytes", "CppAD's"]
        heading("Scalar programs recorded afresh, for each op", "Program", "Ops", *columns)
        for name in names:
            kind, size = name.split(":")
            case, ops = f"{kind}:f64:{size}", ops_of(kind, int(size))
            answers = {form: runner.ask(case) for form, runner in forms.items() if runner}
            checksums = {form: answer[3] for form, answer in answers.items()}
            if not all(math.isclose(checksum, checksums["C"], rel_tol=1e-9) for checksum in checksums.values()):
                sys.exit(f"The results of {name} differ: {checksums}")
            t = self.medians({form: (runner, case) for form, runner in forms.items()})
            times = [f"{1000 * t[form] / ops:.1f}" if form in t else "" for form in forms]
            ratios = [ratio(t[form], t["CppAD"]) for form in t if form != "CppAD" and "CppAD" in t]
            sizes = [f"{answers[form][1] / ops:.0f}" if form in t else "" for form in ("C", "CppAD")]
            row(kind, f"{ops:,}", *times, ", ".join(ratios), *sizes)

    def wrapped(self, names: Sequence[str]) -> None:
        heading("A batch that a pointer can reach", "Workload", "Owned", "Wrapped", "Added")
        ours = self.ours(1)
        for name in names:
            t = self.medians({form: (ours, f"{name}:{form}") for form in ("owned", "wrapped")})
            added = f"{t['wrapped'] / t['owned'] - 1:+.1%}"
            row(IN_WORDS.get(name, name), duration(t["owned"]), duration(t["wrapped"]), added)

    def release(self, names: Sequence[str]) -> None:
        tree = (self.release_tree or self.build / "release").resolve()
        if not self.release_tree:
            subprocess.run([HERE.parent / "release/build", tree, "-Dexamples=disabled", "-Dio=disabled"], check=True)
        programs = [
            build_against(HERE.resolve().parents[1], self.build, self.folder / "on_this_tree"),
            build_against(tree, tree / "build", self.folder / "on_release", "-DFOR_RELEASE"),
        ]
        ours, theirs = (Runner([program, "1", self.seconds], CORES[:1]) for program in programs)
        columns = ["This tree", "Release", "Speedup", "Quartiles", "Peak, kB", "The release's"]
        heading("Against the release, one thread", "Workload", *columns)
        speedups = {}
        for name in names:
            answers = [(ours.ask(name), theirs.ask(name)) for _ in range(max(self.rounds, 2))]
            pairs = [(new[0], old[0]) for new, old in answers]
            # Of each round's own ratio, as the machine's speed drifts between rounds.
            low, speedups[name], high = statistics.quantiles([old / new for new, old in pairs], method="inclusive")
            times = [duration(statistics.median(side)) for side in zip(*pairs, strict=True)]
            peaks = [f"{(peak + plan) / 1000:.1f}" for _, peak, plan, _ in answers[0]]
            row(f"`{name}`", *times, f"{speedups[name]:.2f}×", f"{low:.2f} to {high:.2f}", *peaks)
        least = min(speedups, key=lambda name: speedups[name])
        mean = statistics.geometric_mean(speedups.values())
        print(f"\nGeometric mean: {mean:.2f}×. Least: {speedups[least]:.2f}×, for `{least}`.")


def main() -> None:
    tables: dict[str, tuple[Callable[[Bench, Sequence[str]], None], list[str]]] = {
        "workloads": (Bench.one_thread, [*IN_WORDS]),
        "threads": (Bench.two_threads, [*IN_WORDS]),
        "replay": (Bench.replay, [*REPLAYED]),
        "tape": (Bench.tape, TAPES),
        "wrapped": (Bench.wrapped, ["tiny_mlp", "mlp", "cnn"]),
        "large": (Bench.large_ops, [*OPS]),
        "busy": (Bench.busy, ["mlp", "cnn", "gru", "transformer", "max_pool_2x2"]),
        "scaling": (Bench.scaling, [*TENFOLD]),
        "ops": (Bench.op_table, []),
        "sweep": (Bench.sweep, SWEEP),
        "release": (Bench.release, RELEASE),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the bench executable")
    parser.add_argument("names", nargs="*", help="workloads to run in place of a table's own")
    parser.add_argument("--table", choices=tables, help="print only this one; release is printed only when asked for")
    parser.add_argument("--seconds", type=float, default=0.05, help="of one turn")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--chart", type=Path, help="where to draw the table of workloads, as SVG")
    parser.add_argument("--release", type=Path, help="a checkout of the release, already built in its build/")
    args = parser.parse_intermixed_args()
    bench = Bench(args.program, args.seconds, args.rounds, args.chart, args.release)
    for table in [args.table or "workloads"] if args.table or args.names else [t for t in tables if t != "release"]:
        run, names = tables[table]
        run(bench, args.names or names)


if __name__ == "__main__":
    main()
