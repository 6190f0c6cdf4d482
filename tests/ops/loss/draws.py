"""The differential tester's draws for this family."""

from functools import partial

import torch
import torch.nn.functional as F
from binding import CrossEntropy, dims
from random_ops import op, optional


def times(share, term):
    """A term without a share adds nothing, where PyTorch's 0 * inf is NaN."""
    return torch.where(share != 0, share * term, 0)


def mended(loss, by_definition):
    """PyTorch's loss with its own gradients, but with the definition's value in place of a NaN."""
    if not loss.isnan().any():
        return loss
    loss = loss.clone()
    with torch.no_grad():
        loss.data = torch.where(loss.isnan(), by_definition(), loss)
    return loss


def torch_bce(x, target):
    def by_definition():
        return (times(torch.where(x > 0, 1 - target, target), x.abs()) + (-x.abs()).exp().log1p()).mean()

    return mended(F.binary_cross_entropy_with_logits(x, target), by_definition)


def torch_cross_entropy(x, targets, weight=None, *, ignore_index=-100, reduction="mean", label_smoothing=0):
    def by_definition():
        w, classes = 1 if weight is None else weight, x.shape[1]
        q, counts = targets, torch.ones(len(x), 1, dtype=torch.bool)
        if targets.ndim == 1:
            counts = (targets != ignore_index)[:, None]
            q = F.one_hot(targets, classes).to(x) * counts
        shares = w * ((1 - label_smoothing) * q + label_smoothing / classes) * counts
        losses = -times(shares, x.log_softmax(1)).sum(1)
        return losses if reduction == "none" else losses.sum() / ((w * q).sum() if targets.ndim == 1 else len(x))

    options = {"ignore_index": ignore_index, "reduction": reduction, "label_smoothing": label_smoothing}
    return mended(F.cross_entropy(x, targets, weight, **options), by_definition)


@op(2)
def pointwise_loss(c):
    x = c.pick()
    name, f = c.r.choice([("mse_loss", F.mse_loss), ("bce_with_logits", torch_bce)])
    c.apply(name, f, [x, c.of(x.shape, x.dtype)])


@op(1)
def huber_loss(c):
    x, delta = c.pick(), c.r.choice([0.25, 1, 3])
    c.apply("huber_loss", lambda *a: F.huber_loss(*a, delta=delta), [x, c.of(x.shape, x.dtype)], delta)


@op(2)
def cross_entropy(c):
    x = c.pick(2, 2, filled=c.chance(0.9))
    if x.shape[1] == 0:
        return
    operands = [x, c.indices(x.shape[:1], x.shape[1])]
    if c.chance(0.3):
        return c.apply("cross_entropy", F.cross_entropy, operands)
    o = CrossEntropy(c.chance(0.5), dims([c.r.randint(0, 2)] * c.chance(0.5)), c.r.choice([0, 0.1, 1]))
    ignored = o.ignored.at[0] if o.ignored.count else -100
    options = {"ignore_index": ignored, "reduction": "none" if o.per_sample else "mean"}
    c.apply("cross_entropy_with", partial(torch_cross_entropy, label_smoothing=o.smoothing, **options), operands, o)


@op(2)
def class_loss(c):
    x = c.pick(2, 2, filled=True)
    if c.chance(0.5):
        name, targets, ignored = "cross_entropy_probabilities", c.of(x.shape, x.dtype), []
        weight = optional(c, x.shape[1:], x)
    else:
        name, targets = "cross_entropy_with", c.indices(x.shape[:1], x.shape[1])
        ignored = [c.r.randint(0, 2)] * c.chance(0.5)
        weight = c.leaf(c.rng.uniform(0.1, 2, x.shape[1:]).astype(x.dtype), False)
    o = CrossEntropy(c.chance(0.5), dims(ignored), c.r.choice([0, 0.1, 1]), c.handle(weight))
    options = {"ignore_index": ignored[0] if ignored else -100, "reduction": "none" if o.per_sample else "mean"}
    run = partial(torch_cross_entropy, label_smoothing=o.smoothing, **options)
    c.apply(name, run, [x, targets, weight], handle=getattr(c.gt, name)(x.handle, targets.handle, o))
