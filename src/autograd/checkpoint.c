/* Checkpointing: an op whose closure runs the forward function again. */
#include "autograd/backward.h"
#include "kernels/digest.h"

#include <gradtape/autograd.h>
#include <gradtape/shape.h>

typedef struct {
    gt_function f;
    void *user;
} checkpoint_state;

/* It saves its inputs, and then where the stream stood before the first run, and the digest of that run's result. */
enum { FIRST_STREAM, FIRST_DIGEST, EXTRA_SAVED };

/* Moves the random stream to `state`, unless that is GT_NONE, and returns where it stood. */
static gt_tensor exchange_stream(gt_context *ctx, gt_tensor state) {
    const gt_tensor old = gt__new(ctx, GT_I64, 0, NULL);
    SOLVE(ctx, gt__exchange_stream, stream_problem, {.old_state = tensor_of(old), .new_state = tensor_or_null(state)});
    return old;
}

/* A handle of our own to what f returns. */
static gt_tensor call_function(gt_context *ctx, const checkpoint_state *state, const gt_tensor *inputs) {
    if (!ok(ctx)) return failed(ctx);
    const callback guard = gt__begin_callback(ctx);
    const gt_tensor result = state->f(inputs, state->user);
    gt__end_callback(ctx, &guard, &result, 1);
    return ok(ctx) && gt__check(ctx, result) ? gt__new_handle(ctx, value_of(result)) : failed(ctx);
}

/* Runs f on new views of the inputs, which it puts in `views`. Every older node is behind a fence: a parameter that f
 * reached by itself would silently miss its gradient. */
static gt_tensor run_fenced(gt_context *ctx, const checkpoint_state *state, const gt_tensor *inputs, int count,
                            gt_tensor *views) {
    const uint64_t outer_fence = ctx->tape.fence;
    const uint64_t fence = ctx->tape.last_number;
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

/* The second run: with the first one's draws, and without moving the stream or any running statistics. */
static gt_tensor recompute(const closure_args *args, gt_tensor *views) {
    gt_context *ctx = args->ctx;
    const checkpoint_state *state = args->state;
    const uint64_t random = ctx->random;
    const bool was_recomputing = ctx->tape.recomputing;
    const gt_tensor *first = args->saved + args->input_count;
    const gt_tensor stream = exchange_stream(ctx, first[FIRST_STREAM]);
    ctx->tape.recomputing = true;
    const gt_tensor result = run_fenced(ctx, state, args->saved, args->input_count, views);
    ctx->tape.recomputing = was_recomputing;
    SOLVE(ctx, gt__exchange_stream, stream_problem, {.new_state = tensor_of(stream)});
    if (!ok(ctx)) ctx->random = random;
    SOLVE(ctx, gt__check_digest, digest_check, {.digest = tensor_of(first[FIRST_DIGEST]), .x = tensor_of(result)});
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
    .traits = OP_HIDES_A_GRAPH,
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
    const gt_tensor stream = exchange_stream(ctx, GT_NONE);
    gt_tensor *views = gt__temporary(ctx, (int64_t)count + EXTRA_SAVED, sizeof *views);
    const gt_tensor inner = run_fenced(ctx, &state, inputs, count, views);
    const gt_tensor result = gt_detach(inner); /* the graph that f built ends with this call */
    if (!ok(ctx) || !is_tracked(inner)) return result;
    drop_hooks_on(ctx, views, count);
    const gt_tensor digest = gt__new(ctx, GT_I64, 0, NULL);
    SOLVE(ctx, gt__take_digest, digest_problem, {.digest = tensor_of(digest), .x = tensor_of(inner)});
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
