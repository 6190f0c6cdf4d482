"""Runs clang-tidy once on each source of a build, not once for each variant of a kernel, and on the fuzzers."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The flags are GCC's. A deep analysis would inline the whole engine into every op, and take most of CI's time.
EXTRA = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument", "-Wno-error"]
EXTRA += ["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow"]
EXTRA += [f"-I{Path(folder).resolve()}" for folder in ("tests/support", "tests/ops", "tests/fuzz")]  # for the fuzzers
OPTIONS = [f"--extra-arg={flag}" for flag in EXTRA]
UNKNOWN_TO_CLANG = re.compile(r" -mmem(set|cpy)-strategy=\S+")

commands = json.loads(UNKNOWN_TO_CLANG.sub("", Path(sys.argv[1], "compile_commands.json").read_text()))
by_file = {os.path.normpath(Path(entry["directory"], entry["file"])): entry for entry in reversed(commands)}
# clang-tidy takes the flags of a source that is not in the build from its nearest neighbour.
OUTSIDE = [
    "tests/fuzz/*.c",
    "tests/ops/*/fuzz.c",
    "tests/platforms/embedding/**/*.c",
    "tests/platforms/bare/*.c",
    "tests/platforms/without_f64.c",
    "tests/platforms/bundle/*.c",
]
OUTSIDE += [f"examples/cortex-m4/{name}.c" for name in ("train", "finetune", "pretrain")]
OUTSIDE += ["src/base/printf.c", "src/base/platform_bare.c"]
sources = [*by_file, *(str(path) for pattern in OUTSIDE for path in Path().glob(pattern))]

with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
    Path(folder, "compile_commands.json").write_text(json.dumps(list(by_file.values())))

    def passes(source: str) -> bool:
        result = subprocess.run(["clang-tidy", "-p", folder, *OPTIONS, source], capture_output=True, text=True)
        print(result.stdout, end="")
        return result.returncode == 0

    sys.exit(not all(list(pool.map(passes, sources))))
