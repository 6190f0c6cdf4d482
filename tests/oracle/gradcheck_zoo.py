"""Runs PyTorch's gradcheck on the kernels of tests/gradcheck/zoo: gradcheck_zoo.py BUILD [RUNS].

Build them first: ninja -C BUILD tests/gradcheck/zoo/libzoo_f32.so tests/gradcheck/zoo/libzoo_f64.so
"""

import ctypes as C
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch

Callback = C.CFUNCTYPE(None, C.c_void_p)

DTYPES = {0: torch.float32, 1: torch.float64, 64: torch.float16, 65: torch.bfloat16}
FIRST_FRESH_RUN = 1_000_000  # as in the zoo's measure.c

SETTINGS: list[tuple[str, dict[str, float]]] = [
    ("f32", {}),
    ("f32", {"eps": 1e-3, "atol": 1e-2, "rtol": 1e-2}),
    ("f64", {}),
]


class Dims(C.Structure):
    _fields_ = (("at", C.c_int64 * 8), ("count", C.c_int))


class Array(C.Structure):
    _fields_ = (
        ("name", C.c_char_p),
        ("dtype", C.c_int),
        ("shape", Dims),
        ("data", C.c_void_p),
        ("grad", C.c_void_p),
        ("strides", Dims),
        ("grad_strides", Dims),
        ("grad_is_f32", C.c_bool),
        ("accumulates", C.c_bool),
        ("fixed_seed", C.c_double),
    )

    def view(self, of_grad: bool) -> torch.Tensor:
        shape, dtype = self.shape.at[: self.shape.count], DTYPES[self.dtype]
        given = self.grad_strides if of_grad else self.strides
        strides = given.at[: given.count] or torch.empty(shape).stride()
        length = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        memory = (C.c_byte * (length * dtype.itemsize)).from_address(self.grad if of_grad else self.data)
        return torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)


class Kernel(C.Structure):
    """gt_kernel, which is the first member of a zoo_run."""

    _fields_ = (
        ("forward", Callback),
        ("backward", Callback),
        ("user", C.c_void_p),
        ("inputs", C.POINTER(Array)),
        ("outputs", C.POINTER(Array)),
        ("input_count", C.c_int),
        ("output_count", C.c_int),
        ("accumulates", C.c_bool),
    )


def passes(kernel: Kernel, options: dict[str, float]) -> bool:
    arrays, output = [a for a in kernel.inputs[: kernel.input_count] if a.grad], kernel.outputs[0]
    xs, dxs = [a.view(False) for a in arrays], [a.view(True) for a in arrays]
    y, dy = output.view(False), output.view(True)

    def run_forward(inputs: tuple[torch.Tensor, ...]) -> None:
        for x, value in zip(xs, inputs, strict=True):
            x.copy_(value)
        kernel.forward(kernel.user)

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: torch.Tensor) -> torch.Tensor:
            ctx.save_for_backward(*inputs)
            run_forward(inputs)
            return (y * output.fixed_seed).sum() if output.fixed_seed else y.clone()

        @staticmethod
        def backward(ctx: Any, seed: torch.Tensor) -> tuple[torch.Tensor, ...]:
            run_forward(ctx.saved_tensors)
            dy.copy_(seed)
            for dx in dxs:
                dx.zero_()
            kernel.backward(kernel.user)
            return tuple(dx * (seed if output.fixed_seed else 1) for dx in dxs)

    inputs = tuple(x.clone().requires_grad_() for x in xs)
    return torch.autograd.gradcheck(Function.apply, inputs, raise_exception=False, **options)


def verdicts(zoo: C.CDLL, make: Callable[[int], Any], runs: int, options: dict[str, float]) -> list[bool]:
    results = []
    for index in range(runs):
        run = make(FIRST_FRESH_RUN + index)
        results.append(passes(run.contents, options))
        zoo.zoo_free(run)
    return results


def main(build: str, runs: int) -> None:
    warnings.simplefilter("ignore")  # that the inputs are not float64
    torch.set_num_threads(1)
    for precision, options in SETTINGS:
        zoo = C.CDLL(f"{build}/tests/gradcheck/zoo/libzoo_{precision}.so")
        zoo.zoo_right.restype = zoo.zoo_wrong.restype = C.POINTER(Kernel)
        right, wrong = verdicts(zoo, zoo.zoo_right, runs, options), verdicts(zoo, zoo.zoo_wrong, runs, options)
        told_apart = sum(r and not w for r, w in zip(right, wrong, strict=True))
        print(
            f"PyTorch {torch.__version__}, {precision}, {options or 'defaults'}: of {runs}, {right.count(False)} false "
            f"alarms, {wrong.count(False)} caught, {told_apart} with both verdicts right",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
