/* Checkpointing: an op whose closure runs the forward function again. */
#include "autograd/walk.h"

#include <string.h>

typedef struct {
    gt_function f;
    void *user;
    uint64_t random;
    uint64_t digest; /* of the result */
} checkpoint_state;

/* FNV-1a, by words. */
static uint64_t digest_of(gt_context *ctx, gt_tensor result) {
    const char *bytes = ok(ctx) ? gt__dense(ctx, tensor_of(result)) : NULL;
    uint64_t digest = 0xcbf29ce484222325U;
    const int64_t size = bytes ? tensor_of(result)->count * size_of(tensor_of(result)->dtype) : 0;
    for (int64_t at = 0; at + 4 <= size; at += 4) {
        uint32_t word;
        memcpy(&word, bytes + at, sizeof word);
        digest = (digest ^ word) * 0x100000001b3U;
    }
    return digest;
}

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
    if (digest_of(ctx, result) != state->digest)
        gt__report(ctx, GT_ERROR_GRAPH,
                   "the function gave other values this time; was something that it uses changed?");
    if (!ok(ctx)) return;
    for (int i = 0; i < args->input_count; i++)
        grads[i] = args->needed[i] ? views[i] : GT_NONE;
    gt__some_gradients(ctx, result, args->grad, grads, args->input_count, recording ? GT_CREATE_GRAPH : 0U);
}

static gt_tensor checkpoint(gt_context *ctx, gt_function f, const gt_tensor *inputs, int count, void *user) {
    checkpoint_state state = {f, user, ctx->random, 0};
    gt_tensor *views = gt__scratch(ctx, count, sizeof *views);
    if (!ok(ctx) || !gt__check_pointer(ctx, f, "the function")) return failed(ctx);
    const gt_tensor inner = run_fenced(ctx, &state, inputs, count, views);
    if (!ok(ctx) || !is_tracked(inner)) return gt_detach(inner);
    state.digest = digest_of(ctx, inner);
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
