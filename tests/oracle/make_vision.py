"""Writes tests/fixtures/vision/ for tests/io/vision_test.c: the state_dict of a MobileNet block and of a U-Net level,
and what PyTorch computes with each."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "vision"


def conv_norm(inputs: int, outputs: int, size: int, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class MobileNetBlock(nn.Module):
    """An inverted residual with squeeze and excitation."""

    def __init__(self, width: int = 3, wide: int = 6, squeezed: int = 2) -> None:
        super().__init__()
        self.expand, self.depthwise = conv_norm(width, wide, 1), conv_norm(wide, wide, 3, wide)
        self.squeeze, self.excite = nn.Conv2d(wide, squeezed, 1), nn.Conv2d(squeezed, wide, 1)
        self.project = conv_norm(wide, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        h = F.hardswish(self.depthwise(F.relu6(self.expand(x))))
        gate = self.excite(F.relu(self.squeeze(F.adaptive_avg_pool2d(h, 1))))
        return x + self.project(h * F.relu6(gate + 3) / 6)  # the gradient of F.hardsigmoid has 1 / 6 in float32


def double_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(2, outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.GroupNorm(2, outputs), nn.ReLU()),
    )


class UNetLevel(nn.Module):
    """It goes up in all three usual ways. The planes have an odd height, which each must restore."""

    def __init__(self, inputs: int = 2, width: int = 4) -> None:
        super().__init__()
        self.down, self.bottom = double_conv(inputs, width), double_conv(width, width)
        self.grow = nn.ConvTranspose2d(width, 2, 2, stride=2, output_padding=(1, 0))
        self.up = double_conv(3 * width + 2, width)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        low = self.bottom(F.max_pool2d(skip, 2))
        grown = [F.interpolate(low, skip.shape[2:], mode=mode) for mode in ("nearest", "bilinear")]
        return self.up(torch.cat([skip, *grown, self.grow(low)], 1))


def write(name: str, model: nn.Module, shape: tuple[int, ...]) -> None:
    for key, value in model.state_dict().items():
        if key.endswith("running_var"):
            value.uniform_(0.5, 2)
        elif value.is_floating_point():
            value.normal_(std=1.5)
    save_file(model.state_dict(), FOLDER / f"{name}.safetensors")
    x = torch.randn(shape, requires_grad=True)
    results = {"input": x.detach(), "eval.output": model.eval()(x).detach()}
    y = model.train()(x)
    seed = torch.randn_like(y)
    y.backward(seed)
    results |= {"output": y.detach(), "grad.output": seed, "grad.input": x.grad}
    results |= {f"grad.{key}": parameter.grad for key, parameter in model.named_parameters()}
    results |= {f"after.{key}": buffer for key, buffer in model.named_buffers()}
    save_file(results, FOLDER / f"{name}_results.safetensors")


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    write("mobilenet", MobileNetBlock(), (2, 3, 4, 5))
    write("unet", UNetLevel(), (2, 2, 5, 6))


if __name__ == "__main__":
    main()
