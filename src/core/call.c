#include "core/call.h"

#include "kernels/inspect.h"

#include <limits.h>
#include <string.h>

/* ---- Entering */

gt_context *gt__enter_op(call *c, const char *function, const gt_tensor *operands, int64_t count) {
    return enter_op(c, function, operands, count);
}

/* ---- Calling back */

callback gt__begin_callback(gt_context *ctx) {
    INVARIANT(ctx->function && ctx->handles.innermost->sealed);
    const callback guard = {
        .scope = ctx->handles.innermost,
        .function = ctx->function,
        .call_scope = ctx->call_scope,
        .error_held = ctx->error.held,
        .reads_copy = ctx->tape.reads_copy,
    };
    ctx->tape.reads_copy = false;
    ctx->function = NULL;
    ctx->error.held = !ok(ctx);
    return guard;
}

void gt__end_callback(gt_context *ctx, const callback *guard, const gt_tensor *results, int count) {
    INVARIANT(!ctx->function);
    handle_state *handles = &ctx->handles;
    for (int i = 0; i < count; i++) {
        if (is_live_in(ctx, results[i]) && slot_of(results[i])->owner->id > guard->scope->id) {
            move_slot(slot_of(results[i]), guard->scope);
        }
    }
    while (handles->innermost != guard->scope) {
        handles->innermost = gt__end_users_scope(ctx, handles->innermost);
    }
    ctx->function = guard->function;
    ctx->call_scope = guard->call_scope;
    ctx->error.held = guard->error_held;
    ctx->tape.reads_copy = guard->reads_copy;
}

static void escape_all(scope *s) {
    while (s->slots) {
        move_slot(s->slots, s->outer);
    }
}

/* The handles that the function makes go to the innermost scope, as if its owner had made them. */
static void call_back_for_caller(gt_context *ctx, void (*function)(void *user), void *user) {
    scope own;
    open_scope(ctx, &own, is_recording(ctx));
    const callback guard = gt__begin_callback(ctx);
    function(user);
    gt__end_callback(ctx, &guard, NULL, 0);
    escape_all(&own);
    close_scope(ctx, &own);
}

static void announce_error(void *context) {
    const error_state *error = &((const gt_context *)context)->error;
    error->on_error(error->on_error_user, error->status, error->message);
}

/* The usual cause of running out of memory. */
static void mention_missing_scope(gt_context *ctx) {
    enum { SUSPICIOUS = 1000 };
    const scope *root = ctx->handles.innermost;
    while (root->outer) {
        root = root->outer;
    }
    int count = 0;
    for (const slot *s = root->slots; s && count < INT_MAX; s = s->next) {
        count++;
    }
    if (count < SUSPICIOUS) return;
    const size_t end = strlen(ctx->error.message);
    (void)snprintf(ctx->error.message + end, MESSAGE_SIZE - end,
                   "; %d tensors are in no scope, and live on: is a gt_scope_begin missing around a step?", count);
}

void gt__run_pending(gt_context *ctx) {
    while (ctx->has_pending) {
        ctx->has_pending = false; /* a thread that set it just now had listed its handle before */
        if (ctx->handles.end_released) ctx->handles.end_released(ctx);
        /* The queue is taken away first, or each hook that calls gradtape would run the next, deeper in the stack. */
        const hook *due = ctx->hooks.first;
        ctx->hooks = (hook_queue){0};
        if (!ok(ctx) && !ctx->error.announced) {
            ctx->error.announced = true;
            if (status_of(ctx) == GT_ERROR_MEMORY) mention_missing_scope(ctx);
            if (ctx->error.on_error) call_back_for_caller(ctx, announce_error, ctx);
        }
        while (due) {
            const hook h = *due;
            call_back_for_caller(ctx, h.release, h.user);
            give_block(ctx, h.block, h.bin);
            due = h.next;
        }
    }
}

/* ---- Leaving */

gt_tensor gt__leave(call *c, gt_tensor result) { return leave(c, result); }

gt_status gt__leave_with(call *c, gt_tensor *results, int64_t count) {
    gt_context *ctx = c->ctx;
    for (int64_t i = 0; results && i < count; i++) {
        if (ok(ctx) && has_copies(ctx) && c->outermost && is_live(results[i])) gt__mark_result(ctx, results[i]);
        results[i] = ok(ctx) ? escape(&c->scope, results[i]) : failed(ctx);
    }
    if (!ctx) return status_of(NULL);
    close_scope(ctx, &c->scope);
    if (c->outermost) return_to_user(ctx);
    return status_of(ctx);
}

void gt_run_callback(gt_context *ctx, void (*function)(void *user), void *user) {
    if (!function) return;
    if (!ctx) {
        function(user);
        return;
    }
    call c;
    enter(&c, __func__, ctx);
    call_back_for_caller(ctx, function, user);
    escape_all(&c.scope);
    leave_with_status(&c);
}

gt_tensor gt_fail(gt_context *ctx, gt_status status, const char *format, ...) {
    call c;
    enter(&c, __func__, ctx);
    if (!format || status == GT_OK) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "needs a message, and a status but GT_OK");
    } else {
        va_list values;
        va_start(values, format);
        gt__report_as(ctx, NULL, status, format, values);
        va_end(values);
    }
    return gt__leave(&c, GT_NONE);
}

/* ---- Anomaly mode */

bool gt__check_finite(gt_context *ctx, const tensor *t, const char *what, const char *op) {
    const int64_t position = gt__first_not_finite(t);
    if (position < 0) return true;
    return REJECT(ctx, GT_ERROR_NOT_FINITE, "the %s%s%s is not finite: element %" PRId64 " of %s is %g", what,
                  op ? " of " : "", op ? op : "", position, SHAPE(t), gt__read_element(t, position));
}

void gt_set_anomaly_mode(gt_context *ctx, bool on) {
    if (ctx) ctx->anomaly_mode = on;
}

gt_context *gt__enter(call *c, const char *function, gt_context *ctx) { return enter_in_line(c, function, ctx); }
