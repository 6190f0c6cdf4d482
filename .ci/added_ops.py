"""Follows docs/adding-an-op.md in a copy of the tree: added_ops.py NEW_FOLDER. Its ops must pass the op table without
a fixture, in a build with one instruction set, and each bug below must then fail it."""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

ROWS = ["threshold", "logcumsumexp"]
SUITES = ["ops", "sizes", "formulas", "replay_ops"]
KERNEL = "src/kernels/reduce/logcumsumexp.c"
BUGS = {  # none shows at the lengths that the rows state
    "only the first columns": ("(s->grad ? scan_b", "if (column < 4) (s->grad ? scan_b"),
    "no tail": ("(s->grad ? scan_b", "if (column < 4 || column + LANES <= s->inner) (s->grad ? scan_b"),
    "a wrong tail of one": ("load(s->x + at, left);", "load(s->x + at - (left == 1 && s->inner > 4), left);"),
}


def add(path: Path, code: str) -> None:
    """To a new file, to the list of vector kernels, to a header's declarations, or at the end."""
    text = path.read_text() if path.exists() else ""
    if path.name == "meson.build":
        place = text.index("\n)", text.index("vector_kernels +=")) + 1
    elif path.suffix == ".h" and text:
        place = text.rindex("GT_END_DECLS" if "GT_END_DECLS" in text else "#endif")
    else:
        place = len(text)
    path.write_text(text[:place] + code + text[place:])


def follow_page(copy: Path) -> None:
    """Each numbered step names its file first, and then gives its code."""
    page = Path("docs/adding-an-op.md").read_text()
    for name, code in re.findall(r"^\d\. .*?`((?:include|src|tests)/\S+)`.*?```\w+\n(.*?)^ *```", page, re.M | re.S):
        add(copy / name, textwrap.dedent(code))


def passes(build: Path, suite: str, quiet: bool = False) -> bool:
    subprocess.run(["ninja", "--quiet", "-C", build, f"tests/{suite}_test"], check=True)
    return subprocess.run([build / f"tests/{suite}_test", *ROWS], capture_output=quiet).returncode == 0


def main(copy: Path) -> str | None:
    copy.mkdir()
    for name in subprocess.check_output(["git", "ls-files"], text=True).splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(name, copy / name)
    follow_page(copy)
    options = ["-Dinstruction_sets=native", "-Dwerror=true", "-Dc_args=-O0 -DCHECK_INVARIANTS"]
    options += [f"-D{feature}=disabled" for feature in ("blis", "io", "linalg", "examples")]
    subprocess.run(["meson", "setup", copy / "build", copy, *options], check=True, stdout=subprocess.DEVNULL)
    if not all(passes(copy / "build", suite) for suite in SUITES):
        return "The page's ops fail the op table"
    kernel = (copy / KERNEL).read_text()
    for bug, (before, after) in BUGS.items():
        (copy / KERNEL).write_text(kernel.replace(before, after, 1))
        if passes(copy / "build", "sizes", quiet=True):
            return f"The op table misses a kernel with {bug}"
        print(f"The op table notices a kernel with {bug}.")
    return None


sys.exit(main(Path(sys.argv[1]).resolve()))
