#!/usr/bin/env python3
"""Shows that the tests can fail: breaks one closure or kernel at a time in a copy, and expects a suite to notice."""

import subprocess
import sys
import tempfile
from pathlib import Path

# A file of src/, the text to break, what it becomes, and the suite that should notice.
MUTATIONS = [
    ("ops/binary.c", "grads[1] = gt_neg(args->grad)", "grads[1] = args->grad", "ops"),
    ("ops/binary.c", "gt_scale(args->grad, 0.5)", "args->grad", "elementwise"),
    ("ops/unary.c", "one_minus(square(y))", "one_minus(square(gt_detach(y)))", "ops"),
    ("ops/unary.c", "gt_scale(cubic, 3)", "gt_scale(cubic, 2)", "ops"),
    ("ops/view.c", "inverse.at[axis] = i", "inverse.at[i] = axis", "ops"),
    ("ops/cumsum.c", "!state->reverse", "state->reverse", "ops"),
    ("ops/reduce.c", "sum(ctx, ties, r, 1)", "gt_scalar_like(ties, 1)", "reduce"),
    ("ops/pool.c", "&shape, mode == GT_UNPOOL_SET", "&shape, false", "window"),
    ("ops/batch_norm.c", "count / (count - 1)", "1", "norms"),
    ("ops/batch_norm.c", "context_of(args)->scope->recording", "false", "ops"),
    ("ops/attention.c", "return hides_keys(args) ?", "return false ?", "products"),
    ("ops/join.c", "tiles = tile(shape, places, count)", "tiles = true", "ops"),
    ("autograd/walk.h", "!recording && is_unshared(v->grad.tensor)", "!recording", "autograd"),
    ("autograd/checkpoint.c", "ctx->random = state->random;", "", "autograd"),
    ("autograd/visit.c", "a->node->place > b->node->place", "a->node->place < b->node->place", "training"),
    ("optim/optimizer.c", "o->decoupled ? 0 : o->weight_decay", "o->weight_decay", "training"),
    ("kernels/index.c", "(uintptr_t)taken[row] >= (uintptr_t)listed", "false", "window"),
    ("kernels/step.c", "g + momentum * v", "g + v", "training"),
    ("kernels/fold.c", "ROWS_AT_ONCE = 8", "ROWS_AT_ONCE = 1 << 30", "accuracy"),
    ("kernels/softmax.c", "load_or(x + j, length - j, -(real)INFINITY)", "splat(0)", "norms"),
    ("kernels/norm.c", "- offset - h * slope", "- h * slope", "ops"),
    ("kernels/softmax.c", "result * (g - sum)", "result * g", "kernels"),
    ("kernels/depthwise.c", "w.totals[t->index] +=", "w.totals[t->index] =", "kernels"),
    ("ops/map.c", "!is_unshared(g) ||", "!g->contiguous ||", "ops"),
    ("ops/pool.c", "!may_overlap(&g)", "true || may_overlap(&g)", "window"),
    ("kernels/attention_block.h", "b->first + row +", "row +", "loops"),
]

with tempfile.TemporaryDirectory() as folder:

    def succeeds(*command):
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    assert succeeds("git", "clone", Path(__file__).resolve().parents[1], ".")
    assert succeeds("meson", "setup", "build", "-Dexamples=disabled") and succeeds("meson", "test", "-C", "build")
    unseen = 0
    for name, before, after, suite in MUTATIONS:
        path = Path(folder, "src", name)
        text = path.read_text()
        assert before in text, f"{name} no longer has {before}"
        path.write_text(text.replace(before, after, 1))
        assert succeeds("ninja", "-C", "build", f"tests/{suite}_test"), f"{name} does not build with {after}"
        missed = succeeds(f"build/tests/{suite}_test")
        print("UNSEEN" if missed else "seen  ", name, before, flush=True)
        unseen += missed
        path.write_text(text)
    sys.exit(unseen)
