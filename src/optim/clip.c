/* Clipping by the gradients' joint norm. */
#include "ops/op.h"

static double clip(gt_context *ctx, const gt_tensor *params, int count, double max_norm) {
    double squares = 0;
    ctx->scope->recording = false;
    for (int i = 0; i < count && ok(ctx); i++) {
        const leaf_state *leaf = gt__leaf(ctx, params[i]);
        if (leaf && gradient_of(leaf))
            squares += gt_item(gt_reduce(gt__handle(ctx, leaf->grad), GT_REDUCE_SUMSQ, GT_ALL_AXES, false, 1));
    }
    if (!ok(ctx) || !gt__check_range(ctx, "max_norm", isinf(max_norm) && max_norm > 0 ? 0 : max_norm, 0, INFINITY))
        return NAN;
    const double norm = sqrt(squares), factor = max_norm / (norm + 1e-6);
    for (int i = 0; i < count && !(factor >= 1); i++) {
        leaf_state *leaf = gt__leaf(ctx, params[i]);
        const tensor *grad = gradient_of(leaf);
        if (!grad) continue;
        map_in_place(ctx, kernels_for(ctx, grad)->map.scale, 1, grad, grad, factor);
        grad->storage->version++;
    }
    return norm;
}

double gt_clip_grad_norm(const gt_tensor *params, int count, double max_norm) {
    gt_context *ctx = gt__open(gt__enter_list(__func__, params, count, false));
    if (!ok(ctx)) return NAN;
    const double norm = clip(ctx, params, count, max_norm);
    gt__close_sealed(ctx, GT_NONE);
    return norm;
}
