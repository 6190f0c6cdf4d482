"""More workloads for torch_peer.py: models as users write them. users_models.c has each in C.

A step is zero-grad, forward, loss, backward and update, in float32, on a fixed random batch.
Where a workload has several forms (NAME:FORM), the peer's figure is the fastest of them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass
class Training:
    """A call is a step."""

    loss: Callable[[], Tensor]
    optimizer: torch.optim.Optimizer

    def __call__(self) -> None:
        self.optimizer.zero_grad()
        self.loss().backward()
        self.optimizer.step()


def with_adam(params: Iterable[Tensor], loss: Callable[[], Tensor], rate: float = 1e-4) -> Training:
    return Training(loss, torch.optim.Adam(params, lr=rate, fused=True))


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch, self.shortcut = branch, shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


def image_classifier(
    layers: list[nn.Module], width: int, shape: tuple[int, ...], layout: torch.memory_format
) -> Training:
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)).to(memory_format=layout)
    x, y = torch.randn(shape).to(memory_format=layout), torch.randint(10, shape[:1])
    return with_adam(model.parameters(), lambda: F.cross_entropy(model(x), y))


def resnet(layout: torch.memory_format) -> Training:
    """ResNet-8 on 32 images of 3 x 32 x 32."""
    layers = [conv_norm(3, 16, 3), nn.ReLU()]
    for before, width, stride in ((16, 16, 1), (16, 32, 2), (32, 64, 2)):
        branch = nn.Sequential(conv_norm(before, width, 3, stride), nn.ReLU(), conv_norm(width, width, 3))
        layers += [Residual(branch, conv_norm(before, width, 1, 2) if stride == 2 else None), nn.ReLU()]
    return image_classifier(layers, 64, (32, 3, 32, 32), layout)


def mobilenet(layout: torch.memory_format) -> Training:
    """Four inverted residual blocks on 16 images of 3 x 64 x 64."""
    layers = [conv_norm(3, 16, 3, 2), nn.ReLU6()]
    for before, width, stride in ((16, 16, 1), (16, 24, 2), (24, 24, 1), (24, 32, 2)):
        wide = 4 * before
        block = nn.Sequential(
            conv_norm(before, wide, 1),
            nn.ReLU6(),
            conv_norm(wide, wide, 3, stride, wide),
            nn.ReLU6(),
            conv_norm(wide, width, 1),
        )
        layers.append(Residual(block) if stride == 1 else block)
    return image_classifier(layers, 32, (16, 3, 64, 64), layout)


def tcn() -> Training:
    """Causal dilated convolutions with dropout, on 16 signals of 32 x 256."""
    blocks = [
        Residual(
            nn.Sequential(nn.ConstantPad1d((2 * d, 0), 0), nn.Conv1d(32, 32, 3, dilation=d), nn.ReLU(), nn.Dropout(0.1))
        )
        for d in (1, 2, 4, 8)
    ]
    model = nn.Sequential(*blocks, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 10))
    x, y = torch.randn(16, 32, 256), torch.randint(10, (16,))
    return with_adam(model.parameters(), lambda: F.cross_entropy(model(x), y))


def lstm() -> Training:
    """PyTorch's own fused LSTM, as its users would call it: 64 steps, a batch of 32, 128 wide."""
    cell, head = nn.LSTM(32, 128), nn.Linear(128, 10)
    x, y = torch.randn(64, 32, 32), torch.randint(10, (32,))
    return with_adam(nn.ModuleList([cell, head]).parameters(), lambda: F.cross_entropy(head(cell(x)[0][-1]), y))


class LlamaBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(128, 1e-5), nn.RMSNorm(128, 1e-5)
        self.q, self.k, self.v, self.out = (nn.Linear(128, 128, bias=False) for _ in range(4))
        self.gate, self.up, self.down = (
            nn.Linear(*sizes, bias=False) for sizes in ((128, 352), (128, 352), (352, 128))
        )

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotate(t: Tensor) -> Tensor:
            first, second = t.chunk(2, -1)
            return t * cos + torch.cat((-second, first), -1) * sin

        n = self.norm1(x)
        q, k, v = (f(n).unflatten(-1, (4, -1)).transpose(1, 2) for f in (self.q, self.k, self.v))
        attended = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        n = self.norm2(x)
        return x + self.down(F.silu(self.gate(n)) * self.up(n))


def llama() -> Training:
    """Two blocks with rotary positions, SwiGLU and tied weights, on 4 sequences of 256."""
    table, blocks, norm = nn.Embedding(512, 128), [LlamaBlock(), LlamaBlock()], nn.RMSNorm(128, 1e-5)
    nn.init.uniform_(table.weight, -0.09, 0.09)
    angles, x, y = torch.randn(256, 32), torch.randint(512, (4, 256)), torch.randint(512, (1024,))
    cos, sin = angles.cos(), angles.sin()

    def loss() -> Tensor:
        h = table(x)
        for block in blocks:
            h = block(h, cos, sin)
        return F.cross_entropy(F.linear(norm(h), table.weight).flatten(0, 1), y)

    return with_adam(nn.ModuleList([table, *blocks, norm]).parameters(), loss)


def pinn() -> Training:
    """The residual of Burgers' equation at 1,024 points: a gradient through second derivatives."""
    hidden = [layer for width in (2, 32, 32, 32) for layer in (nn.Linear(width, 32), nn.Tanh())]
    model, points = nn.Sequential(*hidden, nn.Linear(32, 1)), torch.randn(1024, 2)

    def loss() -> Tensor:
        at = points.clone().requires_grad_()
        u = model(at)
        u_x, u_t = torch.autograd.grad(u.sum(), at, create_graph=True)[0].split(1, 1)
        u_xx = torch.autograd.grad(u_x.sum(), at, create_graph=True)[0][:, :1]
        return (u_t + u * u_x - 0.01 * u_xx).square().mean()

    return with_adam(model.parameters(), loss)


def vae() -> Training:
    encode = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 32))
    decode = nn.Sequential(nn.Linear(16, 256), nn.ReLU(), nn.Linear(256, 784))
    x = torch.rand(128, 784)

    def loss() -> Tensor:
        mean, log_variance = encode(x).chunk(2, 1)
        z = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
        divergence = (mean * mean + log_variance.exp() - log_variance).mean()
        return F.binary_cross_entropy_with_logits(decode(z), x) + 0.01 * divergence

    return with_adam(nn.ModuleList([encode, decode]).parameters(), loss)


def recommender(sparse: bool) -> Training:
    """256 rows of each of two tables of 100,000 x 32, with plain SGD."""
    users, items = (nn.Embedding(100_000, 32, sparse=sparse) for _ in range(2))
    for table in (users, items):
        nn.init.uniform_(table.weight, -0.18, 0.18)
    user, item, y = torch.randint(100_000, (256,)), torch.randint(100_000, (256,)), torch.randn(256)
    optimizer = torch.optim.SGD([users.weight, items.weight], lr=0.1)
    return Training(lambda: F.mse_loss((users(user) * items(item)).sum(1), y), optimizer)


def online() -> Training:
    """One sample a step, as in control and on sensors."""
    model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))
    x, y = torch.randn(1, 16), torch.randint(4, (1,))
    return with_adam(model.parameters(), lambda: F.cross_entropy(model(x), y))


WORKLOADS: dict[str, Callable[[], Training]] = {
    "resnet:contiguous": lambda: resnet(torch.contiguous_format),
    "resnet:channels_last": lambda: resnet(torch.channels_last),
    "mobilenet:contiguous": lambda: mobilenet(torch.contiguous_format),
    "mobilenet:channels_last": lambda: mobilenet(torch.channels_last),
    "recommender:dense": lambda: recommender(False),
    "recommender:sparse": lambda: recommender(True),
} | {f.__name__: f for f in (tcn, lstm, llama, pinn, vae, online)}
