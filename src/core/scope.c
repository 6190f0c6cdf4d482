/* Users' scopes, and the calls that change a handle's lifetime. All of them work while an error stands. */
#include "core/call.h"

#include <gradtape/scope.h>

bool gt_is_recording(const gt_context *ctx) { return ctx && is_recording(ctx); }

/* The id of a scope that failed to open is 0. */
static gt_scope begin_scope(const char *function, gt_context *ctx, bool recording) {
    call c;
    scope *s = enter(&c, function, ctx) ? gt__take_users_scope(ctx) : NULL;
    leave_with_status(&c);
    if (!s) return (gt_scope){.ctx = ctx};
    push_scope(ctx, s, recording, false);
    return (gt_scope){.ctx = ctx, .id = s->id};
}

gt_scope gt_scope_begin(gt_context *ctx) { return begin_scope(__func__, ctx, gt_is_recording(ctx)); }
gt_scope gt_no_grad_begin(gt_context *ctx) { return begin_scope(__func__, ctx, false); }
gt_scope gt_enable_grad_begin(gt_context *ctx) { return begin_scope(__func__, ctx, true); }

/* NULL for a scope that has ended, and without a report for one that failed to open. */
static scope *find_scope(const call *c, gt_scope wanted) {
    if (!c->ctx || wanted.id == 0) return NULL;
    scope *s = c->scope.outer;
    while (s->id > wanted.id) {
        s = s->outer;
    }
    if (s->id == wanted.id && s->outer && !s->sealed) return s;
    gt__report(c->ctx, GT_ERROR_EXPIRED, "the scope has already ended");
    return NULL;
}

static bool check_own_scope(const call *c, const scope *last) {
    for (const scope *s = c->scope.outer; s != last; s = s->outer) {
        if (s->sealed)
            return REJECT(c->ctx, GT_ERROR_ARGUMENT, "a callback cannot end a scope that was opened outside it");
    }
    return true;
}

/* Ends the scopes inside `remaining`, all of which lie under the call's own. */
static void end_scopes_inside(call *c, const scope *remaining) {
    while (c->scope.outer != remaining) {
        c->scope.outer = gt__end_users_scope(c->ctx, c->scope.outer);
    }
}

static gt_tensor escape_checked(gt_context *ctx, const scope *s, gt_tensor t) {
    if (!s || (!is_live_in(ctx, t) && !gt__check_optional(ctx, t))) return failed(ctx);
    if (is_live(t) && slot_of(t)->owner->id >= s->id) TELL(ctx, handle_outlives_scope, t);
    return escape(s, t);
}

void gt_scope_end(gt_scope users_scope) {
    call c;
    enter(&c, __func__, users_scope.ctx);
    const scope *s = find_scope(&c, users_scope);
    if (s && check_own_scope(&c, s)) end_scopes_inside(&c, s->outer);
    leave_with_status(&c);
}

gt_tensor gt_escape(gt_scope users_scope, gt_tensor t) {
    call c;
    gt_context *ctx = enter(&c, __func__, users_scope.ctx);
    const gt_tensor escaped = escape_checked(ctx, find_scope(&c, users_scope), t);
    leave_with_status(&c);
    return escaped;
}

gt_tensor gt_scope_return(gt_scope users_scope, gt_tensor t) {
    call c;
    gt_context *ctx = enter(&c, __func__, users_scope.ctx);
    const scope *s = find_scope(&c, users_scope);
    const gt_tensor escaped = escape_checked(ctx, s, t);
    if (s && check_own_scope(&c, s)) end_scopes_inside(&c, s->outer);
    leave_with_status(&c);
    return escaped;
}

static void keep_only(call *c, scope *s, const gt_tensor *tensors, int count) {
    gt_context *ctx = c->ctx;
    if (!gt__check_array(ctx, tensors, count, "the list of tensors")) return;
    scope spared = {.id = s->id, .outer = s};
    for (int i = 0; i < count; i++) {
        const gt_tensor t = tensors[i];
        if (!is_live_in(ctx, t)) {
            (void)gt__check_optional(ctx, t);
        } else if (slot_of(t)->owner->id >= s->id) {
            move_slot(slot_of(t), &spared);
        }
    }
    end_scopes_inside(c, s);
    gt__empty_scope(ctx, s);
    while (spared.slots) {
        move_slot(spared.slots, s);
    }
}

void gt_scope_keep_only(gt_scope users_scope, const gt_tensor *tensors, int count) {
    call c;
    enter(&c, __func__, users_scope.ctx);
    scope *s = find_scope(&c, users_scope);
    if (s && check_own_scope(&c, s)) keep_only(&c, s, tensors, count);
    leave_with_status(&c);
}

gt_tensor gt_keep(gt_tensor t) {
    if (is_none(t)) return t;
    call c;
    gt_context *ctx = ENTER(&c, t);
    const gt_tensor kept = is_live(t) && value_of(t).view ? gt__new_handle(ctx, value_of(t)) : failed(ctx);
    if (is_live(kept)) keep_handle(kept);
    leave_with_status(&c);
    return kept;
}

void gt_release(gt_tensor t) {
    if (is_failed(t)) return;
    call c;
    gt_context *ctx = enter(&c, __func__, context_of(t));
    if (!is_live(t) || ctx->observer) gt__check(ctx, t);
    gt__end_handle(t);
    leave_with_status(&c);
}
