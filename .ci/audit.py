"""Checks what no compiler does: audit.py BUILD MESSAGES, the latter being the errors that the tests met."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TypeVar

LAYERS = ["base", "kernels", "tape", "core", "ops", "autograd", "gradcheck", "train", "replay"]
OP_HEADERS = "elementwise reduce shape index layers attention norm window recurrent loss linalg".split()
TENSOR_TYPE = re.compile(r"tensor|tensor_pointer|gt_tensor|view|\w+_problem")
PAGE_BYTES = 4096
SOURCES = {path: path.read_text() for path in Path("src").rglob("*.[ch]")}


Item = TypeVar("Item")


def some(found: list[Item], what: str) -> list[Item]:
    """A check whose search no longer finds anything would pass for good."""
    if not found:
        sys.exit(f"The audit found no {what}")
    return found


def functions(header: Path) -> list[str]:
    return re.findall(r"^GT_API [^(;]*?(gt_\w+)\(", header.read_text(), re.M)


def exports(build: str) -> Iterator[str]:
    """The libraries export what the public headers declare, and nothing else."""
    libraries = sorted(Path(build, "src").rglob("libgradtape*.so"))
    listing = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
    found = set(re.findall(r"^\w+ \w (\S+)", listing, re.M))
    declared = {name for header in Path("include/gradtape").glob("*.h") for name in functions(header)}
    yield from (f"{name} is declared, but not exported" for name in declared - found)
    yield from (f"{name} is exported, but in no public header" for name in found - declared)


def layers() -> Iterator[str]:
    for path, text in SOURCES.items():
        folder = path.parts[1]
        text = text.replace('#include "train/params/pattern.h"', "")  # inline, and uses only the C library
        allowed = [folder] if folder in ("io", "linalg") else LAYERS[: LAYERS.index(folder) + 1]
        allowed += [inner.name for inner in path.parent.iterdir() if inner.is_dir()]  # by a relative path
        yield from (f"{path} uses {used}/" for used in re.findall(r'#include "(\w+)/', text) if used not in allowed)


def kernel_groups() -> Iterator[str]:
    """The folders of kernels/ include each other in no circle. A loose file counts as a group, with its header."""
    uses: dict[str, set[str]] = {}
    for path, text in SOURCES.items():
        if path.parts[1] == "kernels":
            group = Path(path.parts[2]).stem
            uses.setdefault(group, set()).update(set(re.findall(r'#include "kernels/(\w+)', text)) - {group})
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        yield "src/kernels has a circle: " + " uses ".join(reversed(error.args[1]))


def problem_tensors() -> Iterator[str]:
    """A replay moves only the tensors in a problem's WRITES and READS, so no other member may lead to one."""
    for path, text in SOURCES.items():
        for name in re.findall(r"^FORM\((\w+)", text, re.M):
            yield from (f"{path}: {name} has a {kind} outside WRITES and READS" for kind in tensor_holders(name, path))


def tensor_holders(struct: str, path: Path) -> set[str]:
    """The types among a struct's members that are tensors, or that hold one. Its own file is searched first."""
    headers = (text for header, text in SOURCES.items() if header.suffix == ".h" and header.parts[1] == "kernels")
    for text in (SOURCES[path], *headers):
        if found := re.search(rf"^typedef struct \{{\n((?:(?: .*)?\n)+)\}} {struct};", text, re.M):
            members = re.sub(r"/\*.*?\*/", "", found[1], flags=re.S)
            kinds = set(re.findall(r"(?:^|;)\s*(?:const |struct )*(\w+) ", members))
            return {kind for kind in kinds if TENSOR_TYPE.fullmatch(kind) or tensor_holders(kind, path)}
    return set()


def symbols(path: Path, kind: str) -> set[str]:
    return set(subprocess.check_output(["nm", "--extern-only", kind, "--format=just-symbols", path], text=True).split())


def core_order(build: str) -> Iterator[str]:
    """Each file of core/ calls only those that its meson.build lists before it, and none calls an op."""
    (objects,) = Path(build, "src").glob("libgradtape.so*.p")
    defined = {path: symbols(path, "--defined-only") for path in objects.glob("*.o")}
    earlier = {path for path in defined if path.name.startswith(("base_", "kernels_", "tape_"))}
    for name in some(re.findall(r"'(\w+\.c)'", Path("src/core/meson.build").read_text()), "files of core/"):
        path = objects / f"core_{name}.o"
        earlier.add(path)
        used = symbols(path, "--undefined-only")
        for later in defined.keys() - earlier:
            yield from (f"src/core/{name} uses {symbol}, which comes later" for symbol in used & defined[later])


def frames(build: str) -> Iterator[str]:
    """No function of the core takes a page of stack. This reads x86-64; the Cortex-M4's build has a lower limit."""
    code = subprocess.check_output(
        ["objdump", "-d", "--no-show-raw-insn", Path(build, "src/libgradtape.so")], text=True
    )
    for name, body in some(re.findall(r"^\w+ <(.+)>:\n((?:.+\n)+)", code, re.M), "functions in the library"):
        size = max((int(step, 16) for step in re.findall(r"sub +\$0x(\w{1,7}),%rsp", body)), default=0)
        if size >= PAGE_BYTES:
            yield f"{name} takes {size} bytes of stack"


def fixtures(build: str) -> Iterator[str]:
    """Without its fixture a row's comparison with PyTorch is only skipped, which will not do for a row that is kept."""
    for row in some(json.loads(subprocess.check_output([Path(build, "tests/op_dump")])), "rows"):
        path = Path("tests/ops", row["family"], "fixture.txt")
        if not path.exists() or not re.search(rf"^{row['name']} ", path.read_text(), re.M):
            yield f"the row {row['name']} has no fixture; ./dev fixtures {row['family']} makes it"


def op_rows() -> Iterator[str]:
    """Each op has a row, and a draw of the differential tester's, which draws two kinds of row by itself."""
    table = "".join(path.read_text() for path in Path("tests/ops").glob("*/rows.c"))
    drawn = re.findall(r"^(?:ELEMENTWISE|ALONG_AXIS)\(\w+,\s+(gt_\w+)", table, re.M)
    draws = "".join(path.read_text() for path in Path("tests/ops").glob("*/draws.py"))
    for header in OP_HEADERS:
        for name in some(functions(Path(f"include/gradtape/{header}.h")), f"ops in {header}.h"):
            if name not in drawn and not re.search(rf"\b{name}\(", table):
                yield f"{name} has no row in the op table"
            if name not in drawn and f'"{name.removeprefix("gt_")}"' not in draws:
                yield f"{name} is not drawn in any draws.py"


def messages(log: str) -> Iterator[str]:
    for path, text in SOURCES.items():
        if path.stem.endswith("_windows") or "to_c" in path.parts:  # not in this build; a program, with its own test
            continue
        for literal in re.findall(r'GT_ERROR_\w+,\s*((?:"(?:[^"\\]|\\.)*"\s*(?:PRI\w+\s*)?)+)', text):
            message = "".join(part or "d" for part in re.findall(r'"((?:[^"\\]|\\.)+)"|PRI\w+', literal))
            pattern = ".*".join(map(re.escape, re.split(r"%[#.*\d]*[zl]*[a-z]", message)))
            if not re.search(pattern, log):
                yield f'{path}: no test reaches "{message}"'


build_folder, log_path = sys.argv[1:]
log_text = Path(log_path).read_text(errors="replace")
# Some errors arise only in the Cortex-M4's build, whose tests compare them with their whole text.
log_text += "".join(Path("tests/platforms", name).read_text() for name in ("without_f64.c", "bare/from_flash.c"))
problems = [
    *exports(build_folder),
    *layers(),
    *kernel_groups(),
    *problem_tensors(),
    *core_order(build_folder),
    *frames(build_folder),
    *op_rows(),
    *fixtures(build_folder),
    *messages(log_text),
]
sys.exit("\n".join(problems) or None)
