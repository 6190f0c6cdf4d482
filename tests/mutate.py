#!/usr/bin/env python3
"""Shows that the tests can fail: plants one bug at a time in a copy, and expects a suite to notice."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Mutation(NamedTuple):
    file: str  # in src/
    before: str  # its first occurrence is replaced
    after: str
    suite: str  # the one that should notice


PLANTED = [
    ("base/tensor.c", "step <= reach", "step < reach", "tensor"),
    ("core/access.c", "if (gt__may_share_memory(to, from))", "if (false)", "handles"),
    ("core/access.c", "if (data && access == WRITE_CONTIGUOUS)", "if (false)", "autograd"),
    ("core/call.c", "ctx->error.held = !ok(ctx);", "", "callbacks"),
    ("core/handle.c", "s->generation++;", "", "handles"),
    ("core/handle.c", "if (s->owner->outer) return;", "", "callbacks"),
    ("core/record.c", "n->number > ctx->tape.fence", "n->number > 0", "autograd"),
    ("autograd/accumulate.h", "is_recording(ctx) || !is_unshared(sum)", "is_recording(ctx)", "autograd"),
    ("autograd/checkpoint.c", "(ctx, first[FIRST_STREAM])", "(ctx, first ? GT_NONE : *first)", "autograd"),
    ("autograd/checkpoint.c", "if (n) gt__drop_gradient_hooks", "if (!n) gt__drop_gradient_hooks", "grad_hook"),
    ("autograd/jacobian.c", "if (may_not_recur &&", "if (!may_not_recur &&", "autograd"),
    ("autograd/walk.c", "a->node->number > b->node->number", "a->node->number < b->node->number", "training"),
    ("ops/activation.c", "base, args->grad, args->saved[0]", "base, args->grad, gt_detach(args->saved[0])", "ops"),
    ("ops/activation.c", "gt_scale(cubic, 3)", "gt_scale(cubic, 2)", "ops"),
    ("ops/arithmetic.c", "gt_neg(sum_to(", "(sum_to(", "ops"),
    ("ops/arithmetic.c", "gt_scale(args->grad, 0.5)", "args->grad", "elementwise"),
    ("ops/attention.c", "return hides_keys(args) ?", "return false ?", "products"),
    ("ops/batch_norm.c", "slope), r), -0.5)", "slope), r), 0.5)", "norms"),
    ("ops/cross_entropy.c", "1 - smoothing_of(args)", "1", "ops"),
    ("ops/cumsum.c", "!state->reverse", "state->reverse", "ops"),
    ("ops/interpolate.c", ".align_corners = options->align_corners", ".align_corners = false", "ops"),
    ("ops/join.c", "adds = !tile(shape, parts, count)", "adds = tile(shape, parts, count) && false", "ops"),
    ("ops/loss.c", "-delta, delta)", "-delta, 2 * delta)", "ops"),
    ("ops/map.c", "!is_unshared(view_of(args->grad))", "!grad->contiguous", "ops"),
    ("ops/pad.c", "amount : length - 2", "amount : length - 1", "ops"),
    ("ops/pool.c", "&shape, mode == GT_UNPOOL_SET", "&shape, false", "window"),
    ("ops/pool.c", "!may_overlap(&g)", "true || may_overlap(&g)", "window"),
    ("ops/recurrent_steps.c", "gt_sub(old.h, n)", "gt_sub(old.h, gt_detach(n))", "ops"),
    ("ops/reduce.c", "sum(ctx, ties, r)", "gt_scalar_like(ties, 1)", "reduce"),
    ("ops/rope.c", "!by.backwards", "true", "ops"),
    ("ops/view.c", "inverse.at[axis] = i", "inverse.at[i] = axis", "ops"),
    ("replay/chain.c", "!stays_in_step(&earlier, next) ||", "", "replay"),
    ("replay/chain.c", "|| !stays_in_step(next, &earlier)", "", "replay"),
    ("replay/gradients.c", "if (p->adds) {", "if (!p->adds) {", "replay"),
    ("replay/rewrite.c", "t->form.effects != NO_EFFECT", "t->form.effects & CHECKS_VALUES", "replay"),
    ("replay/rewrite.c", "b->last != t ||", "!t ||", "replay"),
    ("replay/rewrite.c", "uses->stamp != stamp ||", "", "replay"),
    ("train/optim/optimizer.c", ".decoupled = rule->adam.decoupled", ".decoupled = false", "training"),
    ("linalg/solve.c", "!transpose, args->grad", "transpose, args->grad", "ops"),
    ("kernels/reduce/cumsum.c", "!isfinite(sums.reals[j])) rescan", "false) rescan", "reduce"),
    ("kernels/index/index.c", "(uintptr_t)taken[row] >= (uintptr_t)list", "false", "window"),
    ("kernels/index/sort.c", "entries[place - 1].key > next.key", "entries[place - 1].key >= next.key", "index"),
    ("kernels/sequence/attention_block.h", "b->first + row +", "row +", "loops"),
    ("kernels/norm/channel_norm.c", "(count / (count - 1))", "(count / count)", "norms"),
    ("kernels/conv/depthwise.c", "narrowed(&b->totals[t])", "narrowed(&b->totals[0])", "loops"),
    ("kernels/norm/row_norm.c", "grand_total(&of_g) * each", "grand_total(&of_g) * 0", "ops"),
    ("kernels/reduce/softmax.c", "- peak - log_sum", "- peak + log_sum", "ops"),
    ("kernels/optim/update.c", "g + s->momentum * v", "g + v", "training"),
    ("kernels/simd/sum.h", "sums->run = splat(0);", "", "loops"),
]
MUTATIONS = [Mutation(*row) for row in PLANTED]


def builds(build: Path, suite: str) -> bool:
    return subprocess.run(["ninja", "-C", build, f"tests/{suite}_test"], capture_output=True).returncode == 0


def passes(build: Path, suite: str) -> bool:
    return subprocess.run([build / "tests" / f"{suite}_test"], capture_output=True).returncode == 0


def is_noticed(mutation: Mutation, root: Path, build: Path) -> bool:
    path = root / "src" / mutation.file
    text = path.read_text()
    try:
        path.write_text(text.replace(mutation.before, mutation.after, 1))
        if not builds(build, mutation.suite):
            sys.exit(f"{mutation.file} does not build with: {mutation.after}")
        return not passes(build, mutation.suite)
    finally:
        path.write_text(text)


def count_unseen(mutations: list[Mutation], root: Path, build: Path) -> int:
    for suite in sorted({mutation.suite for mutation in mutations}):
        if not builds(build, suite) or not passes(build, suite):
            sys.exit(f"The suite {suite} fails with no bug planted")
    unseen = 0
    for mutation in mutations:
        noticed = is_noticed(mutation, root, build)
        print("seen  " if noticed else "UNSEEN", mutation.file, mutation.before, flush=True)
        unseen += not noticed
    return unseen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="TEXT", help="only bugs in files whose path has such a substring")
    parser.add_argument("--check", action="store_true", help="only check that each text to break is in its file")
    parser.add_argument("--build", type=Path, help="plant the bugs in this checkout, and use this build folder of it")
    options = parser.parse_args()
    chosen = [m for m in MUTATIONS if any(part in m.file for part in options.parts or [""])]
    if not chosen:
        sys.exit("No bug is listed for such a file")
    stale = [m for m in chosen if m.before not in (ROOT / "src" / m.file).read_text()]
    for mutation in stale:
        print(f"{mutation.file} no longer has: {mutation.before}", file=sys.stderr)
    if stale or options.check:
        return len(stale)
    if options.build:
        return count_unseen(chosen, ROOT, options.build.resolve())
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
        subprocess.run(["meson", "setup", "build", "-Dexamples=disabled"], cwd=folder, check=True, capture_output=True)
        return count_unseen(chosen, Path(folder), Path(folder, "build"))


if __name__ == "__main__":
    sys.exit(main())
