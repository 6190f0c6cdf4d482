"""A ctypes binding of libgradtape for tests. Signatures are read from the public headers."""

import ctypes as C
import re
from pathlib import Path

import numpy as np

HEADERS = Path(__file__).resolve().parents[2] / "include" / "gradtape"
DTYPES = [np.dtype(name) for name in ("float32", "float64", "int64", "uint8")]  # in gt_dtype's order
RETAIN_GRAPH, CREATE_GRAPH, ALLOW_UNUSED = 1, 2, 4


def struct(name, **fields):
    return type(name, (C.Structure,), {"_fields_": list(fields.items())})


Tensor = struct("gt_tensor", slot=C.c_void_p, generation=C.c_uint64)
Dims = struct("gt_dims", at=C.c_int64 * 8, count=C.c_int)
Scope = struct("gt_scope", ctx=C.c_void_p, id=C.c_uint64)
Options = struct("gt_options", threads=C.c_int, seed=C.c_uint64, memory_limit=C.c_size_t, hooks=C.c_void_p * 5)
Window = struct("gt_window", size=Dims, stride=Dims, padding=Dims, dilation=Dims, ceil_mode=C.c_bool)
Conv = struct("gt_conv_options", stride=Dims, padding=Dims, dilation=Dims, groups=C.c_int64)
Attention = struct(
    "gt_attention_options",
    mask=Tensor,
    causal=C.c_bool,
    scale=C.c_double,
    dropout=C.c_double,
    causal_offset=C.c_int64,
    grouped=C.c_bool,
)
CrossEntropy = struct(
    "gt_cross_entropy_options", per_sample=C.c_bool, ignored=Dims, smoothing=C.c_double, weight=Tensor
)
Triangular = struct("gt_triangular_options", upper=C.c_bool, right=C.c_bool, unitriangular=C.c_bool)
Interpolate = struct(
    "gt_interpolate_options",
    size=Dims,
    scale_factor=C.c_double * 3,
    mode=C.c_int,
    align_corners=C.c_bool,
)
Rope = struct("gt_rope_options", base=C.c_double, offset=C.c_int64, interleaved=C.c_bool, position=Tensor)
RecurrentWeights = struct("gt_recurrent_weights", weight_ih=Tensor, weight_hh=Tensor, bias_ih=Tensor, bias_hh=Tensor)
RecurrentOptions = struct(
    "gt_recurrent_options",
    h0=Tensor,
    c0=Tensor,
    lengths=Tensor,
    reverse=C.c_bool,
    batch_first=C.c_bool,
)
RecurrentResult = struct("gt_recurrent_result", output=Tensor, h=Tensor, c=Tensor)
ALL_AXES = Dims(count=-1)

TYPES = {s.__name__: s for s in (Tensor, Dims, Scope, Window, Conv, Attention, CrossEntropy, Triangular, Rope)}
TYPES |= {Interpolate.__name__: Interpolate}
TYPES |= {s.__name__: s for s in (RecurrentWeights, RecurrentOptions, RecurrentResult)}
TYPES |= {"void": None, "bool": C.c_bool, "double": C.c_double, "int64_t": C.c_int64, "const char *": C.c_char_p}


def dims(lengths):
    return Dims(tuple(lengths), len(lengths))


def array_of(kind, items):
    return (kind * len(items))(*items)


def c_type(declaration):
    name = re.sub(r"\w+$", "", declaration.strip()).strip()
    return TYPES.get(name, C.c_void_p if "*" in name else C.c_int)


class Error(Exception):
    """The context's error."""


class Library:
    """One single-threaded context. gt_name is the attribute `name`."""

    def __init__(self, path):
        library = C.CDLL(str(Path(path).resolve()))
        text = "".join(header.read_text() for header in HEADERS.glob("*.h"))
        text = re.sub(r"\(\*(\w+)\)\([^)]*\)", r"*\1", text)  # a callback is a pointer
        for result, name, parameters in re.findall(r"^GT_API ([^(;]*?)gt_(\w+)\(([^)]*)\);", text, re.M):
            if function := getattr(library, "gt_" + name, None):
                function.restype = c_type(result + name)
                function.argtypes = [c_type(p) for p in parameters.split(",") if p != "void"]
                setattr(self, name, function)
        self.ctx = self.context_new(C.byref(Options(threads=1)))

    def check(self):
        if self.error(self.ctx):
            message = self.error_message(self.ctx).decode()
            self.clear_error(self.ctx)
            raise Error(message)

    def borrow(self, a):
        """A tensor on the memory of `a`, with its strides. The caller keeps `a` alive."""
        strides = dims([stride // a.itemsize for stride in a.strides])
        return self.wrap_strided(self.ctx, DTYPES.index(a.dtype), dims(a.shape), strides, a.ctypes.data, None, None)

    def numpy(self, t):
        self.check()
        shape, dtype = self.shape(t), self.dtype_of(t)
        a = np.empty(shape.at[: shape.count], DTYPES[dtype])
        self.read(t, dtype, a.ctypes.data, a.size)
        self.check()
        return a

    def text(self, t):
        """What gt_print writes."""
        libc, buffer, size = C.CDLL(None), C.c_char_p(), C.c_size_t()
        libc.open_memstream.restype = C.c_void_p
        stream = C.c_void_p(libc.open_memstream(C.byref(buffer), C.byref(size)))
        self.print(stream, t)
        libc.fclose(stream)
        text = buffer.value.decode()
        libc.free(buffer)
        self.check()
        return text
