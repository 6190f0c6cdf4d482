/* How a public function starts and ends. One that makes no temporaries:
 *     gt_context *ctx = ENTER(a, b);
 *     if (!ok(ctx)) return failed(ctx);
 * One that does gets a scope for them, and the errors of what it calls bear its name:
 *     gt_context *ctx = BEGIN(a, b);
 *     return ok(ctx) ? gt__finish(ctx, work(ctx, a, b)) : failed(ctx); */
#ifndef GT_CORE_CALL_H
#define GT_CORE_CALL_H

#include "core/handle.h"

/* An array of tensors, then its length. */
#define LIST(...) (const gt_tensor[]){__VA_ARGS__}, (int)(sizeof((gt_tensor[]){__VA_ARGS__}) / sizeof(gt_tensor))

#define ENTER(...) enter(__func__, LIST(__VA_ARGS__))
#define BEGIN(...) gt__begin(__func__, LIST(__VA_ARGS__))

/* Whether t is a live handle of ctx; the second also takes GT_NONE. */
bool gt__check(gt_context *ctx, gt_tensor t);
bool gt__check_optional(gt_context *ctx, gt_tensor t);
bool gt__check_each(gt_context *ctx, const gt_tensor *tensors, int64_t count, bool optional, const char *what);

/* Checks an array of tensors, and returns the first context among them, if any. */
gt_context *gt__enter_list(const char *op, const gt_tensor *tensors, int64_t count, bool optional);

static inline gt_context *enter_context(const char *op, gt_context *ctx) {
    if (ctx) ctx->op = op;
    return ctx;
}

/* gt__enter_list, with the usual case inline. */
ALWAYS_INLINE gt_context *enter(const char *op, const gt_tensor *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (__builtin_expect(!is_live(tensors[i]) || slot_of(tensors[i])->ctx != slot_of(tensors[0])->ctx, 0))
            return gt__enter_list(op, tensors, count, false);
    gt_context *ctx = slot_of(tensors[0])->ctx;
    ctx->op = op;
    return ctx;
}

/* Enters with t. If that has no context to report to, one of the `others` may. */
static inline gt_context *enter_with_list(const char *op, gt_tensor t, const gt_tensor *others, int count) {
    gt_context *ctx = enter(op, &t, 1);
    if (!ctx) gt__check(ctx = gt__enter_list(op, others, count, true), t);
    return ctx;
}

/* Opens the scope of the function just entered. If the context is ok afterwards, gt__finish must close it. */
gt_context *gt__open(gt_context *ctx);

/* Enters, then opens. */
gt_context *gt__begin(const char *op, const gt_tensor *tensors, int count);

/* Closes the scope. What comes out is `result`, or a failed tensor if an error stands. */
gt_tensor gt__finish(gt_context *ctx, gt_tensor result);

/* Closes the scope of a function that returns a status; `outputs`, which may be NULL, survive or all fail. */
gt_status gt__finish_all(gt_context *ctx, gt_tensor *outputs, int64_t count);

/* Ends a result that an error has overtaken. */
static inline gt_tensor abandon(gt_context *ctx, gt_tensor result) {
    gt__end_handle(result);
    return failed(ctx);
}

/* Enters a function that makes a tensor to a user's order, and makes it, with unspecified values. */
gt_tensor gt__create(const char *op, gt_context *ctx, gt_dtype dtype, const gt_dims *shape);

/* Calls a user's function in a scope of its own, and checks what it returns. */
gt_tensor gt__call(gt_context *ctx, gt_function f, const gt_tensor *inputs, void *user);

/* For anomaly mode. `what` is "result" or "gradient"; a NULL `op` is the function at work. */
bool gt__check_finite(gt_context *ctx, const tensor *t, const char *what, const char *op);

/* Checks the result of an op that the user called, if anomaly mode is on. */
ALWAYS_INLINE bool passes_anomaly_mode(gt_context *ctx, gt_tensor result, const char *op) {
    return !ctx->anomaly_mode || ctx->walks || gt__check_finite(ctx, tensor_of(result), "result", op);
}

#endif
