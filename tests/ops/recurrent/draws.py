"""The differential tester's draws for this family."""

import numpy as np
import torch
from binding import RecurrentOptions, RecurrentWeights
from random_ops import op, optional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def one_direction(name, x, weights, states, lengths, reverse):
    """The output and the final states, for x [steps, batch, in]."""
    weight_ih, weight_hh, *biases = weights
    width, hidden = weight_hh.shape
    packed = pack_padded_sequence(x, lengths, enforce_sorted=False)
    weights = [weight_ih, weight_hh, *(x.new_zeros(width) if b is None else b for b in biases)]
    states = [x.new_zeros(x.shape[1], hidden) if s is None else s for s in states]
    # PyTorch runs backwards only as the second half of a bidirectional layer.
    directions = 1 + reverse
    states = [torch.stack([s[packed.sorted_indices]] * directions) for s in states]
    states = states if name == "lstm" else states[0]
    layer = getattr(torch, name)
    data, *final = layer(packed.data, packed.batch_sizes, states, weights * directions, True, 1, 0, True, reverse)
    output, _ = pad_packed_sequence(packed._replace(data=data[:, -hidden:]), total_length=len(x))
    return output, *(s[-1, packed.unsorted_indices] for s in final)


@op(1)
def recurrent(c):
    name, gates, state_count = c.r.choice([("lstm", 4, 2), ("gru", 3, 1)])
    x, hidden = c.pick(2, 3, filled=True), c.r.choice([1, 2, 3, 5, 17])
    reverse, batch_first, is_batch = c.chance(0.5), c.chance(0.5), len(x.shape) == 3
    steps, *batch = x.shape[1::-1] if is_batch and batch_first else x.shape[:-1]
    width = gates * hidden
    weights = [c.of([width, n], x.dtype) for n in (x.shape[-1], hidden)] + [optional(c, [width], x) for _ in range(2)]
    states = [optional(c, [*batch, hidden], x) for _ in range(state_count)]
    lengths = c.leaf(c.rng.integers(1, steps + 1, batch), False) if c.chance(0.5) else None
    listed = (lengths.array if lengths else np.full(batch, steps)).flatten().tolist()

    def run(x, *rest):
        weights, states = rest[:4], rest[4:]
        if not is_batch:
            states = [s if s is None else s[None] for s in states]
            return [t.squeeze(-2) for t in one_direction(name, x[:, None], weights, states, listed, reverse)]
        order = (1, 0, 2) if batch_first else (0, 1, 2)
        output, *final = one_direction(name, x.permute(order), weights, states, listed, reverse)
        return output.permute(order), *final

    options = RecurrentOptions(
        *map(c.handle, states), lengths=c.handle(lengths), reverse=reverse, batch_first=batch_first
    )
    y = getattr(c.gt, name)(x.handle, RecurrentWeights(*map(c.handle, weights)), options)
    drawn = c.r.sample(range(1 + state_count), c.r.randint(1, 2))
    # An unused h has the gradient 0, which a NaN spoils, while PyTorch leaves its last step out (docs/differences.md).
    if drawn == [2] and np.isnan(c.gt.numpy(y.h)).any():
        drawn.append(1)
    for i in drawn:
        c.apply(name, lambda *a, i=i: run(*a)[i], [x, *weights, *states], handle=(y.output, y.h, y.c)[i])
