"""Writes a 16-256-256-4 network, an input and its logits to the safetensors file that is named."""

import json
import random
import struct
import sys
from pathlib import Path

WIDTHS = [16, 256, 256, 4]
header = {}
data = bytearray()


def add(name, shape, values):
    start = len(data)
    data.extend(struct.pack(f"<{len(values)}f", *values))
    header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    return values


def draw(count):
    """Numbers that F32 holds exactly."""
    return [random.randint(-128, 128) / 512 for _ in range(count)]


random.seed(1)
x = add("input", [1, WIDTHS[0]], draw(WIDTHS[0]))
for layer, width in enumerate(WIDTHS[1:]):
    if layer > 0:
        x = [max(value, 0) for value in x]
    weight = add(f"fc{layer}.weight", [width, len(x)], draw(width * len(x)))
    bias = add(f"fc{layer}.bias", [width], draw(width))
    x = [bias[i] + sum(weight[i * len(x) + j] * value for j, value in enumerate(x)) for i in range(width)]
add("logits", [1, len(x)], x)
text = json.dumps(header).encode()
Path(sys.argv[1]).write_bytes(struct.pack("<Q", len(text)) + text + data)
