/* Clipping by the gradients' joint norm. */
#include "ops/op.h"

static double sum_of_squares(gt_tensor grad) {
    const double sum = gt_item(gt_reduce(grad, GT_REDUCE_SUMSQ, GT_ALL_AXES, false, 1));
    /* Exploding gradients are what clipping is for, and their squares may not fit F32. */
    return isinf(sum) && gt_dtype_of(grad) == GT_F32 ? sum_of_squares(gt_cast(grad, GT_F64)) : sum;
}

static double clip(gt_context *ctx, const gt_tensor *params, int count, double max_norm) {
    double squares = 0;
    for (int i = 0; i < count && ok(ctx); i++) {
        const leaf_state *leaf = gt__leaf(ctx, params[i]);
        if (!leaf || !gradient_of(leaf)) continue;
        if (leaf->grad.node)
            gt__report(ctx, GT_ERROR_GRAPH, "the gradient of parameter %d has a history, which clipping would outdate",
                       i);
        squares += sum_of_squares(gt__new_handle(ctx, leaf->grad));
    }
    if (!ok(ctx) || !gt__check_distinct(ctx, params, count) ||
        !gt__check_range(ctx, "max_norm", isinf(max_norm) && max_norm > 0 ? 0 : max_norm, 0, INFINITY))
        return NAN;
    const double norm = sqrt(squares), factor = max_norm / (norm + 1e-6);
    for (int i = 0; i < count && !(factor >= 1); i++) {
        leaf_state *leaf = gt__leaf(ctx, params[i]);
        const view *grad = gradient_of(leaf);
        if (!grad) continue;
        SOLVE(ctx, gt__map,
              &(map_problem){
                  .out = &grad->tensor, .in = {&grad->tensor}, .map = &gt__scale_map, .parameters = {.p = factor}});
        note_write(grad);
    }
    return norm;
}

double gt_clip_grad_norm(const gt_tensor *params, int count, double max_norm) {
    call c;
    gt_context *ctx = gt__enter_op(&c, __func__, params, count);
    const double norm = ok(ctx) ? clip(ctx, params, count, max_norm) : (double)NAN;
    leave_with_status(&c);
    return norm;
}
