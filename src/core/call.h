/* The border between users' code and ours. Every public function that makes a handle, ends one or can fail is written
 * like this:
 *
 *     gt_tensor gt_cumsum(gt_tensor x, int axis) {
 *         call c;
 *         gt_context *ctx = ENTER(&c, x);
 *         return gt__leave(&c, ok(ctx) ? cumsum(ctx, x, axis) : GT_NONE);
 *     }
 *
 * Between the two the call has a scope of its own, so only the results that it names outlive it. Its errors bear the
 * name of the function that the user called. No code of the user's runs there, except in a `callback`. */
#ifndef GT_CORE_CALL_H
#define GT_CORE_CALL_H

#include "core/check.h"

/* An array of tensors, then its length. */
#define LIST(...) (const gt_tensor[]){__VA_ARGS__}, (int)(sizeof((gt_tensor[]){__VA_ARGS__}) / sizeof(gt_tensor))

typedef struct {
    gt_context *ctx; /* NULL where the arguments led to none */
    scope scope;
    bool outermost; /* the user made this call, and not another public function */
    bool computes;  /* anomaly mode looks at its result */
} call;

/* ---- Entering. These return the context, which may be NULL or have an error; the call must be left all the same. */

ALWAYS_INLINE gt_context *enter_in_line(call *c, const char *function, gt_context *ctx) {
    c->ctx = ctx;
    if (UNLIKELY(!ctx)) return NULL;
    c->outermost = !ctx->function;
    c->computes = false;
    open_scope(ctx, &c->scope, is_recording(ctx));
    if (c->outermost) {
        ctx->function = function;
        ctx->call_scope = c->scope.id;
    }
    return ctx;
}

gt_context *gt__enter(call *c, const char *function, gt_context *ctx);
#define enter INLINE_OR_SHARED(enter_in_line, gt__enter)

/* The first context that these tensors have, if any. `tensors` may be NULL. */
ALWAYS_INLINE gt_context *context_among(const gt_tensor *tensors, int64_t count) {
    for (int64_t i = 0; tensors && i < count; i++) {
        if (tensors[i].slot) return context_of(tensors[i]);
    }
    return NULL;
}

/* Enters the context of an op's operands, and checks that each is a live handle of it. */
gt_context *gt__enter_op(call *c, const char *function, const gt_tensor *operands, int64_t count);

#define ENTER(c, ...) gt__enter_op(c, __func__, LIST(__VA_ARGS__))

/* ---- Leaving */

/* Returns `result` in the caller's scope, or a failed tensor if an error stands. */
gt_tensor gt__leave(call *c, gt_tensor result);

/* For a function that gives several results, or none: all of them survive, or all fail. `results` may be NULL. */
gt_status gt__leave_with(call *c, gt_tensor *results, int64_t count);

static inline gt_status leave_with_status(call *c) { return gt__leave_with(c, NULL, 0); }

/* ---- Calling back into the user's code, from inside a call:
 *
 *     const callback guard = gt__begin_callback(ctx);
 *     const gt_tensor result = f(inputs, user);
 *     gt__end_callback(ctx, &guard, &result, 1);
 *
 * In between, the user's code may end any handle that it can name, and write to any tensor. It cannot free the
 * context, end a scope that is open, or clear an error that stands. */

typedef struct {
    scope *scope;
    const char *function;
    uint64_t call_scope;
    bool error_held, reads_copy;
} callback;

callback gt__begin_callback(gt_context *ctx);

/* Ends the scopes that the user left open. `results`, which are not checked, survive that. */
void gt__end_callback(gt_context *ctx, const callback *guard, const gt_tensor *results, int count);

/* Tells on_error of a new error, and runs the hooks that are due. gt__leave does this for the outermost call. */
void gt__run_pending(gt_context *ctx);

/* ---- Anomaly mode */

/* `what` is "result" or "gradient". A NULL `op` is the function that the user called. */
bool gt__check_finite(gt_context *ctx, const tensor *t, const char *what, const char *op);

/* For an op that must know before it leaves whether its result will be refused. */
static inline bool passes_anomaly_mode(gt_context *ctx, gt_tensor result, const char *op) {
    return !ctx->anomaly_mode || ctx->tape.passes > 0 || gt__check_finite(ctx, tensor_of(result), "result", op);
}

/* ---- The bodies of gt__enter_op and gt__leave. Elementwise ops inline them, as a scalar op is little else. */

ALWAYS_INLINE gt_context *enter_op(call *c, const char *function, const gt_tensor *operands, int64_t count) {
    gt_context *ctx = enter(c, function, context_among(operands, count));
    if (UNLIKELY(!ctx)) return NULL;
    c->computes = true;
    const bool notes_uses = is_watched(ctx);
    for (int64_t i = 0; i < count; i++) {
        const bool is_ready = is_live_in(ctx, operands[i]) && value_of(operands[i]).view;
        if (UNLIKELY(!is_ready || notes_uses)) gt__check(ctx, operands[i]);
    }
    return ctx;
}

ALWAYS_INLINE void return_to_user(gt_context *ctx) {
    INVARIANT(!ctx->scratch);
    ctx->tape.reads_copy = false;
    if (UNLIKELY(atomic_load_explicit(&ctx->has_pending, memory_order_relaxed))) gt__run_pending(ctx);
    ctx->function = NULL;
}

ALWAYS_INLINE gt_tensor leave(call *c, gt_tensor result) {
    gt_context *ctx = c->ctx;
    if (UNLIKELY(!ctx)) return failed(NULL);
    if (UNLIKELY(ctx->anomaly_mode) && ok(ctx) && c->computes && c->outermost) passes_anomaly_mode(ctx, result, NULL);
    if (UNLIKELY(!ok(ctx))) result = failed(ctx);
    INVARIANT(!ok(ctx) || is_live_in(ctx, result));
    if (UNLIKELY(has_copies(ctx)) && ok(ctx) && c->outermost) gt__mark_result(ctx, result);
    close_scope_with(ctx, &c->scope, result);
    if (c->outermost) return_to_user(ctx);
    return result;
}

#endif
