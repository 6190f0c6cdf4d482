"""Writes tests/fixtures/ported.safetensors: the layers of docs/from-pytorch.md under "model.", their input, and
PyTorch's results."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).resolve().parents[1] / "fixtures"
WIDTH, HEADS, LENGTH = 6, 2, 4
LENGTHS = [4, 1, 3, 2]  # as many as LENGTH, so that a mask on the wrong axes would still run


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    attn = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
    conv = nn.Conv1d(WIDTH, 3, 2, padding="same", dilation=3)
    norm = nn.BatchNorm1d(3, momentum=0.01, eps=1e-3)
    model = nn.ModuleDict({"attn": attn, "conv": conv, "norm": norm})
    for parameter in model.parameters():
        nn.init.uniform_(parameter, -1, 1)
    saved = {f"model.{name}": t.clone() for name, t in model.state_dict().items()}
    x = torch.randn(len(LENGTHS), LENGTH, WIDTH)
    padding = torch.arange(LENGTH) >= torch.tensor(LENGTHS)[:, None]
    output = norm(conv(attn(x, x, x, key_padding_mask=padding)[0].transpose(1, 2)))
    output.sin().sum().backward()
    saved |= {"input": x, "padding": padding, "output": output.detach().contiguous()}
    saved |= {f"after.{name}": t for name, t in norm.named_buffers()}
    saved |= {f"grad.{name}": t.grad for name, t in model.named_parameters() if t.grad is not None}
    save_file(saved, FOLDER / "ported.safetensors")


if __name__ == "__main__":
    main()
