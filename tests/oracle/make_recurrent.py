"""Writes tests/fixtures/recurrent.safetensors, the state_dict of an nn.LSTM and an nn.GRU, each of two bidirectional
layers, and recurrent_results.safetensors, with their inputs and PyTorch's outputs and gradients for them."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

FOLDER = Path(__file__).resolve().parents[1] / "fixtures"
STEPS, BATCH, IN, HIDDEN, LAYERS = 6, 4, 2, 3, 2
LENGTHS = [3, 6, 1, 4]


def leaf(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def run_lstm(lstm: nn.Module) -> dict[str, Tensor]:
    x, h0, c0 = leaf(STEPS, BATCH, IN), leaf(2 * LAYERS, BATCH, HIDDEN), leaf(2 * LAYERS, BATCH, HIDDEN)
    output, (h, c) = lstm(x, (h0, c0))
    return {"lstm.input": x, "lstm.h0": h0, "lstm.c0": c0, "lstm.output": output, "lstm.h": h, "lstm.c": c}


def run_gru(gru: nn.Module) -> dict[str, Tensor]:
    """A batch-first packed sequence, whose padding is NaN."""
    padding = torch.arange(STEPS) >= torch.tensor(LENGTHS)[:, None]
    x = torch.randn(BATCH, STEPS, IN).masked_fill(padding[..., None], torch.nan).requires_grad_()
    output, h = gru(pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False))
    return {"gru.input": x, "gru.output": pad_packed_sequence(output, batch_first=True)[0], "gru.h": h}


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    lstm = nn.LSTM(IN, HIDDEN, LAYERS, bidirectional=True)
    gru = nn.GRU(IN, HIDDEN, LAYERS, bidirectional=True, batch_first=True)
    model = nn.ModuleDict({"lstm": lstm, "gru": gru})
    values = run_lstm(lstm) | run_gru(gru)
    sum(t.sin().sum() for t in values.values() if not t.is_leaf).backward()
    results = {name: t.detach().contiguous() for name, t in values.items()}
    results |= {f"grad.{name}": t.grad for name, t in (*values.items(), *model.named_parameters()) if t.is_leaf}
    save_file(model.state_dict(), FOLDER / "recurrent.safetensors")
    save_file(results, FOLDER / "recurrent_results.safetensors")


if __name__ == "__main__":
    main()
