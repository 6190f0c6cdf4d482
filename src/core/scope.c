/* Scopes, and the calls that change a handle's lifetime. */
#include "core/call.h"

bool gt__add_frame(gt_context *ctx) {
    ctx->free_frames = gt__pool_resident(&ctx->pool, sizeof(frame));
    if (!ctx->free_frames) gt__report_memory(ctx, sizeof(frame));
    return ctx->free_frames != NULL;
}

/* Ends the scope `id` and those inside it. */
static void end_frames(gt_context *ctx, uint64_t id) {
    while (ctx->scope->id >= id) {
        frame *f = ctx->scope;
        if (f->slots) gt__end_slots(ctx, &f->slots);
        ctx->scope = f->outer;
        f->outer = ctx->free_frames;
        ctx->free_frames = f;
    }
}

void gt__end_inner_scopes(gt_context *ctx, const frame *f) { end_frames(ctx, f->id + 1); }

void gt__run_hook(gt_context *ctx, void (*hook)(void *user), void *user) {
    if (hook && !ctx) hook(user);
    if (!hook || !ctx) return;
    const frame *scope = ctx->scope;
    const uint64_t sealed = ctx->sealed;
    const bool error_held = ctx->error_held;
    ctx->sealed = ctx->last_scope;
    ctx->error_held = !ok(ctx);
    hook(user);
    gt__end_inner_scopes(ctx, scope);
    ctx->sealed = sealed;
    ctx->error_held = error_held;
}

ALWAYS_INLINE void escape(frame *f, gt_tensor t) {
    slot *s = slot_of(t);
    if (s->owner && s->owner->id >= f->id) move_slot(s, f->outer);
}

gt_tensor gt__close_sealed(gt_context *ctx, gt_tensor result) {
    frame *f = ctx->scope;
    while (f->id != ctx->sealed)
        f = f->outer;
    if (is_live(result)) escape(f, result);
    const uint64_t outer_sealed = f->outer_sealed;
    end_frames(ctx, f->id);
    ctx->sealed = outer_sealed;
    return result;
}

static gt_scope begin_scope(gt_context *ctx, const char *op, bool recording) {
    if (!enter_context(op, ctx)) return (gt_scope){0};
    const frame *f = push_frame(ctx, ctx->scope->op, recording);
    return (gt_scope){ctx, f ? f->id : 0};
}

gt_scope gt_scope_begin(gt_context *ctx) { return begin_scope(ctx, __func__, gt_is_recording(ctx)); }
gt_scope gt_no_grad_begin(gt_context *ctx) { return begin_scope(ctx, __func__, false); }
gt_scope gt_enable_grad_begin(gt_context *ctx) { return begin_scope(ctx, __func__, true); }

bool gt_is_recording(const gt_context *ctx) { return ctx && ctx->scope->recording; }

/* NULL for a scope that has ended, and silently for one that failed to open. */
static frame *find_frame(const char *op, gt_scope scope) {
    gt_context *ctx = enter_context(op, scope.ctx);
    if (!ctx || scope.id == 0) return NULL;
    frame *f = ctx->scope;
    while (f->id > scope.id)
        f = f->outer;
    if (f->id == scope.id && f != &ctx->root) return f;
    gt__report(ctx, GT_ERROR_EXPIRED, "the scope has already ended");
    return NULL;
}

static void end_scope(const char *op, gt_scope scope) {
    if (!find_frame(op, scope)) return;
    if (scope.id <= scope.ctx->sealed)
        gt__report(scope.ctx, GT_ERROR_ARGUMENT, "a callback cannot end a scope that was opened outside it");
    else
        end_frames(scope.ctx, scope.id);
}

static gt_tensor escape_scope(const char *op, gt_scope scope, gt_tensor t) {
    frame *f = find_frame(op, scope);
    if (!f) return failed(scope.ctx);
    if (!gt__check_optional(scope.ctx, t)) return failed(scope.ctx);
    if (!is_none(t)) escape(f, t);
    return t;
}

void gt_scope_end(gt_scope scope) { end_scope(__func__, scope); }

gt_tensor gt_escape(gt_scope scope, gt_tensor t) { return escape_scope(__func__, scope, t); }

gt_tensor gt_scope_return(gt_scope scope, gt_tensor t) {
    t = escape_scope(__func__, scope, t);
    end_scope(__func__, scope);
    return t;
}

gt_tensor gt_keep(gt_tensor t) {
    if (is_none(t)) return t;
    gt_context *ctx = ENTER(t);
    if (!is_live(t)) return failed(ctx);
    const gt_tensor kept = gt__handle(ctx, value_of(t));
    if (is_live(kept)) keep_slot(slot_of(kept));
    return kept;
}

void gt_release(gt_tensor t) {
    if (gt_is_failed(t)) return;
    ENTER(t);
    gt__end_handle(t);
}

void gt_run_callback(gt_context *ctx, void (*function)(void *user), void *user) { gt__run_hook(ctx, function, user); }
