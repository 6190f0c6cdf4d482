"""PyTorch's form of the cases of sweeps.py's SHAPES, and of their neighbours."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from timing import Step
from torch import Tensor

MAX_NUMBERS = 8


def inputs_of(kind: str, variant: str, n: list[int]) -> list[Tensor]:
    shape = n[:4]
    match kind:
        case "conv":
            return [torch.randn(shape), torch.randn(n[7], n[1] // n[6], n[4], n[4]), torch.randn(n[7])]
        case "batch_norm":
            return [torch.randn(shape), torch.randn(n[1]), torch.randn(n[1])]
        case "linear":
            return [torch.randn(n[:2]), torch.randn(n[2], n[1]), torch.randn(n[2])]
        case "matmul":
            return [torch.randn(n[:3]), torch.randn(1 if "shared" in variant else n[0], n[2], n[3])]
        case "attention" | "causal_attention":
            return [torch.randn(shape) for _ in range(3)]
        case "mul":
            return [torch.randn(shape), torch.randn([1 if axis == n[4] else n[axis] for axis in range(4)])]
        case "pow_scalar":
            return [torch.empty(shape).uniform_(*((-1, 1) if "signed" in variant else (0.5, 2)))]
        case "prod":
            return [torch.empty(shape).uniform_(0.9, 1.1)]
        case "cast":
            return [
                torch.randint(256, shape).to({"u8": torch.uint8, "i64": torch.int64, "f64": torch.float64}[variant])
            ]
    return [torch.randn(shape)]


def op_case(name: str) -> Step:
    kind, variant, numbers = name.split(":")
    n = [int(number) for number in numbers.split(",")] + [1] * MAX_NUMBERS
    size, stride, axis = n[4], n[5], n[4]
    functions: dict[str, Callable[..., Tensor]] = {
        "conv": lambda x, weight, bias: F.conv2d(x, weight, bias, stride, size // 2, 1, n[6]),
        "max_pool": lambda x: F.max_pool2d(x, size, stride, size // 2),
        "avg_pool": lambda x: F.avg_pool2d(x, size, stride, size // 2),
        "mean": lambda x: x.mean(axis),
        "sum": lambda x: x.sum(axis),
        "prod": lambda x: x.prod(axis),
        "softmax": lambda x: x.softmax(axis),
        "gelu": F.gelu,
        "mul": torch.mul,
        "pow_scalar": lambda x: x ** (n[4] / 10),
        "cast": Tensor.float,
        "linear": F.linear,
        "matmul": torch.matmul,
        "attention": F.scaled_dot_product_attention,
        "causal_attention": lambda *inputs: F.scaled_dot_product_attention(*inputs, is_causal=True),
        "batch_norm": lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, True),
    }
    if kind not in functions or "forward" in variant:
        raise NotImplementedError("it has no form of this case")
    function, inputs = functions[kind], inputs_of(kind, variant, n)
    if kind == "cast":
        return lambda: function(*inputs)
    if variant == "transposed":
        inputs[0] = inputs[0].mT.contiguous().mT
    seed = torch.randn_like(function(*(t.requires_grad_() for t in inputs)))

    def step() -> None:
        for t in inputs:
            t.grad = None
        function(*inputs).backward(seed)

    return step
