#!/usr/bin/env python3
"""Shows that the tests can fail: plants one bug at a time in a copy, and expects a suite to notice.

Each folder of tests/ lists its bugs in planted.toml: a [[bug]] for each, with the fields of Mutation.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Mutation(NamedTuple):
    file: str  # in src/
    before: str  # its first occurrence is replaced
    after: str
    suite: str  # the one that should notice


def planted_bugs() -> list[Mutation]:
    lists = sorted(ROOT.glob("tests/**/planted*.toml"))
    return [Mutation(**bug) for path in lists for bug in tomllib.loads(path.read_text()).get("bug", [])]


def applies(mutation: Mutation) -> bool:
    path = ROOT / "src" / mutation.file
    return path.exists() and mutation.before in path.read_text()


def program_of(build: Path, suite: str) -> Path:
    for test in json.loads((build / "meson-info/intro-tests.json").read_text()):
        if test["name"] == suite:
            return Path(test["cmd"][0])
    sys.exit(f"No suite is called {suite}")


def builds(build: Path, suite: str) -> bool:
    target = program_of(build, suite).relative_to(build)
    return subprocess.run(["ninja", "-C", build, target], capture_output=True).returncode == 0


def passes(build: Path, suite: str) -> bool:
    return subprocess.run([program_of(build, suite)], capture_output=True).returncode == 0


def is_noticed(mutation: Mutation, root: Path, build: Path) -> bool:
    path = root / "src" / mutation.file
    text = path.read_text()
    try:
        path.write_text(text.replace(mutation.before, mutation.after, 1))
        if not builds(build, mutation.suite):
            sys.exit(f"{mutation.file} does not build with: {mutation.after}")
        return not passes(build, mutation.suite)
    finally:
        path.write_text(text)


def count_unseen(mutations: list[Mutation], root: Path, build: Path) -> int:
    for suite in sorted({mutation.suite for mutation in mutations}):
        if not builds(build, suite) or not passes(build, suite):
            sys.exit(f"The suite {suite} fails with no bug planted")
    unseen = 0
    for mutation in mutations:
        noticed = is_noticed(mutation, root, build)
        print("seen  " if noticed else "UNSEEN", mutation.file, mutation.before, flush=True)
        unseen += not noticed
    return unseen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="TEXT", help="only bugs in files whose path has such a substring")
    parser.add_argument("--check", action="store_true", help="only check that each text to break is in its file")
    parser.add_argument("--build", type=Path, help="plant the bugs in this checkout, and use this build folder of it")
    options = parser.parse_args()
    chosen = [m for m in planted_bugs() if any(part in m.file for part in options.parts or [""])]
    if not chosen:
        sys.exit("No bug is listed for such a file")
    stale = [m for m in chosen if not applies(m)]
    for mutation in stale:
        print(f"{mutation.file} no longer has: {mutation.before}", file=sys.stderr)
    if stale or options.check:
        return len(stale)
    if options.build:
        return count_unseen(chosen, ROOT, options.build.resolve())
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
        subprocess.run(["meson", "setup", "build", "-Dexamples=disabled"], cwd=folder, check=True, capture_output=True)
        return count_unseen(chosen, Path(folder), Path(folder, "build").resolve())


if __name__ == "__main__":
    sys.exit(main())
