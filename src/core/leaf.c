/* Leaves and their gradients. */
#include "core/loop.h"
#include "core/tape.h"

static bool check_unrecorded(gt_context *ctx, gt_tensor t) {
    return !value_of(t).node ||
           REJECT(ctx, GT_ERROR_GRAPH, "takes a leaf, not the result of %s; gt_detach drops its history",
                  value_of(t).node->name);
}

leaf_state *gt__leaf(gt_context *ctx, gt_tensor t) {
    if (!check_unrecorded(ctx, t)) return NULL;
    if (tensor_of(t)->leaf) return state_of(tensor_of(t)->leaf);
    gt__report(ctx, GT_ERROR_GRAPH, "the tensor of shape %s is not a leaf; gt_require_grad makes it one",
               SHAPE(tensor_of(t)));
    return NULL;
}

bool gt__check_distinct(gt_context *ctx, const gt_tensor *params, int count) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j < i; j++)
            if (tensor_of(params[j]) == tensor_of(params[i]))
                return REJECT(ctx, GT_ERROR_ARGUMENT, "parameters %d and %d are the same tensor", j, i);
    return true;
}

static node *as_leaf(gt_context *ctx, gt_tensor t, node_kind kind) {
    if (!ok(ctx) || !check_unrecorded(ctx, t) || !gt__check_real(ctx, tensor_of(t)->dtype)) return NULL;
    node *n = tensor_of(t)->leaf ? tensor_of(t)->leaf : gt__new_leaf(ctx, tensor_of(t));
    if (n) n->kind = (uint8_t)kind;
    return n;
}

gt_tensor gt_require_grad(gt_tensor leaf) {
    gt_context *ctx = ENTER(leaf);
    return as_leaf(ctx, leaf, NODE_LEAF) ? leaf : failed(ctx);
}

gt_status gt_freeze(gt_tensor leaf) {
    gt_context *ctx = ENTER(leaf);
    if (ctx && ctx->walks) gt__report(ctx, GT_ERROR_GRAPH, "a leaf cannot be frozen during a backward pass");
    const node *n = as_leaf(ctx, leaf, NODE_FROZEN);
    if (n) replace_gradient(ctx, state_of(n), (value){0});
    return status_of(ctx);
}

gt_tensor gt_detach(gt_tensor t) {
    gt_context *ctx = ENTER(t);
    return ok(ctx) ? alias(ctx, tensor_of(t)) : failed(ctx);
}

bool gt_requires_grad(gt_tensor t) {
    ENTER(t);
    return is_live(t) && history_of(t);
}

bool gt_has_grad(gt_tensor leaf) {
    ENTER(leaf);
    return is_live(leaf) && tensor_of(leaf)->leaf && gradient_of(state_of(tensor_of(leaf)->leaf));
}

static leaf_state *active_leaf(gt_context *ctx, gt_tensor t) {
    leaf_state *leaf = ok(ctx) ? gt__leaf(ctx, t) : NULL;
    if (!leaf || history_of(t)) return leaf;
    gt__report(ctx, GT_ERROR_GRAPH, "the leaf of shape %s is frozen", SHAPE(tensor_of(t)));
    return NULL;
}

/* Moves a new tensor from its handle into the leaf. */
static bool install(gt_context *ctx, leaf_state *leaf, gt_tensor grad) {
    if (!ok(ctx)) return false;
    replace_gradient(ctx, leaf, held(value_of(grad)));
    gt__end_handle(grad);
    return true;
}

gt_tensor gt_grad(gt_tensor leaf) {
    gt_context *ctx = ENTER(leaf);
    leaf_state *state = active_leaf(ctx, leaf);
    if (!state) return failed(ctx);
    if (!state->grad.tensor) {
        const tensor *t = tensor_of(leaf);
        if (!install(ctx, state, gt__zeros(ctx, t->dtype, t->rank, t->shape))) return failed(ctx);
        state->placeholder = true;
    }
    return state->grad.node ? gt__handle(ctx, state->grad) : alias(ctx, state->grad.tensor);
}

gt_status gt_set_grad(gt_tensor leaf, gt_tensor grad) {
    gt_context *ctx = is_none(grad) ? ENTER(leaf) : ENTER(leaf, grad);
    leaf_state *state = active_leaf(ctx, leaf);
    if (!state) return status_of(ctx);
    const tensor *t = tensor_of(leaf);
    if (is_none(grad))
        replace_gradient(ctx, state, (value){0});
    else if (gt__check_like(ctx, tensor_of(grad), t->dtype, t->rank, t->shape, "the gradient"))
        install(ctx, state, gt__duplicate(ctx, tensor_of(grad), t->dtype));
    return ctx->status;
}

void gt_zero_grad(gt_tensor leaf) {
    gt_context *ctx = ENTER(leaf);
    if (is_live(leaf) && check_unrecorded(ctx, leaf) && tensor_of(leaf)->leaf)
        replace_gradient(ctx, state_of(tensor_of(leaf)->leaf), (value){0});
}
