"""Single ops over neighbouring shapes. ops.c runs them, forward and backward.

A case is KIND:VARIANT:NUMBERS. The numbers are the input's N, C, H, W, then a window's size and stride (or an axis, or
an exponent in tenths), then a convolution's groups and output channels. Padding is half the window. The others are:
    conv_1d                 samples, channels, length, taps
    linear                  rows, inputs, outputs
    matmul                  matrices, rows, depth, columns
    look_up, scatter_rows   the table's rows, their width, lookups
A variant is made of words. "f64" is the dtype (a cast also takes "u8" and "i64"), and "forward" leaves out backward.
"signed" bases are in [-1, 1], "whole" exponents are integers, and a "shared" matrix is the same for the whole batch.
The variant "transposed" swaps the strides of the input's last two axes.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

# These are timed against PyTorch.
SHAPES = """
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
    conv:f32:16,256,3,3,3,1,256,256 conv:f32:16,128,7,7,3,1,128,128 conv:f32:16,64,14,14,7,1,64,64
    conv:f32:16,3,96,96,3,2,1,8 batch_norm:f32:16,256,3,3 linear:f32:4096,2,64
    attention:f32:32,4,64,8 causal_attention:f32:32,4,17,16 matmul:f32:4096,3,3,3 matmul:f64:4096,4,4,1
    cast:u8:32,3,32,32 prod:f32:1,1,1024,64,3 prod:f32:1,1,1024,64,2 pow_scalar:f32:1,1,256,256,-15
    mlp:f64: cnn:f64: gru:f64: transformer:f64:
""".split()

CLIFF = 2  # the ratio of neighbours' times for a unit of work
ELEMENTS = 2**16  # of an input, roughly, so that a series stays in one level of the cache


class Case(NamedTuple):
    name: str
    work: float  # the forward pass's multiply-adds, and the elements that it reads and writes


Series = dict[str, Case]  # neighbours, in order, by their labels


def case(kind: str, variant: str, numbers: Sequence[int], work: float) -> Case:
    return Case(f"{kind}:{variant}:{','.join(map(str, numbers))}", work)


def conv(
    plane: tuple[int, int],
    size: int = 3,
    stride: int = 1,
    channels: int = 64,
    groups: int = 64,
    outputs: int = 64,
    samples: int = 0,
    variant: str = "f32",
) -> Case:
    """Depthwise, unless the groups are given."""
    height, width = plane
    samples = samples or max(1, 2 * ELEMENTS // (max(channels, outputs) * height * width))
    places = ((height - size % 2) // stride + 1) * ((width - size % 2) // stride + 1)
    work = samples * (channels * height * width + outputs * places * (1 + channels // groups * size**2))
    return case("conv", variant, [samples, channels, height, width, size, stride, groups, outputs], work)


def conv_1d(length: int, taps: int) -> Case:
    return case("conv_1d", "f32", [8, 64, length, taps], 8 * 64 * (length + (length + taps - 1) * (1 + taps)))


def stem(channels: int = 3, size: int = 3, stride: int = 2, outputs: int = 8) -> Case:
    return conv((96, 96), size, stride, channels, 1, outputs, samples=4)


def on_planes(kind: str, plane: tuple[int, int], *numbers: int, variant: str = "f32", samples: int = 0) -> Case:
    channels, (height, width) = 128, plane
    samples = samples or max(2, ELEMENTS // (channels * height * width))
    return case(kind, variant, [samples, channels, height, width, *numbers], 2 * samples * channels * height * width)


def on_rows(kind: str, width: int, *numbers: int, variant: str = "f32") -> Case:
    rows = ELEMENTS // width
    return case(kind, variant, [1, 1, rows, width, *numbers], 2 * rows * width)


def attention(kind: str, tokens: int, width: int) -> Case:
    pairs = tokens * (tokens + 1) / 2 if kind == "causal_attention" else tokens**2
    return case(kind, "f32", [32, 4, tokens, width], 32 * 4 * width * (2 * pairs + 4 * tokens))


def linear(inputs: int, outputs: int) -> Case:
    return case("linear", "f32", [4096, inputs, outputs], 4096 * (inputs * outputs + inputs + outputs))


def products(variant: str, rows: int, depth: int, columns: int) -> Case:
    elements = rows * depth + depth * columns + rows * columns
    matrices = min(4096, 2 * ELEMENTS // elements)
    return case("matmul", variant, [matrices, rows, depth, columns], matrices * (rows * depth * columns + elements))


def cast(variant: str, itemsize: int) -> Case:
    """Its unit is the size of an F32."""
    return case("cast", variant, [1, 1, 256, 256], 256 * 256 * (1 + itemsize / 4))


def lookups(kind: str, width: int) -> Case:
    return case(kind, "f32", [2708, width, 10556], 10556 * (1 + 2 * width))


SIDES = (2, 3, 4, 5, 6, 7, 8, 9, 12, 14, 16, 17, 24, 28, 33, 56, 112)
SQUARES = {f"{side}×{side}": (side, side) for side in SIDES}
SMALL_SQUARES = dict(itertools.islice(SQUARES.items(), SIDES.index(17) + 1))
STRIPS = {f"25×{width}": (25, width) for width in (1, 2, 3, 5, 8, 9, 16, 17, 25)}
NARROW = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17)
WIDTHS = (*NARROW, 24, 32, 33, 48, 64)
EXPONENTS = (-4, -3, -2, -1.5, -1, -0.5, 0.5, 1.5, 2, 2.5, 3, 4, 5, 6, 9, 17)
DTYPES = ("f32", "f64")
ATTENTIONS = ("attention", "causal_attention")

# Each family's series, by what varies in them.
FAMILIES: dict[str, dict[str, Series]] = {
    "depthwise": {
        "3×3, planes": {label: conv(plane) for label, plane in SQUARES.items()},
        "3×3, narrow planes": {label: conv(plane) for label, plane in STRIPS.items()},
        "3×3, stride 2, planes": {label: conv(plane, stride=2) for label, plane in SQUARES.items()},
        "3×3, F64, planes": {label: conv(plane, variant="f64") for label, plane in SMALL_SQUARES.items()},
        "14×14, windows": {f"{size}": conv((14, 14), size) for size in (2, 3, 4, 5, 7, 9)},
        "28×28, stride 2, windows": {f"{size}": conv((28, 28), size, 2) for size in (2, 3, 4, 5, 7)},
        "28×28, strides": {f"{stride}": conv((28, 28), 3, stride) for stride in (1, 2, 3, 4)},
        "7×7, multipliers": {f"{times}": conv((7, 7), outputs=64 * times) for times in (1, 2, 3, 4)},
        "25×5, samples": {f"{samples}": conv((25, 5), samples=samples) for samples in (1, 2, 4, 8, 16, 32)},
        "1-D, 4 taps, lengths": {f"{length}": conv_1d(length, 4) for length in (4, 8, 13, 16, 32, 64, 128, 256)},
        "1-D, length 64, taps": {f"{taps}": conv_1d(64, taps) for taps in (2, 3, 4, 5, 7, 9, 15, 31)},
    },
    "stem": {
        "channels": {f"{channels}": stem(channels) for channels in (1, 2, 3, 4, 8)},
        "windows": {f"{size}": stem(size=size) for size in (2, 3, 4, 5, 7)},
        "strides": {f"{stride}": stem(stride=stride) for stride in (1, 2, 3, 4)},
        "output channels": {f"{outputs}": stem(outputs=outputs) for outputs in (4, 6, 8, 12, 16, 32)},
    },
    "pointwise": {
        "one sample, forward, planes": {
            label: conv(plane, 1, 1, 128, 1, 128, 1, "forward") for label, plane in SMALL_SQUARES.items()
        },
    },
    "batch_norm": {
        "planes": {label: on_planes("batch_norm", plane) for label, plane in SMALL_SQUARES.items()},
        "frozen, one sample, forward, planes": {
            label: on_planes("frozen_batch_norm", plane, variant="forward", samples=1)
            for label, plane in SMALL_SQUARES.items()
        },
    },
    "max_pool": {
        "3×3, stride 2, planes": {label: on_planes("max_pool", plane, 3, 2) for label, plane in SMALL_SQUARES.items()},
    },
    "pow": {
        f"{dtype.upper()}, exponents": {
            f"{power:g}": on_rows("pow_scalar", 256, int(10 * power), variant=dtype) for power in EXPONENTS
        }
        for dtype in DTYPES
    }
    | {
        f"{dtype.upper()}, a tensor of exponents": {
            form: on_rows("pow", 256, variant=f"{dtype}_{form}") for form in ("general", "whole", "signed_whole")
        }
        for dtype in DTYPES
    }
    | {"4th power, bases": {form: on_rows("pow_scalar", 256, 40, variant=form) for form in ("positive", "signed")}},
    "attention": {
        f"{kind}, 64 tokens, widths": {f"{width}": attention(kind, 64, width) for width in (4, 8, 12, 16, 20, 32)}
        for kind in ATTENTIONS
    }
    | {
        f"{kind}, 16 wide, tokens": {f"{n}": attention(kind, n, 16) for n in (4, 6, 8, 12, 16, 17, 24, 32, 33)}
        for kind in ATTENTIONS
    },
    "linear": {
        "64 outputs, inputs": {f"{inputs}": linear(inputs, 64) for inputs in NARROW},
        "64 inputs, outputs": {f"{outputs}": linear(64, outputs) for outputs in NARROW},
    },
    "matmul": {f"{dtype.upper()}, sides": {f"{n}": products(dtype, n, n, n) for n in NARROW[1:]} for dtype in DTYPES}
    | {
        "with vectors, sides": {f"{n}": products("f32", n, n, 1) for n in NARROW[1:]},
        "one shared matrix, sides": {f"{n}": products("shared", n, n, n) for n in NARROW[1:]},
        "2×3 on the left, columns": {f"{n}": products("f32", 2, 3, n) for n in NARROW},
    },
    "cast": {"to F32, from": {"U8": cast("u8", 1), "F64": cast("f64", 8), "I64": cast("i64", 8)}},
    "prod": {
        "over the last axis, widths": {f"{width}": on_rows("prod", width, 3) for width in WIDTHS[1:]},
        "over rows, widths": {f"{width}": on_rows("prod", width, 2) for width in (16, 17, 32, 64, 128)},
    },
    "last_axis": {
        "times a column": {f"{width}": on_rows("mul", width, 3) for width in NARROW},
        "times a column, F64": {f"{width}": on_rows("mul", width, 3, variant="f64") for width in NARROW},
        "times a row": {f"{width}": on_rows("mul", width, 2) for width in NARROW},
        "product of two slices": {f"{width}": on_rows("mul_halves", 2 * width) for width in NARROW},
        "sum": {f"{width}": on_rows("sum", width, 3) for width in NARROW},
        "sum, F64": {f"{width}": on_rows("sum", width, 3, variant="f64") for width in NARROW},
        "sum over rows": {f"{width}": on_rows("sum", width, 2) for width in NARROW},
        "roll": {f"{width}": on_rows("roll", width) for width in NARROW[1:]},
        "cat": {f"{width}": on_rows("cat", width) for width in NARROW},
    },
    "rows": {
        "index_select, widths": {f"{width}": lookups("look_up", width) for width in WIDTHS},
        "scatter_add, widths": {f"{width}": lookups("scatter_rows", width) for width in WIDTHS},
    },
}


def cliffs(costs: dict[str, float]) -> list[str]:
    """Of a series' times for a unit of work."""
    found = []
    for neighbours in itertools.pairwise(costs):
        quick, slow = sorted(neighbours, key=lambda label: costs[label])
        if costs[slow] > CLIFF * costs[quick]:
            found.append(f"{slow} is {costs[slow] / costs[quick]:.1f}× {quick}")
    return found
