#!/usr/bin/env python3
"""Times gradtape and its peers in turns, and prints tables. docs/performance.md gives the method."""

import argparse
import json
import math
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cases
import sweeps
from cases import IN_WORDS, MODELS, OPS, SMALL_STEPS
from cells import duration, heading, mebibytes, ratio, row
from chart import Lead, chart
from runners import CORES, HERE, PYTHON, Peers, Runner, build_against

PEERS = {
    "PyTorch": Peers.torch,
    "torch.compile": Peers.compiled_torch,
    "libtorch": Peers.libtorch,
    "JAX": Peers.jax,
    "ONNX Runtime": Peers.onnx_runtime,
}
OUT_OF_THE_RUNNING = 2  # a peer that takes this many times as long as the fastest is timed for one round only

RELEASE = [*(f"{name}:{form}" for name in SMALL_STEPS for form in ("eager", "replayed")), "particle"]
RELEASE += [name for name in [*IN_WORDS, *OPS, *sweeps.SHAPES] if name not in SMALL_STEPS]


def forms_for(peer: str, name: str) -> list[str]:
    """A peer's figure is the fastest of these. Each form would cost torch.compile a compilation."""
    forms = cases.TORCH_FORMS.get(name, [name])
    return {"PyTorch": forms, "libtorch": forms, "torch.compile": forms[-1:]}.get(peer, [name])


@dataclass
class Bench:
    program: Path
    threads: int
    seconds: float
    rounds: int
    without: Sequence[str]
    chart_path: Path | None
    release_tree: Path | None

    def __post_init__(self) -> None:
        self.folder = self.program.resolve().parent
        self.build = self.folder.parents[1]
        self.peers = Peers(self.folder, self.threads, str(self.seconds))
        self.on_threads = "one thread" if self.threads == 1 else f"{self.threads} threads"

    def ours(self, program: str | Path = "bench") -> Runner:
        return Runner([self.folder / program, str(self.threads), str(self.seconds)], CORES[: self.threads])

    def medians(self, turns: Mapping[str, tuple[Runner | None, str]]) -> dict[str, float]:
        """Each turn's median over the rounds. A round takes every turn once, so that noise hits all alike."""
        rounds = [
            {key: runner.ask(name).microseconds for key, (runner, name) in turns.items() if runner}
            for _ in range(self.rounds)
        ]
        return {key: statistics.median(times[key] for times in rounds) for key in rounds[0]}

    def race(self, name: str, ours: Runner, peers: Mapping[str, Runner]) -> dict[str, float]:
        """The time of gradtape, and of each peer that can run the workload. It stops if their results differ."""
        expected = ours.ask(name).checksum
        tolerance = cases.TOLERANCES.get(name, cases.USUAL_TOLERANCE)
        first_round = {}
        for peer, runner in peers.items():
            for form in forms_for(peer, name):
                answer = runner.try_asking(form)
                if not answer:
                    break
                if not math.isclose(answer.checksum, expected, rel_tol=tolerance):
                    sys.exit(f"The checksum of {form} is {expected}, but {answer.checksum} in {peer}")
                first_round[peer, form] = answer.microseconds
        limit = OUT_OF_THE_RUNNING * min(first_round.values(), default=0)
        turns = {f"{peer} {form}": (peers[peer], form) for (peer, form), time in first_round.items() if time < limit}
        t = self.medians({"gradtape": (ours, name)} | turns)
        best = {"gradtape": t["gradtape"]}
        for (peer, form), time in first_round.items():
            best[peer] = min(best.get(peer, math.inf), t.get(f"{peer} {form}", time))
        return best

    def workloads(self, names: Sequence[str]) -> None:
        ours = self.ours()
        peers = {peer: runner for peer in PEERS if peer not in self.without and (runner := PEERS[peer](self.peers))}
        heading(f"Workloads, {self.on_threads}", "Workload", "gradtape", *peers)
        leads = []
        for name in names:
            title, t = IN_WORDS.get(name, name), self.race(name, ours, peers)
            row(title, *(duration(t.get(who)) for who in ["gradtape", *peers]))
            time = t.pop("gradtape")
            if t:
                fastest = min(t, key=lambda peer: t[peer])
                leads.append(Lead(t[fastest] / time, title, time, fastest))
        if not leads:
            return
        heading("The lead over the fastest peer", "Workload", "A step", "Lead", "Over")
        for lead in sorted(leads):
            row(lead.workload, duration(lead.microseconds), ratio(lead.ratio, 1), lead.peer)
        if self.chart_path:
            self.chart_path.write_text(chart(leads), encoding="utf-8")

    def usage(self, names: Sequence[str]) -> None:
        heading(f"Training steps, {self.on_threads}", "Workload", "Share of the FMA roof", "Peak MiB", "PyTorch's")
        ours, torch = self.ours(), self.peers.torch()
        for name in names:
            t = self.medians({"ours": (ours, name), "roof": (ours, "multiply_adds")})
            share = MODELS.get(name, 0) / cases.ROOF_MULTIPLY_ADDS * t["roof"] / self.threads / t["ours"]
            theirs = torch.ask(f"peak/{forms_for('PyTorch', name)[-1]}").peak_bytes if torch else None
            row(IN_WORDS.get(name, name), f"{share:.0%}", mebibytes(ours.ask(name).peak_bytes), mebibytes(theirs))
        roof = 2 * cases.ROOF_MULTIPLY_ADDS / ours.ask("multiply_adds").microseconds / 1e3
        print(f"\nThe roof of one core is {roof:.0f} GFLOP/s.")

    def one_and_two(self, names: Sequence[str], seconds: float, **environment: str) -> None:
        one, two = (Runner([self.program, threads, str(seconds)], CORES[:2], **environment) for threads in "12")
        for name in names:
            t = self.medians({"one": (one, name), "two": (two, name)})
            row(IN_WORDS.get(name, name), duration(t["one"]), duration(t["two"]), ratio(t["one"], t["two"]))

    def second_thread(self, names: Sequence[str]) -> None:
        heading("A second thread", "Workload", "One thread", "Two", "Gain")
        self.one_and_two(names, self.seconds)

    def busy(self, names: Sequence[str]) -> None:
        heading("Two cores, one kept busy by another process (means)", "Workload", "One thread", "Two", "Gain")
        hog = Runner([sys.executable, "-c", "while True: pass"], CORES[1:2])
        try:
            self.one_and_two(names, 1, BENCH_MEAN="1")  # so that a turn holds many of the scheduler's time slices
        finally:
            hog.process.kill()

    def large_ops(self, names: Sequence[str]) -> None:
        heading(f"Ops on 8 MiB, {self.on_threads}", "Op", "gradtape", "PyTorch", "ratio", "Share of the memory roof")
        ours, torch = self.ours(), self.peers.torch()
        for name in names:
            t = self.medians({"ours": (ours, name), "torch": (torch, name), "roof": (ours, "memory_pass")})
            share = OPS[name] / cases.ROOF_MIB * t["roof"] / t["ours"]
            row(name, duration(t["ours"]), duration(t.get("torch")), ratio(t.get("torch"), t["ours"]), f"{share:.0%}")

    def scaling(self, names: Sequence[str]) -> None:
        heading("Ten times the size", "Work: what grows", "Time", "Memory")
        ours = self.ours()
        for name in names:
            t = self.medians({"once": (ours, name), "tenfold": (ours, f"{name}*10")})
            memory = ours.ask(f"{name}*10").peak_bytes / ours.ask(name).peak_bytes
            row(cases.TENFOLD.get(name, name), f"{t['tenfold'] / t['once']:.1f}×", f"{memory:.1f}×")

    def shapes(self, names: Sequence[str]) -> None:
        heading(f"Shapes near those of the models, {self.on_threads}", "Case", "gradtape", "PyTorch", "ratio")
        ours, torch = self.ours(), self.peers.torch()
        for name in names:
            t = self.medians({"ours": (ours, name), "torch": (torch, name)})
            row(f"`{name}`", duration(t["ours"]), duration(t.get("torch")), ratio(t.get("torch"), t["ours"]))

    def sweep(self, families: Sequence[str]) -> None:
        if not set(families) <= sweeps.FAMILIES.keys():
            sys.exit(f"The sweep's families are: {' '.join(sweeps.FAMILIES)}")
        columns = ["Family", "Series", "Picoseconds for a unit of work", f"Steps of over {sweeps.CLIFF}×"]
        heading(f"Neighbouring shapes, {self.on_threads}", *columns)
        seconds = str(self.seconds / 10)  # there are many cases, and their steps are short
        ours, count = Runner([self.program, str(self.threads), seconds], CORES[: self.threads]), 0
        for family in families:
            for title, series in sweeps.FAMILIES[family].items():
                t = self.medians({label: (ours, case.name) for label, case in series.items()})
                costs = {label: 1e6 * t[label] / case.work for label, case in series.items()}
                cliffs = sweeps.cliffs(costs)
                count += len(cliffs)
                row(family, title, ", ".join(f"{label}: {costs[label]:.0f}" for label in costs), "; ".join(cliffs))
        print(f"\nSteps of over {sweeps.CLIFF}×: {count}.")

    def op_table(self, names: Sequence[str]) -> None:
        """Every row of the tests' op table, so that no op escapes."""
        build = self.build
        names = names or [entry["name"] for entry in json.loads(subprocess.check_output([build / "tests/op_dump"]))]
        heading("The op table, one thread", "Row", "Small", "PyTorch", "ratio", "Medium", "PyTorch", "ratio")
        seconds = str(self.seconds / 5)  # there are many rows, and their steps are short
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
        heading("Replayed steps", "Step", "Eager", "Replayed", "Plain C")
        ours = self.ours("replay")
        for name in names:
            forms = ["eager", "replayed", "plain"]
            t = self.medians(
                {form: (ours, f"{name}:{form}") for form in forms if form != "plain" or name in cases.BY_HAND}
            )
            row((IN_WORDS | cases.REPLAYED).get(name, name), *(duration(t.get(form)) for form in forms))

    def tape(self, names: Sequence[str]) -> None:
        forms = {"C": self.ours(), "`gt::scalar`": self.ours("templates"), "CppAD": self.peers.cppad()}
        heading("Scalar programs recorded afresh, for each op", "Program", "Ops", *forms, "Bytes", "CppAD's")
        for name in names:
            kind, size = name.split(":")
            case, ops = f"{kind}:f64:{size}", cases.ops_of(kind, int(size))
            answers = {form: runner.ask(case) for form, runner in forms.items() if runner}
            checksums = {form: answer.checksum for form, answer in answers.items()}
            if not all(math.isclose(checksum, checksums["C"], rel_tol=1e-9) for checksum in checksums.values()):
                sys.exit(f"The results of {name} differ: {checksums}")
            t = self.medians({form: (runner, case) for form, runner in forms.items()})
            times = [f"{1000 * t[form] / ops:.0f} ns" if form in t else "" for form in forms]
            sizes = [f"{answers[form].peak_bytes / ops:.0f}" if form in t else "" for form in ("C", "CppAD")]
            row({"det": "determinant"}.get(kind, kind), f"{float(f'{ops:.2g}'):,.0f}", *times, *sizes)

    def wrapped(self, names: Sequence[str]) -> None:
        heading("A batch that a pointer can reach", "Workload", "Owned", "Wrapped", "Added")
        ours = self.ours()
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
        ours, theirs = map(self.ours, programs)
        columns = ["This tree", "Release", "Speedup", "Quartiles", "Peak, kB", "The release's"]
        heading(f"Against the release, {self.on_threads}", "Workload", *columns)
        speedups = {}
        for name in names:
            answers = [(ours.ask(name), theirs.ask(name)) for _ in range(max(self.rounds, 2))]
            pairs = [(new.microseconds, old.microseconds) for new, old in answers]
            # Of each round's own ratio, as the machine's speed drifts between rounds.
            low, speedups[name], high = statistics.quantiles([old / new for new, old in pairs], method="inclusive")
            times = [duration(statistics.median(side)) for side in zip(*pairs, strict=True)]
            peaks = [f"{(answer.peak_bytes + answer.plan_bytes) / 1000:.1f}" for answer in answers[0]]
            row(f"`{name}`", *times, f"{speedups[name]:.2f}×", f"{low:.2f} to {high:.2f}", *peaks)
        least = min(speedups, key=lambda name: speedups[name])
        mean = statistics.geometric_mean(speedups.values())
        print(f"\nGeometric mean: {mean:.2f}×. Least: {speedups[least]:.2f}×, for `{least}`.")


def main() -> None:
    tables: dict[str, tuple[Callable[[Bench, Sequence[str]], None], list[str]]] = {
        "workloads": (Bench.workloads, [*IN_WORDS]),
        "usage": (Bench.usage, [*MODELS]),
        "threads": (Bench.second_thread, [*IN_WORDS]),
        "replay": (Bench.replay, [*cases.REPLAYED]),
        "tape": (Bench.tape, cases.TAPES),
        "wrapped": (Bench.wrapped, ["tiny_mlp", "mlp", "cnn"]),
        "large": (Bench.large_ops, [*OPS]),
        "busy": (Bench.busy, ["mlp", "cnn", "gru", "transformer", "max_pool_2x2"]),
        "scaling": (Bench.scaling, [*cases.TENFOLD]),
        "ops": (Bench.op_table, []),
        "shapes": (Bench.shapes, sweeps.SHAPES),
        "sweep": (Bench.sweep, [*sweeps.FAMILIES]),
        "release": (Bench.release, RELEASE),
    }
    epilog = f"The workloads are: {' '.join(IN_WORDS)}. The sweep's families are: {' '.join(sweeps.FAMILIES)}."
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=epilog)
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)  # the bench executable, which ./dev passes
    parser.add_argument("names", nargs="*", help="the rows to run in place of a table's own, or the sweep's families")
    parser.add_argument("--table", choices=tables, help="print only this one; release is printed only when asked for")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.05, help="of one turn")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--without", choices=PEERS, action="append", default=[], help="a peer of the workloads")
    parser.add_argument("--chart", type=Path, help="where to draw the table of workloads, as SVG")
    parser.add_argument("--release", type=Path, help="a checkout of the release, already built in its build/")
    args = parser.parse_intermixed_args()
    bench = Bench(args.program, args.threads, args.seconds, args.rounds, args.without, args.chart, args.release)
    for table in [args.table or "workloads"] if args.table or args.names else [t for t in tables if t != "release"]:
        run, names = tables[table]
        run(bench, args.names or names)


if __name__ == "__main__":
    main()
