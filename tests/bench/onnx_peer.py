#!/usr/bin/env python3
"""Times ONNX Runtime on the tiny models' inference, as PyTorch exports it: onnx_peer.py THREADS SECONDS

It reads the workloads' names from its input.
"""

import functools
import io
import sys
import warnings

import onnxruntime
import torch
from library import checksum
from timing import Answer, Step, median_microseconds, serve
from tiny_models_peer import Net
from torch_library import Torch


class Exported(torch.nn.Module):
    def __init__(self, net: Net) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.net.buffers[0] = x
        return self.net.forward()


@functools.cache
def step_of(name: str) -> Step:
    if not name.endswith("_inference"):
        raise NotImplementedError("it has no gradients")
    net = Net(Torch(), name)
    net.forward()
    x, model = net.buffers[0], io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # that shapes become constants, as is meant
        torch.onnx.export(Exported(net).eval(), (x,), model, input_names=["x"], dynamo=False, opset_version=18)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(sys.argv[1])
    session = onnxruntime.InferenceSession(model.getvalue(), options, providers=["CPUExecutionProvider"])
    inputs = {"x": x.numpy()}
    return lambda: session.run(None, inputs)[0]


def measure(name: str) -> Answer:
    step = step_of(name)
    return Answer(median_microseconds(step, float(sys.argv[2])), checksum=checksum(step()))


serve("ONNX Runtime", sys.stdin, measure)
