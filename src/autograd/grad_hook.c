/* Users' hooks on gradients. */
#include "autograd/pass.h"
#include "core/call.h"

#include <gradtape/autograd.h>
#include <gradtape/shape.h>

static void run_hook(gt_context *ctx, visit *v, const gradient_hook *h) {
    const node *n = v->node;
    const gt_tensor grad = gt__new_handle(ctx, v->grad.sum);
    if (!ok(ctx) || !check_sum(ctx, &v->grad)) return;
    const uint64_t start = ctx->tape.clock;
    const callback guard = gt__begin_callback(ctx);
    const gt_tensor given = h->function(grad, h->release.user);
    gt__end_callback(ctx, &guard, &given, 1);
    if (!ok(ctx) || !check_sum(ctx, &v->grad) || is_none(given) || !gt__check(ctx, given)) return;
    if (!gt__check_like(ctx, tensor_of(given), (gt_dtype)n->dtype, n->rank, shape_of(n), "a hook's gradient")) return;
    const gt_tensor kept = may_be_refilled(view_of(given), start) ? gt_clone(given) : given;
    if (ok(ctx)) gt__replace_sum(ctx, &v->grad, value_of(kept));
}

/* Lets each of the user's hooks on the node see, or replace, its gradient. */
static void run_hooks(gt_context *ctx, visit *v) {
    const gradient_hook *h = v->node->last_hook;
    do {
        scope own;
        open_scope(ctx, &own, is_recording(ctx));
        h = h->next;
        if (ok(ctx)) run_hook(ctx, v, h);
        close_scope(ctx, &own);
    } while (h != v->node->last_hook);
}

static node *hooked_node(gt_context *ctx, gt_tensor t) {
    node *n = value_of(t).node ? value_of(t).node : view_of(t)->leaf;
    if (n) {
        TELL(ctx, node_is_used, n, false);
        return n;
    }
    gt__report(ctx, GT_ERROR_GRAPH, "the tensor of shape %s gets no gradient; gt_require_grad makes it a leaf",
               SHAPE(tensor_of(t)));
    return NULL;
}

static bool add_hook(gt_context *ctx, gt_tensor t, gt_grad_hook function, void *user, void (*release)(void *user)) {
    node *n = gt__check_pointer(ctx, function, "the hook") ? hooked_node(ctx, t) : NULL;
    gradient_hook *h = n ? take_block(ctx, sizeof *h) : NULL;
    if (!h) return false;
    *h = (gradient_hook){
        .release = {.release = release, .user = user, .block = h, .bin = class_of(sizeof *h)},
        .function = function,
        .added_at = ++ctx->tape.clock,
        .next = n->last_hook ? n->last_hook->next : h,
    };
    if (n->last_hook) n->last_hook->next = h;
    n->last_hook = h;
    ctx->tape.run_hooks = run_hooks;
    return true;
}

/* The list of hooks must stay as it is while a pass may be going through it. */
static bool check_between_passes(gt_context *ctx) {
    if (ctx->tape.passes == 0) return true;
    return REJECT(ctx, GT_ERROR_GRAPH, "hooks on gradients cannot be removed during a backward pass");
}

gt_status gt_add_grad_hook(gt_tensor t, gt_grad_hook function, void *user, void (*release)(void *user)) {
    call c;
    gt_context *ctx = ENTER(&c, t);
    const bool added = ok(ctx) && add_hook(ctx, t, function, user, release);
    leave_with_status(&c);
    if (!added) gt_run_callback(ctx, release, user);
    return status_of(ctx);
}

gt_status gt_remove_grad_hooks(gt_tensor t) {
    call c;
    gt_context *ctx = ENTER(&c, t);
    node *n = ok(ctx) && check_between_passes(ctx) ? hooked_node(ctx, t) : NULL;
    if (n) gt__drop_gradient_hooks(ctx, n);
    return leave_with_status(&c);
}
