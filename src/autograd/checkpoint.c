/* Checkpointing: an op whose closure runs the forward function again. */
#include "autograd/walk.h"

typedef struct {
    gt_function f;
    void *user;
    uint64_t random;
} checkpoint_state;

/* Runs f, recorded, on new views of the inputs, which it puts in `views`. Everything older is behind a fence: a
 * parameter that f reached by itself would silently miss its gradient. */
static gt_tensor run_fenced(gt_context *ctx, const checkpoint_state *state, const gt_tensor *inputs, int count,
                            gt_tensor *views) {
    const uint64_t outer = ctx->fence, fence = ctx->last_place;
    /* f gets handles of its own, which it may end. */
    gt_tensor *lent = gt__scratch(ctx, count, sizeof *lent);
    for (int i = 0; i < count && ok(ctx); i++) {
        views[i] = is_none(inputs[i]) ? GT_NONE : gt_expand(inputs[i], gt_shape(inputs[i]));
        lent[i] = is_live(views[i]) ? gt__handle(ctx, value_of(views[i])) : GT_NONE;
    }
    ctx->fence = fence;
    const gt_tensor result = gt__call(ctx, state->f, lent, state->user);
    if (ok(ctx)) gt__check_fence(ctx, history_of(result));
    ctx->fence = outer;
    return result;
}

static void checkpoint_backward(const gt_backward_args *args, gt_tensor *grads) {
    const checkpoint_state *state = args->state;
    gt_context *ctx = context_of(args);
    const bool recording = ctx->scope->recording, replaying = ctx->replaying;
    const uint64_t random = ctx->random;
    gt_tensor *views = gt__scratch(ctx, args->input_count, sizeof *views);
    ctx->scope->op = "gt_checkpoint";
    ctx->scope->recording = ctx->replaying = true;
    ctx->random = state->random;
    const gt_tensor result = run_fenced(ctx, state, args->saved, args->input_count, views);
    ctx->random = random;
    ctx->replaying = replaying;
    ctx->scope->recording = recording;
    if (!ok(ctx)) return;
    int needed = 0;
    for (int i = 0; i < args->input_count; i++)
        if (args->needed[i]) views[needed++] = views[i];
    gt__gradients(ctx, result, args->grad, views, needed, views, GT_ALLOW_UNUSED | (recording ? GT_CREATE_GRAPH : 0U));
    for (int i = args->input_count - 1; i >= 0; i--)
        if (args->needed[i]) grads[i] = views[--needed];
}

static gt_tensor checkpoint(gt_context *ctx, gt_function f, const gt_tensor *inputs, int count, void *user) {
    const checkpoint_state state = {f, user, ctx->random};
    gt_tensor *views = gt__scratch(ctx, count, sizeof *views);
    if (!ok(ctx) || !gt__check_pointer(ctx, f, "the function")) return failed(ctx);
    const gt_tensor inner = run_fenced(ctx, &state, inputs, count, views);
    if (!ok(ctx) || !is_tracked(inner)) return gt_detach(inner);
    /* The graph that f built ends with this call's scope. */
    return gt__record(ctx, gt_detach(inner),
                      &(gt_closure){.backward = checkpoint_backward,
                                    .inputs = views,
                                    .input_count = count,
                                    .saved = views,
                                    .saved_count = count,
                                    STATE(state)});
}

gt_tensor gt_checkpoint(gt_function f, const gt_tensor *inputs, int count, void *user) {
    gt_context *ctx = gt__open(gt__enter_list(__func__, inputs, count, true));
    return ok(ctx) ? gt__finish(ctx, checkpoint(ctx, f, inputs, count, user)) : failed(ctx);
}
