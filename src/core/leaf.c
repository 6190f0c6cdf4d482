/* Leaves and their gradients. */
#include "core/leaf.h"

#include "core/call.h"
#include "core/make.h"
#include "kernels/index/index.h"

static bool check_unrecorded(gt_context *ctx, gt_tensor t, const char *advice) {
    const node *history = value_of(t).node;
    return !history || REJECT(ctx, GT_ERROR_GRAPH, "takes a leaf, not the result of %s; %s", history->name, advice);
}

static bool check_may_be_leaf(gt_context *ctx, gt_tensor t) {
    return check_unrecorded(ctx, t, "gt_detach drops its history");
}

leaf_state *gt__leaf(gt_context *ctx, gt_tensor t) {
    if (!check_may_be_leaf(ctx, t)) return NULL;
    if (view_of(t)->leaf) return leaf_state_of(view_of(t)->leaf);
    gt__report(ctx, GT_ERROR_GRAPH, "the tensor of shape %s is not a leaf; gt_require_grad makes it one",
               SHAPE(tensor_of(t)));
    return NULL;
}

/* Each leaf notes its position, so that a second listing finds the first at once. */
bool gt__check_distinct(gt_context *ctx, const gt_tensor *leaves, int count) {
    for (int i = 0; i < count; i++) {
        leaf_state *leaf = leaf_state_of(view_of(leaves[i])->leaf);
        const int earlier = leaf->listed_at;
        if (earlier < i && view_of(leaves[earlier]) == view_of(leaves[i])) {
            return REJECT(ctx, GT_ERROR_ARGUMENT, "parameters %d and %d are the same tensor", earlier, i);
        }
        leaf->listed_at = i;
    }
    return true;
}

/* The node of t, which becomes a leaf if it is none yet. NULL on failure. */
static node *make_leaf(gt_context *ctx, gt_tensor t) {
    if (!ok(ctx) || !check_may_be_leaf(ctx, t) || !gt__check_real(ctx, tensor_of(t)->dtype)) return NULL;
    return view_of(t)->leaf ? view_of(t)->leaf : gt__new_leaf(ctx, view_of(t));
}

gt_tensor gt_require_grad(gt_tensor leaf) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of(leaf));
    node *n = gt__check(ctx, leaf) ? make_leaf(ctx, leaf) : NULL;
    if (n) gt__set_frozen(ctx, n, false);
    return gt__leave(&c, leaf);
}

gt_status gt_freeze(gt_tensor leaf) {
    call c;
    gt_context *ctx = ENTER(&c, leaf);
    if (ok(ctx) && ctx->tape.passes > 0) {
        gt__report(ctx, GT_ERROR_GRAPH, "a leaf cannot be frozen during a backward pass");
    }
    node *n = make_leaf(ctx, leaf);
    if (n) {
        gt__set_frozen(ctx, n, true);
        replace_gradient(ctx, leaf_state_of(n), (value){0});
    }
    return leave_with_status(&c);
}

gt_tensor gt_detach(gt_tensor t) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of(t));
    return gt__leave(&c, gt__check(ctx, t) ? alias(ctx, view_of(t)) : GT_NONE);
}

/* The state of a leaf that is not frozen; otherwise NULL, and a report. */
static leaf_state *active_leaf(gt_context *ctx, gt_tensor t) {
    if (!ok(ctx) || !check_unrecorded(ctx, t, "gt_gradients gives the gradient of such a tensor")) return NULL;
    leaf_state *leaf = gt__leaf(ctx, t);
    if (!leaf || history_of(t)) return leaf;
    gt__report(ctx, GT_ERROR_GRAPH, "the leaf of shape %s is frozen; gt_require_grad thaws it", SHAPE(tensor_of(t)));
    return NULL;
}

void gt__make_gradient_whole(gt_context *ctx, node *leaf) {
    leaf_state *state = leaf_state_of(leaf);
    note_node(ctx, leaf, GRADIENT_IS_READ);
    if (!state->rows.view) return;
    const gt_tensor whole = gt__new(ctx, (gt_dtype)leaf->dtype, leaf->rank, shape_of(leaf));
    SOLVE(ctx, gt__scatter, index_problem,
          {
              .out = tensor_of(whole),
              .from = &state->grad.view->tensor,
              .index = &state->rows.view->tensor,
              .how = BY_ROWS,
          });
    if (ok(ctx)) replace_gradient(ctx, state, held(value_of(whole)));
}

static gt_tensor grad_of(gt_context *ctx, gt_tensor t) {
    leaf_state *leaf = gt__check(ctx, t) ? active_leaf(ctx, t) : NULL;
    if (leaf) gt__make_gradient_whole(ctx, history_of(t));
    if (!ok(ctx)) return failed(ctx);
    if (!leaf->grad.view) {
        const gt_tensor placeholder = gt__filled(ctx, new_like(ctx, tensor_of(t), tensor_of(t)->dtype), 0);
        if (!ok(ctx)) return failed(ctx);
        replace_gradient(ctx, leaf, held(value_of(placeholder)));
        leaf->placeholder = true;
    }
    /* A view of its own, or gt_require_grad on it would make the leaf's gradient a leaf. */
    return leaf->grad.node ? gt__new_handle(ctx, leaf->grad) : alias(ctx, leaf->grad.view);
}

gt_tensor gt_grad(gt_tensor leaf) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of(leaf));
    return gt__leave(&c, grad_of(ctx, leaf));
}

static void set_grad(gt_context *ctx, gt_tensor t, gt_tensor grad) {
    leaf_state *leaf = active_leaf(ctx, t);
    if (!leaf) return;
    if (is_none(grad)) {
        replace_gradient(ctx, leaf, (value){0});
        return;
    }
    const tensor *like = tensor_of(t);
    if (!gt__check_like(ctx, tensor_of(grad), like->dtype, like->rank, like->shape, "the gradient")) return;
    const gt_tensor copy = gt__duplicate(ctx, tensor_of(grad), like->dtype);
    if (ok(ctx)) replace_gradient(ctx, leaf, held(value_of(copy)));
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
    if (is_live(leaf) && check_may_be_leaf(ctx, leaf) && view_of(leaf)->leaf) {
        replace_gradient(ctx, leaf_state_of(view_of(leaf)->leaf), (value){0});
    }
    leave_with_status(&c);
}
