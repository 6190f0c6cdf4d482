"""Writes tests/fixtures/llama_block.safetensors, a Llama block's state_dict under Hugging Face's names, and
llama_block_results.safetensors, with an input and PyTorch's output and gradients for it."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = Path(__file__).resolve().parents[1] / "fixtures"
WIDTH, HEADS, GROUPS, HEAD_WIDTH, HIDDEN = 8, 4, 2, 4, 12
BATCH, LENGTH, BASE, EPS = 2, 19, 500.0, 1e-5


def rotated(x: Tensor) -> Tensor:
    frequencies = BASE ** (torch.arange(0, HEAD_WIDTH, 2) / -HEAD_WIDTH)
    angles = torch.outer(torch.arange(x.shape[-2]), frequencies).repeat(1, 2)
    first, second = x.chunk(2, -1)
    return x * angles.cos() + torch.cat((-second, first), -1) * angles.sin()


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj = nn.Linear(WIDTH, HEADS * HEAD_WIDTH, bias=False)
        self.k_proj = nn.Linear(WIDTH, GROUPS * HEAD_WIDTH, bias=False)
        self.v_proj = nn.Linear(WIDTH, GROUPS * HEAD_WIDTH, bias=False)
        self.o_proj = nn.Linear(HEADS * HEAD_WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        layers = self.q_proj, self.k_proj, self.v_proj
        q, k, v = (layer(x).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for layer in layers)
        attended = F.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True, enable_gqa=True)
        return self.o_proj(attended.transpose(1, 2).flatten(2))


class SwiGLU(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.up_proj = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down_proj = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn, self.mlp = Attention(), SwiGLU()
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(WIDTH, EPS), nn.RMSNorm(WIDTH, EPS)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x))
        return x + self.mlp(self.post_attention_layernorm(x))


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    block = Block()
    for parameter in block.parameters():
        nn.init.normal_(parameter, std=0.7)
    x, seed = torch.randn(BATCH, LENGTH, WIDTH, requires_grad=True), torch.randn(BATCH, LENGTH, WIDTH)
    y = block(x)
    y.backward(seed)
    results = {"input": x.detach(), "output": y.detach(), "grad.output": seed, "grad.input": x.grad}
    results |= {f"grad.{name}": parameter.grad for name, parameter in block.named_parameters()}
    save_file(block.state_dict(), FOLDER / "llama_block.safetensors")
    save_file(results, FOLDER / "llama_block_results.safetensors")


if __name__ == "__main__":
    main()
