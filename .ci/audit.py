"""Checks what no compiler does: audit.py BUILD MESSAGES, the latter being the errors that the tests met."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["kernels", "core", "ops", "autograd", "gradcheck", "optim"]
OP_HEADERS = ["elementwise", "reduce", "shape", "index", "layers", "window", "loss"]
SOURCES = {path: path.read_text() for path in Path("src").rglob("*.[ch]")}


def exports(build: str) -> Iterator[str]:
    """A released symbol must stay, and a new one must be meant."""
    libraries = [f"{build}/src/libgradtape.so", f"{build}/src/libgradtape-io.so"]
    listing = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
    found, listed = (
        set(re.findall(r"^\w+ \w (\S+)", listing, re.M)),
        set(Path("packaging/symbols.txt").read_text().split()),
    )
    yield from (f"{name} is no longer exported" for name in listed - found)
    yield from (f"{name} is exported, but not in packaging/symbols.txt" for name in found - listed)


def layers() -> Iterator[str]:
    for path, text in SOURCES.items():
        folder = path.parent.name
        allowed = ["io"] if folder == "io" else LAYERS[: LAYERS.index(folder) + 1]
        yield from (f"{path} uses {used}/" for used in re.findall(r'#include "(\w+)/', text) if used not in allowed)


def op_rows() -> Iterator[str]:
    table = Path("tests/op_table.c").read_text()
    for header in OP_HEADERS:
        for name in re.findall(r"GT_API \w+ (gt_\w+)\(", Path(f"include/gradtape/{header}.h").read_text()):
            if f"{name}(" not in table:
                yield f"{name} has no row in the op table"


def messages(log: str) -> Iterator[str]:
    for path, text in SOURCES.items():
        for literal in re.findall(r'GT_ERROR_\w+,\s*((?:"(?:[^"\\]|\\.)*"\s*(?:PRI\w+\s*)?)+)', text):
            message = "".join(part or "d" for part in re.findall(r'"((?:[^"\\]|\\.)+)"|PRI\w+', literal))
            pattern = ".*".join(map(re.escape, re.split(r"%[#.*\d]*[zl]*[a-z]", message)))
            if not re.search(pattern, log):
                yield f'{path}: no test reaches "{message}"'


problems = [*exports(sys.argv[1]), *layers(), *op_rows(), *messages(Path(sys.argv[2]).read_text(errors="replace"))]
sys.exit("\n".join(problems) or None)
