"""Builds and starts the processes that compare.py times.

The peers run in the Python that GRADTAPE_PYTHON names, or else in this one.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from timing import Answer

HERE = Path(__file__).parent
PYTHON = os.environ.get("GRADTAPE_PYTHON", sys.executable)
CORES = sorted(os.sched_getaffinity(0))

# The sources of the program `replay`, which is built against this tree and against the release.
RELEASE_SOURCES = "bench by_hand derivatives ops programs replay tiny_models training users_models ../support/models"

# PyTorch is faster when glibc does not hand each large block back to the system.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "1000000000", "MALLOC_TRIM_THRESHOLD_": "2000000000"}


class Runner:
    """A process that answers each workload's name with a line of figures."""

    def __init__(self, command: Sequence[str | Path], cores: Iterable[int], **environment: str) -> None:
        self.program = next((Path(part).name for part in command if str(part).endswith(".py")), Path(command[0]).name)
        self.process = subprocess.Popen(
            ["taskset", "-c", ",".join(map(str, cores)), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )

    def try_asking(self, name: str) -> Answer | None:
        """None if it cannot run that workload. It has then said why."""
        assert self.process.stdin and self.process.stdout
        print(name, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.program} failed on {name}")
        figures = line.split()[1:]
        return Answer(*map(float, figures)) if figures else None

    def ask(self, name: str) -> Answer:
        return self.try_asking(name) or sys.exit(f"{self.program} cannot run {name}")


def say_missing(peer: str) -> None:
    print(f"{peer} is missing. docs/performance.md says how to install the peers.", file=sys.stderr)


@functools.cache
def is_installed(module: str) -> bool:
    found = subprocess.run([PYTHON, "-c", f"import {module}"], capture_output=True, check=False).returncode == 0
    if not found:
        say_missing(module)
    return found


@functools.cache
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
    sources = [HERE / f"{name}.c" for name in RELEASE_SOURCES.split()]
    paths = [f"-I{tree}/include", f"-I{HERE.parent}/support", f"-L{build}/src", f"-Wl,-rpath,{build}/src"]
    subprocess.run(["cc", "-O2", *flags, *sources, "-o", program, *paths, "-lgradtape", "-lm"], check=True)
    return program


class Peers:
    """Each method starts a peer, unless it is not installed."""

    def __init__(self, folder: Path, threads: int, seconds: str) -> None:
        self.folder, self.threads, self.seconds, self.cores = folder, str(threads), seconds, CORES[:threads]

    def torch(self, *options: str, **environment: str) -> Runner | None:
        if not is_installed("torch"):
            return None
        command = [PYTHON, str(HERE / "torch_peer.py"), "--threads", self.threads, "--seconds", self.seconds, *options]
        return Runner(command, self.cores, **KEEP_MEMORY, **environment)

    def compiled_torch(self) -> Runner | None:
        """conda-forge's build makes scalar code, as its test of vector code does not link SLEEF."""
        sleef = peers_prefix() / "lib/libsleef.so"
        vectorize = {"LD_PRELOAD": str(sleef), "TORCHINDUCTOR_VEC_ISA_OK": "1"} if sleef.exists() else {}
        return self.torch("--compile", TORCHINDUCTOR_COMPILE_THREADS="1", **vectorize)

    def libtorch(self) -> Runner | None:
        if not is_installed("torch"):
            return None
        program = build_peer("libtorch_peer", self.folder, "-ltorch_cpu", "-lc10")
        return Runner([program, self.threads, self.seconds], self.cores, **KEEP_MEMORY)

    def jax(self) -> Runner | None:
        return Runner([PYTHON, HERE / "jax_peer.py", self.seconds], self.cores) if is_installed("jax") else None

    def onnx_runtime(self) -> Runner | None:
        if not all(map(is_installed, ["torch", "onnx", "onnxruntime"])):
            return None
        return Runner([PYTHON, HERE / "onnx_peer.py", self.threads, self.seconds], self.cores)

    def cppad(self) -> Runner | None:
        if not (peers_prefix() / "include/cppad").exists():
            say_missing("CppAD")
            return None
        return Runner([build_peer("cppad_peer", self.folder, "-DNDEBUG", "-lcppad_lib"), self.seconds], CORES[:1])
