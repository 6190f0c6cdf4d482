#include "core/copies.h"

static bool holds_copy(const gt_context *ctx, const storage *s) {
    return s->holds_copy && s->written_at > ctx->tape.step_start;
}

static bool shows_copy(const gt_context *ctx, const view *v) {
    return v && holds_copy(ctx, v->tensor.storage) && !v->is_detached;
}

bool gt__is_marked(const gt_context *ctx, value v) {
    return (v.node && (v.node->leaves & READS_COPY)) || shows_copy(ctx, v.view);
}

/* A state is often a part or a reshape of a result, which is taken after the pass. */
static bool is_of_this_step(const gt_context *ctx, const node *n) {
    enum { LONGEST_CHAIN = 8 };
    for (int i = 0; i < LONGEST_CHAIN && n->input_count == 1 && !is_leaf(inputs_of(n)[0]); i++) {
        n = inputs_of(n)[0];
    }
    return n->number > ctx->tape.step_start;
}

void gt__mark_destination(gt_context *ctx, view *t, value source) {
    storage *s = t->tensor.storage;
    const bool has_history = source.node && is_of_this_step(ctx, source.node);
    const bool cuts_history = is_recording(ctx) && !s->has_leaf && (has_history || shows_copy(ctx, source.view));
    if (cuts_history || covers_storage(t)) s->holds_copy = cuts_history;
    if (!cuts_history) return;
    t->is_detached = false;
    if (has_history) ctx->tape.copied_leaves |= source.node->leaves;
}

void gt__mark_result(gt_context *ctx, gt_tensor result) {
    const value v = value_of(result);
    storage *s = v.view->tensor.storage;
    const bool inherits = ctx->tape.reads_copy && is_recording(ctx) && is_real(v.view->tensor.dtype);
    const bool is_new = v.view->handles == 1;
    if (!inherits) {
        if (is_new && holds_copy(ctx, s)) v.view->is_detached = true;
    } else if (v.node) {
        v.node->leaves |= READS_COPY;
    } else if (is_new && !s->has_leaf && !holds_copy(ctx, s) && !s->is_relied_on) {
        s->holds_copy = true;
        s->written_at = ++ctx->tape.clock;
    }
}

bool gt__check_unmarked(gt_context *ctx, value output, uint64_t leaves) {
    const uint64_t lost = has_copies(ctx) ? ctx->tape.copied_leaves : UINT64_MAX;
    if (!(lost & leaves) || !gt__is_marked(ctx, output)) return true;
    return REJECT(ctx, GT_ERROR_GRAPH,
                  "the output depends on a tensor that gt_copy filled from a recorded result, which would get no "
                  "gradient; gt_slice_scatter records such a write, and gt_detach makes the source a constant");
}

void gt__note_pass(gt_context *ctx, uint64_t leaves, bool retains) {
    if (!ok(ctx) || ctx->tape.passes > 0) return;
    for (scope *s = ctx->handles.innermost; s && !s->ran_pass; s = s->outer) {
        s->ran_pass = true;
    }
    const bool is_unrelated = has_copies(ctx) && !(ctx->tape.copied_leaves & leaves & ~READS_COPY);
    if (!retains && !is_unrelated) end_step(ctx);
}
