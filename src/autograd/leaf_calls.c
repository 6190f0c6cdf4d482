/* The public calls on leaves. */
#include "autograd/leaf.h"
#include "core/call.h"
#include "core/make.h"

static bool check_unrecorded(gt_context *ctx, gt_tensor t, const char *advice) {
    const node *history = value_of(t).node;
    return !history || REJECT(ctx, GT_ERROR_GRAPH, "takes a leaf, not the result of %s; %s", history->name, advice);
}

static bool check_may_be_leaf(gt_context *ctx, gt_tensor t) {
    return check_unrecorded(ctx, t, "gt_detach drops its history");
}

node *gt__leaf(gt_context *ctx, gt_tensor t) {
    if (!check_may_be_leaf(ctx, t)) return NULL;
    if (leaf_of(t)) return leaf_of(t);
    gt__report(ctx, GT_ERROR_GRAPH, "the tensor of shape %s is not a leaf; gt_require_grad makes it one",
               SHAPE(tensor_of(t)));
    return NULL;
}

/* Each leaf notes its position, so that a second listing finds the first at once. */
bool gt__check_distinct(gt_context *ctx, const gt_tensor *leaves, int count) {
    for (int i = 0; i < count; i++) {
        leaf_state *leaf = leaf_state_of(leaf_of(leaves[i]));
        const int earlier = leaf->listed_at;
        if (earlier < i && view_of(leaves[earlier]) == view_of(leaves[i])) {
            return REJECT(ctx, GT_ERROR_ARGUMENT, "parameters %d and %d are the same tensor", earlier, i);
        }
        leaf->listed_at = i;
    }
    return true;
}

/* t becomes a leaf if it is none yet. */
static void freeze_or_thaw(gt_context *ctx, gt_tensor t, bool frozen) {
    if (!ok(ctx) || !check_may_be_leaf(ctx, t) || !gt__check_real(ctx, tensor_of(t)->dtype)) return;
    node *leaf = leaf_of(t) ? leaf_of(t) : gt__new_leaf(ctx, view_of(t));
    if (leaf) gt__set_frozen(ctx, leaf, frozen);
}

gt_tensor gt_require_grad(gt_tensor leaf) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of(leaf));
    if (gt__check(ctx, leaf)) freeze_or_thaw(ctx, leaf, false);
    return gt__leave(&c, leaf);
}

gt_status gt_freeze(gt_tensor leaf) {
    call c;
    gt_context *ctx = ENTER(&c, leaf);
    if (ok(ctx) && ctx->tape.passes > 0) {
        gt__report(ctx, GT_ERROR_GRAPH, "a leaf cannot be frozen during a backward pass");
    }
    freeze_or_thaw(ctx, leaf, true);
    return leave_with_status(&c);
}

gt_tensor gt_detach(gt_tensor t) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of(t));
    if (!gt__check(ctx, t)) return gt__leave(&c, GT_NONE);
    if (c.outermost) ctx->tape.reads_copy = false;
    return gt__leave(&c, alias(ctx, view_of(t)));
}

/* A leaf that is not frozen; otherwise NULL, and a report. */
static node *active_leaf(gt_context *ctx, gt_tensor t) {
    if (!ok(ctx) || !check_unrecorded(ctx, t, "gt_gradients gives the gradient of such a tensor")) return NULL;
    node *leaf = gt__leaf(ctx, t);
    if (!leaf || !leaf->frozen) return leaf;
    gt__report(ctx, GT_ERROR_GRAPH, "the leaf of shape %s is frozen; gt_require_grad thaws it", SHAPE(tensor_of(t)));
    return NULL;
}

static gt_tensor grad_of(gt_context *ctx, gt_tensor t) {
    node *leaf = gt__check(ctx, t) ? active_leaf(ctx, t) : NULL;
    if (!leaf) return failed(ctx);
    const leaf_gradient grad = gt__gradient_of(ctx, leaf, READS_WHOLE_OR_ZEROS);
    if (!ok(ctx)) return failed(ctx);
    if (grad.history) return gt__new_handle(ctx, (value){.view = grad.values, .node = grad.history});
    return alias(ctx, grad.values); /* or gt_require_grad on it would make the leaf's gradient a leaf */
}

gt_tensor gt_grad(gt_tensor leaf) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of(leaf));
    return gt__leave(&c, grad_of(ctx, leaf));
}

bool gt_has_grad(gt_tensor leaf) {
    call c;
    gt_context *ctx = ENTER(&c, leaf);
    const bool has_grad =
        is_live(leaf) && !value_of(leaf).node && leaf_of(leaf) && gt__has_gradient(ctx, leaf_of(leaf));
    leave_with_status(&c);
    return has_grad;
}

static void set_grad(gt_context *ctx, gt_tensor t, gt_tensor grad) {
    node *leaf = active_leaf(ctx, t);
    if (!leaf) return;
    if (is_none(grad)) {
        gt__set_gradient(ctx, leaf, NULL);
        return;
    }
    const tensor *like = tensor_of(t);
    if (!gt__check_like(ctx, tensor_of(grad), like->dtype, like->rank, like->shape, "the gradient")) return;
    const gt_tensor copy = gt__duplicate(ctx, tensor_of(grad), like->dtype);
    if (ok(ctx)) gt__set_gradient(ctx, leaf, view_of(copy));
}

gt_status gt_set_grad(gt_tensor leaf, gt_tensor grad) {
    call c;
    gt_context *ctx = is_none(grad) ? ENTER(&c, leaf) : ENTER(&c, leaf, grad);
    set_grad(ctx, leaf, grad);
    return leave_with_status(&c);
}

void gt_zero_grad(gt_tensor leaf) {
    call c;
    gt_context *ctx = ENTER(&c, leaf);
    if (is_live(leaf) && check_may_be_leaf(ctx, leaf) && leaf_of(leaf)) gt__zero_gradient(ctx, leaf_of(leaf));
    leave_with_status(&c);
}
