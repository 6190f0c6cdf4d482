/* Whole Jacobians, by rows or by columns, whichever takes fewer passes. */
#include "autograd/backward.h"
#include "autograd/walk.h"
#include "kernels/elementwise/copy.h"
#include "kernels/inspect.h"

#include <gradtape/autograd.h>
#include <gradtape/shape.h>

/* Zeros like t, with a 1 at this position if t has any elements. */
static gt_tensor unit_vector(gt_context *ctx, const tensor *t, int64_t position) {
    const gt_tensor unit = zeros(ctx, t->dtype, t->rank, t->shape);
    if (!ok(ctx) || t->count == 0) return unit;
    const tensor element = gt__part_of(tensor_of(unit), position, &(layout){.rank = 0});
    SOLVE(ctx, gt__fill, fill_problem, {.out = &element, .number = 1});
    return unit;
}

/* The gradient of each element of `output`, stacked along a new axis, which is the first (0) or the last (-1). */
static gt_tensor stack_gradients(gt_context *ctx, gt_tensor output, gt_tensor input, int axis, unsigned flags) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *y = tensor_of(output);
    const int64_t passes = max64(y->count, 1); /* an empty output still has its arguments checked */
    gt_tensor *grads = gt__temporary(ctx, passes, sizeof *grads);
    for (int64_t i = 0; i < passes && ok(ctx); i++) {
        scope own;
        open_scope(ctx, &own, is_recording(ctx));
        gt_tensor grad = GT_NONE;
        gt__gradients(ctx, output, unit_vector(ctx, y, i), &input, 1, &grad, flags | GT_RETAIN_GRAPH);
        grads[i] = close_scope_with(ctx, &own, grad);
    }
    return ok(ctx) ? gt_narrow(gt_stack(grads, passes, axis), axis, 0, y->count) : failed(ctx);
}

/* Whether the backward pass from `output` to `input` can itself be differentiated, and shows users' hooks nothing that
 * they would take for a gradient. */
static bool can_go_by_columns(gt_context *ctx, gt_tensor output, gt_tensor input) {
    walk w = {.ctx = ctx};
    gt__explore(&w, history_of(output), &input, 1);
    bool can = w.finished != NULL;
    for (const visit *v = w.finished; v && can; v = v->next) {
        can = !v->node->op->is_opaque && !v->node->last_hook;
    }
    gt__end_walk(&w);
    return can;
}

/* The gradient J^T u is linear in the seed u, so the gradient of its element j, for u, is column j of J. */
static gt_tensor by_columns(gt_context *ctx, gt_tensor output, gt_tensor input, unsigned flags) {
    const tensor *y = tensor_of(output);
    const gt_tensor u = gt_require_grad(zeros(ctx, y->dtype, y->rank, y->shape));
    gt_tensor transposed_product = GT_NONE;
    gt__gradients(ctx, output, u, &input, 1, &transposed_product, flags | GT_CREATE_GRAPH);
    return gt_cast(stack_gradients(ctx, transposed_product, u, -1, flags | GT_ALLOW_UNUSED), tensor_of(input)->dtype);
}

/* The Jacobian by columns, or GT_NONE where rows may do better: columns need one more order of derivative, which a
 * user's closure may not have, and 0 times an infinite slope is a NaN that would spread to other columns. */
static gt_tensor try_columns(gt_context *ctx, gt_tensor output, gt_tensor input, unsigned flags) {
    scope own;
    open_scope(ctx, &own, is_recording(ctx));
    const gt_tensor entries = by_columns(ctx, output, input, flags);
    const bool is_usable = ok(ctx) && gt__first_not_finite(tensor_of(entries)) < 0;
    note_crossing(ctx, BRANCHES_ON_VALUES);
    const bool may_not_recur = status_of(ctx) == GT_ERROR_GRAPH || status_of(ctx) == GT_ERROR_NOT_FINITE;
    if (may_not_recur && !ctx->error.announced) gt_clear_error(ctx);
    return close_scope_with(ctx, &own, is_usable ? entries : GT_NONE);
}

/* A pass for a column costs about as much as one for a row, and there is a recorded pass before the first. */
static bool are_columns_cheaper(const tensor *y, const tensor *x) {
    enum { COST_OF_RECORDING = 3 };
    return y->rank < GT_MAX_RANK && x->count > 0 && x->count + x->count / 2 + COST_OF_RECORDING < y->count;
}

static gt_tensor jacobian(gt_context *ctx, gt_tensor users_output, gt_tensor users_input, unsigned flags) {
    const tensor *y = tensor_of(users_output);
    const tensor *x = tensor_of(users_input);
    if (!gt__check_rank(ctx, y->rank + x->rank) || !gt__root(ctx, users_output)) return failed(ctx);
    layout both = {0};
    append_axes(&both, y, 0, y->rank);
    append_axes(&both, x, 0, x->rank);
    scope own;
    open_scope(ctx, &own, flags & GT_CREATE_GRAPH);
    /* Handles of our own, which no closure can end. */
    const gt_tensor output = gt__new_handle(ctx, value_of(users_output));
    const gt_tensor input = gt__new_handle(ctx, value_of(users_input));
    const bool takes_columns =
        ok(ctx) && is_tracked(input) && are_columns_cheaper(y, x) && can_go_by_columns(ctx, output, input);
    const gt_tensor columns = takes_columns ? try_columns(ctx, output, input, flags) : GT_NONE;
    const gt_tensor entries = is_none(columns) ? stack_gradients(ctx, output, input, 0, flags) : columns;
    return close_scope_with(ctx, &own, gt_reshape(entries, gt__dims(both.rank, both.shape)));
}

gt_tensor gt_jacobian(gt_tensor output, gt_tensor input, unsigned flags) {
    call c;
    gt_context *ctx = ENTER(&c, output, input);
    return gt__leave(&c, ok(ctx) ? jacobian(ctx, output, input, flags) : GT_NONE);
}
