#include "core/call.h"

bool gt__check(gt_context *ctx, gt_tensor t) {
    if (is_none(t)) return REJECT(ctx, GT_ERROR_ARGUMENT, "got GT_NONE where a tensor is needed");
    if (gt_is_failed(t)) return REJECT(ctx, GT_ERROR_ARGUMENT, "got the result of a call that failed");
    if (slot_of(t)->ctx != ctx) return REJECT(ctx, GT_ERROR_ARGUMENT, "got a tensor of another context");
    return is_live(t) || REJECT(ctx, GT_ERROR_EXPIRED, "got a tensor that was released or whose scope has ended");
}

bool gt__check_optional(gt_context *ctx, gt_tensor t) { return is_none(t) || gt__check(ctx, t); }

bool gt__check_each(gt_context *ctx, const gt_tensor *tensors, int64_t count, bool optional, const char *what) {
    if (!gt__check_array(ctx, tensors, count, what)) return false;
    for (int64_t i = 0; i < count; i++)
        if (!(optional && is_none(tensors[i])) && !gt__check(ctx, tensors[i])) return false;
    return true;
}

gt_context *gt__enter_list(const char *op, const gt_tensor *tensors, int64_t count, bool optional) {
    gt_context *ctx = NULL;
    for (int64_t i = 0; tensors && i < count && !ctx; i++)
        ctx = gt_context_of(tensors[i]);
    if (enter_context(op, ctx)) gt__check_each(ctx, tensors, count, optional, "tensors");
    return ctx;
}

gt_context *gt__open(gt_context *ctx) {
    if (ok(ctx)) open_sealed(ctx, ctx->scope->op ? ctx->scope->op : ctx->op, ctx->scope->recording);
    return ctx;
}

gt_context *gt__begin(const char *op, const gt_tensor *tensors, int count) {
    return gt__open(enter(op, tensors, count));
}

gt_tensor gt__finish(gt_context *ctx, gt_tensor result) {
    const bool good = ok(ctx) && (ctx->scope->outer->op || passes_anomaly_mode(ctx, result, NULL));
    return gt__close_sealed(ctx, good ? result : failed(ctx));
}

gt_status gt__finish_all(gt_context *ctx, gt_tensor *outputs, int64_t count) {
    if (!ok(ctx)) fail_all(ctx, outputs, count);
    for (int64_t i = 0; ok(ctx) && i < count; i++)
        move_slot(slot_of(outputs[i]), ctx->scope->outer);
    gt__close_sealed(ctx, GT_NONE);
    return ctx->status;
}

gt_tensor gt__call(gt_context *ctx, gt_function f, const gt_tensor *inputs, void *user) {
    const char *op = ctx->scope->op ? ctx->scope->op : ctx->op;
    if (!ok(ctx) || !open_sealed(ctx, NULL, ctx->scope->recording)) return failed(ctx);
    const gt_tensor result = f(inputs, user);
    ctx->op = op;
    return gt__close_sealed(ctx, ok(ctx) && gt__check(ctx, result) ? gt__handle(ctx, value_of(result)) : failed(ctx));
}
