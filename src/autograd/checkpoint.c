/* Checkpointing: an op whose closure runs the forward function again. */
#include "autograd/backward.h"
#include "autograd/walk.h"
#include "kernels/digest.h"

#include <gradtape/autograd.h>
#include <gradtape/shape.h>

typedef struct {
    gt_function f;
    void *user;
} checkpoint_state;

/* It saves its inputs, and then where the stream stood before the first run, and the digest of that run. */
enum { FIRST_STREAM, FIRST_DIGEST, EXTRA_SAVED };

/* Returns where the random stream stood. `state` is where it goes, or GT_NONE. */
static gt_tensor move_stream(gt_context *ctx, stream_move move, gt_tensor state) {
    const gt_tensor old = gt__new(ctx, GT_I64, 0, NULL);
    SOLVE(ctx, gt__exchange_stream, stream_problem,
          {.old_state = tensor_of(old), .new_state = tensor_or_null(state), .move = move});
    return old;
}

static void extend_digest(gt_context *ctx, gt_tensor digest, const view *v, uint64_t outline) {
    SOLVE(ctx, gt__extend_digest, digest_problem, {.digest = tensor_of(digest), .x = &v->tensor, .outline = outline});
}

/* Mixes in what a node does, as far as that can be read: other states may hold padding or pointers. */
static uint64_t mix_outline(uint64_t outline, const node *n) {
    outline = mixed(outline, (uintptr_t)n->op);
    outline = gt__mix_bytes(outline, (const char *)shape_of(n), n->rank * (int64_t)sizeof(int64_t));
    if (n->input_count == 1 && n->op->maps[0]) {
        const map_parameters parameters = parameters_in(n);
        outline = gt__mix_bytes(outline, (const char *)&parameters, sizeof parameters);
    }
    if (n->op->takes_part && n->saved_count == 0) {
        const slice *part = state_of(n);
        outline = mixed(mixed(mixed(outline, (uint64_t)part->axis), (uint64_t)part->start), (uint64_t)part->step);
    }
    return outline;
}

/* Of all that the gradient is computed from: the result alone would not show a change that met a weight of 0. The
 * values of the inputs, which are `views`, are left out, as the checkpoint's own node watches them. */
static gt_tensor digest_of_run(gt_context *ctx, gt_tensor result, const gt_tensor *views, int count) {
    const gt_tensor digest = zeros(ctx, GT_I64, 0, NULL);
    gt_tensor *tracked = gt__temporary(ctx, count, sizeof *tracked);
    if (!ok(ctx)) return failed(ctx);
    int tracked_count = 0;
    for (int i = 0; i < count; i++) {
        if (is_tracked(views[i])) tracked[tracked_count++] = views[i];
    }
    walk w = {.ctx = ctx};
    if (is_tracked(result) && tracked_count > 0) gt__explore(&w, history_of(result), tracked, tracked_count);
    uint64_t outline = 0;
    for (int i = 0; i < tracked_count; i++) {
        outline = mixed(~outline, visit_of(&w, history_of(tracked[i])) != NULL);
    }
    for (const visit *v = w.finished; v && ok(ctx); v = v->next) {
        const node *n = v->node;
        if (!v->is_target) outline = mix_outline(outline, n);
        for (int i = 0; i < n->saved_count && !n->consumed; i++) {
            const value saved = saved_of(n)[i];
            const visit *of_saved = saved.node ? visit_of(&w, saved.node) : NULL;
            if (saved.view && !(of_saved && of_saved->is_target)) extend_digest(ctx, digest, saved.view, 0);
        }
    }
    gt__end_walk(&w);
    if (ok(ctx)) extend_digest(ctx, digest, view_of(result), outline);
    return digest;
}

/* A handle of our own to what f returns. */
static gt_tensor call_function(gt_context *ctx, const checkpoint_state *state, const gt_tensor *inputs) {
    if (!ok(ctx)) return failed(ctx);
    const callback guard = gt__begin_callback(ctx);
    const gt_tensor result = state->f(inputs, state->user);
    gt__end_callback(ctx, &guard, &result, 1);
    if (!ok(ctx) || !gt__check(ctx, result)) return failed(ctx);
    ctx->tape.reads_copy |= gt__is_marked(ctx, value_of(result));
    return gt__new_handle(ctx, value_of(result));
}

/* Runs f on new views of the inputs, which it puts in `views`. Every older node is behind a fence: a parameter that f
 * reached by itself would silently miss its gradient. */
static gt_tensor run_fenced(gt_context *ctx, const checkpoint_state *state, const gt_tensor *inputs, int count,
                            gt_tensor *views) {
    const uint64_t outer_fence = ctx->tape.fence;
    const uint64_t fence = ctx->tape.clock;
    INVARIANT(fence >= outer_fence);
    gt_tensor *lent = gt__temporary(ctx, count, sizeof *lent); /* f gets handles of its own, which it may end */
    for (int i = 0; i < count && ok(ctx); i++) {
        views[i] = is_none(inputs[i]) ? GT_NONE : gt_expand(inputs[i], gt_shape(inputs[i]));
        lent[i] = is_live(views[i]) ? gt__new_handle(ctx, value_of(views[i])) : GT_NONE;
    }
    ctx->tape.fence = fence;
    const gt_tensor result = call_function(ctx, state, lent);
    if (ok(ctx)) gt__check_fence(ctx, history_of(result));
    INVARIANT(ctx->tape.fence == fence);
    ctx->tape.fence = outer_fence;
    return result;
}

/* What the first run had: a tensor that requires a gradient or not, whatever has been frozen or thawed since. */
static gt_tensor as_first_given(const closure_args *args, int i) {
    const gt_tensor x = args->saved[i];
    if (is_tracked(x) == (args->inputs[i] != NULL)) return x;
    return args->inputs[i] ? gt_require_grad(gt_detach(x)) : gt_detach(x);
}

/* The second run: with the first one's draws, and without moving the stream or any running statistics. */
static gt_tensor recompute(const closure_args *args, gt_tensor *views) {
    gt_context *ctx = args->ctx;
    const int count = args->input_count;
    const uint64_t random = ctx->random;
    const rewound_stream rewound = ctx->rewound;
    const bool was_recomputing = ctx->tape.recomputing;
    const gt_tensor *first = args->saved + count;
    for (int i = 0; i < count && ok(ctx); i++) {
        views[i] = as_first_given(args, i);
    }
    const gt_tensor stream = move_stream(ctx, REWIND_STREAM, first[FIRST_STREAM]);
    ctx->tape.recomputing = true;
    const gt_tensor result = run_fenced(ctx, args->state, views, count, views);
    ctx->tape.recomputing = was_recomputing;
    if (ok(ctx)) move_stream(ctx, RESUME_STREAM, stream);
    ctx->random = random; /* also after a failure */
    ctx->rewound = rewound;
    const gt_tensor digest = digest_of_run(ctx, result, views, count);
    SOLVE(ctx, gt__check_digests, digest_check, {.first = tensor_of(first[FIRST_DIGEST]), .second = tensor_of(digest)});
    return result;
}

static void differentiate_second_run(const closure_args *args, gt_tensor *grads, unsigned flags) {
    gt_context *ctx = args->ctx;
    scope recorded;
    open_scope(ctx, &recorded, true);
    gt_tensor *views = gt__temporary(ctx, args->input_count, sizeof *views);
    const gt_tensor result = recompute(args, views);
    int needed = 0;
    for (int i = 0; i < args->input_count && ok(ctx); i++) {
        if (args->needed[i]) views[needed++] = views[i];
    }
    gt__gradients(ctx, result, args->grad, views, needed, views, flags | GT_ALLOW_UNUSED);
    int next = 0;
    for (int i = 0; i < args->input_count && ok(ctx); i++) {
        if (args->needed[i]) grads[i] = escape(&recorded, views[next++]);
    }
    close_scope(ctx, &recorded);
}

static void checkpoint_closure(const closure_args *args, gt_tensor *grads) {
    differentiate_second_run(args, grads, GT_CREATE_GRAPH);
}

static void checkpoint_fused(const closure_args *args, gt_tensor *grads) { differentiate_second_run(args, grads, 0); }

static const op_definition checkpoint_op = {
    .name = "gt_checkpoint",
    .closure = checkpoint_closure,
    .fused = checkpoint_fused,
    .is_opaque = true,
};

/* The views outlive the first run. Any hooks that f put on them must not, as the second run adds them again. */
static void drop_hooks_on(gt_context *ctx, const gt_tensor *views, int count) {
    for (int i = 0; i < count; i++) {
        node *n = is_none(views[i]) ? NULL : value_of(views[i]).node;
        if (n) gt__drop_gradient_hooks(ctx, n);
    }
}

static gt_tensor checkpoint(gt_context *ctx, gt_function f, const gt_tensor *inputs, int count, void *user) {
    if (!gt__check_each_optional(ctx, inputs, count, "tensors") || !gt__check_pointer(ctx, f, "the function")) {
        return failed(ctx);
    }
    const checkpoint_state state = {.f = f, .user = user};
    const gt_tensor stream = move_stream(ctx, NOTE_STREAM, GT_NONE);
    gt_tensor *views = gt__temporary(ctx, (int64_t)count + EXTRA_SAVED, sizeof *views);
    const gt_tensor inner = run_fenced(ctx, &state, inputs, count, views);
    const gt_tensor result = gt_detach(inner); /* the graph that f built ends with this call */
    if (!ok(ctx) || !is_tracked(inner)) return result;
    drop_hooks_on(ctx, views, count);
    const gt_tensor digest = digest_of_run(ctx, inner, views, count);
    views[count + FIRST_STREAM] = stream;
    views[count + FIRST_DIGEST] = digest;
    const op_record record = {
        .op = &checkpoint_op,
        .inputs = views,
        .input_count = count,
        .saved = views,
        .saved_count = count + EXTRA_SAVED,
        STATE(state),
    };
    return gt__record(ctx, result, &record);
}

gt_tensor gt_checkpoint(gt_function f, const gt_tensor *inputs, int count, void *user) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_among(inputs, count));
    return gt__leave(&c, ok(ctx) ? checkpoint(ctx, f, inputs, count, user) : GT_NONE);
}
