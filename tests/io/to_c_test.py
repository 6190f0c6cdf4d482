"""gradtape-to-c, as users run it: to_c_test.py TOOL C_COMPILER CPP_COMPILER [NAME...].

A compiler is one command line, or empty if there is none. Names select as for the other suites; this one is to_c.
"""

import json
import os
import random
import resource
import shlex
import signal
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOL = os.path.abspath(sys.argv[1])
LANGUAGES = [["-std=c11", "-x", "c"], ["-std=c++17", "-x", "c++"]]
COMPILERS = [shlex.split(line) + flags for line, flags in zip(sys.argv[2:4], LANGUAGES, strict=True) if line]
NAMES = sys.argv[4:]
SKIPPED = 77
FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror", "-ffast-math", f"-I{ROOT / 'include'}", "-I."]

# A line for each constant, with all text in hex. It needs no library.
DUMP = r"""
#include "net.h"
#include <string.h>
static void hex(const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) printf("%02x", ((const unsigned char *)data)[i]);
    printf("|");
}
int main(void) {
    for (const gt_constant *const *c = net_constants; *c; c++) {
        size_t size = (*c)->dtype == GT_U8 ? 1 : (*c)->dtype == GT_F32 ? 4 : 8;
        hex((*c)->name, strlen((*c)->name));
        printf("%d|", (int)(*c)->dtype);
        for (int axis = 0; axis < (*c)->shape.count; axis++) {
            printf("%lld ", (long long)(*c)->shape.at[axis]);
            size *= (size_t)(*c)->shape.at[axis];
        }
        printf("|");
        hex((*c)->data, size);
        if ((*c)->tied_to) hex((*c)->tied_to, strlen((*c)->tied_to));
        printf("\n");
    }
    return 0;
}
"""


def pack(code, *values):
    return struct.pack(f"<{len(values)}{code}", *values)


def write_safetensors(tensors, metadata=None):
    header = {"__metadata__": metadata} if metadata else {}
    data = b""
    for name, (dtype, shape, values) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    Path("in.safetensors").write_bytes(pack("Q", len(text)) + text + data)


def convert(*arguments, **options):
    arguments = arguments or ["in.safetensors", "net.c"]
    return subprocess.run([TOOL, *arguments], capture_output=True, text=True, **options)


def folder_contents():
    return {path.name: path.is_dir() or path.read_bytes() for path in Path().iterdir()}


class ToC(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def expect_constants(self, tensors, ties=None):
        """Converts, compiles in each language, and compares."""
        result = convert()
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        lines = []
        for name, stored in {**{name: name for name in tensors}, **(ties or {})}.items():
            dtype, shape, values = tensors[stored]
            number = ["F32", "F64", "I64", "U8"].index(dtype)
            fields = [name.encode().hex(), number, "".join(f"{length} " for length in shape), values.hex()]
            lines.append("".join(f"{field}|" for field in fields + [stored.encode().hex()] * (stored != name)))
        Path("dump.c").write_text(DUMP)
        for compiler in COMPILERS:
            subprocess.run([*compiler, *FLAGS, "net.c", "dump.c", "-o", "dump"], check=True)
            self.assertEqual(subprocess.check_output(["./dump"], text=True).splitlines(), lines)

    def test_values_keep_their_bits(self):
        noise = random.Random(1).randbytes
        # -0, subnormals, the largest number, infinities, and quiet and signalling NaNs.
        singles = [1 << 31, 1, 0x007FFFFF, 0x7F7FFFFF, 0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC12345, 0x7F800001]
        doubles = [1 << 63, 1, (0x7FF << 52) - 1, 0x7FF << 52, 0xFFF << 52, 0xFFF8 << 48, (0x7FF << 52) + 1]
        tensors = {
            "singles": ("F32", [3, 3], pack("I", *singles)),
            "bytes": ("U8", [257], bytes([*range(256), 0])),
            "doubles": ("F64", [7], pack("Q", *doubles)),
            "integers": ("I64", [5], pack("q", -(2**63), 1 - 2**63, -1, 2**53 + 1, 2**63 - 1)),
            "scalar": ("F32", [], pack("f", 0.1)),
            "empty": ("F64", [2**40, 0], b""),
            "eight axes": ("F32", [2] * 8, noise(4 << 8)),
            "noise": ("F64", [100], noise(800)),
        }
        halves = [-0.0, 2**-24, 65504, float("-inf")]
        narrow = {
            "half": ("F16", [5], pack("e", *halves) + pack("H", 0x7C01)),
            "brain": ("BF16", [3], pack("H", 0x8000, 1, 0x7F81)),
            "short": ("I16", [2], pack("h", -32768, 1)),
            "mask": ("BOOL", [2], b"\0\1"),
        }
        widened = {
            "half": ("F32", [5], pack("f", *halves) + pack("I", 0x7F802000)),
            "brain": ("F32", [3], pack("I", 0x80000000, 0x10000, 0x7F810000)),
            "short": ("I64", [2], pack("q", -32768, 1)),
            "mask": ("U8", [2], b"\0\1"),
        }
        write_safetensors(tensors | narrow)
        self.expect_constants(tensors | widened)

    def test_names_stay_text(self):
        names = ['"', "\\", "a\nb", "\r\t\x7f", "??/", "??=??)", "*/", "/*", "//", "%s%n", "\n7", "\\u0041", "é😀"]
        names += ["\u202e", "", " ", "0", "int", "class", "NULL", "__x", "array", "arrays", "data0", "name0"]
        names += ["a.b", "a_b", "a..b", "a_b_constant", "a_b_constant2", "a_b2", "n" * 4095, "é" * 2048]
        tensors = {name: ("U8", [1], bytes([i])) for i, name in enumerate(names)}
        ties = {"*/ twin": "??/", "t" * 5000: "é" * 2048}
        write_safetensors(tensors, {"format": "pt", "a.b": "a_b", **ties})
        self.expect_constants(tensors, ties)

    def test_a_file_without_tensors(self):
        write_safetensors({})
        self.expect_constants({})

    def test_identifiers_do_not_depend_on_the_order(self):
        for names in (["fc.w", "fc_w"], ["fc_w", "fc.w"]):
            write_safetensors({name: ("U8", [], b"\0") for name in names})
            convert("in.safetensors", "./my-net.v2.c", check=True)
            header = Path("my-net.v2.h").read_text()
            self.assertIn('my_net_v2_fc_w_constant; /* "fc.w": U8 [] */', header)
            self.assertIn('my_net_v2_fc_w_constant2; /* "fc_w": U8 [] */', header)

    def test_everything_is_in_read_only_memory(self):
        """In C++ too, where a constant could be filled in when the program starts."""
        write_safetensors({"w": ("F32", [1], pack("f", 1)), "n": ("I64", [1], pack("q", 1))})
        convert(check=True)
        for compiler in COMPILERS:
            subprocess.run([*compiler, *FLAGS, "-fno-pic", "-c", "net.c"], check=True)
            symbols = subprocess.check_output(["nm", "net.o"], text=True).splitlines()
            self.assertEqual({line.split()[-2].upper() for line in symbols}, {"R"})

    def expect_refusal(self, text, *arguments, **options):
        before = folder_contents()
        result = convert(*arguments, **options)
        self.assertEqual(result.returncode, 1)
        self.assertIn(text, result.stderr)
        self.assertEqual(folder_contents(), before)

    def test_a_failed_run_changes_nothing(self):
        def limit_file_size():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

        for name in ("net.c", "net.h", "other.c"):
            Path(name).write_text("/* Written by gradtape-to-c. Do not edit. */\nold")
        Path("other.h").mkdir()
        self.expect_refusal("in.safetensors: cannot open it")
        Path("in.safetensors").write_text("some other file")
        self.expect_refusal("it is not safetensors")
        write_safetensors({"a": ("U8", [], b"\0"), "b": ("F8_E4M3", [], b"\0")})
        self.expect_refusal("'b' is F8_E4M3 with 0 axes, which is not supported")
        write_safetensors({"a": ("U64", [], pack("Q", 2**63))})
        self.expect_refusal("too large for I64")
        write_safetensors({"a": ("U8", [1 << 19], bytes(1 << 19))})
        self.expect_refusal("net.c: cannot write it", preexec_fn=limit_file_size)
        self.expect_refusal("other.h: it is not a regular file", "in.safetensors", "other.c")
        self.expect_refusal("absent/net.c: cannot open it", "in.safetensors", "absent/net.c")
        for text in ("int x;", "a longer file than the notice with which the tool's own files start"):
            Path("mine.h").write_text(text)
            self.expect_refusal("mine.h: it exists, and this tool did not", "in.safetensors", "mine.c")
        for name in ("in.safetensors", "net.h", ".c", "1.c", 'a"b.c', ""):
            self.expect_refusal("the output's name must", "in.safetensors", name)

    def test_usage(self):
        self.assertIn("Usage", convert("--help", check=True).stdout)
        result = convert("in.safetensors")
        self.assertEqual(result.returncode, 2)
        self.assertIn("Usage", result.stderr)


if NAMES and "to_c" not in NAMES:
    sys.exit(SKIPPED)
unittest.main(argv=sys.argv[:1])
